"""Changes to a graph that keep each node's fake tensor true."""

import contextlib
import functools
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols
from torch.fx.node import map_arg

from skud.inductor import lowering
from skud.inductor.kernel import Kernel
from skud.inductor.nodes import aten, is_view, origin_of
from skud.inductor.program import Program


def fake_of(target: Any, args: Any, kwargs: Any = None) -> Any:
    args, kwargs = map_arg((args, kwargs or {}), lambda node: node.meta["val"])
    with (
        detect_fake_mode(args) or contextlib.nullcontext(),
        torch._dispatch.python.enable_python_dispatcher(),
    ):
        return target(*args, **kwargs)


def add(before: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args, kwargs)
    node.meta = origin_of(before)
    node.meta["val"] = fake_of(target, args, kwargs)
    return node


def add_program(before: Node, program: Program, inputs: list[Node]) -> list[Node]:
    """Gives its outputs. Until calls are joined, a program has nothing but calls."""
    call = add(before, lowering.run, inputs, [], None, program.to_text())
    return [add(before, operator.getitem, call, i) for i in range(len(program.outputs))]


def add_call(before: Node, kernel: Kernel, operands: list[Node]) -> list[Node]:
    return add_program(before, Program.of(kernel, len(operands)), operands)


def size_of(before: Node, node: Node, dim: int) -> int | Node:
    """From the graph's inputs if it is a product of those, so that it waits for no call."""
    extent = node.meta["val"].shape[dim]
    if not free_symbols(extent):
        return int(extent)
    given = {
        x.meta["val"].node.expr: x
        for x in node.graph.find_nodes(op="placeholder")
        if isinstance(x.meta.get("val"), torch.SymInt)
    }
    factors = [int(n) if n.is_Integer else given.get(n) for n in extent.node.expr.as_ordered_factors()]
    if None in factors:
        return add(before, aten.sym_size.int, node, dim)
    size: Node = functools.reduce(functools.partial(add, before, operator.mul), factors)
    return size


def erase(nodes: Iterable[Node]) -> None:
    """Those that are unused, each before its inputs; and then the views and copies that only they used."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if not node.users and not node._erased:
            used = [
                other
                for other in node.all_input_nodes
                if is_view(other) or other.target is aten.clone.default
            ]
            node.graph.erase_node(node)
            waiting += used


def substitute(old: Node, new: Node) -> None:
    """What follows may then lie otherwise in memory, as far as elementwise ops and views pass that on."""
    old.replace_all_uses_with(new)
    waiting = dict.fromkeys(new.users)
    while waiting:
        node = min(waiting)
        del waiting[node]
        before = node.meta.get("val")
        if is_view(node):
            node.meta["val"] = fake_of(node.target, node.args, node.kwargs)
        elif torch.Tag.pointwise in getattr(node.target, "tags", ()) and torch.is_tensor(before):
            after = before if free_unbacked_symbols(before) else fake_of(node.target, node.args, node.kwargs)
            if str(after.stride()) == str(before.stride()):
                continue
            node.meta["val"] = after
        else:
            continue
        waiting |= dict.fromkeys(node.users)


def minds_strides(graph: Graph) -> bool:
    """Whether a result could change if some tensor lay otherwise than it does in eager."""

    def minds(node: Node) -> bool:
        if not isinstance(node.target, torch._ops.OpOverload):
            return False
        if node.target.namespace not in ("aten", "prims", "skud"):
            return "eager_input_vals" not in node.meta
        words = ("as_strided", "resize", "view_as_", "view.dtype", "sym_stride", "sym_storage_offset", "set_")
        return any(word in str(node.target) for word in words)

    return any(map(minds, graph.nodes))
