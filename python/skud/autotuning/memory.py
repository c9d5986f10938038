"""What lies at an address in this process."""

import array
import bisect
import contextlib
import ctypes
import functools
import gc
import mmap
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skud.autotuning.tensors import address_of, is_copyable, is_numpy, span_of

_MALLOC_ALIGNMENT = 16


class _Spans:
    """One that lies within another is left out."""

    def __init__(self, spans: Iterable[tuple[int, int, Any]]) -> None:
        self._spans: list[tuple[int, int, Any]] = []
        for span in sorted(spans, key=lambda span: (span[0], -span[1])):
            if not self._spans or span[1] > self._spans[-1][1]:
                self._spans.append(span)

    def at(self, address: int) -> Any:
        place = bisect.bisect_right(self._spans, address, key=lambda span: span[0]) - 1
        return self._spans[place][2] if place >= 0 and address < self._spans[place][1] else None


def _whole(tensor: Any) -> Any:
    """One that covers all the memory that this is a view of."""
    while is_numpy(tensor) and is_numpy(tensor.base):
        tensor = tensor.base
    if span_of(tensor, is_whole=True) == span_of(tensor, is_whole=False):
        return tensor
    return tensor.detach().new_empty(0).set_(tensor.untyped_storage())


def _is_buffer(kind: type) -> bool:
    return issubclass(kind, bytearray | array.array | mmap.mmap | ctypes.Array | ctypes.Structure)


def _tensors_and_buffers() -> list[Any]:
    """The collector lists NumPy's only by what refers to them, and no running function's variables."""
    frames = [frame for frame, _ in traceback.walk_stack(None) if frame.f_globals is not globals()]
    found = [*gc.get_objects(), *(one for frame in frames for one in frame.f_locals.values())]
    held = [one for one in gc.get_referents(*found) if not gc.is_tracked(one)]
    found += held + gc.get_referents(*held)
    kinds = set(map(type, found))
    kinds = {
        kind for kind in kinds if kind.__name__ in ("Tensor", "Parameter", "ndarray") or _is_buffer(kind)
    }
    return [one for one in found if type(one) in kinds]


class Memory:
    """It looks only when it is asked, since a search of all objects is slow."""

    def __init__(self, tensors: list[Any]) -> None:
        self._given = tensors
        self._starts: set[int] = set()

    @functools.cached_property
    def _objects(self) -> list[Any]:
        return _tensors_and_buffers()

    @functools.cached_property
    def _maps(self) -> list[tuple[int, int, bytes, bool]]:
        """Each one's start, end and rights, and whether it is of a file."""
        lines = (line.split() for line in Path("/proc/self/maps").read_bytes().splitlines())
        spans = ((span.split(b"-"), rights, inode) for span, rights, _, _, inode, *_ in lines)
        return [(int(low, 16), int(high, 16), rights, inode != b"0") for (low, high), rights, inode in spans]

    @functools.cached_property
    def _mapped(self) -> _Spans:
        return _Spans((low, high, rights) for low, high, rights, _ in self._maps if rights[:2] != b"r-")

    @functools.cached_property
    def _tensors(self) -> _Spans:
        spans = []
        # Of several views of a storage, the first says what its elements are.
        for tensor in (
            *self._given,
            *sorted(filter(is_copyable, self._objects), key=lambda one: -one.itemsize),
        ):
            with contextlib.suppress(RuntimeError):  # Some of PyTorch's have no storage.
                if 0 not in tensor.shape:
                    whole = _whole(tensor)
                    spans.append((*span_of(whole, is_whole=True), whole))
                    self._starts |= {address_of(tensor), address_of(whole)}
        return _Spans(spans)

    @functools.cached_property
    def _buffers(self) -> _Spans:
        spans = []
        for buffer in (one for one in self._objects if _is_buffer(type(one))):
            with contextlib.suppress(TypeError, ValueError, BufferError):  # It is empty, closed or read-only.
                low = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
                spans.append((low, low + memoryview(buffer).nbytes, True))
        return _Spans(spans)

    def is_mapped(self, address: int) -> bool:
        """And not for reading alone."""
        return bool(self._mapped.at(address))

    def tensor_at(self, address: int) -> Any:
        return self._tensors.at(address)

    def starts_a_tensor(self, address: int) -> bool:
        return self.tensor_at(address) is not None and address in self._starts

    def is_from_malloc(self, address: int) -> bool:
        """glibc has a block's size before it, and marks it as in use in the next one's."""

        def header(block: int) -> int:
            return self._word_at(block - 8) if block % _MALLOC_ALIGNMENT == 0 else 0

        size = header(address) & ~7
        if header(address) & 7 == 2:  # It has a mapping of its own.
            return size > 0 and size % mmap.PAGESIZE == 0
        return size >= 32 and header(address + size) & 9 == 1 and 32 < header(address + size) < 1 << 32

    @functools.cached_property
    def _files(self) -> _Spans:
        return _Spans(
            (low, high, True) for low, high, rights, is_file in self._maps if is_file and rights[3:] == b"p"
        )

    @functools.cached_property
    def _types(self) -> set[int]:
        found, pending = set[int](), [object]
        while pending:
            kinds = [kind for kind in type.__subclasses__(pending.pop()) if id(kind) not in found]
            found.update(map(id, kinds))
            pending += kinds
        return found | {id(object)}

    def is_of_the_runtime(self, address: int) -> bool:
        """It is in a library's own data, or is an object of Python's or its header. Either may be freed."""
        if self._files.at(address):
            return True
        return address % 8 == 0 and any(self._word_at(address + offset) in self._types for offset in (8, 24))

    def _word_at(self, address: int) -> int:
        return ctypes.c_uint64.from_address(address).value if self._mapped.at(address) == b"rw-p" else 0

    def is_in_a_buffer(self, address: int) -> bool:
        return bool(self._buffers.at(address))


def current_streams() -> set[int]:
    """Their handles are addresses too."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    streams = {torch.cuda.current_stream().cuda_stream} if torch and torch.cuda.is_initialized() else set()
    return streams | ({cupy.cuda.get_current_stream().ptr} if cupy else set())
