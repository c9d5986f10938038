"""`skud.explain` and `skud.compare`, for a model that may be compiled already."""

import copy
import functools
import inspect
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.eval_frame import OptimizedModule
from torch.utils._pytree import tree_leaves

from skud import _plans
from skud.inductor import compile_graph, patches_of
from skud.inductor.comparison import Comparison
from skud.inductor.report import Report

_ROUNDS = 7
_PROFILED_CALLS = 3
_OTHER = "generated code and Python"
# What the entrants call the same work.
_LAYERS = {
    "attention": "attention",
    "convolution": r"::_?conv(\dd|olution)|mkldnn_convolution",
    "pooling": "pool",
    "matrix products": r"linear|gemm|matmul|::(add|b|badd|baddb)?mm$|_mm\b",
}


def _unwrapped(model: Any) -> tuple[Any, dict[str, Any]]:
    """The model as it was before torch.compile, and the mode and the options that it was given."""
    if isinstance(model, OptimizedModule):
        return _unwrapped(model._orig_mod)[0], _arguments_of(model.dynamo_ctx)
    if isinstance(model, torch.nn.Module):
        compiled = model._compiled_call_impl or model.forward
        forward, arguments = _unwrapped(compiled)
        if forward is compiled:
            return model, {}
        plain = copy.copy(model)
        vars(plain).update(
            {"_compiled_call_impl": None} if model._compiled_call_impl else {"forward": forward}
        )
        return plain, arguments
    if not inspect.isfunction(model) or not hasattr(model, "_torchdynamo_orig_callable"):
        return model, {}
    return model._torchdynamo_orig_callable, _arguments_of(
        inspect.getclosurevars(model).nonlocals.get("self")
    )


def _arguments_of(context: Any) -> dict[str, Any]:
    backend: Any = getattr(context, "callback", None)
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    return {"options": getattr(backend, "config", None), **getattr(backend, "kwargs", {})}


def _patches_for(arguments: dict[str, Any]) -> dict[str, Any]:
    """Looking at a model must not take its parameters away."""
    return patches_of(**arguments) | {"freezing_discard_parameters": False}


def _compiled(model: Callable[..., Any], backend: Any, **how: Any) -> Any:
    def forward(*args: Any, **kwargs: Any) -> Any:
        return model(*args, **kwargs)

    # Dynamo keeps what it compiles with the code, and the model's own must be left as it is.
    forward.__code__ = forward.__code__.replace()
    return torch.compile(forward, backend=backend, dynamic=False, **how)


def explain_model(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    model, arguments = _unwrapped(model)
    report, patches = Report(), _patches_for(arguments)
    _compiled(model, lambda graph, inputs: compile_graph(graph, inputs, patches, report))(*args, **kwargs)
    return report


def _milliseconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - began)


def _row_of(event: Any) -> str:
    """That of the outermost op that it is a part of."""
    row = _OTHER
    while event is not None:
        if "::" in event.name:
            names = (name for name, pattern in _LAYERS.items() if re.search(pattern, event.name))
            row = next(
                names, "fused chains" if event.name == "skud::fused" else event.name.partition("::")[2]
            )
        event = event.cpu_parent
    return row


def _by_op(call: Callable[[], Any], whole_ms: float) -> dict[str, float]:
    """The profiler slows a call down, so it gives only each op's share of the whole."""
    times: Counter[str] = Counter()
    with torch.profiler.profile() as profile:
        for _ in range(_PROFILED_CALLS):
            with torch.profiler.record_function("call"):
                _milliseconds(call)
    events = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CPU]
    is_on_gpu = any(event.self_device_time_total for event in events)
    for event in events:
        times[_row_of(event)] += event.self_device_time_total if is_on_gpu else event.self_cpu_time_total
    return {row: whole_ms * spent / times.total() for row, spent in times.items() if spent > 0}


def _largest_difference(got: Any, want: Any) -> float:
    pairs = zip(*([x for x in tree_leaves(each) if torch.is_tensor(x)] for each in (got, want)), strict=True)
    largest = 0.0
    for a, b in (
        (a.cdouble(), b.cdouble()) if a.is_complex() else (a.double(), b.double()) for a, b in pairs
    ):
        gaps = (a - b).abs().nan_to_num(torch.inf, torch.inf).where((a != b) & ~(a.isnan() & b.isnan()), 0)
        largest = max(largest, float(gaps.max()) if gaps.numel() else 0)
    return largest


@torch.no_grad()
def compare_model(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Comparison:
    model, arguments = _unwrapped(model)
    patches = _patches_for(arguments)
    inductors = {key: value for key, value in patches.items() if not key.startswith("skud.")}
    forwards = {
        "eager": torch.compiler.set_stance("force_eager")(lambda *a, **k: model(*a, **k)),
        "Inductor": _compiled(model, "inductor", options=inductors),
        # With a report it fails, where it would otherwise time Inductor under skud's name.
        "skud": _compiled(model, lambda graph, inputs: compile_graph(graph, inputs, patches, Report())),
    }
    calls = {name: functools.partial(forward, *args, **kwargs) for name, forward in forwards.items()}
    with torch._inductor.config.patch(freezing=patches.get("freezing", torch._inductor.config.freezing)):
        for call in calls.values():
            call()
    _plans.wait()
    want = calls["eager"]()
    differences = {name: _largest_difference(call(), want) for name, call in calls.items() if name != "eager"}
    repeats = max(1, min(20, int(50 / _milliseconds(calls["eager"]))))
    rounds = [
        {name: statistics.median(_milliseconds(call) for _ in range(repeats)) for name, call in calls.items()}
        for _ in range(_ROUNDS)
    ]
    whole = {name: statistics.median(one[name] for one in rounds) for name in calls}
    return Comparison(whole, {name: _by_op(call, whole[name]) for name, call in calls.items()}, differences)
