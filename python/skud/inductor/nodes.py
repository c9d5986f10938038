"""Facts about the nodes of a graph that Inductor is about to lower."""

import operator
import re
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true

from skud._tensors import BY_SPELLING

aten = torch.ops.aten

Shape = tuple[Any, ...]

FLOATS = {"f16", "bf16", "f32", "f64"}
COMPARISONS = {"eq", "ne", "gt", "ge", "lt", "le"}
PRODUCTS = {aten.mm.default, aten.bmm.default, aten.addmm.default}
CONVOLUTIONS = {aten.convolution.default, aten.convolution_backward.default}
LIBRARY_CALLS = {*PRODUCTS, *CONVOLUTIONS, aten.baddbmm.default}
INVARIANT = "skud_is_invariant"  # A key of a node's meta.
_MAX_RANK = 8
_VIEWS = {aten.reshape.default, aten._unsafe_view.default}


class Declined(Exception):
    """With the reason why Inductor keeps something."""


def tensor_of(node: Any) -> Any:
    """The fake tensor of a node that skud could read or write."""
    tensor = node.meta.get("val") if isinstance(node, Node) else None
    if not isinstance(tensor, torch.Tensor):
        raise Declined("an argument is neither a tensor nor a constant")
    if tensor.device.type not in ("cpu", "cuda") or tensor.layout != torch.strided or torch.version.hip:
        raise Declined("skud takes only strided tensors, on the CPU or CUDA")
    if (
        tensor.dim() > _MAX_RANK
        or free_unbacked_symbols(tensor)
        or statically_known_true(tensor.numel() == 0)
    ):
        raise Declined("a shape is empty, depends on data, or has over 8 dims")
    return tensor


def element_named(dtype: torch.dtype) -> str:
    element = BY_SPELLING.get(str(dtype).removeprefix("torch."))
    if element is None or element.name.startswith(("c", "fp8")):
        raise Declined(f"the backend does not take {dtype}")
    return element.name


def element_of(node: Node) -> str:
    return element_named(tensor_of(node).dtype)


def shape_of(node: Node) -> Shape:
    return tuple(map(sympy.sympify, tensor_of(node).shape))


def long_strides(node: Node) -> list[tuple[Any, Any]]:
    """The extent and the stride of each dim that has more than one element, innermost first."""
    tensor = tensor_of(node)
    dims = zip(tensor.shape, tensor.stride(), strict=True)
    return [(n, stride) for n, stride in dims if not statically_known_true(n == 1)][::-1]


def is_row_major(node: Node) -> bool:
    dense = 1
    for extent, stride in long_strides(node):
        if not statically_known_true(stride == dense):
            return False
        dense = dense * extent
    return True


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return node.target in _VIEWS or (isinstance(node.target, torch._ops.OpOverload) and node.target.is_view)


def base_of(node: Node) -> Node:
    return base_of(node.args[0]) if is_view(node) else node


def readers_of(node: Node) -> Iterator[Node]:
    """Its users, seen through views."""
    for user in node.users:
        yield from readers_of(user) if is_view(user) else [user]


def has_effects(node: Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable or node.target.namespace not in ("aten", "prims", "skud"))
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def arguments_of(node: Node) -> dict[str, Any]:
    """By name, with the defaults."""
    schema = node.target._schema.arguments
    given = dict(zip((argument.name for argument in schema), node.args, strict=False)) | node.kwargs
    return {argument.name: given.get(argument.name, argument.default_value) for argument in schema}


def name_of(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def module_of(node: Node) -> str:
    """The path of the innermost module that it came from, such as "layers.0.mlp"; or nothing."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    words = re.findall(r"\w+", paths[-1] if paths else "")
    return ".".join(
        [word for word in words if word not in ("L", "G", "getattr", "_modules", "forward", "__self__")][1:]
    )


def origin_of(node: Node) -> dict[str, Any]:
    """What a node that takes its place inherits."""
    return {
        key: value
        for key, value in node.meta.items()
        if key in ("custom", "stack_trace", "nn_module_stack", INVARIANT)
    }
