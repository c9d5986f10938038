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
ABSENT = object()


class _Attributes:
    """It stands in for a module or a SimpleNamespace, whose `__dict__` cannot be set."""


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


def slots_of(holder: Any) -> Parts:
    own = (vars(base) for base in type(holder).__mro__ if "__slots__" in vars(base))
    return parts_named(
        holder, (name for each in own for name in each if inspect.ismemberdescriptor(each[name]))
    )


def attributes_of(holder: Any) -> Parts:
    return {**getattr(holder, "__dict__", {}), **slots_of(holder)}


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
        for key in old.keys() - new.keys() - {"__class__"}:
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
    if issubclass(kind, tuple | types.MethodType | functools.partial | types.FunctionType):
        return None
    if kind in (*DICTS, *LISTS, set):
        return copy.copy(value)
    if kind is types.CellType:
        return types.CellType()
    return _Attributes() if kind in (types.ModuleType, types.SimpleNamespace) else object.__new__(kind)


def built_like(value: Any, parts: Parts) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), parts.values())
    if inspect.ismethod(value):
        return types.MethodType(parts["__func__"], parts["__self__"])
    if isinstance(value, functools.partial):
        return functools.partial(parts["func"], *parts["args"], **parts["keywords"])
    cells = tuple(parts[name] for name in value.__code__.co_freevars)
    function = types.FunctionType(
        _fresh(value.__code__), parts["__globals__"], value.__name__, parts["__defaults__"], cells
    )
    function.__kwdefaults__, function.__dict__ = parts["__kwdefaults__"], parts["__dict__"]
    return function
