"""Finds the GEMMs of a graph, and the activations that can be their epilogues."""

import math
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from skud.inductor.nodes import FLOATS, Declined, aten, element_of, is_row_major, shape_of, tensor_of
from skud.inductor.regions import Region
from skud.inductor.steps import Expression, Step


@dataclass
class Gemm:
    result: Node
    operands: list[Node]
    epilogue: str = "identity"


def _is_bias(node: Any, product: Node) -> bool:
    tensor = node.meta.get("val") if isinstance(node, Node) else None
    like = tensor_of(product)
    is_alike = getattr(tensor, "dtype", None) == like.dtype and getattr(tensor, "device", None) == like.device
    return is_alike and shape_of(node) == shape_of(product)[-1:]


def gemm_of(node: Node) -> Gemm:
    """For one of PRODUCTS. Raises Declined."""
    if element_of(node) not in FLOATS or any(
        element_of(operand) != element_of(node) for operand in node.args
    ):
        raise Declined("its operands are not floats of one type")
    if node.target is aten.addmm.default:
        if any(factor != 1 for factor in node.kwargs.values()) or not _is_bias(node.args[0], node):
            raise Declined("it is scaled, or adds more than a vector")
        return Gemm(node, [node.args[1], node.args[2], node.args[0]], "bias")
    # For a GPU, Inductor takes an addmm apart, to fuse its bias with what follows.
    user = next(iter(node.users), node)
    if node.target is aten.mm.default and len(node.users) == 1 and user.target is aten.add.Tensor:
        bias = user.args[0] if user.args[1] is node else user.args[1]
        if node.next is user and not user.kwargs and _is_bias(bias, node) and is_row_major(user):
            return Gemm(user, [*node.args, bias], "bias")
    return Gemm(node, list(node.args))


def _normal_form(expression: Expression | str | None, steps: dict[Node, Step], element: str) -> Any:
    """Equal for expressions that differ only in their order, and in ways that the element cannot show."""
    if isinstance(expression, Node):
        return _normal_form(steps[expression].expression, steps, element) if expression in steps else "x"
    if isinstance(expression, float):
        return float(f"{expression:.{15 if element == 'f64' else 7}g}")
    if not isinstance(expression, tuple):
        return expression
    name, *arguments = expression
    forms = [_normal_form(argument, steps, element) for argument in arguments]
    if name == element or (name == "f32" and element != "f64"):
        return forms[0]
    if name in ("add", "mul"):
        nested = (form[1:] if isinstance(form, tuple) and form[0] == name else [form] for form in forms)
        forms = sorted((term for terms in nested for term in terms), key=repr)
    return (name, *forms)


_CUBIC = ("mul", math.sqrt(2 / math.pi), ("add", "x", ("mul", 0.044715, "x", "x", "x")))
_EPILOGUES = [
    (("relu", "x"), "bias_relu"),
    (("mul", "x", ("sigmoid", "x")), "bias_silu"),
    (("div", "x", ("add", 1.0, ("exp", ("neg", "x")))), "bias_silu"),
    (("mul", 0.5, "x", ("add", 1.0, ("tanh", _CUBIC))), "bias_gelu"),
]
_MOST_EPILOGUE_STEPS = 16


def epilogue_of(gemm: Gemm, region: Region) -> str | None:
    """If the region is an activation of the result, which nothing else uses."""
    inputs, outputs = region.inputs(), region.outputs()
    if (
        gemm.epilogue != "bias"
        or len(inputs) != 1
        or len(outputs) != 1
        or len(region.steps) > _MOST_EPILOGUE_STEPS
    ):
        return None
    (node,) = inputs
    element = element_of(gemm.result)
    if any(user not in region.steps for user in node.users) or element_of(outputs[0]) != element:
        return None
    while node is not gemm.result:
        if node.target is not aten.reshape.default or len(node.args[0].users) != 1:
            return None
        node = node.args[0]
    form = _normal_form(outputs[0], region.steps, element)
    return next((name for known, name in _EPILOGUES if _normal_form(known, {}, element) == form), None)
