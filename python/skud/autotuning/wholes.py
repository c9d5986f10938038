"""Libraries' objects that hold data, such as a data frame or a buffer. A run gets a copy of all of one."""

import array
import ast
import contextlib
import copy
import ctypes
import io
import itertools
import mmap
import sys
from typing import Any

from skud.autotuning import source
from skud.autotuning.holders import attributes_of
from skud.autotuning.tensors import is_copyable, owners_in

_GENERATORS = ("Random", "RandomState", "Generator")
_DATA_PACKAGES = ("builtins", "array", "collections", "ctypes", "_ctypes", "mmap", "_hashlib", "hmac", "zlib")
_DATA_METHODS = ("__setitem__", "__array__", "__array_interface__", "hexdigest", "unused_data")


def is_of_ctypes(value: Any) -> bool:
    return hasattr(type(value), "_b_needsfree_") and not callable(value)


def is_of_cffi(value: Any) -> bool:
    return type(value).__module__ == "_cffi_backend" and "CData" in type(value).__name__


def _is_synchronized(value: Any) -> bool:
    """As multiprocessing's Value and Array are."""
    return hasattr(type(value), "get_obj") and hasattr(type(value), "get_lock")


def is_data(value: Any) -> bool:
    """It is a container of values, or a source of them."""
    kind, package = type(value), source.package_of(type(value))
    if issubclass(kind, io.BytesIO | io.StringIO | itertools.count) or kind.__name__ in _GENERATORS:
        return True
    if is_of_ctypes(value) or _is_synchronized(value):
        return True
    is_candidate = package in _DATA_PACKAGES or package not in sys.stdlib_module_names
    return is_candidate and not callable(value) and any(hasattr(kind, name) for name in _DATA_METHODS)


def may_keep_data(value: Any, named: set[str]) -> bool:
    """As an estimator does: it has attributes, and a tensor or a method that the program names."""
    kind, attributes = type(value), attributes_of(value)
    if callable(value) or source.package_of(kind) in sys.stdlib_module_names:
        return False
    if not attributes or source.wrapped_by(value) is not None:
        return False
    members = {name for base in kind.__mro__ for name in vars(base) if name[0] != "_"}
    return any(map(is_copyable, attributes.values())) or not members.isdisjoint(named)


def plain(value: Any) -> Any:
    """What it holds, if its attributes do not show that. Otherwise itself."""
    kind, torch = type(value), sys.modules.get("torch")
    if hasattr(kind, "columns") and hasattr(kind, "to_numpy"):
        return [getattr(value, "index", None), *((name, value[name].to_numpy()) for name in value.columns)]
    if hasattr(kind, "tocsr"):
        matrix = value.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix.shape, matrix.indptr, matrix.indices, matrix.data
    if torch and isinstance(value, torch.Tensor) and "sparse" in str(value.layout):
        sparse = value.detach().to_sparse_coo().coalesce()
        return tuple(sparse.shape), sparse.indices(), sparse.values()
    if kind.__name__ in ("ndarray", "Series") and value.dtype == object:
        return value.tolist()
    if isinstance(value, io.BytesIO | io.StringIO):
        return value.getvalue()
    if isinstance(value, array.array | ctypes.Array):
        return list(value)
    if isinstance(value, ctypes.Structure):
        return [getattr(value, field[0]) for field in value._fields_]
    if isinstance(value, ctypes._SimpleCData | mmap.mmap):
        return value[:] if isinstance(value, mmap.mmap) else value.value
    if _is_synchronized(value):
        return plain(value.get_obj())
    return value.hexdigest() if hasattr(kind, "hexdigest") and value.digest_size else value


def is_writable(value: Any) -> bool:
    """By subscript."""
    if isinstance(value, memoryview | mmap.mmap):
        return not memoryview(value).readonly
    return hasattr(type(value), "__setitem__")


def is_stream(value: Any) -> bool:
    """One run may use it up."""
    return isinstance(value, io.IOBase | bytearray | array.array | mmap.mmap)


def copy_of(value: Any, tensors: dict[int, Any]) -> Any:
    """With those copies of its tensors. None if it can have none."""
    with contextlib.suppress(Exception):
        if isinstance(value, itertools.count):  # From Python 3.14 on, deepcopy refuses one.
            return itertools.count(*ast.literal_eval(f"[{repr(value)[len('count(') : -1]}]"))
        if isinstance(value, memoryview | mmap.mmap):
            return _copy_of_memory(value) if is_writable(value) else None
        if is_of_ctypes(value):
            return type(value).from_buffer_copy(value)
        if _is_synchronized(value):
            return type(value)(copy_of(value.get_obj(), tensors), value.get_lock())
        if hasattr(value, "hexdigest"):
            return value.copy()
        if getattr(value, "is_leaf", None) is False:
            return value.detach().clone()
        if not owners_in(value):
            return copy.deepcopy(value, dict(tensors))
    return None


def _copy_of_memory(value: Any) -> Any:
    if isinstance(value, memoryview):
        view: Any = memoryview(bytearray(value))
        return view.cast(value.format.lstrip("@<"), value.shape)
    memory = mmap.mmap(-1, len(value))
    memory[:] = value
    memory.seek(value.tell())
    return memory
