"""PyTorch's and NumPy's tensors: finding them among other values, and the memory that they cover."""

import copy
import inspect
import io
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from skud.autotuning.holders import attributes_of

LOWEST_ADDRESS = 1 << 20
_MOST_DEPTH = 8


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and not (value.is_meta or value.is_conj() or value.is_neg() or value.is_quantized)
    )


def is_numpy(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None) and not value.dtype.hasobject


def is_float(tensor: Any) -> bool:
    return "float" in str(tensor.dtype)


def is_copyable(value: Any) -> bool:
    return is_torch(value) or is_numpy(value)


def is_writable(tensor: Any) -> bool:
    return 0 not in tensor.shape and (is_torch(tensor) or tensor.flags.writeable)


def is_inert(value: Any) -> bool:
    """It cannot change, and is no address."""
    if type(value) is tuple:
        return all(map(is_inert, value))
    return value is None or isinstance(value, float | str) or (type(value) is int and value < LOWEST_ADDRESS)


def values_in(value: Any, in_any_object: bool = True) -> list[Any]:
    """It and all that it holds. Triton's descriptors and wrappers are the objects that have a `base`."""
    seen = set()

    def walk(value: Any, depth: int) -> Iterator[Any]:
        if id(value) in seen or depth > _MOST_DEPTH:
            return
        seen.add(id(value))
        yield value
        if isinstance(value, tuple | list | dict):
            for one in value.values() if isinstance(value, dict) else value:
                if not is_inert(one):
                    yield from walk(one, depth + 1)
        elif (
            is_copyable(value)
            or inspect.isroutine(value)
            or inspect.ismodule(value)
            or inspect.isclass(value)
        ):
            return
        elif "base" in (attributes := attributes_of(value)) or in_any_object:
            for one in attributes.values():
                if not is_inert(one):
                    yield from walk(one, depth + 1)

    return list(walk(value, 0))


def tensors_in(value: Any) -> list[Any]:
    return list(filter(is_copyable, values_in(value)))


def distinct(values: Iterable[Any]) -> list[Any]:
    return list({id(one): one for one in values}.values())


def owners_in(value: Any) -> list[Any]:
    """Those with a finaliser. That of a deep copy would free what the original still uses."""
    return [
        one for one in values_in(value) if hasattr(type(one), "__del__") and not isinstance(one, io.IOBase)
    ]


def snapshot(value: Any) -> Any:
    """Later runs do not change it."""
    made = {id(one): one.detach().clone() if is_torch(one) else one.copy() for one in tensors_in(value)}
    made |= {id(one): one for one in owners_in(value)}
    try:
        return copy.deepcopy(value, made)
    except (TypeError, ValueError, RuntimeError, copy.Error):
        return value


def address_of(tensor: Any) -> int:
    return int(tensor.data_ptr() if is_torch(tensor) else tensor.ctypes.data)


def span_of(tensor: Any, is_whole: bool) -> tuple[int, int]:
    """Its first address and its end; or those of its whole storage, if it is PyTorch's."""
    if is_torch(tensor):
        if is_whole:
            storage = tensor.untyped_storage()
            return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
        strides = [stride * tensor.itemsize for stride in tensor.stride()]
    else:
        strides = tensor.strides
    reaches = [(extent - 1) * stride for extent, stride in zip(tensor.shape, strides, strict=True)]
    first = address_of(tensor)
    return first + sum(min(r, 0) for r in reaches), first + sum(max(r, 0) for r in reaches) + tensor.itemsize
