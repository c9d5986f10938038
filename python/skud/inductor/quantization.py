"""Finds the quantised weights that torchao leaves in a graph, before Inductor dequantises them."""

import contextlib
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node

from skud.inductor import lowering, races
from skud.inductor.editing import add, size_of
from skud.inductor.nodes import Declined, aten, element_of, shape_of, tensor_of

_CONVERT = torch.ops.prims.convert_element_type.default
_RESHAPES = (aten.view.default, aten.reshape.default, aten._unsafe_view.default)
_FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_BYTES = (torch.int8, torch.uint8)


@dataclass
class _Weight:
    """scales * (codes - zeros). Each of those has the weight's rows first, and lies as its matrix does."""

    rows: int
    codes: Node
    scales: Node | None = None
    zeros: Node | None = None
    groups: int = 1

    def matrices(self, before: Node) -> list[Node | None]:
        scales = self.scales
        if scales is None:
            with before.graph.inserting_before(before):
                scales = before.graph.call_function(
                    aten.full.default,
                    ([self.rows, 1], 1.0),
                    {"dtype": torch.float32, "device": tensor_of(self.codes).device},
                )
            scales.meta["val"] = tensor_of(self.codes).new_empty([self.rows, 1], dtype=torch.float32)
        return [
            x and add(before, aten.reshape.default, x, [self.rows, -1])
            for x in (self.codes, scales, self.zeros)
        ]


def _unconverted(node: Any, dtypes: tuple[torch.dtype, ...] = (*_FLOATS, torch.int32)) -> Any:
    while getattr(node, "target", None) is _CONVERT and node.args[1] in dtypes:
        node = node.args[0]
    return node


def _is_bytes(node: Any) -> bool:
    return isinstance(node, Node) and tensor_of(node).dtype in _BYTES


def _weight_of(node: Node) -> _Weight:
    """For a matrix [N, K]. Raises Declined if it is not made from codes."""
    if len(shape_of(node)) != 2 or not all(n.is_number for n in shape_of(node)):
        raise Declined("it is not a matrix of a known shape")
    rows = int(shape_of(node)[0])
    if _is_bytes(codes := _unconverted(node)):
        return _Weight(rows, codes)
    scaled = _unconverted(node, _FLOATS)
    scaled = _unconverted(scaled.args[0], _FLOATS) if scaled.target in _RESHAPES else scaled
    if scaled.target is not aten.mul.Tensor:
        raise Declined("it is not scaled")
    centred, scales, zeros = _unconverted(scaled.args[0]), scaled.args[1], None
    if (
        getattr(centred, "target", None) is aten.sub.Tensor
        and not centred.kwargs
        and tensor_of(centred).dtype not in _BYTES
    ):
        centred, zeros = map(_unconverted, centred.args)
    shape = shape_of(scaled)
    factors = [scales] if zeros is None else [scales, zeros]
    if (
        not _is_bytes(centred)
        or len(shape) not in (2, 3)
        or shape[0] != rows
        or shape_of(centred) != shape
        or any(shape_of(x) != (*shape[:-1], 1) for x in factors)
        or tensor_of(scales).dtype not in _FLOATS
    ):
        raise Declined("it has no scale for each group of a row")
    return _Weight(rows, centred, scales, zeros, int(shape[1]) if len(shape) == 3 else 1)


def _transposed_weight_of(node: Node) -> _Weight:
    source = _unconverted(node)
    if source.target is not aten.permute.default or list(source.args[1]) != [1, 0]:
        raise Declined("it is not transposed")
    if source is not node and not _is_bytes(source) and tensor_of(source).dtype not in _FLOATS:
        raise Declined("it is not made from codes")
    return _weight_of(source.args[0])


def _replace(old: Node, x: Node, weight: _Weight, bias: Node | None = None, is_whole: bool = False) -> None:
    if tensor_of(x).dtype not in _FLOATS:
        raise Declined("in f64 it stays PyTorch's")
    new = add(old, lowering.quantized, x, *weight.matrices(old), None, bias, 0, is_whole)
    if races.is_raced(old):
        new = add(old.next, lowering.either, new, old)
    old.replace_all_uses_with(new, lambda user: user is not new)


def _take_product(node: Node) -> None:
    *biases, x, transposed = node.args
    weight = _transposed_weight_of(transposed)
    if node.kwargs or any(shape_of(bias) != shape_of(node)[-1:] for bias in biases):
        raise Declined("it is scaled, or adds more than a vector")
    # With one scale for each row, torchao multiplies by that afterwards.
    user = next(iter(node.users), node)
    if weight.scales is None and not biases and len(node.users) == 1 and user.target is aten.mul.Tensor:
        scales = user.args[1]
        if (
            isinstance(scales, Node)
            and shape_of(scales) == (weight.rows,)
            and element_of(scales) == element_of(node)
        ):
            node, weight.scales = user, scales
    _replace(node, x, weight, *biases)


def _take_packed_product(node: Node) -> None:
    x, codes, scales = node.args
    weight = _weight_of(codes)
    _replace(node, x, _Weight(weight.rows, weight.codes, scales))


def _as_floats(before: Node, x: Node) -> Node:
    """Bytes, which were most often rounded and clamped as floats just before."""
    source = x.args[0] if x.target in _RESHAPES else x
    bounds = []
    for target in (_CONVERT, aten.clamp_max.default, aten.clamp_min.default, aten.round.default):
        if source.target is not target:
            return add(before, _CONVERT, x, torch.float32)
        bounds.append(source)
        source = source.args[0]
    if tensor_of(bounds[1]).dtype != torch.float32 or not all(
        one.args[1] in range(-128, 128) for one in bounds[1:3]
    ):
        return add(before, _CONVERT, x, torch.float32)
    return add(before, aten.reshape.default, bounds[1], x.args[1]) if x.target in _RESHAPES else bounds[1]


def _first_of(node: Any, target: Any, *others: Any, **keywords: Any) -> Any:
    """The first argument of a node that has just those others. Raises Declined."""
    if getattr(node, "target", None) is not target or node.args[1:] != others or node.kwargs != keywords:
        raise Declined("its x is not of signed bytes")
    return node.args[0]


def _unshifted(product: Node) -> tuple[Node, Node]:
    """With VNNI, torchao adds 128 to x and takes it out of the product. Gives that result, and x."""
    shifted, weight = product.args
    widened = _first_of(_first_of(shifted, _CONVERT, torch.uint8), aten.add.Tensor, 128)
    result = next(iter(product.users), product)
    excess = result.args[-1]
    sums = _first_of(excess, aten.mul.Tensor, 128)
    if (
        _first_of(result, aten.sub.Tensor, excess) is not product
        or _first_of(sums, aten.sum.dim_IntList, [0], True, dtype=torch.int32) is not weight
    ):
        raise Declined("its x is not of signed bytes")
    return result, _first_of(widened, _CONVERT, torch.int32)


def _take_integer_product(node: Node) -> None:
    """math=i8 keeps an x of bytes as it is."""
    result, x = _unshifted(node) if element_of(node.args[0]) == "u8" else (node, node.args[0])
    is_converted = all(user.target is _CONVERT and user.args[1] in _FLOATS for user in result.users)
    if not is_converted or element_of(x) != "i8" or torch.cpu._is_amx_tile_supported():
        raise Declined("its integers are needed, or PyTorch's kernel uses this CPU's matrix unit")
    weight = _transposed_weight_of(node.args[1])
    _replace(result, _as_floats(result, x), weight, is_whole=True)


def _take_embedding(node: Node) -> None:
    """Looks the codes up, and dequantises only those rows."""
    table, indices = node.args[:2]
    weight = _weight_of(table)
    if weight.scales is None:
        raise Declined("it has no scales")
    dtype = tensor_of(weight.scales).dtype
    flat = add(node, aten.reshape.default, indices, [-1])

    def rows_of(matrix: Node) -> Node:
        width = tensor_of(matrix).shape[1] // weight.groups
        rows = add(
            node,
            aten.reshape.default,
            add(node, aten.embedding.default, matrix, flat),
            [-1, weight.groups, width],
        )
        return add(node, _CONVERT, rows, dtype)

    codes, scales, zeros = (matrix and rows_of(matrix) for matrix in weight.matrices(node))
    scaled = add(node, aten.mul.Tensor, add(node, aten.sub.Tensor, codes, zeros) if zeros else codes, scales)
    shape = [*(size_of(node, indices, d) for d in range(tensor_of(indices).dim())), tensor_of(table).shape[1]]
    node.replace_all_uses_with(
        add(node, _CONVERT, add(node, aten.reshape.default, scaled, shape), tensor_of(node).dtype)
    )


_TAKERS = {
    aten.mm.default: _take_product,
    aten.addmm.default: _take_product,
    aten._weight_int8pack_mm.default: _take_packed_product,
    aten._int_mm.default: _take_integer_product,
    aten.embedding.default: _take_embedding,
}


def _may_take(node: Node, freezes: bool) -> bool:
    """On a GPU, a weight that had to be laid out at each call could win no race."""
    return not races.is_on_gpu(node) or (
        _TAKERS[node.target] is _take_product and (freezes or not races.is_raced(node))
    )


def find_quantized(graph: Graph, freezes: bool) -> None:
    count = len(graph.nodes)
    for node in list(graph.nodes):
        with contextlib.suppress(Declined):
            if node.target in _TAKERS and _may_take(node, freezes):
                _TAKERS[node.target](node)
    if len(graph.nodes) > count:
        graph.eliminate_dead_code()
