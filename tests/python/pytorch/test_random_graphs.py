"""Wherever plain Inductor agrees with eager to within rounding, so must the backend.

SKUD_GRAPH_SEEDS, as FIRST:END, says which graphs to try.
"""

import functools
import os

import pytest
import torch
from compiling import compiled, on_each_device
from random_graphs import Graph
from torch.utils._python_dispatch import TorchDispatchMode

pytestmark = pytest.mark.filterwarnings("error:skud is using")

SEEDS = range(*map(int, os.environ.get("SKUD_GRAPH_SEEDS", "0:24").split(":")))

ULPS = 4
SUMS = {"sum", "mean", "mm", "addmm", "bmm"}
RUNNING_MEANS = {"var", "std", "var_mean", "native_layer_norm"}
# These have one right result. All others may differ in their last bits.
EXACT = """add sub rsub mul div neg abs relu floor ceil round clamp clamp_min clamp_max hardtanh maximum
    minimum amax amin max where masked_fill masked_fill_ clone _to_copy threshold_backward scatter zeros
    sgn""".split()


class Jitter(TorchDispatchMode):
    """Eager, but with other errors of rounding than its own."""

    def __init__(self, seed):
        super().__init__()
        self.seed = seed

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name = op.overloadpacket.__name__
        if name in RUNNING_MEANS and args[0].isfinite().all():
            # In another order, a difference may overflow.
            spread = args[0].float().max() - args[0].float().min()
            args = (args[0] + (spread - spread), *args[1:])
        result = op(*args, **(kwargs or {}))
        if op.is_view or name in EXACT or not torch.is_tensor(result) or not result.is_floating_point():
            return result
        size = result.abs().double()
        if name in SUMS:
            size = op(*(x.abs().double() if torch.is_tensor(x) else x for x in args), **(kwargs or {}))
            # In another order, these terms may overflow.
            size = size.where(size * (args[0].numel() if name == "mean" else 1) < 3.4e38, torch.nan)
        # Equal values stay equal.
        noise = (result.double().frexp().mantissa * 1e9 * (self.seed + 1)).sin()
        error = ULPS * torch.finfo(torch.float32).eps * size + torch.finfo(result.dtype).eps * result.abs()
        return (result + noise * error).where(result.isfinite(), result).to(result.dtype)


def results_of(function, arguments, trains):
    """Its outputs, and then any gradients."""
    outputs = function(*arguments)
    live = [output for output in outputs if output.requires_grad]
    if not trains or not live:
        return outputs
    slopes = [
        torch.arange(x.numel(), device=x.device).remainder(5).sub(1.5).view_as(x).to(x.dtype) for x in live
    ]
    return outputs + list(torch.autograd.grad(live, arguments[:6], slopes, materialize_grads=True))


def distance(a, b):
    a, b = a.detach().double(), b.detach().double()
    return (a - b).abs().nan_to_num(torch.inf, torch.inf).where((a != b) & ~(a.isnan() & b.isnan()), 0)


def rounding_of(want):
    """What may be lost in an element, or in the terms of the size that is typical beside it."""
    limits, size = torch.finfo(want.dtype), want.detach().double().abs().nan_to_num(0, 0)
    return ULPS * limits.eps * (size + size.median() + limits.smallest_normal)


def fault_of(graph, seed, device):
    eager = graph.function()
    ours, report = compiled(graph.function())
    plain = torch.compile(graph.function())
    for call, arguments in enumerate(graph.calls(seed, device)):
        run = functools.partial(results_of, arguments=arguments, trains=graph.trains)
        wants, gots = run(eager), run(ours)
        if all(
            (distance(got, want) <= rounding_of(want)).all() for got, want in zip(gots, wants, strict=True)
        ):
            continue
        others = []
        for jitter in range(6):
            with Jitter(jitter):
                others.append(run(eager))
        exact = run(eager, arguments=[x.double() if i < 6 else x for i, x in enumerate(arguments)])
        theirs = functools.cache(functools.partial(run, plain))
        for i, (got, want) in enumerate(zip(gots, wants, strict=True)):
            doubt = torch.stack([distance(other[i], want) for other in others]).amax(0)
            is_wrong = distance(got, want) > rounding_of(want) + 4 * doubt
            # Where eager has overflowed, the true value will do too.
            is_wrong &= want.isfinite() | (distance(got, exact[i].to(got.dtype)) > rounding_of(got))
            if is_wrong.any() and (distance(theirs()[i], want) <= rounding_of(want) + doubt).all():
                is_wrong &= distance(got, theirs()[i]) > 4 * rounding_of(want)
                if is_wrong.any():
                    at = tuple(is_wrong.nonzero()[0].tolist())
                    return f"call {call}, result {i} at {at}: {got[at]}, not {want[at]}\n{report}"
    return None


@on_each_device
@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_where_inductor_does(device, seed):
    graph = Graph.of(seed)
    fault = fault_of(graph, seed, device)
    assert fault is None, f"{graph.source}\n{graph.dtype} {graph.shape}\n{fault}"
