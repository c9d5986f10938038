"""libskud's calls that may wait.

They go through ctypes, since Python may end a thread that is inside one, which C++ would not survive.
"""

from __future__ import annotations

import ctypes
import functools
import json
import struct
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from skud import _errors, _native

Json = dict[str, Any]

CPU = -1
"""In place of a GPU's ordinal."""

_Receive = ctypes.CFUNCTYPE(c_int, c_char_p, c_void_p)
_Reply = ctypes.CFUNCTYPE(c_void_p, c_char_p, c_void_p)
_MOST_MILLISECONDS = 2**31 - 1

_skud = ctypes.CDLL(_native.__file__)  # Which links it.
_skud.skud_connect_within.argtypes = [c_char_p, c_int, POINTER(c_void_p)]
_skud.skud_plan_on.argtypes = [c_void_p, c_char_p, c_int, c_int, POINTER(c_void_p)]
_skud.skud_plans_on.argtypes = [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p]
_skud.skud_plan_is_settled.argtypes = [c_void_p]
_skud.skud_call.argtypes = [c_void_p, c_char_p, c_char_p, c_int, _Receive, c_void_p]
_skud.skud_autotune.argtypes = [c_void_p, c_char_p, _Reply, c_void_p]
_skud.skud_define.argtypes = [c_void_p, c_char_p, POINTER(c_char_p)]
_skud.skud_gpu_allocate.argtypes = [c_int, c_size_t, POINTER(c_void_p)]
_skud.skud_gpu_free.argtypes = _skud.skud_gpu_wait.argtypes = [c_int, c_void_p]
_skud.skud_plan_json.argtypes = _skud.skud_plan_free.argtypes = _skud.skud_disconnect.argtypes = [c_void_p]
_skud.skud_constant.argtypes = [c_char_p, c_void_p, c_int, POINTER(c_void_p)]
_skud.skud_constant_read.argtypes = [c_void_p, c_void_p]
_skud.skud_bind.argtypes = [c_void_p, c_void_p, c_size_t, POINTER(c_void_p)]
_skud.skud_sequence.argtypes = [c_int, c_void_p, c_size_t, POINTER(c_void_p)]
_skud.skud_constant_free.argtypes = _skud.skud_sequence_free.argtypes = [c_void_p]
for _size_of in (
    _skud.skud_constant_bytes,
    _skud.skud_plan_workspace_bytes,
    _skud.skud_sequence_workspace_bytes,
):
    _size_of.argtypes, _size_of.restype = [c_void_p], c_size_t
_skud.skud_plan_json.restype = _skud.skud_last_error.restype = c_char_p


def _check(code: int) -> None:
    if code != 0:
        raise _errors.from_status(code, _skud.skud_last_error().decode(errors="replace"))


def _milliseconds(seconds: float) -> int:
    return int(min(1000 * seconds, _MOST_MILLISECONDS))


def cpu_threads() -> int:
    return int(_skud.skud_cpu_threads())


def wait_for_gpu(gpu: int) -> None:
    """For its default stream."""
    _check(_skud.skud_gpu_wait(gpu, None))


class GpuMemory:
    def __init__(self, gpu: int, size: int) -> None:
        memory = c_void_p()
        _check(_skud.skud_gpu_allocate(gpu, size, byref(memory)))
        self.address = memory.value or 0
        weakref.finalize(self, _skud.skud_gpu_free, gpu, memory).atexit = False


class HeldConstant:
    def __init__(self, operand: str, first: int, gpu: int) -> None:
        made = c_void_p()
        _check(_skud.skud_constant(operand.encode(), first, gpu, byref(made)))
        self.address = made.value
        weakref.finalize(self, _skud.skud_constant_free, made).atexit = False

    def read(self, first: int) -> None:
        _check(_skud.skud_constant_read(self.address, first))

    def size(self) -> int:
        return int(_skud.skud_constant_bytes(self.address))


class LoadedPlan:
    def __init__(self, address: int) -> None:
        self.address = address
        self.workspace_bytes: int = _skud.skud_plan_workspace_bytes(address)
        weakref.finalize(self, _skud.skud_plan_free, address).atexit = False

    @functools.cached_property
    def facts(self) -> Json:
        facts: Json = json.loads(_skud.skud_plan_json(self.address))
        return facts

    @property
    def is_settled(self) -> bool:
        return bool(_skud.skud_plan_is_settled(self.address))

    def bound_to(self, constants: Sequence[HeldConstant]) -> LoadedPlan:
        bound = c_void_p()
        addresses = (c_void_p * len(constants))(*(constant.address for constant in constants))
        _check(_skud.skud_bind(self.address, addresses, len(constants), byref(bound)))
        return LoadedPlan(bound.value or 0)


class SequenceLayout:
    """What a sequence has at any size: for each step, its constants and the block of each of its tensors."""

    def __init__(
        self, arguments: int, constants: Sequence[Sequence[HeldConstant]], blocks: Sequence[Sequence[int]]
    ) -> None:
        self.arguments, self.constants = arguments, constants
        self.counts = [*map(len, blocks)]
        self.places = [number for own in blocks for block in own for number in (block, 0)]


_PLACE, _STEP = "in", "PPN"  # skud_place_t and skud_step_t.


class LoadedSequence:
    def __init__(self, layout: SequenceLayout, plans: Sequence[LoadedPlan], offsets: Sequence[int]) -> None:
        """`offsets` are in bytes, for each step's tensors in turn."""
        places = list(layout.places)
        places[1::2] = offsets
        packed = ctypes.create_string_buffer(struct.pack(_PLACE * len(offsets), *places))
        bound = [
            plan.bound_to(held) if held else plan for plan, held in zip(plans, layout.constants, strict=True)
        ]
        fields, first = [], ctypes.addressof(packed)
        for plan, count in zip(bound, layout.counts, strict=True):
            fields += [plan.address, first, count]
            first += count * struct.calcsize(_PLACE)
        stated = struct.pack(_STEP * len(plans), *fields)
        made = c_void_p()
        _check(_skud.skud_sequence(layout.arguments, stated, len(plans), byref(made)))
        self.address = made.value or 0
        self.workspace_bytes: int = _skud.skud_sequence_workspace_bytes(made)
        weakref.finalize(self, _skud.skud_sequence_free, made).atexit = False


class Client:
    def __init__(self, address: str | None, timeout_s: float) -> None:
        self._handle = c_void_p()
        encoded = address.encode() if address else None
        _check(_skud.skud_connect_within(encoded, _milliseconds(timeout_s), byref(self._handle)))
        weakref.finalize(self, _skud.skud_disconnect, self._handle).atexit = False

    def load(self, problem: str, gpu: int, timeout_s: float) -> LoadedPlan:
        if "\0" in problem:
            raise _errors.BadProblem("a problem cannot hold a null character")
        plan = c_void_p()
        _check(_skud.skud_plan_on(self._handle, problem.encode(), gpu, _milliseconds(timeout_s), byref(plan)))
        return LoadedPlan(plan.value or 0)

    def load_all(self, problems: Sequence[str], gpu: int, timeout_s: float) -> list[LoadedPlan | None]:
        count = len(problems)
        texts, plans = (c_char_p * count)(*map(str.encode, problems)), (c_void_p * count)()
        _check(_skud.skud_plans_on(self._handle, texts, count, gpu, _milliseconds(timeout_s), plans))
        return [LoadedPlan(plan) if plan else None for plan in plans]

    def define(self, path: bytes) -> str:
        if b"\0" in path:
            raise _errors.BadProblem("a path cannot hold a null character")
        name = c_char_p()
        _check(_skud.skud_define(self._handle, path, byref(name)))
        return (name.value or b"").decode()

    def call(self, method: str, request: Json, timeout_s: float, receive: Callable[[Json], bool]) -> None:
        """`receive` gets each message, and says whether to go on. It must not raise."""
        callback = _Receive(lambda text, _: not receive(json.loads(text)))
        text = json.dumps(request).encode()
        _check(_skud.skud_call(self._handle, method.encode(), text, _milliseconds(timeout_s), callback, None))

    def autotune(self, request: Json, reply: Callable[[Json], Json | None]) -> None:
        """`reply` gives the next request, or None after the last response. It must not raise."""
        kept: list[Any] = [None]

        def encoded_reply(text: bytes, _: object) -> int | None:
            if (answer := reply(json.loads(text))) is None:
                return None
            kept[0] = ctypes.create_string_buffer(json.dumps(answer).encode())
            return ctypes.addressof(kept[0])

        _check(_skud.skud_autotune(self._handle, json.dumps(request).encode(), _Reply(encoded_reply), None))
