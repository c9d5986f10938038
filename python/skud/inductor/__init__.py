"""`torch.compile(model, backend="skud")`: Inductor, with a pass that hands GEMMs and chains to skud."""

from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import list_mode_options
from torch._inductor.compile_fx import compile_fx

from skud import _daemon
from skud._errors import Error
from skud.inductor.report import Report, warn_once

_PING_TIMEOUT_S = 5.0

# The pass leans on Inductor's internals, so it runs only in the releases that it was tested with.
_OLDEST_TORCH, _NEWEST_TORCH = (2, 11), (2, 16)


def _check_version() -> None:
    if not _OLDEST_TORCH <= tuple(map(int, torch.__version__.split(".")[:2])) <= _NEWEST_TORCH:
        known = "{}.{} to {}.{}".format(*_OLDEST_TORCH, *_NEWEST_TORCH)
        raise Error(f"the backend works with PyTorch {known}, and this is {torch.__version__}")


def _compile(
    graph: torch.fx.GraphModule, inputs: list[Any], patches: dict[str, Any], report: Report | None = None
) -> Any:
    try:
        _check_version()
        _daemon.ask("Ping", {}, _PING_TIMEOUT_S)
    except Error as error:
        if report is not None:
            raise
        warn_once(error)
    else:
        from skud.inductor.hooks import with_hooks  # Another PyTorch may lack what it imports.

        patches = with_hooks(patches, report)
    return compile_fx(graph, inputs, config_patches=patches)


def backend(
    graph: torch.fx.GraphModule,
    inputs: list[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
) -> Any:
    """Takes Inductor's `mode` and `options`."""
    patches = {key.replace("-", "_"): value for key, value in (options or {}).items()}
    return _compile(graph, inputs, list_mode_options(mode or "default") | patches)


def explain_model(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    report = Report()
    torch.compile(model, backend=lambda graph, inputs: _compile(graph, inputs, {}, report))(*args, **kwargs)
    return report
