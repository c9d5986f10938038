"""skud's own ops, inside graphs that PyTorch traces."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import skud
from skud import _daemon, _shapes, ops

KERNELS = Path(__file__).parents[3] / "examples/kernels"


@pytest.fixture(autouse=True)
def inference():
    torch.compiler.reset()
    with torch.no_grad():
        yield


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = (torch.nn.Parameter(torch.randn(shape)) for shape in [(8, 16), 16])

    def forward(self, x, scale: float = 0.5):
        y = ops.gemm(x + 1, self.weight, b=self.bias, then="relu(y + b)")
        h, top = skud.fused("y * s", "max(y)", y=y, s=scale)
        ops.fill(h[:, :2], value=3)
        return ops.cast(ops.softmax(h, dim=-1), to=torch.float64), ops.mul(top, 2, out=torch.empty_like(top))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor", "skud"])
def test_one_whole_graph_serves_every_size(backend):
    model = Block()
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for rows, stance in [(5, "default"), (12, "fail_on_recompile")]:
        with torch.compiler.set_stance(stance):
            x = torch.randn(rows, 8)
            assert_close(compiled(x), model(x))
    assert_close(compiled(x, 0.25), model(x, 0.25))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_is_saved_and_takes_other_sizes(strict):
    model, file = Block(), io.BytesIO()
    rows = ({0: torch.export.Dim("rows", min=2)},)
    torch.export.save(
        torch.export.export(model, (torch.randn(5, 8),), dynamic_shapes=rows, strict=strict), file
    )
    loaded, x = torch.export.load(io.BytesIO(file.getvalue())), torch.randn(11, 8)
    assert "torch.ops.skud.op" in loaded.graph_module.code
    assert_close(loaded.module()(x), model(x))


def test_a_users_op_has_the_shapes_of_its_signature():
    skud.define(KERNELS / "stencil.toml")
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(
        lambda x, k: ops.stencil(x, k) * 2, backend=counter, fullgraph=True, dynamic=True
    )
    for shape, taps in [((6, 20), 3), ((9, 31), 5)]:
        x, k = torch.randn(shape), torch.randn(taps, taps)
        assert_close(compiled(x, k), ops.stencil(x, k) * 2)
    assert counter.frame_count == 1


def test_each_op_has_a_rule_for_its_shape():
    assert {op["name"] for op in _daemon.ask("ListOps", {})["ops"] if op["category"] != "CATEGORY_USER"} == {
        *_shapes.BUILT_IN
    }


def index(x):
    return x.new_zeros(x.shape[2], dtype=torch.long)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ops.pad(x, pad=(1, 2, 0, x.shape[0])),
        lambda x: ops.concat([x, x[:, :2]], dim=1),
        lambda x: ops.permute(x, dims=(3, 0, -2, 1)),
        lambda x: ops.repeat(x[0], repeats=(2, 1, 3, 1)),
        lambda x: ops.meshgrid(x[:, 0, 0, 0], x[0, :, 0, 0], indexing="xy")[1],
        lambda x: ops.swiglu(x),
        lambda x: ops.sum(x, dims=(0, -2)),
        lambda x: ops.argmax(x, dim=1),
        lambda x: ops.index_select(x, index(x), dim=1),
        lambda x: ops.embedding(x[0, 0], index(x)),
        lambda x: ops.add(x[:, :1], x[0]),
        lambda x: ops.gemm(x[0], x[0, 0].T),
        lambda x: ops.conv2d(x, x[:, :2, :3], stride=2, padding=(1, 0)),
        lambda x: ops.max_pool2d(x, kernel=2),
        lambda x: ops.attention(x, x, x, order="blhe"),
    ],
)
def test_shapes_stay_symbolic(function):
    graph = make_fx(function, tracing_mode="symbolic")(torch.randn(2, 7, 9, 4))
    (result,) = graph.graph.output_node().all_input_nodes
    symbols = next(iter(graph.graph.nodes)).meta["val"].shape
    sizes = {n.node.expr: value for n, value in zip(symbols, (3, 10, 11, 4), strict=True)}
    shape = [
        int(n.node.expr.subs(sizes)) if isinstance(n, torch.SymInt) else n for n in result.meta["val"].shape
    ]
    assert shape == [*function(torch.randn(3, 10, 11, 4)).shape]


def test_constants_are_traced_and_numpy_still_works():
    weight = torch.randn(8, 16)
    held, x = skud.constant(weight), torch.randn(3, 8)
    assert_close(
        torch.compile(lambda x: ops.gemm(x, held), backend="aot_eager", fullgraph=True)(x), x @ weight
    )
    assert torch.compile(lambda x: ops.neg(x), backend="eager")(np.ones(3)).tolist() == [-1] * 3


def test_a_traced_call_is_refused_as_an_eager_one_is():
    with pytest.raises(RuntimeError, match="softmax"):
        torch.compile(lambda x: ops.softmax(x, dim=4), backend="eager", fullgraph=True)(torch.ones(3))
    with torch.enable_grad(), pytest.raises(skud.BadProblem, match="records no gradients"):
        torch.compile(lambda x: ops.neg(x), backend="eager")(torch.ones(3, requires_grad=True))
