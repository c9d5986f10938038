"""Taking apart and copying the things that hold values: containers, objects, closures and functions."""

import collections
import contextlib
import ctypes
import enum
import functools
import inspect
import types
from collections.abc import Iterable
from typing import Any

Parts = dict[Any, Any]
"""What one holds, by key, position or attribute."""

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
OWN_ATTRIBUTES = object()
"""Among the parts of a container, the key of its `__dict__`."""
_BASES = (collections.OrderedDict, collections.defaultdict, *CONTAINERS)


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


def closed_over(function: types.FunctionType) -> Parts:
    return {name: part_of(cell, "cell_contents") for name, cell in cells_of(function).items()}


def slots_of(holder: Any) -> Parts:
    own = (vars(base) for base in type(holder).__mro__ if "__slots__" in vars(base))
    return parts_named(
        holder, (name for each in own for name in each if inspect.ismemberdescriptor(each[name]))
    )


def attributes_of(holder: Any) -> Parts:
    return {**getattr(holder, "__dict__", {}), **slots_of(holder)}


def _base_of(container: Any) -> Any:
    """Its methods get at what is stored. A subclass's may make values on demand."""
    return next(base for base in _BASES if isinstance(container, base))


def contents_of(holder: Any) -> Any:
    """A list's as a list, which is quick to take, and any other's as Parts."""
    if isinstance(holder, dict):
        return dict(list(_base_of(holder).items(holder)) if type(holder) is not dict else holder)
    if isinstance(holder, CONTAINERS):
        values = list(_base_of(holder).__iter__(holder))
        return {one: one for one in values} if isinstance(holder, set) else values
    if isinstance(holder, type):
        return dict(vars(holder))
    return parts_named(holder, ["cell_contents"]) if type(holder) is types.CellType else slots_of(holder)


def empty(container: Any) -> None:
    _base_of(container).clear(container)


def fill(holder: Any, old: Parts, new: Parts) -> None:
    if isinstance(holder, LISTS):
        empty(holder)
        _base_of(holder).extend(holder, new.values())
    elif isinstance(holder, dict):
        base = _base_of(holder)
        for key in old.keys() - new.keys():
            base.__delitem__(holder, key)
        for key, value in new.items():
            base.__setitem__(holder, key, value)
    elif isinstance(holder, set):
        set.difference_update(holder, old.keys() - new.keys())
        set.update(holder, new)
    else:
        base = type if inspect.isclass(holder) else object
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


def has_a_shell(value: Any) -> bool:
    """All of it is in sight: no class of it is written in C, but for one of Python's containers."""
    kind = type(value)
    if isinstance(value, enum.Enum) or (isinstance(value, CONTAINERS) and slots_of(value)):
        return False
    bases = (base for base in kind.__mro__ if base not in (object, *_BASES))
    return not any(inspect.isbuiltin(vars(base).get("__new__")) for base in bases)


def shell_of(value: Any) -> Any:
    """A copy to fill in. None if its parts must be known first."""
    kind = type(value)
    if kind is types.CellType:
        return types.CellType()
    if kind in WRAPPERS or issubclass(kind, tuple | types.FunctionType):
        return None
    if kind in (types.ModuleType, types.SimpleNamespace):
        return _Attributes()
    shell = (_base_of(value) if isinstance(value, CONTAINERS) else object).__new__(kind)
    if hasattr(kind, "__del__"):  # It is never finalised, since that would free what is the caller's.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(shell))
    if isinstance(value, collections.deque):
        collections.deque.__init__(shell, (), value.maxlen)
    elif isinstance(value, collections.defaultdict):
        shell.default_factory = value.default_factory
    if isinstance(value, dict):
        fill(shell, {}, contents_of(value))
    return shell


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
