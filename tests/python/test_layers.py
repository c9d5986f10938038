"""Epilogues, constants, convolution and attention, on NumPy's arrays."""

import gc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import skud
from skud import ops


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("f4")


def attend(q, k, v):
    scores = q.astype("f8") @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def test_an_epilogue_names_its_operands_by_keyword():
    x, w, b = random(5, 24), random(24, 40), random(40)
    got = ops.gemm(x, w, b=b, k=3, then="relu(t) * t", let="t = y * k + b")
    assert_allclose(got, np.maximum(x @ w * 3 + b, 0) ** 2, rtol=1e-4, atol=1e-4)
    with pytest.raises(skud.BadProblem, match="did you mean epilogue"):
        ops.gemm(x, w, epilog="bias")


def test_a_constant_is_a_snapshot_that_is_held_once():
    weight = random(48, 64)
    want, w = weight.copy(), skud.constant(weight.T)
    weight[:] = np.nan
    for rows in (1, 9):
        assert_allclose(ops.gemm(random(rows, 64), w), random(rows, 64) @ want.T, rtol=1e-4, atol=1e-4)
    assert (w.shape, w.nbytes) == ((64, 48), want.nbytes)
    assert_array_equal(ops.add(np.zeros(48, "f4"), w), want.T)


def test_a_constant_changes_no_bits_of_a_stable_product():
    x, weight = random(20, 700), random(700, 48)
    assert_array_equal(
        ops.gemm(x, skud.constant(weight), bit_stable=True), ops.gemm(x, weight, bit_stable=True)
    )


def test_a_constant_keeps_no_gaps_and_cannot_be_written():
    w = skud.constant(random(64, 1000)[::-1, :16])
    assert w.nbytes == 64 * 16 * 4
    assert_allclose(
        ops.gemm(random(2, 64), w), random(2, 64) @ random(64, 1000)[::-1, :16], rtol=1e-4, atol=1e-4
    )
    with pytest.raises(skud.BadProblem, match="operand 0 is written"):
        ops.write_slice(w, random(2, 2), starts=(0, 0))


def test_a_constant_that_is_dropped_gives_its_memory_back():
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    x, weight = random(1, 2048), np.ones((2048, 4096), "f4")
    ops.gemm(x, w := skud.constant(weight))
    before = resident()
    del w
    gc.collect()
    assert before - resident() > 0.9 * weight.nbytes


def test_convolves_and_pools():
    x, w = random(2, 7, 9, 5), random(6, 3, 3, 5)
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))[:, ::2, ::2]
    assert_allclose(
        ops.conv2d(x, w, stride=2, padding=1), np.einsum("nhwcij,oijc->nhwo", windows, w), atol=1e-4
    )
    assert_allclose(ops.avg_pool2d(x, kernel=3, stride=2, padding=1), windows.mean((4, 5)), atol=1e-5)
    x[0, 0, 0, 0] = np.nan
    assert_array_equal(ops.max_pool2d(x, kernel=(7, 9)), x.max((1, 2), keepdims=True))


@pytest.mark.parametrize("queries", [1, 20])
def test_one_plan_attends_to_any_length_and_reads_nothing_past_it(queries):
    q, k, v = random(1, 4, queries, 16), random(1, 2, 600, 16), random(1, 2, 600, 16)[..., ::-1].copy()
    plans = set(skud.workload())
    for length in (600, 333, 1):
        k[:, :, length:] = v[:, :, length:] = np.nan
        want = attend(q, k[:, :, :length].repeat(2, 1), v[:, :, :length].repeat(2, 1))
        assert_allclose(ops.attention(q, k, v, np.array([length], "i4")), want, atol=1e-5)
    assert len(set(skud.workload()) - plans) == 1
    with pytest.raises(skud.BadIndex):
        ops.attention(q, k, v, np.array([601], "i4"))


@pytest.mark.parametrize("queries", [3, 20])
def test_a_query_that_sees_nothing_gives_zeros_and_a_nan_stays(queries):
    q, k, v = random(1, 1, queries, 16), random(1, 1, 600, 16), random(1, 1, 600, 8)
    mask = np.zeros((1, 1, queries, 600), bool)
    mask[:, :, 1:, -10:] = True
    q[0, 0, 2, 5] = np.nan
    want = attend(q, k[:, :, -10:], v[:, :, -10:])
    want[:, :, 0] = 0
    assert_allclose(ops.attention(q, k, v, mask), want, atol=1e-5)


def test_bytes_half_as_wide_as_x_are_four_bit_codes():
    codes = np.random.default_rng(0).integers(16, size=(20, 64), dtype="u1")
    x, scales, packed = random(3, 64), random(20, 2), codes[:, 0::2] | codes[:, 1::2] << 4
    want = x @ ((codes - 8.0) * scales.repeat(32, 1)).T
    held = skud.constant(packed)
    for given in (codes, packed, np.asfortranarray(packed), packed[::-1].copy()[::-1], held):
        assert_allclose(ops.quantized_linear(x, given, scales, zero=8), want, rtol=1e-4, atol=1e-4)
    assert held.nbytes == 32 * 32  # Its rows are padded to whole panels.
    assert_array_equal(ops.where(np.ones(32, bool), held, packed * 0), packed)


def test_rounding_x_keeps_bytes_exact_and_hides_no_nan():
    rng = np.random.default_rng(0)
    x, codes = rng.integers(-128, 128, (9, 96)).astype("f4"), rng.integers(-128, 128, (20, 96), dtype="i1")
    x[0], codes[0], x[1, 40] = -128, -128, np.inf
    want = x @ codes.T
    want[1] = np.nan
    assert_array_equal(ops.quantized_linear(x, codes, np.ones((20, 1), "f4"), math="i8"), want)


def test_index_copy_writes_in_place_and_the_last_of_equal_indices_wins():
    cache, new = np.zeros((2, 5, 3), "f4"), random(2, 3, 3)
    assert ops.index_copy(cache, np.array([4, 1, 4]), new, dim=1) is cache
    assert_array_equal(cache[:, [1, 4]], new[:, 1:])
    assert not cache[:, [0, 2, 3]].any()


def test_invariant_attention_ignores_padding_and_other_sequences():
    q, k, v = random(1, 2, 230, 16), random(1, 1, 230, 16), random(1, 1, 230, 24)
    sequence = np.arange(230) >= 37
    mask = (sequence[:, None] == sequence)[None, None]
    together = ops.attention(q, k, v, mask, causal="end", batch_invariant=True)
    alone = ops.attention(q[:, :, 37:], k[:, :, 37:], v[:, :, 37:], causal="end", batch_invariant=True)
    assert_array_equal(together[:, :, 37:], alone)
    last = ops.attention(q[:, :, -1:], k, v, mask[:, :, -1:], batch_invariant=True)
    assert_array_equal(last, alone[:, :, -1:])
