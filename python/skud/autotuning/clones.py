"""Copies of the functions, whose variables lead to copies of all that they may change.

Whatever cannot change and leads to nothing that can is shared with the caller.
"""

import builtins
import contextlib
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from skud.autotuning import source, wholes
from skud.autotuning.caches import CACHE, CopyingCache
from skud.autotuning.holders import (
    ABSENT,
    CONTAINERS,
    LISTS,
    OWN_ATTRIBUTES,
    Parts,
    built_like,
    contents_of,
    empty,
    fill,
    shell_of,
    slots_of,
)
from skud.autotuning.members import StandIn, stand_in
from skud.autotuning.reach import Reach, Route
from skud.autotuning.tensors import is_copyable, is_inert, snapshot


class Clones:
    def __init__(self, reach: Reach, given: dict[int, Any], has_rivals: bool) -> None:
        """`given` has the copies that there are already, such as those of tensors."""
        self._reach, self._given = reach, given
        self.made = dict(given)
        """By the id of its original."""
        self.arguments: dict[int, Any] = {}
        """Those of the caller, by the ids of the last run's."""
        self.around_filling: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        self.has_copied_a_result = False
        self._parts: dict[int, Parts] = {}
        self._codes: dict[int, types.CodeType] = {}
        self._stand_ins: dict[tuple[int, str], StandIn] = {}
        self._runner: int | None = None
        self._fillers: list[int] = []
        holders = self._needed(has_rivals)
        shells = ((key, self._shell_of(reach.nodes[key].value)) for key in holders)
        self._shells = {key: shell for key, shell in shells if shell is not None}
        self._caches = [one for one in self._shells.values() if isinstance(one, CopyingCache)]
        self._lasting = [one for one in self._shells.values() if hasattr(type(one), "__del__")]
        self.wholes = {id(node.value): wholes.copy_of(node.value, given) for node in reach.wholes}
        """As the caller had them. No run touches these."""
        self._kept = {id(one): one for one in given.values() if is_copyable(one)} if self.wholes else {}
        self._over_wholes = self._holders_of(set(self.wholes))
        self.made |= self._shells
        self._clone(holders)
        values = (*(node.value for node in reach.nodes.values()), *reach.data)
        self.originals = {id(self.made[id(one)]): one for one in values if id(one) in self.made}
        """By the id of its copy."""

    def _needed(self, has_rivals: bool) -> set[int]:
        """With no other thread to mind, runs share a container that some of their code reaches for real."""
        reach = self._reach

        def may_be_shared(value: Any) -> bool:
            is_container = isinstance(value, CONTAINERS) and id(value) not in reach.names
            return is_container and not has_rivals and reach.is_reached(value, Route.FILLING, Route.SHARED)

        seeds = {key for key in reach.changeable if not may_be_shared(reach.nodes[key].value)}
        values = (*reach.data, *(node.value for node in reach.nodes.values()))
        seeds |= {id(one) for one in values if self.copy_of(one) is not one}
        found = self._holders_of(seeds | {id(node.value) for node in reach.wholes})
        if any(inspect.isclass(reach.nodes[key].value) for key in found):
            # A thread that a run has set to work is known by its code.
            own = (node.value for node in reach.nodes.values() if "__globals__" in node.parts)
            found |= self._holders_of({id(one) for one in own if reach.is_reached(one, Route.FREE)})
        return found

    def _holders_of(self, seeds: set[int]) -> set[int]:
        """With the seeds. A class has no copy, so nothing needs one for holding it."""
        nodes, found, pending = self._reach.nodes, set(seeds), list(seeds)
        while pending:
            key = pending.pop()
            if key not in nodes or not inspect.isclass(nodes[key].value):
                pending += self._reach.holders[key] - found
                found |= self._reach.holders[key]
        return (found & nodes.keys()) - self._given.keys()

    def _shell_of(self, value: Any) -> Any:
        if type(value) is CACHE:
            return CopyingCache(value, self)
        shell = value if inspect.isclass(value) else shell_of(value)
        if id(value) in self._reach.importers:
            shell["__builtins__"] = vars(builtins) | {"__import__": self._import}
        return shell

    def _import(self, *args: Any, **kwargs: Any) -> Any:
        return self.copy_of(builtins.__import__(*args, **kwargs))

    def _clone(self, holders: set[int]) -> None:
        """Has them lead to new copies of the wholes. One whose parts are as they were is kept."""
        nodes, stale = self._reach.nodes, holders - self._shells.keys()
        self.made |= {key: wholes.copy_of(one, self._kept) for key, one in self.wholes.items()}

        def clone(value: Any) -> Any:
            if (key := id(value)) in stale:
                stale.remove(key)
                parts = {name: clone(part) for name, part in nodes[key].parts.items()}
                if self._new_among(key, parts):
                    made = self.made[key] = built_like(value, parts)
                    if "__globals__" in parts:
                        self._codes |= {id(code): code for code in source.codes_in(made.__code__)}
            return self.copy_of(value)

        # A key's hash may need its attributes, and a class should change only once nothing can fail.
        values = (nodes[key].value for key in holders)
        for value in sorted(values, key=lambda one: (inspect.isclass(one), isinstance(one, dict | set))):
            made = clone(value)
            if id(value) in self._shells and type(value) is not CACHE:
                parts = {clone(name): clone(part) for name, part in nodes[id(value)].parts.items()}
                (self._stand_in_for if made is value else self._fill)(value, parts)

    def _new_among(self, key: int, parts: Parts) -> Parts:
        before, self._parts[key] = self._parts.get(key, {}), parts
        return {name: part for name, part in parts.items() if before.get(name, ABSENT) is not part}

    def _fill(self, value: Any, parts: Parts) -> None:
        """What another thread has added since the walk has no copy, and so is left out."""
        key, shell = id(value), self._shells[id(value)]
        if OWN_ATTRIBUTES in parts:
            object.__setattr__(shell, "__dict__", parts.pop(OWN_ATTRIBUTES))
        is_first, new = key not in self._parts, self._new_among(key, parts)
        old = contents_of(shell) if is_first and isinstance(value, dict | set) else {}
        if key in self._reach.names:
            old = {name: old[name] for name in old.keys() & self._reach.names[key] if name[:2] != "__"}
        if new or is_first:
            fill(shell, old, parts if isinstance(value, LISTS) else new)

    def _stand_in_for(self, kind: type, parts: Parts) -> None:
        for name, ours in self._new_among(id(kind), parts).items():
            if known := self._stand_ins.get((id(kind), name)):
                known.ours = ours
            elif ours is not self._reach.nodes[id(kind)].parts[name]:
                self._stand_ins[id(kind), name] = stand_in(kind, name, ours, self._is_trial)

    def renew_wholes(self) -> None:
        self._clone(self._over_wholes)

    def renew_results(self) -> None:
        for cache in self._caches:
            cache.forget_copies()

    def copy_of(self, value: Any) -> Any:
        return self.made.get(id(value), value)

    def copy_of_result(self, result: Any) -> Any:
        """A cache may have made it after all else was copied."""
        if is_inert(result) or id(result) in self.made or id(result) in self._reach.nodes:
            return self.copy_of(result)
        reach = self._reach.of_another(result)
        tensors = [one for one in reach.data if is_copyable(one) and id(one) not in self.made]
        classes = {key: node.value for key, node in reach.nodes.items() if inspect.isclass(node.value)}
        given = self.made | classes | {id(one): snapshot(one) for one in tensors}
        clones = Clones(reach, given, has_rivals=False)
        self._lasting += clones._lasting
        made = clones.copy_of(result)
        self.has_copied_a_result |= made is not result
        return made

    def original_of(self, value: Any) -> Any:
        return self.arguments.get(id(value), self.originals.get(id(value), value))

    def _is_trial(self) -> bool:
        thread = threading.get_ident()
        if self._runner is None or thread in self._fillers:
            return False
        frame: types.FrameType | None = sys._getframe()
        while thread != self._runner and frame and id(frame.f_code) not in self._codes:
            frame = frame.f_back
        return frame is not None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._runner = threading.get_ident()
        try:
            yield
        finally:
            self._runner = None

    @contextlib.contextmanager
    def for_real(self) -> Iterator[None]:
        self._fillers.append(threading.get_ident())
        try:
            with self.around_filling():
                yield
        finally:
            self._fillers.remove(threading.get_ident())

    def close(self) -> None:
        for one in self._stand_ins.values():
            one.withdraw()
        for shell in self._lasting:  # It lives for ever, so it must hold nothing.
            if isinstance(shell, CONTAINERS):
                empty(shell)
            else:
                fill(shell, slots_of(shell), {})
            if hasattr(shell, "__dict__"):
                object.__setattr__(shell, "__dict__", {})
