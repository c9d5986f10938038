"""Tuning Triton kernels and other functions, whose trials run in this process."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from skud.autotuning.function import TunedFunction
from skud.autotuning.space import Restriction
from skud.autotuning.subject import Options


def autotune(
    configs: Sequence[Any] | None = None,
    key: Iterable[str] = (),
    *triton_args: Any,
    space: Mapping[str, Iterable[Any]] | None = None,
    restrictions: Iterable[Restriction] = (),
    reference: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    trials: int = 0,
    seconds: float = 0,
    wait: float = 600,
    timeout: float = 300,
    **triton_options: Any,
) -> Callable[[Any], Any]:
    """A decorator that has the daemon choose a configuration for each key, once for all processes.

    Give `configs`, a list of dicts or of `triton.Config`; or `space`, each parameter's values. The first that
    meets the `restrictions` is the default. `key` names arguments: a tensor gives its element and its extents
    rounded up to powers of two, and anything else its value.

    Each configuration runs on copies of the arguments. It must agree with `reference`, or else with the
    majority, to within `tolerance`. `trials` and `seconds` bound the search. A process waits `wait` seconds
    for another's tuning, and a trial that takes `timeout` seconds has hung.

    Over a Triton kernel it also takes all of `triton.autotune`'s arguments.
    """
    if callable(configs):
        raise TypeError("autotune needs arguments, as in @skud.autotune(space={...}, key=[...])")
    if configs and space is not None:
        raise TypeError("autotune takes configs or a space, not both")
    options = Options(reference, tolerance, trials, seconds, wait, timeout)
    names = [key] if isinstance(key, str) else list(key)
    rules: list[Restriction] = [restrictions] if isinstance(restrictions, str) else list(restrictions)

    def decorate(function: Any) -> Any:
        triton = sys.modules.get("triton")
        if triton is not None and isinstance(function, triton.runtime.KernelInterface):
            from skud.autotuning.triton_kernel import tuned_kernel

            return tuned_kernel(function, configs, space, rules, names, options, triton_args, triton_options)
        if triton_args or triton_options:
            raise TypeError(f"only a Triton kernel takes {', '.join(triton_options) or 'more than key'}")
        return TunedFunction(function, configs, space, rules, names, options)

    return decorate


def patch_triton() -> None:
    """Has skud tune every kernel under `triton.autotune` in this process, as if it were `skud.autotune`."""
    from skud.autotuning.triton_kernel import patch

    patch()
