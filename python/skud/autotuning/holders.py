"""Taking apart and copying the things that hold values: containers, objects, closures and functions."""

import collections
import contextlib
import copy
import functools
import inspect
import types
from collections.abc import Iterable
from typing import Any

Parts = dict[Any, Any]
"""What one holds, by key, position or attribute."""

DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
LISTS = (list, collections.deque)
CONTAINERS = (dict, set, *LISTS)
WRAPPERS = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",),
    types.CellType: ("cell_contents",),
}
ABSENT = object()


class _Attributes:
    """It stands in for a module or a SimpleNamespace, whose `__dict__` cannot be set."""

    def __getattr__(self, name: str) -> Any:
        if "__getattr__" not in vars(self):
            raise AttributeError(name)
        return vars(self)["__getattr__"](name)


def part_of(holder: Any, key: Any) -> Any:
    with contextlib.suppress(LookupError, AttributeError, ValueError):
        if isinstance(holder, dict):
            return dict.get(holder, key, ABSENT)
        if isinstance(holder, set):
            return key if key in holder else ABSENT
        return holder[key] if type(key) is int else object.__getattribute__(holder, key)
    return ABSENT


def parts_named(holder: Any, names: Iterable[str]) -> Parts:
    return {name: one for name in names if (one := part_of(holder, name)) is not ABSENT}


def cells_of(function: types.FunctionType) -> Parts:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def slots_of(holder: Any) -> Parts:
    own = (vars(base) for base in type(holder).__mro__ if "__slots__" in vars(base))
    return parts_named(
        holder, (name for each in own for name in each if inspect.ismemberdescriptor(each[name]))
    )


def attributes_of(holder: Any) -> Parts:
    return {**getattr(holder, "__dict__", {}), **slots_of(holder)}


def contents_of(holder: Any) -> Any:
    """A list's as a list, which is quick to take, and any other's as Parts."""
    if isinstance(holder, LISTS):
        return list(holder)
    if isinstance(holder, dict):
        return dict(holder.items() if type(holder) is collections.OrderedDict else dict.items(holder))
    if isinstance(holder, set):
        return {one: one for one in list(holder)}
    if isinstance(holder, type):
        return dict(vars(holder))
    return parts_named(holder, ["cell_contents"]) if type(holder) is types.CellType else slots_of(holder)


def fill(holder: Any, old: Parts, new: Parts) -> None:
    if isinstance(holder, LISTS):
        holder.clear()
        holder.extend(new.values())
    elif isinstance(holder, dict):
        for key in old.keys() - new.keys():
            del holder[key]
        for key, value in new.items():
            holder[key] = value
    elif isinstance(holder, set):
        holder -= old.keys() - new.keys()
        holder.update(new)
    else:
        base: Any = type if inspect.isclass(holder) else object
        for key in old.keys() - new.keys():
            base.__delattr__(holder, key)
        for key, value in new.items():
            if old.get(key, ABSENT) is not value:
                base.__setattr__(holder, key, value)


def _fresh(code: types.CodeType) -> types.CodeType:
    """torch.compile keeps on a code object what it has compiled, for one set of globals."""
    return code.replace(
        co_consts=tuple(_fresh(one) if inspect.iscode(one) else one for one in code.co_consts)
    )


def shell_of(value: Any) -> Any:
    """A copy to fill in. None if its parts must be known first."""
    kind = type(value)
    if kind is types.CellType:
        return types.CellType()
    if kind in WRAPPERS or issubclass(kind, tuple | types.FunctionType):
        return None
    if kind in (*DICTS, *LISTS, set):
        return copy.copy(value)
    return _Attributes() if kind in (types.ModuleType, types.SimpleNamespace) else object.__new__(kind)


def built_like(value: Any, parts: Parts) -> Any:
    kind = type(value)
    if isinstance(value, tuple):
        return tuple.__new__(kind, parts.values())
    if kind is types.FunctionType:
        return _function_like(value, parts)
    if kind is functools.partial:
        partial: Any = functools.partial(parts["func"])
        partial.__setstate__((*parts.values(), vars(value)))  # It keeps the keywords, which may be a shell.
        return partial
    if kind in (types.BuiltinMethodType, types.MethodWrapperType):
        return getattr(parts["__self__"], value.__name__)
    built = kind(*parts.values())
    if kind is functools.cached_property:
        built.attrname = value.attrname
    return built


def _function_like(value: types.FunctionType, parts: Parts) -> types.FunctionType:
    """A library's keeps its code and its globals."""
    function = types.FunctionType(
        _fresh(value.__code__) if "__globals__" in parts else value.__code__,
        parts.get("__globals__", value.__globals__),
        value.__name__,
        closure=tuple(parts.get(name, cell) for name, cell in cells_of(value).items()),
    )
    for name in ("__defaults__", "__kwdefaults__", "__dict__", "__qualname__", "__module__"):
        setattr(function, name, parts.get(name, getattr(value, name)))
    return function
