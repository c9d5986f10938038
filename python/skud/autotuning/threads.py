"""Whether a change that a trial seems to have made could be another thread's."""

import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Callable

from skud._errors import Error

OWN_THREAD = "skud.autotune"
_DISPATCHERS = ("concurrent.futures.thread", "multiprocessing.pool", "asyncio.base_events", "socketserver")


def _others() -> list[threading.Thread]:
    others = (one for one in threading.enumerate() if one is not threading.current_thread())
    return [one for one in others if one.name != OWN_THREAD]


def _times() -> dict[threading.Thread, int]:
    """The processor time of each other thread, in nanoseconds."""
    times = {}
    for thread in _others():
        # This is Linux's clock of a thread. pthread_getcpuclockid may crash on one that has ended.
        with contextlib.suppress(OSError, TypeError):
            times[thread] = time.clock_gettime_ns(~thread.native_id << 3 | 6)  # type: ignore[operator]
    return times


def rivals(is_own: Callable[[str], bool]) -> set[threading.Thread]:
    """The other threads that run the program's code, or are there to be given some."""
    tops, found = sys._current_frames(), set()
    for thread in _others():
        if top := tops.get(thread.ident or 0):
            modules = {str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(top)}
            found.update([thread] if any(one in _DISPATCHERS or is_own(one) for one in modules) else [])
    return found


class Work:
    """That of other threads, from now on."""

    def __init__(self, is_own: Callable[[str], bool]) -> None:
        self._is_own, self._times, self._rivals = is_own, _times(), rivals(is_own)

    def of_any(self) -> bool:
        return _times() != self._times

    def of_a_rival(self) -> bool:
        times = _times()
        return any(times.get(one) != self._times.get(one) for one in self._rivals | rivals(self._is_own))


def cannot_put_back(name: str) -> Error:
    return Error(
        f"skud stopped tuning: {name} has changed, and trials can copy it only as an argument."
        " Other threads were running, so nothing was put back"
    )
