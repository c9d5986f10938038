"""Notices when trials change something of the caller's that no copy could stand in for."""

import contextlib
import threading
import time

from skud._errors import Error
from skud.autotuning.copies import blocks_of
from skud.autotuning.reach import Reach
from skud.autotuning.subject import Unsafe

OWN_THREAD = "skud.autotune"


def _work_of_other_threads() -> dict[int, int]:
    """The processor time of each, in nanoseconds."""
    work = {}
    for thread in threading.enumerate():
        if thread.native_id and thread is not threading.current_thread() and thread.name != OWN_THREAD:
            # This is Linux's clock of a thread. pthread_getcpuclockid may crash on one that has ended.
            with contextlib.suppress(OSError):
                work[thread.native_id] = time.clock_gettime_ns(~thread.native_id << 3 | 6)
    return work


class Watch:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._work = _work_of_other_threads()
        self._blocks = blocks_of([tensor for _, tensor in reach.fixed])

    def verify(self, with_variables: bool) -> None:
        """If anything has changed, it puts that back and raises Unsafe."""
        work = _work_of_other_threads()
        blocks = [block for block in self._blocks if block.has_changed()]
        names = [name for name, one in self._reach.fixed if any(id(one) in block.copies for block in blocks)]
        names += self._reach.changed() if with_variables else []
        if not names:
            self._work = work
            return
        why = f"it changes {', '.join(sorted(set(names)))}, which trials can copy only as an argument"
        # The change may be another thread's, which must not be undone.
        if _work_of_other_threads() != self._work:
            raise Error(f"skud stopped tuning: {why}. Other threads were running, so nothing was put back")
        for block in blocks:
            block.put_back()
        self._reach.put_back()
        raise Unsafe(why)
