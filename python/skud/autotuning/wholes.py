"""Libraries' objects that hold data, such as a data frame or a buffer. A run gets a copy of all of one."""

import array
import ast
import contextlib
import copy
import io
import itertools
import mmap
import sys
from typing import Any

from skud.autotuning import source
from skud.autotuning.holders import attributes_of
from skud.autotuning.tensors import is_copyable

_GENERATORS = ("Random", "RandomState", "Generator")
_DATA_PACKAGES = ("builtins", "array", "collections", "ctypes", "_ctypes", "mmap", "_hashlib", "hmac", "zlib")
_DATA_METHODS = ("__setitem__", "__array__", "__array_interface__", "hexdigest", "unused_data")


def is_data(value: Any) -> bool:
    """It is a container of values, or a source of them."""
    kind, package = type(value), source.package_of(type(value))
    if issubclass(kind, io.BytesIO | io.StringIO | itertools.count) or kind.__name__ in _GENERATORS:
        return True
    if callable(value) or hasattr(kind, "__del__"):  # Its copy might free what is the caller's.
        return False
    if package in sys.stdlib_module_names and package not in _DATA_PACKAGES:
        return False
    return any(hasattr(kind, name) for name in _DATA_METHODS) or is_of_ctypes(value)


def may_keep_data(value: Any, named: set[str]) -> bool:
    """As an estimator does: it has attributes, and a tensor or a method that the program names."""
    kind, attributes = type(value), attributes_of(value)
    if callable(value) or hasattr(kind, "__del__") or source.package_of(kind) in sys.stdlib_module_names:
        return False
    if not attributes or source.wrapped_by(value) is not None:
        return False
    methods = (
        name
        for base in kind.__mro__[:-1]
        for name, one in vars(base).items()
        if callable(one) or hasattr(one, "__get__")
    )
    return any(map(is_copyable, attributes.values())) or any(
        name in named and name[0] != "_" for name in methods
    )


def is_stream(value: Any) -> bool:
    """One run may use it up."""
    return isinstance(value, io.IOBase | bytearray | array.array | mmap.mmap)


def is_of_ctypes(value: Any) -> bool:
    return hasattr(type(value), "_b_needsfree_") and not callable(value)


def copy_of(value: Any, tensors: dict[int, Any]) -> Any:
    """With those copies of its tensors. None if it cannot be copied, or cannot be written."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError, copy.Error):
        if isinstance(value, itertools.count):  # From Python 3.14 on, deepcopy refuses one.
            return itertools.count(*ast.literal_eval(f"[{repr(value)[len('count(') : -1]}]"))
        if isinstance(value, memoryview | mmap.mmap):
            return None if memoryview(value).readonly else _copy_of_memory(value)
        return value.copy() if hasattr(value, "hexdigest") else copy.deepcopy(value, dict(tensors))
    return None


def _copy_of_memory(value: Any) -> Any:
    if isinstance(value, memoryview):
        view: Any = memoryview(bytearray(value))
        return view.cast(value.format.lstrip("@<"), value.shape)
    memory = mmap.mmap(-1, len(value))
    memory[:] = value
    memory.seek(value.tell())
    return memory
