"""One piece of the caller's memory, and the copy of it that trials run on."""

import ctypes
import sys
from typing import Any

from skud.autotuning.tensors import address_of, is_numpy, is_torch, snapshot

_GUARD_BYTES = 1 << 16
_GUARD = 0xA5
_ALIGNMENT = 256

# It is finite, so that a kernel which reads it still makes indices that are in range.
_POISON = 0.7373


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
        begin = _GUARD_BYTES + (low - address_of(padded)) % _ALIGNMENT
        self._guards = padded[:begin], padded[begin + size :]
        self._bytes = padded[begin : begin + size]
        self._start = self._original
        self._dtype = first.dtype if all(one.dtype == first.dtype for one in tensors) else padded.dtype
        self.copies = {id(one): self._view(one, padded, begin + address_of(one) - low) for one in tensors}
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

    def keep(self) -> None:
        """From now on, runs find in it what it holds now."""
        self._original = self._start = snapshot(self._bytes)

    def put_back(self) -> None:
        """The caller's memory gets what the copy holds."""
        self._original[:] = self._bytes
