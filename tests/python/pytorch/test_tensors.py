"""skud.ops, on PyTorch's tensors."""

import pytest
import torch
from compiling import on_each_device
from torch.testing import assert_close

import skud
from skud import ops


@on_each_device
def test_gives_tensors_of_any_element(device):
    x = torch.randn(7, 33, device=device).bfloat16()
    assert_close(ops.permute(x[1:, 2::3], dims=(1, 0)), x[1:, 2::3].T, rtol=0, atol=0)
    assert_close(ops.mul(x, 0.1), x * 0.1, rtol=0, atol=0)
    assert_close(ops.cast(x, to=torch.float8_e4m3fn).float(), x.to(torch.float8_e4m3fn).float())
    assert_close(
        skud.fused("bf16(gelu(x + b))", x=x, b=x[0]), torch.nn.functional.gelu(x.float() + x[0]).bfloat16()
    )
    assert_close(ops.sum(torch.ones(1 << 21, device=device)), torch.tensor(2.0**21, device=device))


def test_never_drops_a_gradient_silently():
    weight = torch.nn.Parameter(torch.ones(4))
    with torch.no_grad():
        assert_close(ops.neg(weight), -weight)
    with pytest.raises(ValueError, match="records no gradients"):
        ops.neg(weight)


def test_reads_lazy_conjugates_and_negations():
    z = torch.randn(8, dtype=torch.complex64)
    for view in [z, z.conj(), z.imag, z.conj().imag]:
        assert_close(ops.flip(view, dims=0), view.flip(0))


@pytest.mark.parametrize("tensor", [torch.ones(3, device="meta"), torch.ones(3).to_sparse()])
def test_refuses_a_tensor_with_no_plain_memory(tensor):
    with pytest.raises((RuntimeError, BufferError)):
        ops.neg(tensor)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_runs_on_the_current_stream_and_in_a_graph():
    x = torch.ones(1000, device="cuda")
    ops.add(x, 1.0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = ops.add(x, 1.0)
    skud.wait()
    x.fill_(4)
    graph.replay()
    assert_close(y, x + 1)
    with pytest.raises(ValueError, match="the CPU and cuda:0"):
        ops.add(x, x.cpu())
