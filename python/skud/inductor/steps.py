"""What each of ATen's ops means as an expression of a chain."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from skud.inductor.nodes import (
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

prims = torch.ops.prims

Expression: TypeAlias = Node | float | tuple[Any, ...]
"""A tuple is a function's name, and then its arguments."""


class Step(NamedTuple):
    expression: Expression | None  # An op with several outputs leaves them to its getitems.
    domain: Shape
    dim: int | None = None  # If it is a fold.
    keeps_dim: bool = True


_UNARY = "neg abs reciprocal sqrt rsqrt exp log sin cos tanh floor ceil erf relu sigmoid".split()
_COMPARISONS = {"eq", "ne", "gt", "ge", "lt", "le"}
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
    **{op: _calling(name) for name in ["mul", "div", *_COMPARISONS] for op in _overloads(name)},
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


def _variance(x: Expression, length: Any, correction: float | None = None) -> Expression:
    centred = ("sub", x, ("mean", x))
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
    aten.var_mean.correction: lambda x, length, **how: [_variance(x, length, **how), ("mean", x)],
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
    """An argument, as PyTorch promotes it."""
    if element not in FLOATS:
        raise Declined("it does not compute in floats")
    if isinstance(value, Node) and value.target is aten.full.default and not shape_of(value):
        if (
            isinstance(number := value.args[1], float)
            and element_of(value) in FLOATS
            and not math.isnan(number)
        ):
            return (element, (element_of(value), number))
    if isinstance(value, int | float):
        if math.isnan(value) or 3e38 < abs(value) < math.inf:
            raise Declined("a constant is NaN or huge")
        return (element, float(value)) if rounds_numbers else float(value)
    if tensor_of(value).device != device:
        raise Declined("it mixes devices")
    return value if element_of(value) == element else (element, value)


def _rounded(expression: Expression, element: str) -> Expression:
    """Each op rounds its result, as it does in eager."""
    return (element, expression) if element in ("f16", "bf16") else expression


def _elementwise(node: Node) -> Step:
    element, device, shape = element_of(node), tensor_of(node).device, shape_of(node)
    if not shape:
        raise Declined("it has one element")
    if node.target is prims.convert_element_type.default:
        return Step(_read(node.args[0], element, device), shape)
    if node.target is aten.where.self:
        if element_of(node.args[0]) != "bool" or tensor_of(node.args[0]).device != device:
            raise Declined("its condition is not a bool on its device")
        return Step(("where", node.args[0], *(_read(x, element, device, True) for x in node.args[1:])), shape)
    is_comparison = name_of(node) in _COMPARISONS
    if is_comparison:
        element = element_named(
            torch.result_type(*(tensor_of(x) if isinstance(x, Node) else x for x in node.args))
        )
    if any(isinstance(value, Node) for value in node.kwargs.values()):
        raise Declined("an option is not a constant")
    options = {name: _read(value, element, device) for name, value in node.kwargs.items()}
    expression = _ELEMENTWISE[node.target](
        *(_read(x, element, device, is_comparison) for x in node.args), **options
    )
    return Step(expression if is_comparison else _rounded(expression, element), shape)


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
    how = {"correction": given["correction"]} if "correction" in given else {}
    outputs = _FOLDS[fold.target](_read(x, element, first.device), shape[dim], **how)
    keeps_dim = first.dim() == len(shape)
    if node is fold and len(outputs) > 1:
        return Step(None, shape, dim, keeps_dim)
    return Step(_rounded(outputs[0 if node is fold else node.args[1]], element), shape, dim, keeps_dim)


def step_of(node: Node) -> Step:
    """For a node that is known. Raises Declined."""
    return _fold(node) if _source_of(node).target in _FOLDS else _elementwise(node)
