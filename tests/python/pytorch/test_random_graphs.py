"""Wherever plain Inductor agrees with eager to within rounding, so must the backend.

SKUD_GRAPH_SEEDS, as FIRST:END, says which graphs to try.
"""

import functools
import os
import random

import pytest
import torch
from compiling import compiled, on_each_device
from random_graphs import Graph
from torch.utils._python_dispatch import TorchDispatchMode

pytestmark = pytest.mark.filterwarnings("error:skud is using")

SEEDS = range(*map(int, os.environ.get("SKUD_GRAPH_SEEDS", "0:24").split(":")))

ULPS = 4
PRODUCTS = {"mm", "addmm", "bmm", "convolution"}
SUMS = {"sum", "mean", *PRODUCTS}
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
            # A variance that overflows is NaN in one order. In another it leaves only the bias.
            if name == "native_layer_norm" and self.seed % 2 and (spread * spread).isinf():
                args = (
                    args[0].where(args[0].double().var(-1, correction=0, keepdim=True) < 3.4e38, 0),
                    *args[1:],
                )
        result = op(*args, **(kwargs or {}))
        if op.is_view or name in EXACT or not torch.is_tensor(result) or not result.is_floating_point():
            return result
        size = result.abs().double()
        if name == "erf":  # Its vector form has an error that does not shrink near 0.
            size = size.clamp(min=1)
        if name == "gelu":  # It takes 1 + erf(x), which cancels.
            size = args[0].abs().double()
        if name in SUMS:
            terms = (x.abs().double().nan_to_num(0, 0) if torch.is_tensor(x) else x for x in args)
            size = op(*terms, **(kwargs or {}))
            # In another order, or with fused products, a sum that may overflow can be anything.
            may_overflow = size * (args[0].numel() if name == "mean" else 1) >= 3.4e38
            anything = result.new_tensor([torch.nan, torch.inf, -torch.inf, 1.0])
            choices = (size.frexp().mantissa * 1e6 * (self.seed // 4)).nan_to_num(0, 0).long() + self.seed
            result = anything[choices % 4].where(may_overflow, result)
            size = size.masked_fill(may_overflow, 0)
        # Equal values stay equal.
        noise = ((result.double().frexp().mantissa + 2) * 1e9 * (self.seed + 1)).sin()
        error = ULPS * torch.finfo(torch.float32).eps * size + torch.finfo(result.dtype).eps * result.abs()
        return (result + noise * error).where(result.isfinite(), result).to(result.dtype)


class KeepingSubnormals(TorchDispatchMode):
    """Eager, but with some bf16 products made in f64. AVX-512's bf16 instructions take a subnormal for 0."""

    def __init__(self, seed):
        super().__init__()
        self.keeps = functools.partial(random.Random(seed).choice, [True, seed == 0])

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.overloadpacket.__name__ in PRODUCTS and args[0].dtype == torch.bfloat16 and self.keeps():
            return op(*(x.double() if torch.is_tensor(x) else x for x in args), **(kwargs or {})).bfloat16()
        return op(*args, **(kwargs or {}))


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


def doubts_of(run, wants, tries):
    """How far other errors of rounding move each result."""
    others = []
    for jitter in range(tries):
        with Jitter(jitter):
            others.append(run())
    return [
        torch.stack([distance(other[i], want) for other in others]).amax(0) for i, want in enumerate(wants)
    ]


def nudged(arguments, ulps):
    """Equal values stay equal."""
    scaled = [x.detach() * (1 - ulps * torch.finfo(x.dtype).eps) for x in arguments[:6]]
    return [x.requires_grad_(arguments[0].requires_grad) for x in scaled] + arguments[6:]


def first_fault(eager, plain, arguments, wants, gots, tries):
    """Each of `eager` and `plain` gives its results for some arguments."""
    doubts = doubts_of(lambda: eager(arguments), wants, tries)
    exact = eager([x.double() if i < 6 else x for i, x in enumerate(arguments)])
    rights = [wants]
    for seed in range(4 * tries):
        with KeepingSubnormals(seed):
            rights.append(eager(arguments))
    for i, (got, want, doubt) in enumerate(zip(gots, wants, doubts, strict=True)):
        nearest = torch.stack([distance(got, right[i]) for right in rights]).amin(0)
        is_wrong = nearest > rounding_of(want) + 4 * doubt
        # Where eager has overflowed, the true value will do too.
        is_wrong &= want.isfinite() | (distance(got, exact[i].to(got.dtype)) > rounding_of(got))
        # Gradients are of one function only if the outputs agree too.
        outputs = range(len(wants) - 6) if i >= len(wants) - 6 else []
        if any((wants[j].isnan() & ~gots[j].isnan()).any() for j in outputs):
            is_wrong &= ~want.isnan()
        if not is_wrong.any():
            continue
        theirs = plain(arguments)
        if any(
            (distance(theirs[j], wants[j]) > rounding_of(wants[j]) + doubts[j]).any() for j in [*outputs, i]
        ):
            continue
        is_wrong &= distance(got, theirs[i]) > 4 * rounding_of(want)
        # Inductor may have agreed by luck, and be as far off on nearly the same arguments.
        for near in (nudged(arguments, ulps) for ulps in range(1, tries) if is_wrong.any()):
            is_wrong &= distance(plain(near)[i], eager(near)[i]) < distance(got, want) / 4
        if is_wrong.any():
            at = tuple(is_wrong.nonzero()[0].tolist())
            return f"result {i} at {at}: {got[at]}, not {want[at]}"
    return None


def fault_of(graph, seed, device):
    compiled_here, report = compiled(graph.function())
    eager, plain, ours = (
        functools.partial(results_of, function, trains=graph.trains)
        for function in (graph.function(), torch.compile(graph.function()), compiled_here)
    )
    for call, arguments in enumerate(graph.calls(seed, device)):
        try:
            wants = eager(arguments)
        except RuntimeError as error:
            assert "without overflow" in str(error)  # A clamp's bound must fit the element.
            continue
        gots = ours(arguments)
        if all(
            (distance(got, want) <= rounding_of(want)).all() for got, want in zip(gots, wants, strict=True)
        ):
            continue
        look = functools.partial(first_fault, eager, plain, arguments, wants, gots)
        if fault := look(tries=6) and look(tries=32):
            return f"call {call}, {fault}\n{report}"
    return None


@on_each_device
@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_where_inductor_does(device, seed):
    graph = Graph.of(seed)
    fault = fault_of(graph, seed, device)
    assert fault is None, f"{graph.source}\n{graph.dtype} {graph.shape}\n{fault}"
