"""Copies of all the tensors that a call can reach, for trials to run on."""

import copy
import inspect
import io
import sys
from typing import Any

from skud.autotuning import source
from skud.autotuning.addresses import Addresses
from skud.autotuning.block import Block
from skud.autotuning.clones import Clones
from skud.autotuning.holders import WRAPPERS
from skud.autotuning.reach import Node, Reach, Route
from skud.autotuning.subject import Call, CannotTry, Unsafe
from skud.autotuning.tensors import (
    distinct,
    is_copyable,
    is_torch,
    is_writable,
    owners_in,
    span_of,
    tensors_in,
    values_in,
)
from skud.autotuning.threads import has_rivals

_MOST_TENSORS = 4096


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


def _is_callback(value: Any) -> bool:
    is_wrapper = callable(value) and source.wrapped_by(value) is not None
    return is_wrapper or inspect.isroutine(value) or isinstance(value, (type, *WRAPPERS))


def _resists_copying(argument: Any) -> bool:
    if owners_in(argument):
        return True
    try:
        copy.deepcopy(argument, {id(one): one for one in tensors_in(argument)})
    except (TypeError, ValueError, RuntimeError, copy.Error):
        return True
    return False


class Copies:
    """Tensors that share memory still do. A kernel takes pointers, and so may reach all of a storage."""

    def __init__(self, call: Call, takes_pointers: bool) -> None:
        self._call = call
        arguments = [*call.args, *call.kwargs.values()]
        given = self._given = values_in(arguments, not takes_pointers)
        # These are followed as globals are.
        self._followed = [] if takes_pointers else list(filter(_is_callback, given))
        if not takes_pointers:
            self._followed += filter(_resists_copying, arguments)
        if any(isinstance(one, io.IOBase) and one not in (sys.stdout, sys.stderr) for one in self._followed):
            raise Unsafe("trials would use up or write the file that it is given")
        kinds = set() if takes_pointers else set(map(type, given))
        self.reach = Reach([call.function, call.reference, *self._followed], kinds)
        addresses = Addresses([*given, *self.reach.data], arguments, self.reach.calls_c)
        self.watched = [
            Node("a tensor whose address it has in bytes", None, one, {})
            for one in filter(is_writable, addresses.packed)
        ]
        contested = [*self.reach.contested, *(node.name for node in self.watched)]
        self.watched += self.reach.fixed
        self.has_rivals = has_rivals(self.reach.is_own)
        if self.has_rivals and contested:  # A trial's change could not be told from theirs.
            raise CannotTry(
                f"it may update {contested[0]}, which trials cannot copy, and other threads may do so too"
            )
        self.tensors = distinct([*filter(is_copyable, given), *addresses.targets])
        """Those of the arguments, and then those that addresses lead to."""
        every = distinct([*self.tensors, *filter(is_copyable, self.reach.data)])
        self.blocks = blocks_of(distinct([*filter(is_writable, every), *addresses.tables]), takes_pointers)
        self._made = {id(one): one for one in self.tensors}
        for block in self.blocks:
            self._made |= block.copies
        self._made |= addresses.redirect(self._made)
        stated = set(map(id, self.tensors))
        self.named = {block for block in self.blocks if stated.isdisjoint(block.copies)}
        """The blocks that only a global or a closure leads to."""
        free = {id(one) for one in self.reach.data if self.reach.is_reached(one, Route.FREE)}
        self.cached = {block for block in self.named if free.isdisjoint(block.copies)}
        """Of those, the ones that only lru_cache keeps."""
        for block in self.blocks:
            # Another thread's writes must not make the configurations disagree, or agree.
            if (self.has_rivals and block in self.named) or any(
                id(one) in block.copies for one in addresses.tables
            ):
                block.keep()
        self._uncopied = set(map(id, self._followed))
        if takes_pointers:  # A kernel can change an argument only through a tensor or an address.
            self._uncopied = {
                id(one) for one in arguments if self._made.keys().isdisjoint(map(id, values_in(one, False)))
            }
        self.clones = Clones(self.reach, self._made, self.has_rivals)

    def name_of(self, block: Block) -> str:
        return next(self.reach.data_names[key] for key in block.copies if key in self.reach.data_names)

    def written(self) -> list[Any]:
        """The copies that have changed, in the arguments' order."""
        changed = {key for block in self.blocks if block.has_changed() for key in block.copies}
        return [self._made[id(one)] for one in self.tensors if id(one) in changed]

    def call(self) -> Call:
        """Over the same tensors each time. Any other argument is copied afresh, if it can be."""
        call, clones = self._call, self.clones
        made = self._made | {key: clones.made[key] for key in map(id, self._followed) if key in clones.made}

        def copied(value: Any) -> Any:
            if id(value) in made:  # From Python 3.14 on, deepcopy does not look an integer up.
                return made[id(value)]
            return value if id(value) in self._uncopied else copy.deepcopy(value, made)

        args, kwargs = tuple(map(copied, call.args)), {name: copied(one) for name, one in call.kwargs.items()}
        clones.arguments = {id(made[id(one)]): one for one in self._given if id(one) in made}
        return Call(args, kwargs, clones.copy_of(call.function), clones.copy_of(call.reference))
