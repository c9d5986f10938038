"""The plans that this process has loaded, and when to ask whether a winner has replaced one."""

import contextlib
import math
import time
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from tqdm.auto import tqdm

from skud import _daemon, _library, _native
from skud._errors import BadProblem, Error, NoDaemon, NotTuned, Timeout

T = TypeVar("T")

_MOST_PLANS = 4096
_MOST_PROBLEMS = 65536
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
        self.due = math.inf if self.loaded.is_settled else time.monotonic() + self.pause_s

    @property
    def next_pause_s(self) -> float:
        return min(2 * self.pause_s, _LONGEST_PAUSE_S)


_held: dict[_Key, Held] = {}
_quiet_until = 0.0
# For each problem that has run, and its GPU: the count of threads, and the daemon's name for the device.
_seen: dict[tuple[str, int], tuple[int, str]] = {}

ops: weakref.WeakSet[_native.Op] = weakref.WeakSet()
"""All that remember launches of these plans."""


def forget(name: str) -> None:
    """For an op whose definition may have changed."""
    for key in list(_held):
        if key.problem.partition(" ")[0] == name:
            _held.pop(key, None)
            _seen.pop(key[:2], None)
    for op in list(ops):
        op.clear()


def _key(problem: str, gpu: int) -> _Key:
    return _Key(problem, gpu, _library.cpu_threads() if gpu == _library.CPU else 0)


def _is_redefined(old: _library.Json, new: _library.Json) -> bool:
    is_users = old["sku"]["category"] == "CATEGORY_USER"
    return bool(is_users and old["environment"]["kernels"] != new["environment"]["kernels"])


def _stated(problem: str) -> str:
    return problem if " on_miss=" in problem else f"{problem} on_miss=default"


def _ask(use: Callable[[_library.Client], T]) -> T:
    global _quiet_until
    try:
        return _daemon.interruptibly(use)
    except (NoDaemon, Timeout):
        _quiet_until = time.monotonic() + QUIET_S
        raise


def _keep(key: _Key, loaded: _library.LoadedPlan, pause_s: float) -> Held:
    if (old := _held.get(key)) and _is_redefined(old.loaded.facts, loaded.facts):
        old.due = math.inf  # Another process has, and what this one has run must not change.
        return old
    if len(_held) >= _MOST_PLANS:
        _held.clear()
    if len(_seen) < _MOST_PROBLEMS:
        _seen[key[:2]] = key.threads, "cpu" if key.gpu == _library.CPU else loaded.facts["device"]
    held = _held[key] = Held(loaded, pause_s)
    return held


def _load(key: _Key, timeout_s: float, pause_s: float) -> Held:
    return _keep(key, _ask(lambda client: client.load(_stated(key.problem), key.gpu, timeout_s)), pause_s)


def _first(key: _Key, timeout_s: float) -> Held:
    """A plan for another count of threads will do, if the daemon gives none for this one."""
    other = _held.get(key._replace(threads=_seen[key[:2]][0])) if key[:2] in _seen else None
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
    return _get(_key(problem, gpu), timeout_s)


def _get(key: _Key, timeout_s: float) -> Held:
    held = _held.get(key)
    now = time.monotonic()
    if held is None:
        return _first(key, timeout_s)
    if now < held.due:
        return held
    held.pause_s = held.next_pause_s
    held.due = now + held.pause_s
    try:
        return held if now < _quiet_until else _load(key, _REFRESH_TIMEOUT_S, held.pause_s)
    except Error:
        return held


def _fetch(keys: list[_Key], timeout_s: float) -> None:
    """Asks in one round trip for those that `get` would have to ask for. It leaves any error to `get`."""
    now, pauses = time.monotonic(), {}
    for key in keys:
        if (held := _held.get(key)) is None:
            pauses[key] = _FIRST_PAUSE_S
        elif held.due <= now:
            pauses[key] = held.next_pause_s
    if len(pauses) < 2 or now < _quiet_until:
        return
    texts = [_stated(key.problem) for key in pauses]
    timeout_s = _REFRESH_TIMEOUT_S if all(key in _held for key in pauses) else timeout_s
    with contextlib.suppress(Error):
        for key, loaded in zip(
            pauses, _ask(lambda client: client.load_all(texts, keys[0].gpu, timeout_s)), strict=True
        ):
            if loaded is not None:
                _keep(key, loaded, pauses[key])


def _keys(problems: Iterable[str], gpu: int) -> list[_Key]:
    threads = _key("", gpu).threads
    return [_Key(problem, gpu, threads) for problem in dict.fromkeys(problems)]


def fetch(problems: Iterable[str], gpu: int, timeout_s: float) -> None:
    """So that `get` need not ask for them."""
    _fetch(_keys(problems, gpu), timeout_s)


def get_all(problems: Iterable[str], gpu: int, timeout_s: float) -> dict[str, Held]:
    _fetch(keys := _keys(problems, gpu), timeout_s)
    return {key.problem: _get(key, timeout_s) for key in keys}


def _await_winner(key: _Key, held: Held, timeout_s: float) -> None:
    facts = held.loaded.facts
    request = {"problem": facts["problem"], "device": facts["device"], "threads": key.threads}
    _daemon.ask("Plan", request | {"on_miss": "ON_MISS_WAIT"}, timeout_s)
    if key != _key(key.problem, key.gpu):
        held.due = 0
    elif (held := _load(key, 300, _LONGEST_PAUSE_S)).loaded.facts["source"] != "PLAN_SOURCE_DEFAULT":
        held.due = math.inf  # Even if it is provisional.


def await_winner(problem: str, gpu: int, timeout_s: float) -> None:
    """So that `get` gives it."""
    key = _key(problem, gpu)
    if (held := _get(key, timeout_s)).due != math.inf:
        _await_winner(key, held, timeout_s)


def wait(timeout: float | None = None, *, progress: bool | None = None) -> None:
    """Waits until all that this process has run is tuned, and the winners are in use.

    A key that cannot be tuned, as on a frozen daemon, keeps its default. A CUDA graph keeps what it captured.
    Raises `Timeout` after `timeout` seconds. A progress bar is shown on a terminal and in a notebook, unless
    `progress` says otherwise.
    """
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    unsettled = [(key, held) for key, held in list(_held.items()) if held.due != math.inf]
    hides = not unsettled or (None if progress is None else not progress)
    try:
        with tqdm(unsettled, desc="tuning", unit="problem", disable=hides) as bar:
            for key, held in bar:
                bar.set_postfix_str(key.problem[:40])
                with contextlib.suppress(NotTuned):
                    _await_winner(key, held, max(deadline - time.monotonic(), 0))
    finally:
        for op in list(ops):
            op.clear()


def workload() -> list[str]:
    """The problems that this process has run, for `tune` or a workload file."""
    return sorted({problem for problem, _ in list(_seen)})


def placed_workload() -> list[_library.Json]:
    """The same, each with its device and its count of threads."""
    if len(_seen) >= _MOST_PROBLEMS:
        raise BadProblem(f"this process has run {_MOST_PROBLEMS} problems or more, which is too many to save")
    return [
        {"problem": problem, "device": device, "threads": threads}
        for (problem, _), (threads, device) in sorted(_seen.items())
    ]
