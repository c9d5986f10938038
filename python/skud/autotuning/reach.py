"""What functions reach by name: through their globals, closures and defaults, and those of their callees.

Trials get copies of the functions, whose variables lead to copies of those tensors. All that leads to no
tensor or total is shared with the caller, so caches of kernels stay warm.
"""

import array
import collections
import contextlib
import copy
import functools
import importlib.util
import inspect
import io
import itertools
import queue
import sys
import types
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from skud.autotuning import source
from skud.autotuning.bytecode import names_in
from skud.autotuning.caches import CACHE, CopyingCache
from skud.autotuning.holders import (
    ABSENT,
    DICTS,
    LISTS,
    Parts,
    built_like,
    fill,
    part_of,
    parts_named,
    shell_of,
    slots_of,
)
from skud.autotuning.subject import Unsafe
from skud.autotuning.tensors import is_copyable, is_inert, is_writable, tensors_in

_FRAMEWORKS = ("skud", "torch", "numpy")
_WRAPPERS = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
    types.CellType: ("cell_contents",),
}


def _is_copied_whole(value: Any) -> bool:
    """Python's buffers, CuPy's arrays, and generators of random numbers."""
    kind = type(value)
    if kind in (bytearray, array.array):
        return True
    is_known = source.package_of(kind) in ("random", "numpy", "torch", "cupy")
    return (
        is_known
        and kind.__name__ in ("Random", "RandomState", "Generator", "ndarray")
        and not is_copyable(value)
    )


def _is_used_up(value: Any) -> bool:
    """No copy can stand in for it, and its items would be lost or repeated."""
    kind = type(value)
    if issubclass(kind, queue.Queue | queue.SimpleQueue):
        return True
    if issubclass(kind, io.IOBase):
        return not value.closed and not value.writable()
    return hasattr(kind, "__next__") and kind not in (itertools.count, itertools.cycle, itertools.repeat)


@dataclass(frozen=True)
class Change:
    name: str
    holder: Any
    then: Parts
    now: Parts
    keys: list[Any]
    is_of_variables: bool
    """And not of a container's entries."""


class Reach:
    def __init__(self, functions: list[Any], classes: Iterable[type]) -> None:
        self._roots = [one for one in (*functions, *classes) if one is not None]
        self._package = source.package_of(source.plain_function(functions[0] or functions[1]))
        self._attributes: set[str] = set()
        self._names: dict[int, set[str]] = {}  # Of a namespace, only these count.
        self._nodes: dict[int, tuple[str, Any, Parts]] = {}
        self._holders: dict[int, set[int]] = collections.defaultdict(set)
        self._imported: dict[str, Any] = {}
        self._caches: list[Any] = []
        self._shared: set[int] = set()  # The holders that cannot be copied.
        self.assigned: set[str] = set()
        self.counts: set[Any] = set()
        self.marks: set[str] = set()
        self.reads_clock = False
        self.private: set[int] = set()
        """The ids of holders that trials get copies of, though they lead to no tensor."""
        self.data: list[Any] = []
        """Tensors, and integers that may be addresses."""
        self.fixed: list[tuple[str, Any]] = []
        """By name, the tensors that are reached through what cannot be copied, such as a class."""
        count = -1
        while count != (
            count := sum(map(len, (self._attributes, self.assigned, self._imported, *self._names.values())))
        ):
            self._walk()
        self._whole = list(filter(_is_copied_whole, self.data))

    def _is_own(self, module: str) -> bool:
        """A library's code is not read, nor copied."""
        package = module.partition(".")[0]
        is_library = package in sys.stdlib_module_names or source.version_of(package)
        return package not in _FRAMEWORKS and (package == self._package or not is_library)

    def _parts_of(self, value: Any) -> tuple[Parts, bool]:
        """Those that may matter, and whether a copy of it can have others."""
        kind = type(value)
        if id(value) in self._names:
            return {name: value[name] for name in sorted(self._names[id(value)] & value.keys())}, True
        if issubclass(kind, dict):
            return dict(dict.items(value)), kind in DICTS  # A subclass may make values on demand.
        if issubclass(kind, (tuple, *LISTS)):
            return dict(enumerate(value)), kind in (tuple, *LISTS) or hasattr(kind, "_fields")
        if kind is set:
            return {one: one for one in list(value)}, True
        if kind in _WRAPPERS:
            return parts_named(value, _WRAPPERS[kind]), True
        if kind is types.FunctionType and self._is_own(value.__globals__.get("__name__", "")):
            return self._parts_of_function(value), True
        if issubclass(kind, type):
            return self._parts_of_class(value), False
        return self._parts_of_object(value)

    def _parts_of_function(self, function: types.FunctionType) -> Parts:
        names = names_in(function.__code__)
        self._names.setdefault(id(function.__globals__), set()).update(names.globals)
        self._attributes |= names.attributes
        self.assigned |= names.assigned
        self.counts |= names.counts
        self.marks |= names.marks
        self.reads_clock |= names.reads_clock
        for name in names.imports:
            with contextlib.suppress(Exception):
                self._note_import(importlib.util.resolve_name(name, function.__globals__.get("__package__")))
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        return cells | parts_named(function, ("__globals__", "__defaults__", "__kwdefaults__", "__dict__"))

    def _note_import(self, name: str) -> None:
        """A script that a trial was first to import would have no earlier state to go back to."""
        if self._is_own(name):
            spec = None if name in sys.modules else importlib.util.find_spec(name.partition(".")[0])
            if spec and "-packages" not in str(spec.origin):
                importlib.import_module(name)
            self._imported[name] = sys.modules[name]

    def _parts_of_class(self, kind: type) -> Parts:
        if not self._is_own(source.package_of(kind)):
            return {}
        implied = {name for name, one in vars(kind).items() if inspect.isfunction(one) and name[:2] == "__"}
        names = implied | ({"forward", *self._attributes} & vars(kind).keys())
        return {name: vars(kind)[name] for name in sorted(names)} | {"__bases__": kind.__bases__}

    def _parts_of_object(self, value: Any) -> tuple[Parts, bool]:
        kind = type(value)
        is_module = issubclass(kind, types.ModuleType)
        package = source.package_of(value if is_module else kind)
        parts = parts_named(value, ["__dict__"]) | slots_of(value)
        attributes = parts.get("__dict__", {})
        is_model = hasattr(kind, "state_dict")  # PyTorch's own code reads all of a module or an optimiser.
        if not (is_model or kind is types.SimpleNamespace or self._is_own(package)):
            watched = {
                name: one
                for name, one in ({} if is_module else attributes).items()
                if is_copyable(one) or (type(one) in (int, float) and name in self.assigned)
            }
            return watched | {"__wrapped__": source.wrapped_by(value) if callable(value) else None}, False
        if "__dict__" in parts and not is_model:
            self._names[id(attributes)] = self._attributes
        is_plain = inspect.getattr_static(kind, "__new__") is object.__new__ and not hasattr(kind, "__del__")
        return parts | {"__class__": kind}, is_plain or kind in (types.ModuleType, types.SimpleNamespace)

    def _walk(self) -> None:
        self.data, self.fixed, self._caches = [], [], []
        pending = collections.deque(
            (getattr(one, "__name__", type(one).__name__), one, True) for one in self._roots
        )
        # An import inside a function gives the real module, and never a copy.
        pending += ((name, module, False) for name, module in self._imported.items())
        seen = set()
        while pending:
            name, value, is_free = pending.popleft()
            if (id(value), is_free) in seen:
                continue
            seen.add((id(value), is_free))
            if is_copyable(value) or _is_copied_whole(value) or type(value) is int:
                if is_free:
                    self.data.append(value)
                elif is_copyable(value) and is_writable(value):
                    self.fixed.append((name, value))
                continue
            if _is_used_up(value):
                raise Unsafe(f"trials would use up {name}, which they cannot copy")
            parts, can_copy = self._parts_of(value)
            self._nodes[id(value)] = name, value, parts
            if not can_copy:
                self._shared.add(id(value))
            if is_free and type(value) is CACHE and self._is_own(value.__module__ or "functools"):
                self._caches.append(value)
            for key, part in parts.items():
                if not is_inert(part):
                    is_name = isinstance(key, str) and key[:2] != "__" and key != "cell_contents"
                    pending.append((key if is_name else name, part, is_free and can_copy))
                    if is_free and can_copy:
                        self._holders[id(part)].add(id(value))

    def copied(self, copies: dict[int, Any]) -> dict[int, Any]:
        """By id, a copy of each thing that leads to one of `copies`."""
        made = {id(one): new for one in self.data if (new := copies.get(id(one), one)) is not one}
        made |= {id(one): copy.deepcopy(one) for one in self._whole}
        made |= {id(one): CopyingCache(one) for one in self._caches}
        holders = self.private - self._shared
        pending = [*made, *holders]
        while pending:
            found = self._holders[pending.pop()] - holders
            holders |= found
            pending += found

        def clone(value: Any) -> Any:
            if id(value) in made or id(value) not in holders:
                return made.get(id(value), value)
            kind, parts = type(value), self._nodes[id(value)][2]
            if (shell := shell_of(value)) is not None:
                made[id(value)] = shell
                old = self._parts_of(value)[0] if isinstance(value, dict | set) else {"__class__": kind}
                fill(shell, old, {clone(key): clone(part) for key, part in parts.items()})
                return shell
            built = built_like(value, {key: clone(part) for key, part in parts.items()})
            return made.setdefault(id(value), built)  # A cycle may have made it meanwhile.

        for root in self._roots:
            clone(root)
        return made

    def rebound(self, made: dict[int, Any]) -> dict[Any, Any]:
        """The values of those variables of `made` that had a tensor's copy, and now have something else."""
        now = (
            ((holder, key), part_of(made[holder], key), made[id(tensor)])
            for tensor in self.data
            if id(tensor) in made and hasattr(tensor, "shape")
            for holder in self._holders[id(tensor)] & made.keys()
            for key, part in self._nodes[holder][2].items()
            if part is tensor
        )
        return {place: value for place, value, given in now if value is not given or not is_copyable(given)}

    def parts(self) -> dict[int, Parts]:
        """By its id, what each of the caller's containers, cells and namespaces holds now."""
        return {key: self._parts_of(value)[0] for key, (_, value, _) in self._nodes.items()}

    def changes(self, since: dict[int, Parts] | None = None) -> list[Change]:
        """Since the start, or since those parts were taken."""
        changes = []
        for holder, now in self.parts().items():
            name, value, first = self._nodes[holder]
            then = since[holder] if since else first
            keys = [key for key in then | now if then.get(key, ABSENT) is not now.get(key, ABSENT)]
            if keys:
                is_of_variables = holder in self._names or not isinstance(value, (dict, set, *LISTS))
                name = keys[0] if is_of_variables and keys != ["cell_contents"] else name
                changes.append(Change(name, value, then, now, keys, is_of_variables))
        return changes

    def new_tensors(self) -> dict[Any, list[Any]]:
        """Those that the caller's variables and containers have gained, by their places."""
        return {
            (id(change.holder), key): tensors_in(change.now.get(key))
            for change in self.changes()
            for key in change.keys
        }

    def put_back(self) -> None:
        for change in self.changes():
            fill(change.holder, change.now, change.then)
