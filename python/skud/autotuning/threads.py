"""Whether a change that a trial seems to have made could be another thread's."""

import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Callable

OWN_THREAD = "skud.autotune"
_DISPATCHERS = ("concurrent.futures.thread", "multiprocessing.pool", "asyncio.base_events", "socketserver")


def _others() -> list[threading.Thread]:
    others = (one for one in threading.enumerate() if one is not threading.current_thread())
    return [one for one in others if one.name != OWN_THREAD]


def work_of_others() -> dict[threading.Thread, int]:
    """The processor time of each other thread, in nanoseconds."""
    times = {}
    for thread in _others():
        # This is Linux's clock of a thread. pthread_getcpuclockid may crash on one that has ended.
        with contextlib.suppress(OSError, TypeError):
            times[thread] = time.clock_gettime_ns(~thread.native_id << 3 | 6)  # type: ignore[operator]
    return times


def has_rivals(is_own: Callable[[str], bool]) -> bool:
    """Whether another thread runs the program's code, or is there to be given some."""
    tops = sys._current_frames()
    for thread in _others():
        frames = traceback.walk_stack(tops[thread.ident]) if thread.ident in tops else ()
        modules = {str(frame.f_globals.get("__name__")) for frame, _ in frames}
        if isinstance(thread, threading.Timer) or any(one in _DISPATCHERS or is_own(one) for one in modules):
            return True
    return False
