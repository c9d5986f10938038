"""Takes a model's quantised weights as constants, under Inductor's `freezing`."""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch.fx import Node

from skud.inductor import lowering
from skud.inductor.codes import Codes, as_nibbles, least_of_nibbles
from skud.inductor.editing import minds_strides
from skud.inductor.frozen_graph import FrozenGraph, constant_of, may_merge
from skud.inductor.nodes import aten

_INT4PACK = aten._weight_int4pack_mm_for_cpu.default
WITH_CODES = {lowering.quantized, _INT4PACK, aten.embedding.default}


class _Product(NamedTuple):
    node: Node
    weight: Codes
    bias: Node | None = None
    is_whole: bool = False


def _product_of(frozen: FrozenGraph, node: Node) -> _Product | None:
    """If its weight is constant."""
    if node.target is _INT4PACK:
        packed, factors = frozen.value_of(node.args[1]), frozen.value_of(node.args[3])
        return (
            None if packed is None or factors is None else _Product(node, Codes.of_int4pack(packed, factors))
        )
    if node.target is not lowering.quantized:
        return None
    codes, scales, zeros = map(frozen.value_of, node.args[1:4])
    if node.args[2].target is aten.full.default:
        scales = torch.full(*node.args[2].args, dtype=torch.float32)
    if codes is None or scales is None or (zeros is None and node.args[3] is not None):
        return None
    return _Product(node, Codes.of(codes, scales, zeros), node.args[5], node.args[7])


def _hold(frozen: FrozenGraph, products: list[_Product]) -> None:
    """Products of one x become one, which rounds it once."""
    first, widths = products[0], [len(product.weight.codes) for product in products]
    weight, bias = first.weight, first.bias
    if len(products) > 1:
        weight = Codes.joined([product.weight for product in products])
        bias = frozen.joined_bias(first.node, [product.bias for product in products], widths)
    operands, zero = weight.operands()
    codes, scales, *offsets = (frozen.held(first.node, constant_of(x), x) for x in operands)
    arguments = first.node.args[0], codes, scales, None, next(iter(offsets), None), bias, zero, first.is_whole
    frozen.replace_by_slices(
        [product.node for product in products],
        widths,
        frozen.call(first.node, lowering.quantized, *arguments),
    )


def _pack_table(frozen: FrozenGraph, node: Node) -> None:
    """An embedding's codes, which Inductor looks up."""
    table = frozen.value_of(node.args[0])
    least = (
        least_of_nibbles(table) if table is not None and table.dtype == torch.int8 and table.numel() else None
    )
    if table is None or least is None or node.args[1].meta["val"].dim() != 1:
        return
    rows = frozen.call(
        node, aten.embedding.default, frozen.attribute(node, as_nibbles(table, least)), node.args[1]
    )
    rows = frozen.call(node, aten.unsqueeze.default, rows, 2)
    both = frozen.call(
        node,
        aten.bitwise_right_shift.Tensor,
        rows,
        frozen.attribute(node, torch.tensor([0, 4], dtype=torch.uint8)),
    )
    codes = frozen.call(
        node,
        torch.ops.prims.convert_element_type.default,
        frozen.call(node, aten.bitwise_and.Scalar, both, 15),
        torch.int8,
    )
    whole = frozen.call(
        node, aten.reshape.default, frozen.call(node, aten.add.Tensor, codes, least), [-1, table.shape[1]]
    )
    frozen.replace_by_slices([node], [table.shape[1]], whole)


def freeze_codes(frozen: FrozenGraph) -> None:
    sharing = defaultdict(list)
    may_move = not minds_strides(frozen.graph)
    for node in list(frozen.graph.nodes):
        if node.target is aten.embedding.default:
            _pack_table(frozen, node)
        elif product := _product_of(frozen, node):
            is_constant = product.bias is None or frozen.value_of(product.bias) is not None
            kind = node.args[0], product.weight.kind(), product.is_whole, str(node.meta.get("custom"))
            sharing[kind if may_move and is_constant and may_merge(node) else node].append(product)
    for kind in list(sharing):
        _hold(frozen, sharing.pop(kind))
