"""What functions reach by name: through their globals, closures and defaults, and those of their callees."""

import argparse
import collections
import contextlib
import contextvars
import copy
import enum
import functools
import importlib.util
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from skud.autotuning import foreign, source, wholes
from skud.autotuning.bytecode import A_RESULT, GLOBALS, OWN_CLASS, names_in
from skud.autotuning.caches import CACHE, results_in
from skud.autotuning.holders import (
    CONTAINERS,
    OWN_ATTRIBUTES,
    WRAPPERS,
    Parts,
    cells_of,
    closed_over,
    contents_of,
    has_a_shell,
    parts_named,
    slots_of,
)
from skud.autotuning.members import member_here
from skud.autotuning.subject import Unsafe
from skud.autotuning.tensors import is_copyable, is_inert, is_writable, tensors_in

_FRAMEWORKS = ("skud", "torch", "numpy")
_BRIDGES_TO_C = ("ctypes", "cffi", "_cffi_backend", "cupy")
_COMPILERS = ("numba", "triton", "jax", "jaxlib")
_BAGS = (types.SimpleNamespace, argparse.Namespace)


class Route(enum.IntEnum):
    """How something is reached. A path is as bad as its worst step."""

    FREE = 0
    """Runs can be given a copy in its place."""
    CACHED = 1
    """So they can here, and it is a result that lru_cache keeps."""
    FILLING = 2
    """A function reaches it that runs once and for real: one under lru_cache, or one that is compiled."""
    SHARED = 3
    """What leads to it cannot be copied, as with np.vectorize."""


@dataclass(frozen=True)
class Node:
    name: str
    key: Any
    """Its holder has it by this."""
    value: Any
    parts: Parts


def _is_lazy(package: str) -> bool:
    """Such a package, as Transformers is, has its version only on demand."""
    module = sys.modules.get(package)
    return type(module) is not types.ModuleType and hasattr(module, "__version__")


def _public_names(namespace: dict[str, Any]) -> set[str]:
    return {name for name in list(namespace) if name[:2] != "__"}


class Reach:
    def __init__(self, functions: list[Any], classes: Iterable[type]) -> None:
        self._package = source.package_of(source.plain_function(functions[0] or functions[1]))
        self._start_from([one for one in (*functions, *classes) if one is not None])

    def of_another(self, value: Any) -> "Reach":
        """With the same code taken for the program's own."""
        other = copy.copy(self)
        other._start_from([value], self._attributes, self.assigned)
        return other

    def _start_from(
        self, roots: list[Any], attributes: Iterable[str] = (), assigned: Iterable[str] = ()
    ) -> None:
        self._roots = roots
        self._attributes = {"__wrapped__", "_function", "forward", *attributes}
        self._has_copy: dict[int, bool] = {}
        self.names: dict[int, set[str]] = {}
        """By the id of each namespace, its variables that count."""
        self.assigned = set(assigned)
        self._updated: set[tuple[str, str]] = set()
        self._replaced: set[tuple[str, str]] = set()
        self._searched: set[str] = set()
        count = -1
        growing = self._attributes, self.assigned, self._searched
        while count != (count := sum(map(len, (*growing, *self.names.values())))):
            self._walk()

    def is_own(self, module: str) -> bool:
        """A library's code is not read, nor copied."""
        package = module.partition(".")[0]
        is_library = package in sys.stdlib_module_names or source.version_of(package) or _is_lazy(package)
        return package not in _FRAMEWORKS and (package == self._package or not is_library)

    def is_reached(self, value: Any, *routes: Route) -> bool:
        return any((id(value), route) in self._routes for route in routes)

    def _walk(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.holders: dict[int, set[int]] = collections.defaultdict(set)
        """By id, those that need copies if it has one."""
        self.changeable: set[int] = set()
        """The holders that the code may change, and that can be copied."""
        self.importers: set[int] = set()
        """The namespaces of functions that import the program's own modules."""
        self.data: list[Any] = []
        """Tensors, and what may be or hold an address."""
        self.data_names: dict[int, str] = {}
        self.wholes: list[Node] = []
        self.fixed: list[Node] = []
        """The tensors that runs may reach for real."""
        self.caches: list[Any] = []
        self.contested: list[str] = []
        """The names of all that runs may update for real."""
        self.calls_c = False
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._routes: set[tuple[int, Route]] = set()
        self._pending = collections.deque(
            (Node(getattr(one, "__name__", type(one).__name__), None, one, {}), Route.FREE)
            for one in self._roots
        )
        seen = set()
        while self._pending:
            node, route = self._pending.popleft()
            if (id(node.value), route) not in seen:
                seen.add((id(node.value), route))
                self._routes.add((id(node.value), route))
                self._visit(node, route)

    def _follow(self, node: Node, parts: Parts, route: Route) -> None:
        for key, part in parts.items():
            if not is_inert(part):
                is_name = isinstance(key, str) and key[:2] != "__" and key != "cell_contents"
                name = key if is_name else node.name
                self._pending.append(
                    (Node(name, node.key if key == "cell_contents" else key, part, {}), route)
                )
                if route <= Route.CACHED:
                    self.holders[id(part)].add(id(node.value))

    def _enter(self, node: Node, parts: Parts, route: Route, is_changeable: bool = False) -> None:
        node.parts.update(parts)
        self.nodes[id(node.value)] = node
        if is_changeable and route <= Route.CACHED:
            self.changeable.add(id(node.value))
        self._follow(node, parts, route)

    def _visit(self, node: Node, route: Route) -> None:
        value, kind = node.value, type(node.value)
        if is_copyable(value) or kind in (int, bytes):
            self._visit_data(node, route)
        elif foreign.is_used_up(value):
            raise Unsafe(f"trials would use up {node.name}, which they cannot copy")
        elif id(value) in self.names:
            self._visit_variables(node, self._named_in(value), route)
        elif issubclass(kind, (tuple, *CONTAINERS)):
            self._visit_container(node, route)
        elif kind in WRAPPERS:
            if kind is functools.partial:
                self.names[id(value.keywords)] = set(value.keywords)
            self.calls_c |= foreign.is_of_an_extension(value)
            parts = parts_named(value, WRAPPERS[kind])
            if not (inspect.isbuiltin(value) and inspect.ismodule(value.__self__)):
                self._enter(node, parts, route, kind is types.CellType and node.key in self.assigned)
        elif kind is types.FunctionType and self.is_own(value.__globals__.get("__name__", "")):
            self._visit_function(node, route)
        elif issubclass(kind, type):
            self._visit_class(node, route)
        elif kind is CACHE:
            self._visit_cache(node, route)
        else:
            self._visit_object(node, route)

    def _visit_data(self, node: Node, route: Route) -> None:
        if route <= Route.CACHED or not is_copyable(node.value):
            self.data.append(node.value)
            self.data_names[id(node.value)] = node.name
        elif is_writable(node.value):
            self.fixed.append(node)
            self.contested += [node.name] if route is Route.SHARED else []

    def _named_in(self, namespace: dict[str, Any], names: set[str] | None = None) -> Parts:
        """As they were when this walk first met it."""
        if id(namespace) not in self._namespaces:
            self._namespaces[id(namespace)] = dict(namespace)
        values = self._namespaces[id(namespace)]
        names = self.names[id(namespace)] if names is None else names
        return {name: values[name] for name in sorted(names & values.keys())}

    def _visit_variables(self, node: Node, variables: Parts, route: Route) -> None:
        self._enter(node, variables, route, not self.assigned.isdisjoint(variables))
        if route is Route.SHARED:
            self._note_contested(
                variables, {name for owner, name in self._updated if owner} & variables.keys()
            )

    def _note_contested(self, variables: Parts, stored: Iterable[str]) -> None:
        """One that holds code has been set up already."""
        self.contested += [name for name in sorted(stored) if not callable(variables.get(name))]

    def _visit_container(self, node: Node, route: Route) -> None:
        value, kind = node.value, type(node.value)
        is_tuple = issubclass(kind, tuple)
        contents = list(tuple.__iter__(value)) if is_tuple else contents_of(value)
        parts: Parts = dict(enumerate(contents)) if isinstance(contents, list) else contents
        if not ((kind is tuple or hasattr(kind, "_fields")) if is_tuple else has_a_shell(value)):
            route = Route.SHARED
            self._routes.add((id(value), route))
        self.contested += [node.name] if route is Route.SHARED and not is_tuple else []
        own = None if is_tuple or not kind.__dictoffset__ else object.__getattribute__(value, "__dict__")
        if own is value or own:
            parts[OWN_ATTRIBUTES] = own
        self._pending.append((Node(kind.__name__, None, kind, {}), route))
        self._enter(node, parts, route, not is_tuple)

    def _visit_function(self, node: Node, route: Route) -> None:
        """It needs a copy only for those globals that it names itself."""
        function, namespace = node.value, node.value.__globals__
        names = names_in(function.__code__)
        own_globals = names.globals | (_public_names(namespace) if GLOBALS in names.searched else set())
        self.names.setdefault(id(namespace), set()).update(own_globals)
        self._searched |= names.searched - {GLOBALS}
        self.names[id(vars(function))] = self._attributes
        if function.__kwdefaults__:
            self.names[id(function.__kwdefaults__)] = set(function.__kwdefaults__)
        self._attributes |= names.attributes
        self.assigned |= names.assigned
        self._updated |= names.updated
        self._replaced |= names.replaced

        named = self._named_in(namespace, own_globals)
        imported = dict(self._imported(names.imports, namespace))
        self._follow(node, named | imported, route)
        self.nodes[id(namespace)] = Node(node.name, None, namespace, self._named_in(namespace))
        own = cells_of(function) | parts_named(function, ("__defaults__", "__kwdefaults__", "__dict__"))
        self._enter(node, own, route, not self.assigned.isdisjoint(own_globals))
        node.parts["__globals__"] = namespace
        self._routes.add((id(namespace), route))
        if route <= Route.CACHED:
            self.holders[id(function)].add(id(namespace))
            self.importers.update([id(namespace)] if imported else [])
        elif route is Route.SHARED:
            variables = named | closed_over(function)
            self._note_contested(variables, {name for owner, name in names.replaced if not owner})

    def _imported(
        self, imports: list[tuple[str, tuple[str, ...]]], namespace: dict[str, Any]
    ) -> Iterator[tuple[str, Any]]:
        """A script that a trial was first to import would have no earlier state to go back to."""
        for relative, taken in imports:
            with contextlib.suppress(Exception):
                name = importlib.util.resolve_name(relative, namespace.get("__package__"))
                package = name.partition(".")[0]
                if self.is_own(name):
                    spec = importlib.util.find_spec(package)
                    if spec and "-packages" not in str(spec.origin):
                        __import__(name, fromlist=taken)
                    yield from ((f"import {one}", sys.modules[one]) for one in (package, name))

    def _visit_class(self, node: Node, route: Route) -> None:
        """Stand-ins give a run its own members, however it came by the class."""
        kind, package = node.value, source.package_of(node.value)
        self.calls_c |= package in _BRIDGES_TO_C
        if not self.is_own(package):
            return
        members = {name: member_here(one) for name, one in list(vars(kind).items())}
        self._attributes |= _public_names(members) if self._searched else set()
        implied = {name for name, one in members.items() if inspect.isfunction(one) and name[:2] == "__"}
        implied.discard("__del__")
        parts = {name: one for name, one in members.items() if name in implied or name in self._attributes}
        route = Route.FILLING if route is Route.FILLING else Route.FREE
        self._routes.add((id(kind), Route.SHARED))
        self._enter(node, parts, route)
        self._pending += ((Node(base.__name__, None, base, {}), route) for base in kind.__bases__)
        stored = {
            name
            for owner, name in self._updated | self._replaced
            if owner in (OWN_CLASS, node.name, kind.__name__) or (owner == A_RESULT and name in members)
        }
        self._note_contested(parts, stored)

    def _visit_cache(self, node: Node, route: Route) -> None:
        cache, module = node.value, node.value.__module__ or "functools"
        home = getattr(sys.modules.get(module), "__dict__", {})
        if self.is_own(module) or home.get(getattr(cache, "__name__", "")) is not cache:
            self.caches.append(cache)
            self._enter(node, dict(enumerate(results_in(cache))), max(route, Route.CACHED), True)
            # A result that it has yet to make may be a closure, which runs get a copy of.
            for way in (Route.FILLING, Route.CACHED):
                self._follow(node, {"__wrapped__": cache.__wrapped__}, max(route, way))

    def _visit_object(self, node: Node, route: Route) -> None:
        value, kind = node.value, type(node.value)
        is_module = issubclass(kind, types.ModuleType)
        package = source.package_of(value if is_module else kind)
        self.calls_c |= package in _BRIDGES_TO_C
        if wholes.is_of_ctypes(value) or wholes.is_of_cffi(value) or type(value) is bytearray:
            self.data.append(value)
        is_model = hasattr(kind, "state_dict")  # PyTorch's own code reads all of a module or an optimiser.
        is_tuned = package == "skud" and hasattr(kind, "best_config")
        if not (is_model or is_tuned or kind in _BAGS or self.is_own(package)):
            if not is_module:
                self._visit_foreign(node, route)
            return
        self._pending.append((Node(kind.__name__, None, kind, {}), route))
        if not (has_a_shell(value) or kind in (types.ModuleType, *_BAGS)):
            if self._is_taken_whole(node, route):
                return
            route = Route.SHARED
            self._routes.add((id(value), route))
        attributes = parts_named(value, ["__dict__"])
        if attributes and not is_model:
            self.names[id(attributes["__dict__"])] = self._attributes
            if not is_tuned and (
                node.name.removeprefix("import ") in self._searched if is_module else self._searched
            ):
                self._attributes |= _public_names(attributes["__dict__"])
            if self.assigned and not is_module and route <= Route.CACHED:  # It may gain an attribute.
                self.changeable.add(id(attributes["__dict__"]))
        self._visit_variables(node, slots_of(value) | attributes, route)

    def _is_taken_whole(self, node: Node, route: Route) -> bool:
        value = node.value
        is_data = wholes.is_data(value)
        if not (is_data or wholes.may_keep_data(value, self._attributes)):
            return False
        if id(value) not in self._has_copy:
            made = wholes.copy_of(value, {id(one): one for one in tensors_in(value)})
            self._has_copy[id(value)] = made is not None and made is not value
        if is_data and self._has_copy[id(value)] and route is Route.SHARED:
            raise Unsafe(f"it reaches {node.name} through a wrapper that trials cannot copy")
        if not self._has_copy[id(value)] or route > Route.CACHED:
            return False
        self.wholes.append(node)
        self._follow(node, dict(enumerate(tensors_in(value))), route)
        return True

    def _visit_foreign(self, node: Node, route: Route) -> None:
        """An object or a function of a library's. Only a decorator's wrapper is copied in part."""
        value = node.value
        is_compiled = source.package_of(type(value)) in _COMPILERS
        shared = route if route > Route.CACHED else Route.FILLING if is_compiled else Route.SHARED
        if self._is_taken_whole(node, route):
            self._follow(node, foreign.callbacks_in(value, self.is_own), shared)
            return
        if route is not Route.FILLING and wholes.is_data(value) and wholes.is_writable(value):
            raise Unsafe(f"trials may write {node.name}, which they cannot copy")
        wrapped = source.wrapped_by(value) if callable(value) else None
        namespace = foreign.namespace_of(value)
        if cells := foreign.cells_that_wrap(value, wrapped):
            self.names[id(namespace)] = {name for name, one in namespace.items() if one is wrapped}
            self._enter(node, cells | {"__dict__": namespace}, route)
            return
        parts = {
            name: one
            for name, one in list(namespace.items())
            if is_copyable(one) or (name in self._attributes and isinstance(one, CONTAINERS))
        }
        if isinstance(value, contextvars.ContextVar):
            parts[node.name] = value.get(None)
        if updated := {name for owner, name in self._updated if owner} & namespace.keys():
            self.names[id(namespace)], parts["__dict__"] = updated, namespace
        if callable(value) and wrapped is None:
            parts |= foreign.callbacks_in(value, self.is_own)
        self._follow(node, parts | {"__wrapped__": wrapped}, shared)
