"""Notices when trials write a tensor of the caller's that no copy could stand in for."""

import contextlib
from collections.abc import Iterator

from skud._errors import Error
from skud.autotuning import agreement, wholes
from skud.autotuning.block import Block
from skud.autotuning.copies import Copies, blocks_of
from skud.autotuning.reach import Route
from skud.autotuning.subject import Unsafe
from skud.autotuning.tensors import distinct, is_writable
from skud.autotuning.threads import Work, cannot_put_back


class Watch:
    def __init__(self, copies: Copies) -> None:
        reach = self._reach = copies.reach
        packed = list(filter(is_writable, copies.packed))
        self._names = {id(one): "a tensor whose address it has in bytes" for one in packed}
        self._names |= {id(node.value): node.name for node in reach.fixed}
        # Other threads may write what only the filling of a cache reaches.
        self._shared = {id(node.value) for node in reach.fixed if reach.is_reached(node.value, Route.SHARED)}
        self._shared.update(map(id, packed))
        self._blocks = blocks_of(distinct([*packed, *(node.value for node in reach.fixed)]))
        self._written: set[Block] = set()
        self._wholes = [(node, wholes.copy_of(node.value, {})) for node in reach.fixed_wholes]

    def _changed(self) -> set[Block]:
        return self._written | {block for block in self._blocks if block.has_changed()}

    def _name_of(self, blocks: set[Block]) -> str:
        return ", ".join(sorted({self._names[key] for block in blocks for key in block.copies}))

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
        work = Work(self._reach.is_own)
        try:
            yield
        finally:
            if blocks := self._changed():
                self._put_back(blocks, work)
            for node, before in self._wholes:
                if not agreement.compare(node.value, before, 0, 0)[0]:
                    raise Error(
                        f"skud stopped tuning: a trial has changed {node.name}. Pass it as an argument"
                    )

    def _put_back(self, blocks: set[Block], work: Work) -> None:
        if not work.of_a_rival():
            for block in blocks:
                block.put_back()
            raise Unsafe(f"it changes {self._name_of(blocks)}, which trials can copy only as an argument")
        if any(not self._shared.isdisjoint(block.copies) for block in blocks):
            raise cannot_put_back(self._name_of(blocks))
        self._written = set()
        for block in blocks:
            block.restore()
