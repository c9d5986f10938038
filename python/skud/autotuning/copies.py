"""Copies of all the tensors that a call can reach, for trials to run on."""

import copy
import functools
import types
from typing import Any

from skud.autotuning.addresses import Addresses
from skud.autotuning.block import Block
from skud.autotuning.reach import Reach
from skud.autotuning.subject import Call, Unsafe
from skud.autotuning.tensors import (
    distinct,
    is_copyable,
    is_torch,
    is_writable,
    span_of,
    tensors_in,
    values_in,
)

_MOST_TENSORS = 4096
_CALLBACKS = (types.FunctionType, types.MethodType, functools.partial)


def blocks_of(tensors: list[Any], is_whole: bool = False) -> list[Block]:
    """Tensors that share memory share a block."""

    def owner(tensor: Any) -> int:
        return int(tensor.untyped_storage().data_ptr()) if is_torch(tensor) else 0

    if len(tensors) > _MOST_TENSORS:
        raise Unsafe(f"it reaches {len(tensors)} tensors, and trials copy up to {_MOST_TENSORS}")
    groups: list[tuple[list[Any], int, int]] = []
    for tensor in sorted(tensors, key=lambda one: (owner(one), span_of(one, is_whole))):
        low, high = span_of(tensor, is_whole)
        if groups and owner(groups[-1][0][0]) == owner(tensor) and low < groups[-1][2]:
            members, low, end = groups.pop()
            groups.append(([*members, tensor], low, max(end, high)))
        else:
            groups.append(([tensor], low, high))
    return [Block(*group) for group in groups]


def _resists_copying(argument: Any) -> bool:
    try:
        copy.deepcopy(argument, {id(one): one for one in tensors_in(argument)})
    except (TypeError, RuntimeError, copy.Error):
        return True
    return False


class Copies:
    """Tensors that share memory still do. A kernel takes pointers, and so may reach all of a storage."""

    def __init__(self, call: Call, takes_pointers: bool) -> None:
        self._call, self._takes_pointers = call, takes_pointers
        given = values_in((call.args, call.kwargs), not takes_pointers)
        # These are followed as globals are.
        self._followed = [one for one in given if isinstance(one, _CALLBACKS) and not takes_pointers]
        if not takes_pointers:
            self._followed += filter(_resists_copying, (*call.args, *call.kwargs.values()))
        kinds = set() if takes_pointers else set(map(type, given))
        self.reach = Reach([call.function, call.reference, *self._followed], kinds)
        addresses = Addresses([*given, *self.reach.data])
        self.tensors = distinct([*filter(is_copyable, given), *addresses.targets])
        """Those of the arguments, and then those that addresses lead to."""
        every = distinct([*self.tensors, *filter(is_copyable, self.reach.data)])
        self.blocks = blocks_of(distinct([*filter(is_writable, every), *addresses.tables]), takes_pointers)
        self._made = {id(one): one for one in self.tensors}
        for block in self.blocks:
            self._made |= block.copies
        self._made |= addresses.redirect(self._made)
        for block in self.blocks:
            if any(id(table) in block.copies for table in addresses.tables):
                block.keep()
        stated = set(map(id, self.tensors))
        self.named = {block for block in self.blocks if stated.isdisjoint(block.copies)}
        """The blocks that only a global or a closure leads to."""
        self._holders = {
            id(argument)
            for argument in (*call.args, *call.kwargs.values())
            if any(id(one) in self._made for one in values_in(argument, not takes_pointers))
        }
        self.renew()
        self.call()

    def written(self) -> list[Any]:
        """The copies that have changed, in the arguments' order."""
        changed = {key for block in self.blocks if block.has_changed() for key in block.copies}
        return [self._made[id(one)] for one in self.tensors if id(one) in changed]

    def renew(self) -> None:
        """The functions' variables are again as the caller left them."""
        self._reached = self.reach.copied(self._made)

    def of_holder(self, holder: int) -> Any:
        """By its id, the copy that runs have of a container, a cell or a namespace. None if they share it."""
        return self._reached.get(holder)

    def rebound(self) -> dict[Any, Any]:
        """What runs have put in place of the tensors of those variables."""
        return self.reach.rebound(self._reached)

    def call(self) -> Call:
        """Over the same tensors each time. Any other argument is copied afresh, if it can be."""
        call = self._call
        function, reference = (self._reached.get(id(one), one) for one in (call.function, call.reference))
        made = self._made | {
            key: self._reached[key] for key in map(id, self._followed) if key in self._reached
        }

        def copied(value: Any) -> Any:
            if id(value) in made:  # From Python 3.14 on, deepcopy does not look an integer up.
                return made[id(value)]
            if id(value) in self._holders:
                return copy.deepcopy(value, made)
            try:
                return value if self._takes_pointers else copy.deepcopy(value, made)
            except (TypeError, RuntimeError, copy.Error):
                return value

        kwargs = {name: copied(one) for name, one in call.kwargs.items()}
        return Call(tuple(map(copied, call.args)), kwargs, function, reference)
