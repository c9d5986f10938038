"""Takes a model's quantised weights as constants, under Inductor's `freezing`."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from skud.inductor import lowering, races
from skud.inductor.codes import Codes, as_nibbles, least_of_nibbles
from skud.inductor.editing import minds_strides
from skud.inductor.frozen_graph import FrozenGraph, constant_of, may_merge
from skud.inductor.kernel import Kernel
from skud.inductor.nodes import Declined, aten, element_named, name_of
from skud.inductor.report import log

_INT4PACK = aten._weight_int4pack_mm_for_cpu.default
_INT4PACKS = {_INT4PACK, aten._weight_int4pack_mm.default}
WITH_CODES = {lowering.quantized, *_INT4PACKS, aten.embedding.default}
_MOST_RACED_ROWS = 256


class _Product(NamedTuple):
    node: Node
    weight: Codes
    bias: Node | None = None
    is_whole: bool = False


def _product_of(frozen: FrozenGraph, node: Node) -> _Product | None:
    """If its weight is constant."""
    if node.target in _INT4PACKS:
        packed, factors = frozen.value_of(node.args[1]), frozen.value_of(node.args[3])
        if packed is None or factors is None:
            return None
        if races.is_on_gpu(node):
            return _Product(node, Codes.of_any_order(node.target, packed, node.args[2], factors))
        return _Product(node, Codes.of_int4pack(packed, factors))
    if node.target is not lowering.quantized:
        return None
    codes, scales, zeros = map(frozen.value_of, node.args[1:4])
    if node.args[2].target is aten.full.default:
        scales = torch.full(*node.args[2].args, dtype=torch.float32, device=frozen.device)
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


def _take_if_it_wins(frozen: FrozenGraph, node: Node, x: torch.Tensor) -> None:
    """Raises Declined. A weight that PyTorch would dequantise is raced as if that cost nothing."""
    races.check_may_race(x.shape[0], _MOST_RACED_ROWS, [x])
    if (product := _product_of(frozen, node)) is None:
        raise Declined("its weight is not constant")

    def rival() -> Callable[[], Any]:
        if node.target in _INT4PACKS:
            packed, factors = frozen.value_of(node.args[1]), frozen.value_of(node.args[3])
            return functools.partial(node.target, races.example_of(x), packed, node.args[2], factors)
        return functools.partial(torch.mm, races.example_of(x), product.weight.codes.to(x.dtype).T)

    operands, zero = product.weight.operands()
    constants = [*map(constant_of, operands)]
    kernel = Kernel("quantized_linear", {"zero": zero}, [(element_named(x.dtype), "whole")])
    races.check_wins(kernel, [x, *constants], name_of(node) if node.target in _INT4PACKS else "mm", rival)
    _hold(frozen, [product])


def _run_races(frozen: FrozenGraph) -> None:
    """Of packed products, and of those that stand beside what they would replace."""
    raced = {
        node: node.args[0] if node.target is lowering.either else node
        for node in frozen.graph.nodes
        if (node.target is lowering.either or node.target in _INT4PACKS) and races.is_raced(node)
    }
    inputs = {node: product.args[0].meta["val"] for node, product in raced.items()}
    for node, product in raced.items():
        try:
            _take_if_it_wins(frozen, product, inputs[node])
        except Declined as reason:
            log.info("a quantised product stays PyTorch's: %s", reason)
        else:
            if node is not product:
                node.replace_all_uses_with(node.args[0])
    for node in reversed(frozen.graph.nodes if raced else []):
        if node.op == "call_function" and not node.users and not node.is_impure():
            frozen.graph.erase_node(node)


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
    _run_races(frozen)
    sharing = defaultdict(list)
    may_move = not minds_strides(frozen.graph)
    for node in list(frozen.graph.nodes):
        if node.target is aten.embedding.default and frozen.device.type == "cpu":
            _pack_table(frozen, node)
        elif not races.is_raced(node) and (product := _product_of(frozen, node)):
            is_constant = product.bias is None or frozen.value_of(product.bias) is not None
            kind = node.args[0], product.weight.kind(), product.is_whole, str(node.meta.get("custom"))
            sharing[kind if may_move and is_constant and may_merge(node) else node].append(product)
    for kind in list(sharing):
        _hold(frozen, sharing.pop(kind))
