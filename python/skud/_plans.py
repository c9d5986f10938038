"""The plans that this process has loaded, and when to ask whether a winner has replaced one."""

import math
import time
import weakref
from dataclasses import dataclass
from typing import NamedTuple

from skud import _daemon, _library, _native
from skud._errors import Error, NoDaemon, NotTuned, Timeout

_MOST_PLANS = 4096
_FIRST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 60.0
_REFRESH_TIMEOUT_S = 2.0

QUIET_S = 30.0
"""For this long after the daemon fails to answer, those who can do without it do not ask."""


class _Key(NamedTuple):
    problem: str
    gpu: int
    threads: int


@dataclass
class Held:
    loaded: _library.LoadedPlan
    pause_s: float

    def __post_init__(self) -> None:
        facts = self.loaded.facts
        is_default = facts["source"] == "PLAN_SOURCE_DEFAULT"
        is_settled = facts["variant"] == "nothing" or not (is_default or facts["provisional"])
        self.due = math.inf if is_settled else time.monotonic() + self.pause_s


_held: dict[_Key, Held] = {}
_quiet_until = 0.0

ops: weakref.WeakSet[_native.Op] = weakref.WeakSet()
"""All that remember launches of these plans."""


def forget(name: str) -> None:
    """For an op whose definition may have changed."""
    for key in list(_held):
        if key.problem.partition(" ")[0] == name:
            _held.pop(key, None)
    for op in list(ops):
        op.clear()


def _key(problem: str, gpu: int) -> _Key:
    return _Key(problem, gpu, _library.cpu_threads() if gpu == _library.CPU else 0)


def _is_redefined(old: _library.Json, new: _library.Json) -> bool:
    is_users = old["sku"]["category"] == "CATEGORY_USER"
    return bool(is_users and old["environment"]["kernels"] != new["environment"]["kernels"])


def _load(key: _Key, timeout_s: float, pause_s: float) -> Held:
    global _quiet_until
    text = key.problem if " on_miss=" in key.problem else f"{key.problem} on_miss=default"
    try:
        loaded = _daemon.interruptibly(lambda client: client.load(text, key.gpu, timeout_s))
    except (NoDaemon, Timeout):
        _quiet_until = time.monotonic() + QUIET_S
        raise
    if (old := _held.get(key)) and _is_redefined(old.loaded.facts, loaded.facts):
        old.due = math.inf  # Another process has, and what this one has run must not change.
        return old
    if len(_held) >= _MOST_PLANS:
        _held.clear()
    held = _held[key] = Held(loaded, pause_s)
    return held


def _first(key: _Key, timeout_s: float) -> Held:
    """A plan for another count of threads will do, if the daemon gives none for this one."""
    other = next((held for known, held in list(_held.items()) if known[:2] == key[:2]), None)
    try:
        if (other or timeout_s < math.inf) and time.monotonic() < _quiet_until:
            raise NoDaemon("the daemon has lately failed to answer")
        if other:
            _held[key] = Held(other.loaded, _FIRST_PAUSE_S)
            _held[key].due = time.monotonic() + QUIET_S
        return _load(key, min(timeout_s, QUIET_S if other else 300), _FIRST_PAUSE_S)
    except Error:
        if other is None:
            raise
        return _held.get(key, other)


def get(problem: str, gpu: int, timeout_s: float = math.inf) -> Held:
    """A caller who gives a timeout can do without. A default is asked about less and less often."""
    key = _key(problem, gpu)
    held = _held.get(key)
    now = time.monotonic()
    if held is None:
        return _first(key, timeout_s)
    if now < held.due:
        return held
    held.pause_s = min(2 * held.pause_s, _LONGEST_PAUSE_S)
    held.due = now + held.pause_s
    try:
        return held if now < _quiet_until else _load(key, _REFRESH_TIMEOUT_S, held.pause_s)
    except Error:
        return held


def wait(timeout: float | None = None) -> None:
    """Waits until all that this process has run is tuned, and the winners are in use.

    A key that cannot be tuned, as on a frozen daemon, keeps its default. A CUDA graph keeps what it captured.
    Raises `Timeout` after `timeout` seconds.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    try:
        for key, held in list(_held.items()):
            if held.due == math.inf:
                continue
            facts = held.loaded.facts
            request = {"problem": facts["problem"], "device": facts["device"]}
            request |= {"threads": key.threads, "on_miss": "ON_MISS_WAIT"}
            try:
                _daemon.ask("Plan", request, max(deadline - time.monotonic(), 0))
                if key == _key(key.problem, key.gpu):
                    _load(key, 300, _LONGEST_PAUSE_S)
                else:
                    held.due = 0
            except NotTuned:
                continue
    finally:
        for op in list(ops):
            op.clear()


def workload() -> list[str]:
    """The problems that this process has run, for `tune` or a workload file."""
    return sorted({key.problem for key in list(_held)})
