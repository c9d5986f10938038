"""skud.ops and skud.fused, on NumPy's arrays."""

import concurrent.futures
import json
import subprocess

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skud
from skud import ops
from skud._programs import FOLDER

RANDOM = np.random.default_rng(0)
X, Y, Z = RANDOM.uniform(0.5, 2, (3, 5, 12)).astype("f4")
INDEX = np.array([4, 0, 4])

CASES = {
    "pad": (lambda: ops.pad(X, pad=(1, 2), value=-1.5), np.pad(X, [(0, 0), (1, 2)], constant_values=-1.5)),
    "concat": (lambda: ops.concat([X, Y], dim=-1), np.hstack([X, Y])),
    "permute": (lambda: ops.permute(X, dims=np.argsort([1, 0]).tolist()), X.T),
    "roll": (lambda: ops.roll(X, shifts=np.int64(7), dims=None), np.roll(X, 7)),
    "meshgrid": (lambda: ops.meshgrid(X[0], Y[1], indexing="xy"), np.meshgrid(X[0], Y[1])),
    "clamp": (lambda: ops.clamp(X, 1, Y), np.minimum(np.maximum(X, 1), Y)),
    "addcmul": (lambda: ops.addcmul(X, Y, Z, value=0.5), X + 0.5 * Y * Z),
    "where": (lambda: ops.where(X > 1, Y, 0), np.where(X > 1, Y, 0)),
    "cast": (lambda: ops.cast(X * 100, to=np.int8), np.minimum(X * 100, 127).astype("i1")),
    "sub": (lambda: ops.sub(1, X), 1 - X),
    "gt": (lambda: ops.gt(X, Y[0]), X > Y[0]),
    "exp": (lambda: ops.exp(X), np.exp(X)),
    "sum": (lambda: ops.sum(X), X.sum()),
    "long sum": (lambda: ops.sum(np.ones(1 << 21, "f4")), np.float32(1 << 21)),
    "argmax": (lambda: ops.argmax(X, dim=1), X.argmax(1)),
    "rms_norm": (
        lambda: ops.rms_norm(X, Y[0], eps=0.1),
        X / np.sqrt((X * X).mean(1, keepdims=True) + 0.1) * Y[0],
    ),
    "embedding": (lambda: ops.embedding(X, INDEX), X[INDEX]),
    "gemm": (lambda: ops.gemm(X, Y.T, Z[0, :5], epilogue="bias_relu", bit_stable=True), X @ Y.T + Z[0, :5]),
    "empty": (lambda: ops.neg(X[:0]), X[:0]),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name):
    call, want = CASES[name]
    for _ in range(2):
        assert_allclose(call(), want, rtol=1e-5, strict=True)


def test_has_every_op_of_the_daemon_with_a_docstring():
    listed = json.loads(subprocess.check_output([FOLDER / "skuctl", "ops", "--json"]))["ops"]
    assert len(listed) > 70
    assert all(vars(ops)[op["name"]].__doc__ for op in listed)


@pytest.mark.parametrize("dtype", ["u1", "f2", "i4", "c16"])
def test_takes_any_view_where_it_lies(dtype):
    whole = np.arange(6 * 20).astype(dtype).reshape(6, 20)
    for view in [whole[::-1, 3::2], whole.T[1:], whole[2, ::-3], np.broadcast_to(whole[1, 1:], (3, 19))]:
        assert_array_equal(ops.contiguize(view), view, strict=True)


def test_reads_operands_that_lie_between_their_boundaries():
    def askew(array):
        return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)

    x, index = np.random.default_rng(0).random((70, 70), "f4"), np.array([3, 1])
    for call in [
        lambda x, index: ops.gemm(x, x),
        lambda x, index: ops.gemm(x[:2], x.T, x[0], epilogue="bias"),
        lambda x, index: ops.permute(x, dims=(1, 0)),
        lambda x, index: ops.layer_norm(x, x[0], x[1]),
        lambda x, index: ops.sum(x, dims=0),
        lambda x, index: ops.embedding(x, index),
        lambda x, index: skud.fused("softmax(x * w)", x=x, w=x[0]),
    ]:
        np.testing.assert_allclose(call(askew(x), askew(index)), call(x, index), rtol=1e-4, atol=1e-5)


def test_the_same_shape_at_another_alignment_is_another_problem():
    line = np.arange(40, dtype="f4")
    for start in range(5):
        assert_array_equal(ops.neg(line[start : start + 32]), -line[start : start + 32])


def test_a_new_number_needs_no_new_plan():
    ops.mul(X, 0.25)
    known = skud.workload()
    assert_array_equal(ops.mul(X, 3.5), X * 3.5)
    assert skud.workload() == known


def test_an_integer_is_exact():
    assert ops.add(np.ones(2, "i8"), 2**62 + 1)[0] == 2**62 + 2


def test_a_number_keeps_its_precision_beside_f16():
    halves = np.arange(1, 2000).astype("f2")
    assert_array_equal(
        ops.mul(halves, 0.1), (halves.astype("f4") * np.float32(0.1)).astype("f2"), strict=True
    )
    assert ops.eq(np.array([0.1], "f2"), 0.1).all()


def test_out_may_have_strides_or_be_an_operand():
    out = np.zeros_like(X)
    assert ops.neg(X, out=out) is out
    assert ops.mul(out, 2, out=out) is out
    assert_array_equal(out, -2 * X)
    wide = np.zeros((5, 24), "f4")
    ops.neg(X, out=wide[:, 1::2])
    assert_array_equal(wide[:, 1::2], -X)
    assert not wide[:, ::2].any()


def test_writes_in_place_and_reads_an_overlapping_source_first():
    line = np.arange(8, dtype="i4")
    assert ops.write_slice(line, line[:6], starts=2) is line
    ops.fill(line[::4], value=-1)
    assert line.tolist() == [-1, 1, 0, 1, -1, 3, 4, 5]


def test_fuses_a_chain_with_several_outputs():
    h, y = skud.fused("h", "h * rsqrt(mean(h * h) + eps) * w", let="h = x + r", x=X, r=Y, w=Z[0], eps=1e-5)
    assert_array_equal(h, X + Y)
    assert_allclose(y, h / np.sqrt((h * h).mean(1, keepdims=True) + 1e-5) * Z[0], rtol=1e-5)
    assert_array_equal(skud.fused("a - b", b=X, a=Y), Y - X)


def test_gives_another_framework_its_own_kind():
    result = ops.neg(array_api_strict.asarray(X))
    assert result.__array_namespace__() is array_api_strict
    assert_array_equal(np.from_dlpack(result), -X)


def test_many_threads_call_at_once():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda n: ops.sum(np.full(1 << 18, n, "i4")), range(200)))
    assert sums == [n << 18 for n in range(200)]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: ops.add(X, X.astype("f8")), ValueError, "never promoted"),
        (lambda: ops.add(X, X[:, :5]), ValueError, "broadcast"),
        (lambda: ops.add(1, 2), TypeError, "no operand is a tensor"),
        (lambda: ops.add(X, None), TypeError, "expected a tensor"),
        (lambda: ops.add(INDEX, 0.5), ValueError, "does not fit i64"),
        (lambda: ops.softmax(X, 1), ValueError, "takes 1 operand"),
        (lambda: ops.softmax(X, "x", dim=1), TypeError, "expected a tensor"),
        (lambda: ops.softmax(X, axis=1), ValueError, "dim"),
        (lambda: ops.pad(X, pad=(1, 1), mode="constant value=3"), ValueError, "between two words"),
        (lambda: ops.neg(X.astype(">f4")), TypeError, "byte order"),
        (lambda: ops.neg(X.astype("u2")), TypeError, "uint16"),
        (lambda: ops.neg(X.astype(object)), TypeError, "format"),
        (lambda: ops.neg(np.zeros([1] * 9)), ValueError, "rank 9"),
        (lambda: ops.fill(np.zeros(17, "u1")[1:].view("f4"), value=1), ValueError, "multiple of its"),
        (lambda: ops.neg(np.ma.masked_array(X, X > 1)), TypeError, "mask"),
        (lambda: ops.neg(X, out=X.T.copy()), ValueError, r"shape \(12, 5\)"),
        (lambda: ops.neg(X, out=np.broadcast_to(X, X.shape)), ValueError, "read-only"),
        (lambda: ops.fill(np.broadcast_to(X, X.shape), value=0), ValueError, "read-only"),
        (lambda: ops.embedding(X, np.array([[0, 5]])), IndexError, "index 5"),
        (lambda: ops.neg(X, on_miss="fail"), LookupError, "not tuned"),
        (lambda: skud.fused("x + y", x=X), ValueError, "unknown name"),
        (lambda: skud.fused(X), TypeError, "expressions first"),
    ],
)
def test_a_mistake_raises_an_ordinary_exception(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
