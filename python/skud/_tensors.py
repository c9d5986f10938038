"""Tensors of any framework: how a problem states one."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

from skud import _native
from skud._errors import BadProblem
from skud._library import CPU


class Element(NamedTuple):
    name: str
    dtype: tuple[int, int]  # DLPack's code, and its bits.
    spelling: str  # NumPy's and PyTorch's.
    format: str = ""  # struct's.

    @property
    def is_float(self) -> bool:
        return self.name.startswith(("f", "bf"))

    @property
    def is_narrow(self) -> bool:
        """Whether it is computed in f32."""
        return self.is_float and self.dtype[1] < 32


ELEMENTS = {
    element.name: element
    for element in [
        Element("bool", (6, 8), "bool", "?"),
        Element("i8", (0, 8), "int8", "b"),
        Element("u8", (1, 8), "uint8", "B"),
        Element("i16", (0, 16), "int16", "h"),
        Element("i32", (0, 32), "int32", "i"),
        Element("u32", (1, 32), "uint32", "I"),
        Element("i64", (0, 64), "int64", "q"),
        Element("fp8e4m3", (10, 8), "float8_e4m3fn"),
        Element("fp8e5m2", (12, 8), "float8_e5m2"),
        Element("f16", (2, 16), "float16", "e"),
        Element("bf16", (4, 16), "bfloat16", "H"),
        Element("f32", (2, 32), "float32", "f"),
        Element("f64", (2, 64), "float64", "d"),
        Element("c64", (5, 64), "complex64"),
        Element("c128", (5, 128), "complex128"),
    ]
}
_BY_DTYPE = {element.dtype: element for element in ELEMENTS.values()}
BY_SPELLING = {element.spelling: element for element in ELEMENTS.values()}

# DLPack's kinds of memory.
_HOST, _CUDA = {1, 3}, {2, 13}
_STORAGE_ALIGNMENT = 16


class Operand(NamedTuple):
    element: Element
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    address: int = 0
    gpu: int = CPU
    is_read_only: bool = False
    has_table: bool = False
    is_pytorch: bool = False

    @staticmethod
    def row_major(element: Element, shape: Sequence[int]) -> "Operand":
        return Operand(element, tuple(shape), tuple(math.prod(shape[d + 1 :]) for d in range(len(shape))))

    def anywhere(self) -> "Operand":
        """With only what a problem states of it."""
        return Operand(self.element, self.shape, self.strides, self.address % _STORAGE_ALIGNMENT, self.gpu)

    @property
    def is_dense(self) -> bool:
        """Whether it lies as a new output does."""
        return 0 in self.shape or (self._is_row_major() and self.address % _STORAGE_ALIGNMENT == 0)

    @property
    def is_askew(self) -> bool:
        """Whether its elements are off their own boundaries, as in a file that was mapped into memory."""
        return 0 not in self.shape and self.address % (self.element.dtype[1] // 8) != 0

    def holds_nibbles_for(self, x: tuple[int, ...]) -> bool:
        """Whether these are 4-bit codes, two to a byte, for an x of that shape."""
        return (
            self.element.name == "u8"
            and len(self.shape) == 2
            and self.shape[1] > 0
            and x[-1:] == (2 * self.shape[1],)
        )

    def as_nibbles(self) -> str:
        (rows, width), pitch = self.shape, self.strides[0] if self.shape[0] > 1 else self.shape[1]
        offset = 2 * int(str(self).partition("+")[2] or 0)
        return (
            f"u4:{rows}x{2 * width}"
            + (f":{2 * pitch}x1" if pitch != width else "")
            + (f"+{offset}" if offset else "")
        )

    def _is_row_major(self) -> bool:
        return all(
            n == 1 or self.strides[d] == math.prod(self.shape[d + 1 :]) for d, n in enumerate(self.shape)
        )

    def __str__(self) -> str:
        text = ":".join([self.element.name, "x".join(map(str, self.shape))]).rstrip(":")
        if 0 in self.shape:
            return text
        size = self.element.dtype[1] // 8
        if not self._is_row_major():
            text += ":" + "x".join(map(str, self.strides))
        behind = sum(
            -stride * (n - 1) for n, stride in zip(self.shape, self.strides, strict=True) if stride < 0
        )
        offset = behind + (self.address // size - behind) % (_STORAGE_ALIGNMENT // size)
        return f"{text}+{offset}" if offset else text


def describe(tensor: object) -> Operand:
    if isinstance(tensor, _native.Constant):
        return cast(Operand, tensor.operand)
    dtype, shape, strides, address, (kind, ordinal), *flags = _native.describe(tensor)
    if hasattr(tensor, "recordmask"):
        raise TypeError("skud would ignore a masked array's mask; use its filled()")
    if dtype not in _BY_DTYPE:
        raise TypeError(f"skud has no element for {getattr(tensor, 'dtype', dtype)}")
    if kind not in _HOST | _CUDA:
        raise BadProblem(f"skud runs on the CPU and CUDA, not on {getattr(tensor, 'device', kind)}")
    gpu = CPU if kind in _HOST else ordinal
    return Operand(_BY_DTYPE[dtype], shape, strides, address, gpu, *flags)
