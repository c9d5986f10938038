"""Launches as events of torch.profiler."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from skud import _native
from skud._library import LoadedPlan

_Run = Callable[[Callable[[int], None] | None], Any]


def _event_of(plan: LoadedPlan) -> Any:
    details = {key: plan.facts[key] for key in ("problem", "variant")}
    name = "skud::" + details["problem"].partition(" ")[0]
    return sys.modules["torch"]._C._profiler._RecordFunctionFast(name, (), details)


def _run_plan(plan: LoadedPlan, run: _Run) -> Any:
    with _event_of(plan):
        return run(None)


def _run_steps(plans: Sequence[LoadedPlan], run: _Run) -> Any:
    with contextlib.ExitStack() as current:

        def begin(step: int) -> None:
            current.close()
            current.enter_context(_event_of(plans[step]))

        return run(begin)


def show_in_profiles(launch: _native.Launch, plans: Sequence[LoadedPlan]) -> None:
    """A sequence has a plan, and an event, for each step."""
    if launch.is_sequence:
        launch.profiled = functools.partial(_run_steps, plans)
    elif sys.modules.get("torch"):
        launch.profiled = functools.partial(_run_plan, plans[0])
