"""Takes a model's weights as constants, under Inductor's `freezing`.

Inductor would rewrite products for MKL and oneDNN as it freezes. So those that skud can take are hidden
from it under other names, until the handover.
"""

import contextlib
import ctypes
import hashlib
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from skud._constants import Constant
from skud.inductor import lowering
from skud.inductor.editing import minds_strides
from skud.inductor.nodes import Declined, aten, readers_of, tensor_of
from skud.inductor.products import Product, convolution_of, gemm_of
from skud.inductor.sites import Weights
from skud.inductor.steps import is_known

_library = torch.library.Library("skud", "FRAGMENT")


def _twin_of(op: Any) -> Any:
    name = f"hidden_{op.overloadpacket.__name__}"
    _library.define(name + "(" + str(op._schema).partition("(")[2])
    _library.impl(name, op, "CompositeExplicitAutograd")
    torch.library.register_fake(f"skud::{name}", lambda *args, **kwargs: op(*args, **kwargs), lib=_library)
    return getattr(torch.ops.skud, name).default


_HIDDEN = {op: _twin_of(op) for op in (aten.mm.default, aten.addmm.default, aten.convolution.default)}
_SHOWN = {twin: op for op, twin in _HIDDEN.items()}

# Graphs for other shapes, and copies of a model, share the constants that they have in common.
_known: weakref.WeakValueDictionary[tuple[Any, ...], Constant] = weakref.WeakValueDictionary()


def _product_of(node: Node) -> Product:
    return (
        convolution_of(node)
        if _SHOWN.get(node.target, node.target) is aten.convolution.default
        else gemm_of(node)
    )


def hide(graph: Graph) -> None:
    may_move = not minds_strides(graph)
    for node in graph.nodes:
        with contextlib.suppress(Declined):
            if (
                node.target in _HIDDEN
                and not tensor_of(node).is_cuda
                and (not _product_of(node).window or may_move)
            ):
                node.target = _HIDDEN[node.target]


def show(graph: Graph) -> None:
    for node in graph.nodes:
        node.target = _SHOWN.get(node.target, node.target) if node.op == "call_function" else node.target


def _constant_of(tensor: torch.Tensor) -> Constant:
    """It lies in the order that the tensor does, with no gaps."""
    order = sorted(range(tensor.dim()), key=lambda d: -tensor.stride(d))
    dense = tensor.detach().permute(order).contiguous()
    digest = hashlib.sha256((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())).digest()
    tensor = dense.permute([order.index(d) for d in range(len(order))])
    key = tensor.dtype, tensor.shape, tensor.stride(), digest
    return _known.get(key) or _known.setdefault(key, Constant(tensor))


class _Frozen:
    """A graph whose weights Inductor has made attributes."""

    def __init__(self, module: GraphModule) -> None:
        self.module, self.graph = module, module.graph
        self.attributes = 0

    def value_of(self, node: Any) -> torch.Tensor | None:
        value = (
            getattr(self.module, node.target, None)
            if isinstance(node, Node) and node.op == "get_attr"
            else None
        )
        return value if type(value) in (torch.Tensor, torch.nn.Parameter) and value.is_cpu else None

    def attribute(self, before: Node, value: torch.Tensor) -> Node:
        name = f"_frozen_for_skud{self.attributes}"
        self.attributes += 1
        value._is_frozen_param = True  # So Inductor's cache holds neither it nor its digest.
        self.module.register_buffer(name, value)
        with self.graph.inserting_before(before):
            return self.graph.get_attr(name)

    def products(self) -> Iterator[tuple[Product, torch.Tensor]]:
        """Those whose weight is constant, with it."""
        for node in list(self.graph.nodes):
            if node.target in _SHOWN:
                is_convolution = _SHOWN[node.target] is aten.convolution.default
                x, weight, bias = (
                    node.args[:3] if is_convolution else (*node.args[-2:], node.args[:-2] and node.args[0])
                )
                if (value := self.value_of(weight)) is not None:
                    yield (
                        Product(
                            node, x, weight, bias or None, {"groups": node.args[8]} if is_convolution else {}
                        ),
                        value,
                    )

    def per_channel(self, value: Any, rank: int) -> torch.Tensor | None:
        """In f64, if it has one number for each channel, or one for all."""
        if isinstance(value, int | float):
            return torch.tensor([value], dtype=torch.float64)
        tensor = self.value_of(value)
        if tensor is None or tensor.dtype != torch.float32 or tensor.dim() > rank:
            return None
        shape = [1] * (rank - tensor.dim()) + list(tensor.shape)
        return tensor.double().flatten() if tensor.numel() == shape[1] else None

    def fold_scaling(self, product: Product, weight: torch.Tensor) -> None:
        """Batch norm is such a scaling. A narrower weight would lose bits, so there it stays an epilogue."""
        shift = (
            torch.zeros(len(weight), dtype=torch.float64)
            if product.bias is None
            else self.value_of(product.bias)
        )
        if weight.dtype != torch.float32 or shift is None:
            return
        scale, shift = torch.ones(len(weight), dtype=torch.float64), shift.double()
        folded = [product.node]
        while len(folded[-1].users) == 1:
            (user,) = folded[-1].users
            is_affine = user.target in (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor) and not user.kwargs
            other = (
                self.per_channel(user.args[1], weight.dim())
                if is_affine and user.args[0] is folded[-1]
                else None
            )
            if other is None or len(other) not in (1, len(weight)):
                break
            scale, shift = (
                scale * other if user.target is aten.mul.Tensor else scale,
                user.target(shift, other),
            )
            folded.append(user)
        scaled = (weight * scale.view(-1, *[1] * (weight.dim() - 1))).float()
        is_lost = ((scaled.abs() < torch.finfo().tiny) & (weight != 0)).flatten(1).any(1) & (scale != 0)
        if (
            len(folded) == 1
            or is_lost.any()
            or not (scaled.isfinite().all() and shift.float().isfinite().all())
        ):
            return
        node = product.node
        node.args = (
            product.x,
            self.attribute(node, scaled),
            self.attribute(node, shift.float()),
            *node.args[3:],
        )
        folded[-1].replace_all_uses_with(node)
        for step in reversed(folded[1:]):
            self.graph.erase_node(step)

    def merge(self, products: list[tuple[Product, torch.Tensor]]) -> None:
        """GEMMs of one input become one, whose result is sliced."""
        first = products[0][0]
        weights = self.attribute(first.node, torch.cat([weight.T for _, weight in products]).T)
        with self.graph.inserting_before(first.node):
            if any(product.bias for product, _ in products):
                biases = [
                    self.value_of(one.bias) if one.bias else weight.new_zeros(weight.shape[1])
                    for one, weight in products
                ]
                bias = self.attribute(first.node, torch.cat(biases))
                merged = self.graph.call_function(_HIDDEN[aten.addmm.default], (bias, first.x, weights))
            else:
                merged = self.graph.call_function(_HIDDEN[aten.mm.default], (first.x, weights))
            merged.meta = {
                key: value for key, value in first.node.meta.items() if key in ("custom", "stack_trace")
            }
            start = 0
            for product, weight in products:
                part = self.graph.call_function(
                    aten.slice.Tensor, (merged, 1, start, start + weight.shape[1])
                )
                product.node.replace_all_uses_with(part)
                start += weight.shape[1]
        for product, _ in products:
            self.graph.erase_node(product.node)

    def may_merge(self, product: Product) -> bool:
        """Not if it may have an epilogue, or is an output, whose memory must be its own."""

        def is_read_elementwise(node: Node) -> bool:
            return any(
                is_read_elementwise(user) if user.target is aten.reshape.default else is_known(user)
                for user in node.users
            )

        is_output = any(reader.op == "output" for reader in readers_of(product.node))
        is_constant = product.bias is None or self.value_of(product.bias) is not None
        return not product.window and is_constant and not is_output and not is_read_elementwise(product.node)

    def hold_weights(self) -> None:
        constants: dict[Constant, int] = {}
        carrier = torch.zeros(64, dtype=torch.uint8)  # Inductor would inline a shorter one.
        first = next(node for node in self.graph.nodes if node.op != "placeholder")
        carried = self.attribute(first, carrier)
        for product, weight in self.products():
            if product.window:  # As its call reads it.
                constant = _constant_of(
                    (weight if weight.dim() == 4 else weight.unsqueeze(2)).permute(0, 2, 3, 1)
                )
                o, h, w, c = constant.operand.strides
                strides = [o, c, h, w] if weight.dim() == 4 else [o, c, w]
            else:
                constant = _constant_of(weight)
                strides = list(constant.operand.strides)
            index = constants.setdefault(constant, len(constants))
            with self.graph.inserting_before(product.node):
                held = self.graph.call_function(
                    lowering.weight, (carried, index, list(weight.shape), strides, weight.dtype)
                )
            product.node.update_arg(1 if product.window else len(product.node.args) - 1, held)
            self.drop_unused([product.weight])
        carrier.skud = Weights(list(constants))

    def drop_unused(self, nodes: list[Node]) -> None:
        for node in nodes:
            if not node.users:
                self.graph.erase_node(node)
                if not self.graph.find_nodes(op="get_attr", target=node.target) and "." not in node.target:
                    delattr(self.module, node.target)

    def run(self) -> None:
        sharing = defaultdict(list)
        for product, weight in self.products():
            if product.window:
                self.fold_scaling(product, weight)
            elif self.may_merge(product):
                sharing[product.x, str(product.node.meta.get("custom"))].append((product, weight))
        for products in sharing.values() if not minds_strides(self.graph) else []:
            if len(products) > 1:
                self.merge(products)
        self.drop_unused(self.graph.find_nodes(op="get_attr"))
        self.hold_weights()
        self.drop_unused(self.graph.find_nodes(op="get_attr"))
        self.module.recompile()


def with_frozen_weights(compile_inner: Callable[..., Any]) -> Callable[..., Any]:
    def compile_frozen(module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        if any(node.target in _SHOWN for node in module.graph.nodes):
            with torch.no_grad(), torch.utils._python_dispatch._disable_current_modes(), torch.device("cpu"):
                _Frozen(module).run()
        return compile_inner(module, *args, **kwargs)

    return compile_frozen
