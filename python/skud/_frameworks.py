"""How each framework's tensors are made, and which stream its work is on."""

import ctypes
import functools
import math
import struct
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from skud import _library, _native
from skud._errors import BadProblem
from skud._library import CPU
from skud._tensors import Element, describe

_HOST_ALIGNMENT = 64


def package_of(tensor: Any) -> ModuleType | None:
    framework: ModuleType | None
    if hasattr(tensor, "__array_namespace__"):
        framework = tensor.__array_namespace__()
        return framework
    packages = (sys.modules.get(kind.__module__.partition(".")[0]) for kind in type(tensor).__mro__)
    return next((package for package in packages if hasattr(package, "from_dlpack")), None)


class _Result:
    """Memory of skud's own, for a framework whose arrays may be immutable. It is a DLPack tensor."""

    def __init__(self, element: Element, shape: tuple[int, ...], gpu: int) -> None:
        size = math.prod(shape) * element.dtype[1] // 8
        self._owner: object
        if gpu == CPU:
            self._owner = memory = ctypes.create_string_buffer(size + _HOST_ALIGNMENT)
            address = -(-ctypes.addressof(memory) // _HOST_ALIGNMENT) * _HOST_ALIGNMENT
        else:
            self._owner = block = _library.GpuMemory(gpu, size)
            address = block.address
        self._device = (1, 0) if gpu == CPU else (2, gpu)
        self._facts = address, element.dtype, shape, self._device

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, **options: Any) -> object:
        """It has been written by now, so no stream need wait."""
        exported = _native.export(self._owner, *self._facts)
        return exported.__dlpack__(max_version=options.get("max_version"))


class Framework:
    """That of one tensor, on its device."""

    def __init__(self, like: Any) -> None:
        self._like, self._facts = like, describe(like)
        self.package = package_of(like)
        if self.package is None and self._facts.gpu == CPU:
            import numpy

            self.package = numpy
        self.name = self.package.__name__ if self.package else type(like).__name__

    def _dtype(self, element: Element) -> Any:
        if not hasattr(self.package, element.spelling):
            raise TypeError(f"{self.name} has no {element.spelling}")
        return getattr(self.package, element.spelling)

    def _maker(self, function: str, element: Element, shape: tuple[int, ...]) -> Callable[..., object]:
        make = functools.partial(getattr(self.package, function), shape, dtype=self._dtype(element))
        if self.name == "numpy":
            return make
        device = self._like.device
        if self.name != "cupy":
            return functools.partial(make, device=device)

        def on_device(*args: object) -> object:
            with device:
                return make(*args)

        return on_device

    def _pytorch_maker(self, element: Element, shape: tuple[int, ...]) -> Callable[[], object]:
        torch: Any = self.package
        empty = self._like.new_empty(0, dtype=self._dtype(element))
        if type(empty) is not torch.Tensor or self._facts.gpu != CPU:
            return functools.partial(empty.new_empty, shape)
        # Inductor's own way, which takes a third of the time.
        strides = tuple(math.prod(max(n, 1) for n in shape[dim + 1 :]) for dim in range(len(shape)))
        return functools.partial(
            torch._C._dynamo.guards._empty_strided_cpu, tuple(shape), strides, empty.dtype
        )

    def allocation(self, element: Element, shape: tuple[int, ...], is_result: bool) -> _native.Allocation:
        make: Callable[[], object] | None = None
        finish = None
        if self._facts.is_pytorch:
            make = self._pytorch_maker(element, shape)
        elif self.name in ("numpy", "cupy"):
            make = self._maker("empty", element, shape)
        elif not self._facts.has_table:
            make = functools.partial(_Result, element, shape, self._facts.gpu)
            if is_result and self.package is not None:
                finish = functools.partial(_adopted, self.package, element)
        return _native.Allocation(element.dtype, shape, make, finish)

    def scalar_maker(self, element: Element) -> Callable[[float], object]:
        """What makes a tensor of rank 0 from a number."""
        if not element.format:
            raise TypeError(f"a number cannot stand for a tensor of {element.name}")
        pack = struct.Struct(f"<{element.format}8x").pack
        fill = None if self._facts.gpu == CPU else self._maker("full", element, ())
        package = None if self._facts.is_pytorch else self.name

        def make(number: float) -> object:
            try:
                # Python's allocator gives multiples of 16, but single bytes are shared and lie elsewhere.
                packed = pack(_bf16_bits(number) if element.name == "bf16" else number)
            except (struct.error, OverflowError):
                raise BadProblem(f"the number {number!r} does not fit {element.name}") from None
            if fill is None:
                return packed
            return fill(number) if package is None else _checked(package, element, fill(number))

        return make

    def join_stream(self, launch: _native.Launch) -> None:
        """Has a launch on a GPU take its place among the framework's own work."""
        gpu = self._facts.gpu
        if gpu == CPU or self._facts.has_table:
            return
        cuda: Any = getattr(self.package, "cuda", None)
        if self._facts.is_pytorch:
            launch.stream = lambda: cuda.current_stream(gpu).cuda_stream
        elif self.name == "cupy" and cuda is not None:
            launch.stream = lambda: cuda.get_current_stream(gpu).ptr
        else:
            # DLPack has the default stream wait for the operands, but cannot have others wait for it.
            launch.wait = functools.partial(_library.wait_for_gpu, gpu)


def _bf16_bits(number: float) -> int:
    bits: int = struct.unpack("<I", struct.pack("<f", number))[0]
    return 0x7FC0 if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def _checked(name: str, element: Element, tensor: object) -> object:
    if (made := describe(tensor).element) != element:
        hint = "; enable its 64-bit types" if element.dtype[1] >= 64 else ""
        raise TypeError(f"{name} makes {made.spelling} of {element.spelling}{hint}")
    return tensor


def _adopted(package: ModuleType, element: Element, result: _Result) -> object:
    return _checked(package.__name__, element, package.from_dlpack(result))
