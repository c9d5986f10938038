"""`torch.compile(model, backend="skud")`: Inductor, with a pass that hands layers and chains to skud."""

from typing import Any

import torch
from torch._dynamo.callback import callback_handler
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._functorch import config as autograd_config
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner

from skud import _daemon
from skud._calls import CONTRACT
from skud._errors import BadProblem, Error
from skud._launches import problem_text
from skud.inductor.report import Report, warn_once

_PING_TIMEOUT_S = 5.0

# The pass leans on Inductor's internals, so it runs only in the releases that it was tested with.
_OLDEST_TORCH, _NEWEST_TORCH = (2, 11), (2, 16)


def _check_version() -> None:
    if not _OLDEST_TORCH <= tuple(map(int, torch.__version__.split(".")[:2])) <= _NEWEST_TORCH:
        known = "{}.{} to {}.{}".format(*_OLDEST_TORCH, *_NEWEST_TORCH)
        raise Error(f"the backend works with PyTorch {known}, and this is {torch.__version__}")


def _contract_of(text: Any) -> dict[str, str]:
    if not isinstance(text, str):
        raise BadProblem(f'skud.contract takes text such as "winograd=true", not {text!r}')
    terms = [word.lower().partition("=") for word in text.split()]
    for name, _, _ in terms:
        if name not in CONTRACT:
            raise BadProblem(f"skud.contract has no term {name!r}, only {', '.join(sorted(CONTRACT))}")
    return {name: value for name, _, value in terms}


def _trace_again_frozen() -> None:
    """Dynamo does not see a backend's options, and makes weights constants only if Inductor's own is set."""
    patch = config.patch(freezing=True)
    patch.__enter__()

    def restore(*_: Any) -> None:
        callback_handler.remove_end_callback(restore)
        patch.__exit__(None, None, None)

    callback_handler.register_end_callback(restore)
    raise TensorifyScalarRestartAnalysis(restart_reason="freezing")


def _is_ahead_of_time() -> bool:
    """Whether `aot_compile` is the caller."""
    return bool(
        getattr(autograd_config, "force_autograd_cache", False) and autograd_config.bundled_autograd_cache
    )


def compile_graph(
    graph: torch.fx.GraphModule, inputs: list[Any], patches: dict[str, Any], report: Report | None = None
) -> Any:
    patches = dict(patches)
    contract = _contract_of(patches.pop("skud.contract", ""))
    try:
        _check_version()
        _daemon.ask("Ping", {}, _PING_TIMEOUT_S)
    except Error as error:
        if report is not None or contract.get("batch_invariant") == "true":
            raise
        warn_once(error)
        return compile_fx(graph, inputs, config_patches=patches)
    if contract:  # So that a bad value is an error, and not a reason to use PyTorch's kernels.
        _daemon.ask("Describe", {"problem": problem_text("neg f32:0", [], contract)}, _PING_TIMEOUT_S)
    freezes = patches.get("freezing", config.freezing) and not torch.is_grad_enabled()
    if freezes and not config.freezing and not _is_ahead_of_time():
        _trace_again_frozen()

    # Another PyTorch may lack what these import.
    from skud.inductor import invariance
    from skud.inductor.ahead_of_time import with_embedded_weights
    from skud.inductor.freezing import with_frozen_weights
    from skud.inductor.handover import Settings
    from skud.inductor.hooks import with_hooks

    tensors = [*inputs, *graph.parameters()]
    is_training = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in tensors)
    settings = Settings(contract, not is_training)
    patches = with_hooks(patches | (invariance.SETTINGS if settings.is_invariant else {}), settings, report)
    decompositions = invariance.decompositions() if settings.is_invariant else None
    compile_inner = with_frozen_weights(compile_fx_inner)
    if freezes and _is_ahead_of_time():
        compile_inner, patches = with_embedded_weights(compile_fx_inner, graph, inputs, patches)
    return compile_fx(graph, inputs, compile_inner, patches, decompositions)


def patches_of(mode: str | None = None, options: dict[str, Any] | None = None, **_: Any) -> dict[str, Any]:
    patches: dict[str, Any] = list_mode_options(mode or "default")
    return patches | {key.replace("-", "_"): value for key, value in (options or {}).items()}


def backend(
    graph: torch.fx.GraphModule,
    inputs: list[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
) -> Any:
    """Takes Inductor's `mode` and `options`, and among those "skud.contract"."""
    compiled = compile_graph(graph, inputs, patches_of(mode, options))
    if not _is_ahead_of_time():
        return compiled
    from torch._dynamo.aot_compile_types import BundledAOTAutogradSerializableCallable

    return BundledAOTAutogradSerializableCallable(compiled)
