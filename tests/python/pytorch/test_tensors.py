"""skud.ops, on PyTorch's tensors."""

import os

import pytest
import torch
from compiling import on_each_device
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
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


@pytest.mark.parametrize(
    "write",
    [
        lambda x: ops.mul(x, 10.0, out=x),
        lambda x: ops.neg(torch.ones(4), out=x),
        lambda x: ops.fill(x[1:], value=3),
        lambda x: ops.write_slice(x, torch.ones(2), starts=1),
    ],
)
def test_autograd_is_told_of_a_write(write):
    x = torch.ones(4)
    loss = (torch.ones(4, requires_grad=True) * x).sum()
    write(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        write(torch.ones(4))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_no_tracer_takes_a_result_for_a_constant_and_no_tangent_is_dropped():
    x = torch.ones(4)
    ops.neg(x)
    with forward_ad.dual_level():
        assert_close(ops.neg(x), -x)
        with pytest.raises(ValueError, match="carries no tangents"):
            ops.neg(forward_ad.make_dual(x, x))
    for pre_dispatch in (False, True):
        assert_close(make_fx(lambda x: ops.neg(x), pre_dispatch=pre_dispatch)(x)(x + 1), -x - 1)
    if hasattr(torch.jit, "trace"):
        with pytest.raises(ValueError, match="cannot be traced"):
            torch.jit.trace(lambda x: ops.neg(x), x)
    for transform in [torch.func.vmap, torch.func.functionalize, torch.func.jacfwd]:
        with pytest.raises((RuntimeError, ValueError, BufferError)):
            transform(lambda x: ops.neg(x))(x)
    with torch.device("meta"):
        assert_close(ops.neg(x), -x)


@pytest.mark.parametrize("bytes_left", [0, 40])
def test_refuses_a_storage_that_has_shrunk(bytes_left):
    x = torch.ones(4, 4)
    row = x[2]
    ops.relu(row)
    x.untyped_storage().resize_(bytes_left)
    with pytest.raises(ValueError, match="freed or shrunk"):
        ops.relu(row)


def test_refuses_a_subclass_that_only_stands_for_its_values():
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(4, 4)[1]
    with pytest.raises(TypeError, match="FakeTensor is no plain tensor"):
        ops.relu(fake)


def test_a_result_is_an_ordinary_tensor():
    result = ops.neg(torch.ones(4))
    assert result.resize_(1000)[0] == -1 and not result.is_inference()


THREADS = """
    import os, threading, time, torch
    x = torch.ones(1 << 22)
    def threads_at_work():
        import skud
        def ticks():
            stats = [open(f"/proc/self/task/{task}/schedstat") for task in os.listdir("/proc/self/task")]
            return {stat.name: int(stat.read().split()[0]) for stat in stats}
        skud.ops.exp(x, out=(y := torch.empty_like(x)))
        time.sleep(0.2)
        before = ticks()
        for _ in range(200):
            skud.ops.exp(x, out=y)
        spent = [now - before.get(task, 0) for task, now in ticks().items()]
        print(sum(each > sum(spent) / 10 for each in spent), flush=True)
    def in_child():
        if os.fork() == 0:
            threads_at_work()
            os._exit(0)
        os.wait()
"""
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one core")


@needs_two_cores
def test_follows_the_count_of_threads(shared):
    code = """
    for count in (1, 2, 1):
        torch.set_num_threads(count)
        threads_at_work()
    threading.Thread(target=threads_at_work).start()
    """
    assert shared.run(THREADS + code).split() == ["1", "2", "1", "1"]


@needs_two_cores
def test_a_forked_child_has_as_many_threads_whenever_skud_was_loaded(shared):
    code = """
    torch.set_num_threads(2)
    x.sum()
    in_child()
    import skud
    in_child()
    threads_at_work()
    in_child()
    """
    assert shared.run(THREADS + code).split() == ["2"] * 4


def test_runs_in_the_workers_of_a_data_loader():
    def collate(batch):
        return ops.sum(ops.neg(torch.ones(3, batch[0])))

    assert collate([2]) == -6
    loader = torch.utils.data.DataLoader(
        [2, 5], num_workers=2, collate_fn=collate, multiprocessing_context="fork"
    )
    assert list(loader) == [-6, -15]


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
