"""`torch.compile(model, backend="skud")`: Inductor, with a pass that hands GEMMs and chains to skud."""

from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx

from skud import _daemon
from skud._errors import Error
from skud.inductor.handover import Handover
from skud.inductor.report import Report, warn_once

_PING_TIMEOUT_S = 5.0


def _compile(
    graph: torch.fx.GraphModule, inputs: list[Any], patches: dict[str, Any], report: Report | None = None
) -> Any:
    try:
        _daemon.ask("Ping", {}, _PING_TIMEOUT_S)
    except Error as error:
        if report is not None:
            raise
        warn_once(error)
    else:
        theirs = patches.get("post_grad_custom_post_pass", config.post_grad_custom_post_pass)
        patches = patches | {"post_grad_custom_post_pass": Handover(theirs, report)}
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
