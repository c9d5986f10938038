"""Takes a model's weights as constants, under Inductor's `freezing`.

Inductor would rewrite products for MKL and oneDNN as it freezes. So those that skud can take are hidden
from it under other names, until the handover.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._inductor import config
from torch.fx import Graph, GraphModule, Node

from skud.inductor import lowering
from skud.inductor.editing import erase, minds_strides
from skud.inductor.frozen_codes import WITH_CODES, freeze_codes
from skud.inductor.frozen_graph import FrozenGraph, constant_of, may_merge
from skud.inductor.handover import can_hand_over
from skud.inductor.nodes import Declined, aten, tensor_of
from skud.inductor.products import Product, convolution_of, gemm_of

_library = torch.library.Library("skud", "FRAGMENT")


def _twin_of(op: Any) -> Any:
    name = f"hidden_{op.overloadpacket.__name__}"
    _library.define(name + "(" + str(op._schema).partition("(")[2])
    _library.impl(name, op, "CompositeExplicitAutograd")
    torch.library.register_fake(f"skud::{name}", lambda *args, **kwargs: op(*args, **kwargs), lib=_library)
    return getattr(torch.ops.skud, name).default


_HIDDEN = {op: _twin_of(op) for op in (aten.mm.default, aten.addmm.default, aten.convolution.default)}
_SHOWN = {twin: op for op, twin in _HIDDEN.items()}


def _product_of(node: Node) -> Product:
    return (
        convolution_of(node)
        if _SHOWN.get(node.target, node.target) is aten.convolution.default
        else gemm_of(node)
    )


def hide(graph: Graph) -> set[str]:
    """Gives the reasons why it has left any to Inductor."""
    may_move, reasons = not minds_strides(graph), set()
    for node in graph.nodes:
        try:
            if node.target in _HIDDEN and not tensor_of(node).is_cuda:
                if _product_of(node).window and not may_move:
                    raise Declined("an op of the graph depends on strides")
                node.target = _HIDDEN[node.target]
        except Declined as reason:
            reasons.add(str(reason))
    return reasons


def show(graph: Graph) -> None:
    """Also drops each product that has won no race."""
    for node in graph.find_nodes(op="call_function", target=lowering.either):
        ours, theirs = node.args
        node.replace_all_uses_with(theirs)
        erase([ours, node])
    for node in graph.nodes:
        node.target = _SHOWN.get(node.target, node.target) if node.op == "call_function" else node.target


class _Frozen(FrozenGraph):
    """Its GEMMs and convolutions."""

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
        first, widths = products[0][0], [weight.shape[1] for _, weight in products]
        weights = self.attribute(first.node, torch.cat([weight.T for _, weight in products]).T)
        if bias := self.joined_bias(first.node, [product.bias for product, _ in products], widths):
            merged = self.call(first.node, _HIDDEN[aten.addmm.default], bias, first.x, weights)
        else:
            merged = self.call(first.node, _HIDDEN[aten.mm.default], first.x, weights)
        self.replace_by_slices([product.node for product, _ in products], widths, merged)

    def hold(self, product: Product, weight: torch.Tensor) -> None:
        if product.window:  # As its call reads it.
            constant = constant_of((weight if weight.dim() == 4 else weight.unsqueeze(2)).permute(0, 2, 3, 1))
            o, h, w, c = constant.operand.strides
            held = self.held(product.node, constant, weight, [o, c, h, w] if weight.dim() == 4 else [o, c, w])
        else:
            held = self.held(product.node, constant_of(weight), weight)
        product.node.update_arg(1 if product.window else len(product.node.args) - 1, held)
        self.drop_unused([product.weight])

    def run(self) -> None:
        sharing = defaultdict(list)
        for product, weight in self.products():
            if product.window:
                self.fold_scaling(product, weight)
            elif may_merge(product.node) and (
                product.bias is None or self.value_of(product.bias) is not None
            ):
                sharing[product.x, str(product.node.meta.get("custom"))].append((product, weight))
        for products in sharing.values() if not minds_strides(self.graph) else []:
            if len(products) > 1:
                self.merge(products)
        self.drop_unused(self.graph.find_nodes(op="get_attr"))
        for product, weight in self.products():
            self.hold(product, weight)
        freeze_codes(self)
        self.finish()


def freeze_products(module: GraphModule) -> None:
    """For a graph whose weights are attributes."""
    if can_hand_over() and any(
        node.target in _SHOWN or node.target in WITH_CODES for node in module.graph.nodes
    ):
        values: list[Any] = [
            getattr(module, node.target, None) for node in module.graph.find_nodes(op="get_attr")
        ]
        for device in dict.fromkeys(
            x.device for x in values if torch.is_tensor(x) and (x.is_cpu or x.is_cuda)
        ):
            _Frozen(module, device).run()


def with_frozen_weights(compile_inner: Callable[..., Any]) -> Callable[..., Any]:
    def compile_frozen(module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        if config.freezing:
            with torch.no_grad(), torch.utils._python_dispatch._disable_current_modes(), torch.device("cpu"):
                freeze_products(module)
        return compile_inner(module, *args, **kwargs)

    return compile_frozen
