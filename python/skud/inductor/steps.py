"""What each of ATen's ops means as an expression of a chain."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from skud.inductor.nodes import (
    COMPARISONS,
    FLOATS,
    Declined,
    Shape,
    aten,
    element_named,
    element_of,
    name_of,
    shape_of,
    tensor_of,
)
from skud.inductor.recomputation import check_is_free
from skud.inductor.rounding import NARROW, stays_wide

prims = torch.ops.prims

Expression: TypeAlias = Node | float | tuple[Any, ...]
"""A tuple is a function's name, and then its arguments."""


class Step(NamedTuple):
    expression: Expression | None  # An op with several outputs leaves them to its getitems.
    domain: Shape
    dim: int | None = None  # If it is a fold.
    keeps_dim: bool = True


_UNARY = "neg abs reciprocal sqrt rsqrt exp log sin cos tanh floor ceil erf relu sigmoid".split()
_POWERS: dict[Expression, Callable[[Expression], Expression]] = {
    2.0: lambda x: ("mul", x, x),
    3.0: lambda x: ("mul", ("mul", x, x), x),
    0.5: lambda x: ("sqrt", x),
    -0.5: lambda x: ("rsqrt", x),
    -1.0: lambda x: ("reciprocal", x),
}


def _calling(name: str) -> Callable[..., Expression]:
    return lambda *arguments: (name, *arguments)


def _scaling(name: str) -> Callable[..., Expression]:
    return lambda a, b, alpha=1.0: (name, a, b if alpha == 1 else ("mul", alpha, b))


def _overloads(name: str) -> list[Any]:
    return [getattr(aten, name).Tensor, getattr(aten, name).Scalar]


_ELEMENTWISE: dict[Any, Callable[..., Expression]] = {
    **{getattr(aten, name).default: _calling(name) for name in [*_UNARY, "round", "minimum", "maximum"]},
    **{op: _calling(name) for name in ["mul", "div", *COMPARISONS] for op in _overloads(name)},
    **{op: _scaling(name) for name in ["add", "sub"] for op in _overloads(name)},
    **dict.fromkeys([aten.clamp_min.default, aten.clamp_min.Tensor], _calling("maximum")),
    **dict.fromkeys([aten.clamp_max.default, aten.clamp_max.Tensor], _calling("minimum")),
    aten.addcmul.default: lambda x, a, b, value=1.0: (
        "add",
        x,
        ("mul", a if value == 1 else ("mul", value, a), b),
    ),
    aten.pow.Tensor_Tensor: _calling("pow"),
    aten.pow.Tensor_Scalar: lambda x, y: _POWERS[y](x) if y in _POWERS else ("pow", x, y),
    aten.silu.default: lambda x: ("mul", x, ("sigmoid", x)),
}


def _centre(x: Expression, length: Any) -> Expression:
    """The mean. Like PyTorch's running one, it is exact for a constant row, and has no sum to overflow."""
    scale = 2.0 ** (int(length).bit_length() if length.is_number else 24)
    mean, of_scaled = ("mean", x), ("mul", ("mean", ("mul", x, 1 / scale)), scale)  # Which may underflow.
    return ("clamp", ("where", ("lt", ("abs", mean), math.inf), mean, of_scaled), ("min", x), ("max", x))


def _variance(x: Expression, length: Any, correction: float | None, is_of_norm: bool) -> Expression:
    """As in PyTorch, a norm's is NaN if the differences in the row overflow. Any other is infinite."""
    spread, centre = ("sub", ("max", x), ("min", x)), _centre(x, length)
    centred = ("sub", x, ("add", centre, ("sub", spread, spread)) if is_of_norm else centre)
    if correction == 0:
        return ("mean", ("mul", centred, centred))
    freedom = length - (1 if correction is None else correction)
    if not freedom.is_number or freedom <= 0:
        raise Declined("the variance's divisor is not a positive constant")
    return ("div", ("sum", ("mul", centred, centred)), float(freedom))


# Each gives all its outputs.
_FOLDS: dict[Any, Callable[..., list[Expression]]] = {
    aten.sum.dim_IntList: lambda x, length: [("sum", x)],
    aten.mean.dim: lambda x, length: [("mean", x)],
    aten.amax.default: lambda x, length: [("max", x)],
    aten.amin.default: lambda x, length: [("min", x)],
    aten.var.correction: lambda x, length, **how: [_variance(x, length, **how)],
    aten.var_mean.correction: lambda x, length, **how: [_variance(x, length, **how), _centre(x, length)],
    prims.prepare_softmax_online.default: lambda x, length: [
        ("max", x),
        ("sum", ("exp", ("sub", x, ("max", x)))),
    ],
}
_OTHERS = {aten.where.self, prims.convert_element_type.default}


def _source_of(node: Node) -> Node:
    return node.args[0] if node.target is operator.getitem else node


def is_known(node: Node) -> bool:
    target = _source_of(node).target
    return node.op == "call_function" and (target in _ELEMENTWISE or target in _FOLDS or target in _OTHERS)


def _read(value: Any, element: str, device: torch.device, rounds_numbers: bool = False) -> Expression:
    """An argument, in the type that `element` is computed in."""
    wide = "f32" if element in NARROW else element
    if element not in FLOATS:
        raise Declined("it does not compute in floats")
    if isinstance(value, Node) and value.target is aten.full.default and not shape_of(value):
        if (
            isinstance(number := value.args[1], float)
            and element_of(value) in FLOATS
            and not math.isnan(number)
        ):
            return (wide, (element_of(value), number))
    if isinstance(value, int | float):
        if math.isnan(value) or 3e38 < abs(value) < math.inf:
            raise Declined("a constant is NaN or huge")
        return _rounded(float(value), element) if rounds_numbers else float(value)
    if tensor_of(value).device != device:
        raise Declined("it mixes devices")
    return value if element_of(value) == element else (wide, value)


def _rounded(expression: Expression, element: str) -> Expression:
    return (element, expression) if element in NARROW else expression


def _compared(value: Any, element: str, device: torch.device) -> Expression:
    read = _read(value, element, device)
    return read if read is value and isinstance(value, Node) else (element, read)


def _expression(node: Node) -> Expression:
    element, device = element_of(node), tensor_of(node).device
    if node.target is prims.convert_element_type.default:
        return _read(node.args[0], element, device)
    if node.target is aten.where.self:
        if element_of(node.args[0]) != "bool" or tensor_of(node.args[0]).device != device:
            raise Declined("its condition is not a bool on its device")
        return ("where", node.args[0], *(_read(x, element, device, True) for x in node.args[1:]))
    if name_of(node) in COMPARISONS:
        element = element_named(
            torch.result_type(*(tensor_of(x) if isinstance(x, Node) else x for x in node.args))
        )
        return (name_of(node), *(_compared(x, element, device) for x in node.args))
    if any(isinstance(value, Node) for value in node.kwargs.values()):
        raise Declined("an option is not a constant")
    options = {name: _read(value, element, device) for name, value in node.kwargs.items()}
    # The CPU's sums take a number for one of their element. All else keeps it as an f32.
    rounds_numbers = name_of(node) in ("add", "sub") and device.type == "cpu"
    return _ELEMENTWISE[node.target](
        *(_read(x, element, device, rounds_numbers) for x in node.args), **options
    )


def _elementwise(node: Node) -> Step:
    if not (shape := shape_of(node)):
        raise Declined("it has one element")
    expression = _expression(node)
    return Step(expression if stays_wide(node) else _rounded(expression, element_of(node)), shape)


def _fold(node: Node) -> Step:
    fold = _source_of(node)
    names = [argument.name for argument in fold.target._schema.arguments]
    given = dict(zip(names, fold.args, strict=False)) | fold.kwargs
    x = given.pop(names[0])
    shape = shape_of(x)
    dims = tree_leaves(given.pop("dim", None) if given.get("dim") is not None else []) or range(len(shape))
    if len(dims) != 1 or not shape:
        raise Declined("it does not fold exactly one dim")
    dim = dims[0] % len(shape)
    first = tree_leaves(fold.meta["val"])[0]
    element = element_named(first.dtype)
    is_of_norm = "norm" in str(fold.meta.get("original_aten"))
    is_variance = name_of(fold).startswith("var")
    how = {"correction": given.get("correction"), "is_of_norm": is_of_norm} if is_variance else {}
    outputs = _FOLDS[fold.target](_read(x, element, first.device), shape[dim], **how)
    keeps_dim = first.dim() == len(shape)
    if node is fold and len(outputs) > 1:
        return Step(None, shape, dim, keeps_dim)
    return Step(_rounded(outputs[0 if node is fold else node.args[1]], element), shape, dim, keeps_dim)


def step_of(node: Node) -> Step:
    """For a node that is known. Raises Declined."""
    check_is_free(node)
    return _fold(node) if _source_of(node).target in _FOLDS else _elementwise(node)
