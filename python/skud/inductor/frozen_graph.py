"""A graph whose weights Inductor has made attributes."""

import ctypes
import hashlib
import weakref
from typing import Any

import torch
from torch.fx import GraphModule, Node

from skud._constants import Constant
from skud.inductor import lowering
from skud.inductor.nodes import aten, origin_of, readers_of
from skud.inductor.sites import Weights
from skud.inductor.steps import is_known

# Graphs for other shapes, and copies of a model, share the constants that they have in common.
_known: weakref.WeakValueDictionary[tuple[Any, ...], Constant] = weakref.WeakValueDictionary()


def constant_of(tensor: torch.Tensor) -> Constant:
    """It lies in the order that the tensor does, with no gaps."""
    order = sorted(range(tensor.dim()), key=lambda d: -tensor.stride(d))
    dense = tensor.detach().permute(order).contiguous()
    on_host = dense.cpu()
    digest = hashlib.sha256((ctypes.c_char * dense.nbytes).from_address(on_host.data_ptr())).digest()
    tensor = dense.permute([order.index(d) for d in range(len(order))])
    key = tensor.device, tensor.dtype, tensor.shape, tensor.stride(), digest
    return _known.get(key) or _known.setdefault(key, Constant(tensor))


def may_merge(product: Node) -> bool:
    """Not if it may have an epilogue, or is an output, whose memory must be its own."""

    def is_read_elementwise(node: Node) -> bool:
        return any(
            is_read_elementwise(user) if user.target is aten.reshape.default else is_known(user)
            for user in node.users
        )

    return not is_read_elementwise(product) and all(reader.op != "output" for reader in readers_of(product))


class FrozenGraph:
    """As far as those lie on one device."""

    def __init__(self, module: GraphModule, device: torch.device) -> None:
        self.module, self.graph, self.device = module, module.graph, device
        self.attributes = 0
        self.constants: dict[Constant, int] = {}
        self.carrier = torch.zeros(64, dtype=torch.uint8, device=device)  # Inductor inlines a shorter one.
        self.carried = self.attribute(
            next(node for node in self.graph.nodes if node.op != "placeholder"), self.carrier
        )

    def value_of(self, node: Any) -> torch.Tensor | None:
        if not isinstance(node, Node) or node.op != "get_attr":
            return None
        value: Any = getattr(self.module, node.target, None)
        return (
            value
            if type(value) in (torch.Tensor, torch.nn.Parameter) and value.device == self.device
            else None
        )

    def attribute(self, before: Node, value: torch.Tensor) -> Node:
        name = f"_frozen_for_skud{self.device.index if self.device.type == 'cuda' else ''}_{self.attributes}"
        self.attributes += 1
        value._is_frozen_param = True  # So Inductor's cache holds neither it nor its digest.
        self.module.register_buffer(name, value)
        with self.graph.inserting_before(before):
            return self.graph.get_attr(name)

    def call(self, before: Node, target: Any, *args: Any) -> Node:
        with self.graph.inserting_before(before):
            node = self.graph.call_function(target, args)
        node.meta = origin_of(before)
        return node

    def held(self, before: Node, constant: Constant, like: torch.Tensor, strides: Any = None) -> Node:
        """A node that stands for one of skud's constants."""
        index = self.constants.setdefault(constant, len(self.constants))
        strides = list(strides or constant.operand.strides)
        return self.call(before, lowering.weight, self.carried, index, list(like.shape), strides, like.dtype)

    def joined_bias(self, before: Node, biases: list[Node | None], widths: list[int]) -> Node | None:
        values = [self.value_of(bias) for bias in biases]
        like = next((value for value in values if value is not None), None)
        if like is None:
            return None
        parts = [
            like.new_zeros(n) if value is None else value for value, n in zip(values, widths, strict=True)
        ]
        return self.attribute(before, torch.cat(parts))

    def replace_by_slices(self, products: list[Node], widths: list[int], merged: Node) -> None:
        start = 0
        for node, width in zip(products, widths, strict=True):
            part = (
                self.call(products[0], aten.slice.Tensor, merged, 1, start, start + width)
                if len(products) > 1
                else merged
            )
            node.replace_all_uses_with(part)
            start += width
        for node in products:
            used = node.all_input_nodes
            self.graph.erase_node(node)
            self.drop_unused(used)

    def drop_unused(self, nodes: list[Node]) -> None:
        for node in nodes:
            if node.op == "get_attr" and not node.users and node is not self.carried:
                self.graph.erase_node(node)
                if not self.graph.find_nodes(op="get_attr", target=node.target) and "." not in node.target:
                    delattr(self.module, node.target)

    def finish(self) -> None:
        self.drop_unused(self.graph.find_nodes(op="get_attr"))
        self.carrier.skud = Weights(list(self.constants))
        self.module.recompile()
