"""Copies of a call's arguments, for trials to run on."""

import copy
import ctypes
import inspect
import sys
from collections.abc import Iterator
from typing import Any

_GUARD_BYTES = 1 << 16
_GUARD = 0xA5
_ALIGNMENT = 256
_MOST_DEPTH = 8

# It is finite, so that a kernel which reads it still makes indices that are in range.
_POISON = 0.7373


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


def tensors_in(value: Any, in_any_object: bool = True) -> list[Any]:
    """PyTorch's and NumPy's. Triton's descriptors and wrappers are the objects that have a `base`."""
    seen = set()

    def walk(value: Any, depth: int) -> Iterator[Any]:
        if id(value) in seen or depth > _MOST_DEPTH:
            return
        seen.add(id(value))
        if is_torch(value) or is_numpy(value):
            yield value
        elif isinstance(value, tuple | list | dict):
            for one in value.values() if isinstance(value, dict) else value:
                if not isinstance(one, int | float | str):
                    yield from walk(one, depth + 1)
        elif not (inspect.isroutine(value) or inspect.ismodule(value) or inspect.isclass(value)):
            if hasattr(value, "__dict__") and (in_any_object or "base" in vars(value)):
                yield from walk(vars(value), depth + 1)

    return list(walk(value, 0))


def snapshot(value: Any) -> Any:
    """Later runs do not change it."""
    made = {id(one): one.detach().clone() if is_torch(one) else one.copy() for one in tensors_in(value)}
    try:
        return copy.deepcopy(value, made)
    except (TypeError, RuntimeError, copy.Error):
        return value


def _address(tensor: Any) -> int:
    return int(tensor.data_ptr() if is_torch(tensor) else tensor.ctypes.data)


def _span(tensor: Any, is_whole: bool) -> tuple[int, int]:
    if is_torch(tensor):
        if is_whole:
            storage = tensor.untyped_storage()
            return storage.data_ptr(), storage.data_ptr() + storage.nbytes()
        strides = [stride * tensor.itemsize for stride in tensor.stride()]
    else:
        strides = tensor.strides
    reaches = [(extent - 1) * stride for extent, stride in zip(tensor.shape, strides, strict=True)]
    first = _address(tensor)
    return first + sum(min(r, 0) for r in reaches), first + sum(max(r, 0) for r in reaches) + tensor.itemsize


def _same(a: Any, b: Any) -> bool:
    return bool(a.equal(b) if is_torch(a) else (a == b).all())


class Block:
    """The bytes that some tensors share, copied between guard bands at the same alignment."""

    def __init__(self, tensors: list[Any], low: int, high: int) -> None:
        first, size = tensors[0], high - low
        padded_bytes = size + 2 * _GUARD_BYTES + _ALIGNMENT
        if is_torch(first):
            torch, storage = sys.modules["torch"], first.untyped_storage()
            whole = torch.empty(0, dtype=torch.uint8, device=first.device).set_(storage)
            self._original = whole[low - storage.data_ptr() :][:size]
            padded = whole.new_empty(padded_bytes)
        else:
            numpy = sys.modules["numpy"]
            self._original = numpy.frombuffer((ctypes.c_uint8 * size).from_address(low), numpy.uint8)
            padded = numpy.empty(padded_bytes, numpy.uint8)
        begin = _GUARD_BYTES + (low - _address(padded)) % _ALIGNMENT
        self._guards = padded[:begin], padded[begin + size :]
        self._bytes = padded[begin : begin + size]
        self._start = self._original
        self._dtype = first.dtype if all(one.dtype == first.dtype for one in tensors) else padded.dtype
        self.copies = {id(one): self._view(one, padded, begin + _address(one) - low) for one in tensors}
        self.reset()

    @staticmethod
    def _view(like: Any, padded: Any, offset: int) -> Any:
        if is_numpy(like):
            return type(like)(like.shape, like.dtype, padded, offset, like.strides)
        storage = padded.untyped_storage()
        return like.detach().new_empty(0).set_(storage, offset // like.itemsize, like.shape, like.stride())

    def _typed(self, data: Any) -> Any:
        return data[: len(data) - len(data) % self._dtype.itemsize].view(self._dtype)

    @property
    def original(self) -> Any:
        return self._typed(self._original)

    @property
    def start(self) -> Any:
        """Its elements as each run finds them."""
        return self._typed(self._start)

    @property
    def now(self) -> Any:
        return self._typed(self._bytes)

    def restore(self) -> None:
        self._bytes[:] = self._start

    def reset(self) -> None:
        self.restore()
        for guard in self._guards:
            guard[:] = _GUARD

    def has_changed(self) -> bool:
        return not _same(self._bytes, self._start)

    def is_overrun(self) -> bool:
        return any(bool((guard != _GUARD).any()) for guard in self._guards)

    def poison(self) -> None:
        """From now on, runs find other values in it than the caller's."""
        self._typed(self._bytes)[:] = _POISON
        self._start = snapshot(self._bytes)

    def cure(self) -> None:
        self._start = self._original


class Copies:
    """Tensors that share memory still do. A kernel takes pointers, and so may reach all of a storage."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], takes_pointers: bool) -> None:
        self._args, self._kwargs, self._takes_pointers = args, kwargs, takes_pointers
        self.tensors = tensors_in((args, kwargs), not takes_pointers)
        self._made = {id(one): one for one in self.tensors}
        writable = [
            one for one in self.tensors if 0 not in one.shape and (is_torch(one) or one.flags.writeable)
        ]
        self.blocks = [Block(*group) for group in self._grouped(writable)]
        for block in self.blocks:
            self._made |= block.copies
        self._holders = {id(one) for one in (*args, *kwargs.values()) if tensors_in(one, not takes_pointers)}
        self.arguments()

    def _grouped(self, tensors: list[Any]) -> list[tuple[list[Any], int, int]]:
        def owner(tensor: Any) -> int:
            return int(tensor.untyped_storage().data_ptr()) if is_torch(tensor) else 0

        groups: list[tuple[list[Any], int, int]] = []
        for tensor in sorted(tensors, key=lambda one: (owner(one), _span(one, self._takes_pointers))):
            low, high = _span(tensor, self._takes_pointers)
            if groups and owner(groups[-1][0][0]) == owner(tensor) and low < groups[-1][2]:
                members, low, end = groups.pop()
                groups.append(([*members, tensor], low, max(end, high)))
            else:
                groups.append(([tensor], low, high))
        return groups

    def written(self) -> list[Any]:
        """The copies that have changed, in the arguments' order."""
        changed = {key for block in self.blocks if block.has_changed() for key in block.copies}
        return [self._made[id(one)] for one in self.tensors if id(one) in changed]

    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Over the same tensors each time. Any other object is copied afresh, if it can be."""
        made = dict(self._made)

        def copied(value: Any) -> Any:
            if id(value) in self._holders:
                return copy.deepcopy(value, made)
            try:
                return value if self._takes_pointers else copy.deepcopy(value, made)
            except (TypeError, RuntimeError, copy.Error):
                return value

        return tuple(map(copied, self._args)), {name: copied(one) for name, one in self._kwargs.items()}
