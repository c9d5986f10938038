"""Integers that are the addresses of tensors, as in a grouped GEMM's table of pointers."""

import bisect
import contextlib
import ctypes
import functools
import gc
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skud.autotuning import wholes
from skud.autotuning.subject import Unsafe
from skud.autotuning.tensors import (
    LOWEST_ADDRESS,
    address_of,
    distinct,
    is_copyable,
    is_numpy,
    is_torch,
    span_of,
)
from skud.autotuning.words import element_of

# A GPU's memory lies here, and so does the CPU's, but for the heap of some builds of Python. That is lower,
# where a count or an index may fall by chance.
_HIGH = range(1 << 32, 1 << 57)
_BEYOND_ANY_COUNT = 1 << 44
_MOST_PACKED_BYTES = 4096
_ALIGNMENT = 16
_SAMPLE = 1024


class _Spans:
    """Of memory. One that lies within another is left out."""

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


def _large_entries(table: Any) -> tuple[Any, Any]:
    """It as signed integers, and a mask of those that could be addresses."""
    signed = table.view(sys.modules["torch"].int64 if is_torch(table) else "int64")
    return signed, signed >= LOWEST_ADDRESS


def _all_tensors() -> list[Any]:
    """The collector lists NumPy's only by what refers to them, and no running function's variables."""
    frames = [frame for frame, _ in traceback.walk_stack(None) if frame.f_globals is not globals()]
    found = [*gc.get_objects(), *(one for frame in frames for one in frame.f_locals.values())]
    held = [one for one in gc.get_referents(*found) if not gc.is_tracked(one)]
    found += held + gc.get_referents(*held)
    kinds = {kind for kind in set(map(type, found)) if kind.__name__ in ("Tensor", "Parameter", "ndarray")}
    return [one for one in found if type(one) in kinds and is_copyable(one)]


def _words_in(value: Any) -> list[int]:
    """Each eight bytes in a row, if it could be a small structure."""
    if is_copyable(value):
        is_raw = element_of(value) in ("u8", "i8") or getattr(value.dtype, "names", None)
        if not is_raw or value.nbytes > _MOST_PACKED_BYTES:
            return []
        value = (
            value.tobytes()
            if is_numpy(value)
            else bytes(value.reshape(-1).view(sys.modules["torch"].uint8).tolist())
        )
    elif wholes.is_of_cffi(value):
        with contextlib.suppress(TypeError):  # A structure is no address.
            return [int(sys.modules["_cffi_backend"].FFI().cast("uintptr_t", value))]
        return []
    elif not (isinstance(value, bytes | bytearray) or wholes.is_of_ctypes(value)):
        return []
    data = bytes(value) if memoryview(value).nbytes <= _MOST_PACKED_BYTES else b""
    return [int.from_bytes(data[at : at + 8], "little") for at in range(len(data) - 7)]


def _current_streams() -> set[int]:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    streams = {torch.cuda.current_stream().cuda_stream} if torch and torch.cuda.is_initialized() else set()
    return streams | ({cupy.cuda.get_current_stream().ptr} if cupy else set())


class Addresses:
    """Those among some values, or in their tensors. It raises Unsafe for one that leads to no tensor.

    An integer that is no argument may be a thread's or an object's number, unless the function calls C.
    """

    def __init__(self, values: list[Any], arguments: list[Any], calls_c: bool) -> None:
        self._given = list(filter(is_copyable, values))
        self._starts: set[int] = set()
        self._targets: dict[int, Any] = {}
        self.tables: list[Any] = []
        numbers = [one for one in values if type(one) is int and self._is_memory(one)]
        self._numbers = [one for one in numbers if self._follow([one])]
        given = [one for one in arguments if type(one) is int]
        self._refuse_unknown([one for one in numbers if calls_c or one in given], calls_c)
        self.packed = distinct(one for value in values for one in self._unpack(value, calls_c))
        """The tensors that addresses in bytes lead to. They stay where they are."""
        seen: set[int] = set()
        while pending := [one for one in (*self._given, *self.targets) if id(one) not in seen]:
            seen.update(map(id, pending))
            self.tables += [
                one for one in pending if element_of(one) in ("i64", "u64") and self._is_table(one)
            ]

    @property
    def targets(self) -> list[Any]:
        """The tensors that they lead to."""
        return distinct(self._targets.values())

    def redirect(self, copies: dict[int, Any]) -> dict[int, Any]:
        """Has the tables' copies lead to the targets' copies. It gives the other addresses' likewise."""
        moved = {
            address: address - address_of(target) + address_of(copies.get(id(target), target))
            for address, target in self._targets.items()
        }
        for table in self.tables:
            signed, is_large = _large_entries(copies[id(table)])
            entries = [moved.get(entry, entry) for entry in signed[is_large].tolist()]
            signed[is_large] = signed.new_tensor(entries) if is_torch(signed) else entries
        return {id(number): moved[number] for number in self._numbers}

    @functools.cached_property
    def _mapped(self) -> _Spans:
        lines = (line.split() for line in Path("/proc/self/maps").read_bytes().splitlines())
        spans = ((span.split(b"-"), rights) for span, rights, *_ in lines if rights[:2] != b"r-")
        return _Spans((int(low, 16), int(high, 16), rights) for (low, high), rights in spans)

    @functools.cached_property
    def _live(self) -> _Spans:
        spans = []
        # Of several views of a storage, the first says what its elements are.
        for tensor in (*self._given, *sorted(_all_tensors(), key=lambda one: -one.itemsize)):
            with contextlib.suppress(RuntimeError):  # Some of PyTorch's have no storage.
                if 0 not in tensor.shape:
                    whole = _whole(tensor)
                    spans.append((*span_of(whole, is_whole=True), whole))
                    self._starts |= {address_of(tensor), address_of(whole)}
        return _Spans(spans)

    def _is_memory(self, number: int) -> bool:
        return bool(self._mapped.at(number)) or (number in _HIGH and self._live.at(number) is not None)

    def _is_from_malloc(self, address: int) -> bool:
        """glibc has a block's size before it, and marks it as in use in the next one's."""

        def header(block: int) -> int:
            is_readable = block % _ALIGNMENT == 0 and self._mapped.at(block - 8) == b"rw-p"
            return ctypes.c_uint64.from_address(block - 8).value if is_readable else 0

        size = header(address) & ~7
        return size >= 32 and header(address + size) & 9 == 1 and 32 < header(address + size) < 1 << 32

    def _refuse_unknown(self, addresses: list[int], calls_c: bool) -> None:
        for address in addresses:
            is_sure = address >= _BEYOND_ANY_COUNT or (calls_c and self._is_from_malloc(address))
            if is_sure and self._live.at(address) is None and address not in _current_streams():
                raise Unsafe("it has the address of memory that is no tensor's, so trials cannot copy it")

    def _unpack(self, value: Any, calls_c: bool) -> list[Any]:
        addresses = [one for one in _words_in(value) if one >= LOWEST_ADDRESS and self._mapped.at(one)]
        is_pointer = wholes.is_of_ctypes(value) or wholes.is_of_cffi(value)
        self._refuse_unknown(addresses, calls_c)
        targets = ((address, self._live.at(address)) for address in addresses)
        return [
            target
            for address, target in targets
            if target is not None and (is_pointer or address in _HIGH or address in self._starts)
        ]

    def _follow(self, addresses: list[int]) -> bool:
        """Notes their targets, if each has one and that is no accident."""
        targets = {address: self._live.at(address) for address in addresses}
        if any(target is None for target in targets.values()):
            return False
        if max(addresses) not in _HIGH and self._starts.isdisjoint(addresses):
            return False
        self._targets |= targets
        return True

    def _is_table(self, tensor: Any) -> bool:
        signed, is_large = _large_entries(tensor)
        large = signed[is_large]
        sample = large[:: 1 + len(large) // _SAMPLE].tolist()
        # A table may hold sizes too. Among many hashes, a few look like addresses.
        if not sample or 4 * sum(map(self._is_memory, sample)) < len(sample):
            return False
        if max(sample) not in _HIGH and any(
            one % _ALIGNMENT and self._live.at(one) is None for one in sample
        ):
            return False
        addresses = list(filter(self._is_memory, large.tolist()))
        if self._follow(addresses):
            return True
        if max(addresses) in _HIGH or not any(one % _ALIGNMENT for one in addresses):
            raise Unsafe("a table of pointers leads to memory that is no tensor's, so trials cannot copy it")
        return False
