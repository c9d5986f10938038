"""Operands whose values never change, so that what a kernel makes of them is made once."""

import math
import secrets
import weakref
from typing import Any, final

from skud import _library, _native
from skud._calls import op_named
from skud._library import CPU
from skud._tensors import describe

by_token: "weakref.WeakValueDictionary[str, Constant]" = weakref.WeakValueDictionary()
"""A traced graph names each by its token."""


def _clear(ops: weakref.WeakSet[_native.Op]) -> None:
    for op in list(ops):
        op.clear()


@final
class Constant(_native.Constant):
    """What `skud.constant` gives. Any op takes it in place of an operand that it only reads."""

    def __init__(self, tensor: Any) -> None:
        super().__init__()
        if describe(tensor).is_pytorch:
            _native.check_storage(tensor)
            tensor = tensor.detach().resolve_neg().resolve_conj()
        given = describe(tensor)
        span = 1 + sum((n - 1) * abs(stride) for n, stride in zip(given.shape, given.strides, strict=True))
        if span > math.prod(given.shape) > 0:  # Its gaps need not be kept.
            given = describe(tensor := op_named("contiguize")(tensor))
        if given.gpu != CPU:
            tensor.__dlpack__(stream=1)  # The default stream, which copies it, then waits for its writer.
        self.operand = given._replace(address=0, is_read_only=True)
        self.held = _library.HeldConstant(str(self.operand), given.address, given.gpu)
        self.ops: weakref.WeakSet[_native.Op] = weakref.WeakSet()
        """Those whose launches keep its forms alive."""
        self.token = secrets.token_hex(16)
        by_token[self.token] = self
        weakref.finalize(self, _clear, self.ops).atexit = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.operand.shape)

    @property
    def nbytes(self) -> int:
        """The memory that it holds just now, in all its forms."""
        return int(self.held.size())

    def __repr__(self) -> str:
        return f"skud.constant({self.operand})"

    def __deepcopy__(self, _: object) -> "Constant":
        return self


def constant(tensor: Any) -> Constant:
    """A snapshot of a tensor, such as a weight. Later writes to the tensor are not seen.

    >>> w = skud.constant(weight.T)
    >>> y = skud.ops.gemm(x, w, b=bias, then="gelu(y + b)")

    An op lays it out for its kernels once, and that copy then takes the snapshot's place.
    """
    return tensor if isinstance(tensor, Constant) else Constant(tensor)
