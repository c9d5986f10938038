"""Integers that are the addresses of tensors, as in a grouped GEMM's table of pointers."""

import contextlib
import mmap
import sys
from typing import Any

from skud.autotuning import wholes
from skud.autotuning.memory import Memory, current_streams
from skud.autotuning.subject import Unsafe
from skud.autotuning.tensors import LOWEST_ADDRESS, address_of, distinct, is_copyable, is_numpy, is_torch
from skud.autotuning.words import element_of

# A GPU's memory lies here, and so does the CPU's, but for the heap of some builds of Python. That is lower,
# where a count or an index may fall by chance.
_HIGH = range(1 << 32, 1 << 57)
_BEYOND_ANY_COUNT = 1 << 44
_MOST_PACKED_BYTES = 4096
_ALIGNMENT = 16
_WORD_BYTES = 8
_SAMPLE = 1024


def _large_entries(table: Any) -> tuple[Any, Any]:
    """It as signed integers, and a mask of those that could be addresses."""
    signed = table.view(sys.modules["torch"].int64 if is_torch(table) else "int64")
    return signed, signed >= LOWEST_ADDRESS


def _bytes_of(value: Any) -> bytes:
    """Empty unless it could be a small structure."""
    if is_copyable(value):
        is_raw = element_of(value) in ("u8", "i8") or getattr(value.dtype, "names", None)
        if not is_raw or value.nbytes > _MOST_PACKED_BYTES:
            return b""
        return bytes(value.tobytes() if is_numpy(value) else (one & 255 for one in value.flatten().tolist()))
    if wholes.is_of_cffi(value):
        with contextlib.suppress(TypeError):  # A structure is no address.
            return int(sys.modules["_cffi_backend"].FFI().cast("uintptr_t", value)).to_bytes(8, "little")
    elif isinstance(value, bytes | bytearray) or wholes.is_of_ctypes(value):
        return bytes(value) if memoryview(value).nbytes <= _MOST_PACKED_BYTES else b""
    return b""


class Addresses:
    """Those among some values, or in their tensors. It raises Unsafe for one that leads to no tensor.

    An integer that is no argument may be a thread's or an object's number, unless the function calls C.
    """

    def __init__(self, values: list[Any], arguments: list[Any], calls_c: bool) -> None:
        self._given, self._calls_c = list(filter(is_copyable, values)), calls_c
        self._memory = Memory(self._given)
        self._targets: dict[int, Any] = {}
        self.tables: list[Any] = []
        numbers = [one for one in values if type(one) is int and self._is_memory(one)]
        self._numbers = [one for one in numbers if self._follow([one])]
        given = [one for one in arguments if type(one) is int]
        self._refuse_unknown([one for one in numbers if calls_c or one in given])
        self.packed = distinct(one for value in values for one in self._unpack(value))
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

    def _is_memory(self, number: int) -> bool:
        memory = self._memory
        return memory.is_mapped(number) or (number in _HIGH and memory.tensor_at(number) is not None)

    def _refuse_unknown(self, addresses: list[int]) -> None:
        """A low one that is round is more likely a count."""
        memory = self._memory
        for address in addresses:
            is_sure = address >= _BEYOND_ANY_COUNT or (
                self._calls_c
                and (
                    address % mmap.PAGESIZE
                    or memory.is_from_malloc(address)
                    or memory.is_in_a_buffer(address)
                )
            )
            if is_sure and memory.tensor_at(address) is None and address not in current_streams():
                raise Unsafe("it has the address of memory that is no tensor's, so trials cannot copy it")

    def _likely(self, addresses: list[int]) -> list[int]:
        """Among bytes, a low number is seldom an address, unless a block starts there."""
        memory = self._memory
        return [
            one
            for one in addresses
            if one in _HIGH or memory.is_from_malloc(one) or memory.is_in_a_buffer(one)
        ]

    def _unpack(self, value: Any) -> list[Any]:
        data, memory = _bytes_of(value), self._memory
        words = (int.from_bytes(data[at : at + 8], "little") for at in range(len(data) - 7))
        addresses = [one for one in words if one >= LOWEST_ADDRESS and memory.is_mapped(one)]
        is_pointer = wholes.is_of_ctypes(value) or wholes.is_of_cffi(value)
        unknown = [
            one
            for one in (addresses if is_pointer else self._likely(addresses))
            if memory.tensor_at(one) is None
        ]
        if unknown and (not is_copyable(value) or self._are_meant(unknown, value)):
            self._refuse_unknown(unknown)
        sure = (one for one in addresses if is_pointer or one in _HIGH or memory.starts_a_tensor(one))
        return [target for one in sure if (target := memory.tensor_at(one)) is not None]

    def _follow(self, addresses: list[int]) -> bool:
        """Notes their targets, if each has one and that is no accident."""
        targets = {address: self._memory.tensor_at(address) for address in addresses}
        if not targets or any(target is None for target in targets.values()):
            return False
        if max(addresses) not in _HIGH and not any(map(self._memory.starts_a_tensor, addresses)):
            return False
        self._targets |= targets
        return True

    def _are_meant(self, addresses: list[int], table: Any) -> bool:
        """An output that was never filled holds stale addresses, of Python's objects and of freed blocks."""
        memory = self._memory
        if getattr(table, "is_cuda", False):
            return max(addresses) in _HIGH
        return all(map(memory.is_in_a_buffer, addresses)) or (
            self._calls_c and not any(map(memory.is_of_the_runtime, addresses))
        )

    def _is_table(self, tensor: Any) -> bool:
        signed, is_large = _large_entries(tensor)
        large = signed[is_large]
        sample = large[:: 1 + len(large) // _SAMPLE].tolist()
        # A table may hold sizes too. Among many hashes, a few look like addresses.
        if not sample or 4 * sum(map(self._is_memory, sample)) < len(sample):
            return False
        alignment = _WORD_BYTES if self._calls_c else _ALIGNMENT  # C may be given the middle of a block.
        if max(sample) not in _HIGH and any(
            one % alignment and self._memory.tensor_at(one) is None for one in sample
        ):
            return False
        addresses = list(filter(self._is_memory, large.tolist()))
        unknown = [one for one in addresses if self._memory.tensor_at(one) is None]
        if unknown and self._are_meant(unknown, tensor):
            raise Unsafe("a table of pointers leads to memory that is no tensor's, so trials cannot copy it")
        return self._follow(sorted(set(addresses).difference(unknown)))
