"""What a function's decisions depend on: its source, its callees', and the packages that they call."""

import functools
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

from skud.autotuning.members import real_member
from skud.autotuning.words import digest, word_of

_MOST_FUNCTIONS = 1000


def wrapped_by(function: Any) -> Any:
    """None unless it is a wrapper, such as Triton's, Numba's or functools'."""
    own = getattr(function, "__dict__", {})
    return next((own[name] for name in ("fn", "py_func", "__wrapped__") if name in own), None)


def plain_function(function: Any) -> Any:
    """What lies beneath all its wrappers."""
    for _ in range(16):
        if isinstance(function, functools.partial):
            function = function.func
            continue
        inner = function.__func__ if inspect.ismethod(function) else wrapped_by(function)
        if not callable(inner):
            break
        function = inner
    return function


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def _text_of(function: types.FunctionType) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # It was typed at a prompt.
        return repr(
            [
                (
                    code.co_code,
                    code.co_names,
                    [word_of(one) for one in code.co_consts if not inspect.iscode(one)],
                )
                for code in codes_in(function.__code__)
            ]
        )


def _methods_of(kind: type) -> dict[str, Any]:
    own = (base for base in reversed(kind.__mro__) if not _is_library(package_of(base), package_of(kind)))
    members = {name: real_member(one) for base in own for name, one in list(vars(base).items())}
    inner = {staticmethod: "__func__", classmethod: "__func__", property: "fget"}
    return {
        name: getattr(one, inner[type(one)]) if type(one) in inner else one for name, one in members.items()
    }


def _is_library(package: str, own: str) -> bool:
    return package != own and (package in sys.stdlib_module_names or bool(version_of(package)))


def _named_by(function: types.FunctionType) -> Iterator[Any]:
    """A name that it makes, for `getattr` or `globals()`, may be that of any function there.

    A method may be that of any class of its module. The class of a variable would differ by rank.
    """
    names = list(dict.fromkeys(name for code in codes_in(function.__code__) for name in code.co_names))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        if cell != types.CellType():
            values.append(cell.cell_contents)
    for _, one in sorted(function.__globals__.items()):
        if inspect.isclass(one):
            values += [one] if one.__module__ == function.__module__ else []
        elif "globals" in names and callable(one) and inspect.isfunction(inner := plain_function(one)):
            values += [one] if inner.__module__ == function.__module__ else []
    for value in values:
        yield value
        if inspect.ismodule(value) or inspect.isclass(value):
            is_own = not _is_library(package_of(value), package_of(function))
            members = dict(vars(value)) if inspect.ismodule(value) else _methods_of(value) if is_own else {}
            yield from (members[name] for name in names if name in members)
            if is_own and "getattr" in names:
                yield from (one for _, one in sorted(members.items()) if callable(one))


def package_of(value: Any) -> str:
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return module.partition(".")[0] if isinstance(module, str) else ""


def version_of(package: str) -> str:
    return str(getattr(sys.modules.get(package), "__dict__", {}).get("__version__", ""))


def describe(function: Any) -> tuple[str, dict[str, str]]:
    """A digest of the source, and the versions of the other packages that it names.

    Global variables are left out, since ranks differ in theirs. Triton's constants are part of the source.
    """
    root = plain_function(function)
    if not inspect.isfunction(root) and inspect.isfunction(type(root).__call__):
        root = type(root).__call__
    own = package_of(root)
    texts, versions = [], {}
    pending, seen = [root, type(function)], set[int]()
    while pending and len(seen) < _MOST_FUNCTIONS:
        value = pending.pop()
        if type(value).__name__ == "constexpr":
            texts.append(word_of(value.value))
            continue
        if not callable(value) and not inspect.ismodule(value):
            continue
        inner = plain_function(value)
        if id(inner) in seen:
            continue
        seen.add(id(inner))
        package = package_of(inner)
        if package != own and (version := version_of(package)):
            versions[package] = version
        elif inspect.isfunction(inner) and (package == own or package not in sys.stdlib_module_names):
            texts.append(_text_of(inner))
            pending += _named_by(inner)
    return digest("\n".join(texts)), versions
