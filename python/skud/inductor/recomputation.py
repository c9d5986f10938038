"""Finds the values that are computed twice and then compared, which Inductor must keep.

skud's `exp` and Inductor's differ in their last bits. That is harmless until two copies of one value meet:
the gradient of `amax` looks for the element that equals the saved maximum, and would find none.
"""

from collections import Counter, defaultdict
from typing import Any

from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from skud.inductor.nodes import COMPARISONS, LIBRARY_CALLS, Declined, is_view, name_of

_MARK = "skud_keeps_bits"
_APPROXIMATED = {"exp", "log", "sin", "cos", "tanh", "erf", "pow", "sigmoid"}


def _mark(node: Node) -> None:
    # Inductor's own rewrites pass `custom` on to the nodes that they make.
    node.meta["custom"] = node.meta.get("custom", {}) | {_MARK: True}


def check_is_free(node: Node) -> None:
    """Raises Declined if the node is marked."""
    if _MARK in node.meta.get("custom", {}):
        raise Declined("it is computed twice, and the two must have the same bits")


def _union(sets: dict[Node, int], node: Node) -> int:
    bits = 0
    for used in node.all_input_nodes:
        bits |= sets.get(used, 0)
    return bits


def mark_recomputed(forward: GraphModule, backward: GraphModule) -> None:
    """Marks, in both, what the backward computes again and holds against a saved result of it.

    A node has one name in both graphs. Sets of recomputed nodes are the bits of an integer.
    """
    first = {node.name: node for node in forward.graph.nodes}
    repeated = [node for node in backward.graph.nodes if node.op == "call_function" and node.name in first]
    bit = {node.name: 1 << i for i, node in enumerate(repeated) if not is_view(node)}

    made_of: dict[Node, int] = {}
    for node in forward.graph.nodes:
        if node.name in bit or node.target not in LIBRARY_CALLS:
            made_of[node] = _union(made_of, node) | bit.get(node.name, 0)

    # For each node that no gradient reaches: what it computes again, and what its saved inputs are made of.
    again: dict[Node, int] = {}
    saved: dict[Node, int] = {}
    compared = 0
    for node in backward.graph.nodes:
        if node.op == "placeholder" and node.name in first:
            again[node], saved[node] = 0, made_of.get(first[node.name], 0)
        elif node.op not in ("placeholder", "output") and all(used in again for used in node.all_input_nodes):
            again[node], saved[node] = _union(again, node) | bit.get(node.name, 0), _union(saved, node)
            compared |= again[node] & saved[node]

    for module, sets in ((forward, made_of), (backward, again)):
        for node, bits in sets.items():
            if bits & compared and node.op == "call_function":
                _mark(node)
                node._rename(f"{node.name}_kept")  # Inductor's cache sees names, and no marks.
        module.recompile()


def mark_twins(graph: Graph) -> bool:
    """Marks equal computations, up to views, that both lead to one comparison.

    Gives whether any is a function that Inductor computes otherwise in vectors than alone.
    """
    numbers: dict[Node, Any] = {}
    known: dict[Any, int] = {}
    for node in graph.nodes:
        if is_view(node):
            numbers[node] = numbers[node.args[0]]
        else:
            arguments = repr(map_arg((node.args, node.kwargs), lambda used: f"%{numbers[used]}"))
            numbers[node] = known.setdefault((node.target, arguments), len(known))
    counts = Counter(number for node, number in numbers.items() if not is_view(node))

    for comparison in graph.nodes:
        if name_of(comparison) not in COMPARISONS:
            continue
        alike: dict[int, list[Node]] = defaultdict(list)
        seen, waiting = {comparison}, [comparison]
        while waiting:
            node = waiting.pop()
            if not is_view(node):
                alike[numbers[node]].append(node)
            if node.target not in LIBRARY_CALLS or counts[numbers[node]] > 1:
                waiting += [used for used in node.all_input_nodes if used not in seen]
                seen.update(node.all_input_nodes)
        for twins in alike.values():
            for node in twins if len(twins) > 1 else []:
                _mark(node)
    return any(
        _MARK in node.meta.get("custom", {}) and name_of(node) in _APPROXIMATED for node in graph.nodes
    )
