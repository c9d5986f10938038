"""Notices when trials change something of the caller's that no copy could stand in for."""

from skud.autotuning.copies import blocks_of
from skud.autotuning.reach import Reach
from skud.autotuning.subject import Unsafe
from skud.autotuning.threads import cannot_put_back, work_of_other_threads


class Watch:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._work = work_of_other_threads()
        self._blocks = blocks_of([tensor for _, tensor in reach.fixed])

    def verify(self, with_variables: bool) -> None:
        """If anything has changed, it puts that back and raises Unsafe."""
        work = work_of_other_threads()
        blocks = [block for block in self._blocks if block.has_changed()]
        names = [name for name, one in self._reach.fixed if any(id(one) in block.copies for block in blocks)]
        names += [change.name for change in self._reach.changes()] if with_variables else []
        if not names:
            self._work = work
            return
        why = f"it changes {', '.join(sorted(set(names)))}, which trials can copy only as an argument"
        # The change may be another thread's, which must not be undone.
        if work_of_other_threads() != self._work:
            raise cannot_put_back(why)
        for block in blocks:
            block.put_back()
        self._reach.put_back()
        raise Unsafe(why)
