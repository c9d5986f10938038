"""Notices when trials write a tensor of the caller's that no copy could stand in for."""

import contextlib
from collections.abc import Iterator

from skud.autotuning.block import Block
from skud.autotuning.copies import Copies, blocks_of
from skud.autotuning.subject import Unsafe
from skud.autotuning.tensors import distinct


class Watch:
    """Beside other threads it watches nothing: a function that could write for real has been refused."""

    def __init__(self, copies: Copies) -> None:
        watched = [] if copies.has_rivals else copies.watched
        self._names = {id(node.value): node.name for node in watched}
        self._blocks = blocks_of(distinct(node.value for node in watched))
        self._written: set[Block] = set()

    def _changed(self) -> set[Block]:
        return self._written | {block for block in self._blocks if block.has_changed()}

    @contextlib.contextmanager
    def accepting(self) -> Iterator[None]:
        """What is written meanwhile stays."""
        self._written = self._changed()
        try:
            yield
        finally:
            for block in self._changed() - self._written:
                block.restore()

    @contextlib.contextmanager
    def verified(self) -> Iterator[None]:
        """If anything has changed by its end, it puts that back and raises Unsafe."""
        try:
            yield
        finally:
            if blocks := self._changed():
                for block in blocks:
                    block.put_back()
                names = ", ".join(sorted({self._names[key] for block in blocks for key in block.copies}))
                raise Unsafe(f"it changes {names}, which trials can copy only as an argument")
