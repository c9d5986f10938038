"""Finds the GEMMs and the convolutions of a graph."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from skud.inductor.invariance import is_invariant
from skud.inductor.nodes import (
    FLOATS,
    Declined,
    arguments_of,
    element_of,
    is_row_major,
    shape_of,
    tensor_of,
)
from skud.inductor.recomputation import check_is_free


@dataclass
class Product:
    node: Node
    x: Node
    weight: Node
    bias: Node | None = None
    window: dict[str, Any] = field(default_factory=dict)  # A convolution's attributes.
    factors: list[Node] = field(default_factory=list)  # A quantised weight's scales, and any offsets.


def is_bias(node: Any, product: Node) -> bool:
    tensor = node.meta.get("val") if isinstance(node, Node) else None
    like = tensor_of(product)
    is_alike = getattr(tensor, "dtype", None) == like.dtype and getattr(tensor, "device", None) == like.device
    return is_alike and shape_of(node) == shape_of(product)[-1:]


def gemm_of(node: Node) -> Product:
    """For one of PRODUCTS. Raises Declined."""
    check_is_free(node)
    if element_of(node) not in FLOATS or any(
        element_of(operand) != element_of(node) for operand in node.args
    ):
        raise Declined("its operands are not floats of one type")
    if tensor_of(node).is_cuda and not is_invariant(node) and torch.are_deterministic_algorithms_enabled():
        raise Declined("determinism is on, and cuBLASLt's algorithms differ in their bits")
    if not is_row_major(node):
        raise Declined("its output is not row-major")
    if len(node.args) == 2:
        return Product(node, *node.args)
    if any(factor != 1 for factor in node.kwargs.values()) or not is_bias(node.args[0], node):
        raise Declined("it is scaled, or adds more than a vector")
    return Product(node, node.args[1], node.args[2], node.args[0])


def check_is_layer(node: Node, operands: list[Node], has_gpu_kernel: bool = False) -> None:
    """What convolution, pooling and attention all need. Raises Declined."""
    check_is_free(node)
    elements = {element_of(operand) for operand in operands}
    is_on_gpu = any(tensor_of(operand).is_cuda for operand in operands)
    if is_on_gpu and not has_gpu_kernel:
        raise Declined("on a GPU, PyTorch's kernel is faster")
    if len(elements) > 1 or not elements <= {"f16", "bf16", "f32"}:
        raise Declined("its operands are not all f16, bf16 or f32")
    if elements != {"f32"} and not (is_on_gpu or is_invariant(node)) and torch.cpu._is_amx_tile_supported():
        raise Declined("PyTorch's kernel uses this CPU's matrix unit")


def convolution_of(node: Node) -> Product:
    """Raises Declined."""
    x, weight, bias, stride, padding, dilation, is_transposed, _, groups = arguments_of(node).values()
    check_is_layer(node, [x, weight] + ([bias] if bias is not None else []))
    dims = len(shape_of(weight)) - 2
    if is_transposed or dims not in (1, 2) or len(shape_of(node)) != dims + 2:
        raise Declined("it is transposed, or not of one or two dims")
    filters, channels = shape_of(weight)[:2]
    if not all(isinstance(n, int) for n in [*stride, *padding, *dilation, groups]) or not filters.is_number:
        raise Declined("its window or its filters are not constants")
    if groups > 1 and filters < 16 * groups and (channels, filters) != (1, groups) and not is_invariant(node):
        raise Declined("its groups have too few filters to fill a vector")

    def pair(numbers: list[int], for_height: int) -> list[int]:
        return [for_height, numbers[0]] if dims == 1 else [numbers[0], numbers[-1]]

    window = {"stride": pair(stride, 1), "padding": pair(padding, 0), "dilation": pair(dilation, 1)}
    return Product(node, x, weight, bias, window | {"groups": groups})
