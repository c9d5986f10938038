"""What batch_invariant=true asks of a graph: Inductor may keep only the ops that have one right result."""

from typing import Any

import torch
from torch._inductor.decomposition import select_decomp_table
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from skud._errors import BadProblem
from skud.inductor.nodes import COMPARISONS, INVARIANT, PRODUCTS, is_view, name_of
from skud.inductor.report import Report

# Attention that Inductor's patterns fuse for one shape might stay apart for another.
SETTINGS = {"pattern_matcher": False, "emulate_precision_casts": True}

_EXACT = COMPARISONS | set(
    """getitem run weight sym_size embedding index _unsafe_index _unsafe_masked_index index_select
    gather cat clone copy copy_ constant_pad_nd reflection_pad1d reflection_pad2d slice_scatter
    select_scatter repeat flip rev roll tril triu where convert_element_type device_put full
    scalar_tensor lift_fresh_copy empty empty_strided amax amin max min argmax argmin sort topk any
    max_pool2d_with_indices _low_memory_max_pool_with_offsets minimum maximum clamp clamp_min
    clamp_max relu neg abs sign floor ceil round trunc isnan isinf add sub mul div reciprocal sqrt
    _local_scalar_dense""".split()
)


def decompositions() -> dict[Any, Any]:
    """Inductor's, but for those that make a sum of a product with one row."""
    return {op: how for op, how in select_decomp_table().items() if op not in PRODUCTS}


def mark_invariant(graph: Graph) -> None:
    for node in graph.nodes:
        node.meta[INVARIANT] = True


def is_invariant(node: Node) -> bool:
    return INVARIANT in node.meta


def _is_exact(node: Node) -> bool:
    name = name_of(node)
    if name in ("index_put", "_unsafe_index_put", "scatter"):
        return "reduce" not in str(node.target) and not any(
            x is True for x in [*node.args[3:], *node.kwargs.values()]
        )
    tensors = [
        x
        for used in [node, *node.all_input_nodes]
        for x in tree_leaves(used.meta.get("val"))
        if torch.is_tensor(x)
    ]
    is_of_floats = any((x.is_floating_point() or x.is_complex()) and x.dim() > 0 for x in tensors)
    return not is_of_floats or name in _EXACT or is_view(node)


def check_is_invariant(graph: Graph, report: Report) -> None:
    for node in graph.nodes:
        if node.op == "call_function" and not _is_exact(node):
            name = name_of(node)
            reason = next(
                (why for ops, why in report.left if name in ops.split()), "the backend has no such op"
            )
            raise BadProblem(
                f"batch_invariant=true cannot be kept for {name}, which Inductor would run: {reason}"
            )
