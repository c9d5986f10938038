"""The plans that this process has loaded, and when to ask whether a winner has replaced one."""

import math
import os
import time
import weakref
from dataclasses import dataclass

from skud import _daemon, _library, _native
from skud._errors import Error, NoDaemon, NotTuned, Timeout

_MOST_PLANS = 4096
_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 60.0
_REFRESH_TIMEOUT_S = 2.0

QUIET_S = 30.0
"""For this long after the daemon fails to answer, those who can do without it do not ask."""


@dataclass
class Held:
    loaded: _library.LoadedPlan
    threads: int
    pause_s: float

    def __post_init__(self) -> None:
        facts = self.loaded.facts
        is_default = facts["source"] == "PLAN_SOURCE_DEFAULT"
        is_settled = facts["variant"] == "nothing" or not (is_default or facts["provisional"])
        self.due = math.inf if is_settled else time.monotonic() + self.pause_s


_held: dict[tuple[str, int], Held] = {}
_quiet_until = 0.0

ops: weakref.WeakSet[_native.Op] = weakref.WeakSet()
"""All that remember launches of these plans."""


def _forget_all() -> None:
    _held.clear()
    for op in list(ops):
        op.clear()


# A forked child may not use its parent's connection, and is told so at once.
os.register_at_fork(after_in_child=_forget_all)


def forget(name: str) -> None:
    """For an op whose definition may have changed."""
    for key in list(_held):
        if key[0].partition(" ")[0] == name:
            _held.pop(key, None)
    for op in list(ops):
        op.clear()


def _load(problem: str, gpu: int, timeout_s: float, pause_s: float) -> Held:
    global _quiet_until
    text = problem if " on_miss=" in problem else f"{problem} on_miss=default"
    try:
        loaded = _daemon.with_client(lambda client: client.load(text, gpu, timeout_s))
    except (NoDaemon, Timeout):
        _quiet_until = time.monotonic() + QUIET_S
        raise
    if len(_held) >= _MOST_PLANS:
        _held.clear()
    held = _held[problem, gpu] = Held(loaded, _library.cpu_threads() if gpu == _library.CPU else 0, pause_s)
    return held


def get(problem: str, gpu: int, timeout_s: float = math.inf) -> Held:
    """A caller who gives a timeout can do without. A default is asked about less and less often."""
    held = _held.get((problem, gpu))
    now = time.monotonic()
    if held is None:
        if timeout_s < math.inf and now < _quiet_until:
            raise NoDaemon("the daemon has lately failed to answer")
        return _load(problem, gpu, min(timeout_s, 300), _FIRST_PAUSE_S)
    if now < held.due:
        return held
    held.pause_s = min(2 * held.pause_s, _LONGEST_PAUSE_S)
    held.due = now + held.pause_s
    try:
        return held if now < _quiet_until else _load(problem, gpu, _REFRESH_TIMEOUT_S, held.pause_s)
    except Error:
        return held


def wait(timeout: float | None = None) -> None:
    """Waits until all that this process has run is tuned, and the winners are in use.

    A key that cannot be tuned, as on a frozen daemon, keeps its default. A CUDA graph keeps what it captured.
    Raises `Timeout` after `timeout` seconds.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    try:
        for (problem, gpu), held in list(_held.items()):
            if held.due == math.inf:
                continue
            facts = held.loaded.facts
            request = {"problem": facts["problem"], "device": facts["device"]}
            request |= {"threads": held.threads, "on_miss": "ON_MISS_WAIT"}
            try:
                _daemon.ask("Plan", request, max(deadline - time.monotonic(), 0))
                _load(problem, gpu, 300, _LONGEST_PAUSE_S)
            except NotTuned:
                continue
    finally:
        for op in list(ops):
            op.clear()


def workload() -> list[str]:
    """The problems that this process has run, for `tune` or a workload file."""
    return sorted({problem for problem, _ in list(_held)})
