"""Whether a change that a trial seems to have made could be another thread's."""

import contextlib
import threading
import time

from skud._errors import Error

OWN_THREAD = "skud.autotune"


def work_of_other_threads() -> dict[int, int]:
    """The processor time of each, in nanoseconds."""
    work = {}
    for thread in threading.enumerate():
        if thread.native_id and thread is not threading.current_thread() and thread.name != OWN_THREAD:
            # This is Linux's clock of a thread. pthread_getcpuclockid may crash on one that has ended.
            with contextlib.suppress(OSError):
                work[thread.native_id] = time.clock_gettime_ns(~thread.native_id << 3 | 6)
    return work


def cannot_put_back(why: str) -> Error:
    return Error(f"skud stopped tuning: {why}. Other threads were running, so nothing was put back")
