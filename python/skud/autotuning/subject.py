"""One call that has met a new key, as Triton kernels and other functions both state it."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from skud._errors import BadProblem
from skud._library import Json
from skud.autotuning.machine import Cpu
from skud.autotuning.space import Space


class CannotTry(Exception):
    """No trial can run just now. It says why."""


class Unsafe(CannotTry):
    """Trials would change what is the caller's."""


@dataclass(frozen=True)
class Call:
    """The caller's own, or one on copies."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    function: Any = None
    """None for a kernel, which reaches nothing but through its arguments."""
    reference: Any = None


@dataclass(frozen=True)
class Options:
    reference: Callable[..., Any] | None = None
    tolerance: float | None = None
    trials: int = 0
    seconds: float = 0
    wait: float = 600
    timeout: float = 300

    def __post_init__(self) -> None:
        for name in ("tolerance", "trials", "seconds", "wait", "timeout"):
            if not 0 <= (value := getattr(self, name) or 0) < 1e9:
                raise BadProblem(f"{name} cannot be {value}")


@dataclass(frozen=True)
class Subject:
    problem: str
    environment: Json
    space: Space
    options: Options
    call: Call
    machine: Cpu
    prepare: Callable[[Any, Call], contextlib.AbstractContextManager[Callable[[], Any]]]
    """Makes a configuration ready for a call, and gives what runs it."""
    reference: Callable[[Call], Any] | None = None
    takes_pointers: bool = False
    can_try: bool = True
    benchmark: Callable[[Callable[[], Any]], float] | None = None
    """The caller's own timer, which gives microseconds."""
