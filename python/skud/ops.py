"""Every op, on NumPy arrays, PyTorch tensors and other DLPack tensors.

Operands are not copied, and may have any strides. They must have one element type, and a number may stand for
one. An op gives a new tensor of the operands' kind, or writes to `out`. It runs on the CPU, or on the
framework's current CUDA stream, and records no gradients.

The first call with some shapes waits for a verified default kernel. The tuned one replaces it later, or at
`skud.wait()`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict, TypeVar
from typing import cast as _cast

from skud._calls import op_named, users_op_named
from skud._definitions import definitions as _definitions

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
_F = TypeVar("_F", bound=Callable[..., Any])
Dims = int | Sequence[int]


class Contract(TypedDict, total=False):
    """What any op may be told about the kernels that it may use, and about a key that is not tuned."""

    math: Literal["tf32"]
    deterministic: bool
    bit_stable: bool
    workspace: int
    backend: Literal["bespoke", "cublas", "cpu"]
    on_miss: Literal["wait", "default", "fail"]


def _op(declaration: _F) -> _F:
    return _cast(_F, functools.update_wrapper(op_named(declaration.__name__), declaration))


@_op
def pad(
    x: T,
    /,
    *,
    pad: Dims,
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float = 0,
    out: T | None = None,
    **contract: Unpack[Contract],
) -> T:
    """Pads by pairs of amounts, before and after, from the last dim. A negative amount crops."""


@_op
def concat(*tensors: T | Sequence[T], dim: int, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """Joins tensors, or a list of them, along a dim."""


@_op
def permute(x: T, /, *, dims: Dims, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """A row-major copy, with the dims in that order."""


@_op
def repeat(x: T, /, *, repeats: Dims, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """Tiles x so many times along each dim."""


@_op
def flip(x: T, /, *, dims: Dims, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """Reverses those dims."""


@_op
def roll(
    x: T, /, *, shifts: Dims, dims: Dims | None = None, out: T | None = None, **contract: Unpack[Contract]
) -> T:
    """Rotates those dims, or with none the flattened tensor."""


@_op
def meshgrid(
    *vectors: T,
    indexing: Literal["ij", "xy"] = "ij",
    out: Sequence[T] | None = None,
    **contract: Unpack[Contract],
) -> Any:
    """A tuple with a grid for each vector, or for one vector its copy."""


@_op
def fill(x: T, /, *, value: float, **contract: Unpack[Contract]) -> T:
    """Sets every element of x, and gives x."""


@_op
def write_slice(dest: T, source: T, /, *, starts: Dims, **contract: Unpack[Contract]) -> T:
    """Copies source into dest from those coordinates on, and gives dest."""


@_op
def contiguize(x: T, /, *, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """A row-major copy."""


@_op
def triu(x: T, /, *, diagonal: int = 0, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """Zeros what is below a diagonal of the last two dims."""


@_op
def tril(x: T, /, *, diagonal: int = 0, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """Zeros what is above a diagonal of the last two dims."""


@_op
def clamp(x: T, lo: T | float, hi: T | float, /, *, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """min(max(x, lo), hi), or NaN if any is NaN."""


@_op
def fma(
    a: T | float, b: T | float, c: T | float, /, *, out: T | None = None, **contract: Unpack[Contract]
) -> T:
    """a * b + c, rounded once."""


@_op
def addcmul(
    x: T,
    a: T | float,
    b: T | float,
    /,
    *,
    value: float = 1,
    out: T | None = None,
    **contract: Unpack[Contract],
) -> T:
    """x + value * a * b."""


@_op
def addcdiv(
    x: T,
    a: T | float,
    b: T | float,
    /,
    *,
    value: float = 1,
    out: T | None = None,
    **contract: Unpack[Contract],
) -> T:
    """x + value * a / b."""


@_op
def where(
    condition: T, a: T | float, b: T | float, /, *, out: T | None = None, **contract: Unpack[Contract]
) -> T:
    """a where the condition holds, and else b."""


@_op
def cast(x: T, /, *, to: object, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """Converts to an element's name or a dtype. A float saturates into an integer or fp8."""


@_op
def sum(x: T, /, *, dims: Dims | None = None, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The sum over those dims, or all. Integers give i64."""


@_op
def mean(x: T, /, *, dims: Dims | None = None, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The mean over those dims, or all."""


@_op
def max(x: T, /, *, dims: Dims | None = None, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The largest over those dims, or all."""


@_op
def min(x: T, /, *, dims: Dims | None = None, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The smallest over those dims, or all."""


@_op
def logsumexp(x: T, /, *, dims: Dims | None = None, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """log(sum(exp(x))) over those dims, or all."""


@_op
def argmax(x: T, /, *, dim: int, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The place of the first largest along a dim."""


@_op
def argmin(x: T, /, *, dim: int, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The place of the first smallest along a dim."""


@_op
def softmax(x: T, /, *, dim: int, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The softmax along a dim."""


@_op
def log_softmax(x: T, /, *, dim: int, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The logarithm of the softmax along a dim."""


@_op
def cumsum(x: T, /, *, dim: int, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The running sum along a dim, in the element of x."""


@_op
def glu(x: T, /, *, dim: int = -1, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The first half of a dim times the sigmoid of the second."""


@_op
def reglu(x: T, /, *, dim: int = -1, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The first half of a dim times the ReLU of the second."""


@_op
def swiglu(x: T, /, *, dim: int = -1, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The first half of a dim times the SiLU of the second."""


@_op
def geglu(x: T, /, *, dim: int = -1, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """The first half of a dim times the GELU of the second."""


@_op
def rms_norm(
    x: T, weight: T, /, *, eps: float = 1e-5, out: T | None = None, **contract: Unpack[Contract]
) -> T:
    """RMSNorm over the last dim. PyTorch's default eps is the element's epsilon instead."""


@_op
def layer_norm(
    x: T, weight: T, bias: T, /, *, eps: float = 1e-5, out: T | None = None, **contract: Unpack[Contract]
) -> T:
    """LayerNorm over the last dim."""


@_op
def gather(x: T, index: T, /, *, dim: int, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """For each index, the element of x that has it as its coordinate along dim."""


@_op
def index_select(x: T, index: T, /, *, dim: int, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """Those slices of x along a dim."""


@_op
def index_add(
    x: T, index: T, source: T, /, *, dim: int, out: T | None = None, **contract: Unpack[Contract]
) -> T:
    """A copy of x, with the slices of source added at those places along a dim."""


@_op
def embedding(table: T, index: T, /, *, out: T | None = None, **contract: Unpack[Contract]) -> T:
    """Those rows of a table."""


@_op
def gemm(
    a: T,
    b: T,
    bias: T = ...,
    /,
    *,
    epilogue: Literal["identity", "bias", "bias_relu", "bias_gelu", "bias_silu"] = "identity",
    out: T | None = None,
    **contract: Unpack[Contract],
) -> T:
    """epilogue(a @ b + bias). Either may have a leading batch. `bias_gelu` is the tanh form."""


@_op
def fused(
    *expressions: str, let: str | Sequence[str] = ..., dim: int = -1, out: Any = None, **operands: Any
) -> Any:
    """Runs a chain of elementwise ops and row folds as one kernel, and gives a tensor for each expression.

    >>> h, y = skud.fused("h", "h * rsqrt(mean(h * h) + eps) * w", let="h = x + r", x=x, r=r, w=w, eps=1e-5)

    Operands are named by keyword, and broadcast. Folds run along `dim`.
    The terms of a contract are taken too.
    """


class _Unary(Protocol):
    def __call__(self, x: T, /, *, out: T | None = None, **contract: Unpack[Contract]) -> T: ...


class _Binary(Protocol):
    def __call__(
        self, a: T | float, b: T | float, /, *, out: T | None = None, **contract: Unpack[Contract]
    ) -> T: ...


def _elementwise(name: str, meaning: str) -> Any:
    op: Any = op_named(name)
    op.__name__, op.__doc__ = name, f"{meaning}, for each element."
    return op


neg: _Unary = _elementwise("neg", "-x")
abs: _Unary = _elementwise("abs", "|x|")
reciprocal: _Unary = _elementwise("reciprocal", "1 / x")
square: _Unary = _elementwise("square", "x * x")
sqrt: _Unary = _elementwise("sqrt", "The square root")
rsqrt: _Unary = _elementwise("rsqrt", "1 / sqrt(x)")
exp: _Unary = _elementwise("exp", "e to the x")
log: _Unary = _elementwise("log", "The natural logarithm")
sin: _Unary = _elementwise("sin", "The sine")
cos: _Unary = _elementwise("cos", "The cosine")
tanh: _Unary = _elementwise("tanh", "The hyperbolic tangent")
floor: _Unary = _elementwise("floor", "x rounded down")
ceil: _Unary = _elementwise("ceil", "x rounded up")
round: _Unary = _elementwise("round", "x rounded to nearest, with ties to even")
erf: _Unary = _elementwise("erf", "The error function")
relu: _Unary = _elementwise("relu", "max(x, 0)")
gelu: _Unary = _elementwise("gelu", "GELU, by erf")
gelu_tanh: _Unary = _elementwise("gelu_tanh", "GELU, by tanh")
silu: _Unary = _elementwise("silu", "x * sigmoid(x)")
sigmoid: _Unary = _elementwise("sigmoid", "1 / (1 + exp(-x))")

add: _Binary = _elementwise("add", "a + b")
sub: _Binary = _elementwise("sub", "a - b")
mul: _Binary = _elementwise("mul", "a * b")
div: _Binary = _elementwise("div", "a / b")
pow: _Binary = _elementwise("pow", "a to the b")
minimum: _Binary = _elementwise("minimum", "The smaller, or NaN if either is")
maximum: _Binary = _elementwise("maximum", "The larger, or NaN if either is")
eq: _Binary = _elementwise("eq", "a == b")
ne: _Binary = _elementwise("ne", "a != b")
gt: _Binary = _elementwise("gt", "a > b")
ge: _Binary = _elementwise("ge", "a >= b")
lt: _Binary = _elementwise("lt", "a < b")
le: _Binary = _elementwise("le", "a <= b")


def __getattr__(name: str) -> Callable[..., Any]:
    """An op that `skud.define` or `skuctl define` has added."""
    if name.startswith("_") or all(one.name != name.lower() for one in _definitions()):
        raise AttributeError(f"skud.ops has no op {name!r}; skud.define adds one")
    op = globals()[name] = users_op_named(name.lower())
    return op
