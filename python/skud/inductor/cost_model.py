"""Whether a region is better off in skud, whose chains end in memory where Inductor may fuse further."""

import operator

import torch
from torch._inductor import lowering
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from skud.inductor.invariance import is_invariant
from skud.inductor.lowering import run
from skud.inductor.nodes import (
    CONVOLUTIONS,
    LIBRARY_CALLS,
    Declined,
    base_of,
    is_row_major,
    long_strides,
    name_of,
    readers_of,
    shape_of,
    tensor_of,
)
from skud.inductor.regions import Region
from skud.inductor.rounding import stays_wide

# Well inside the limits of a chain, whatever the steps expand to.
_MOST_INPUTS, _MOST_OUTPUTS, _MOST_FOLDS, _MOST_STEPS = 24, 12, 8, 96


def _works_in_memory(node: Node) -> bool:
    """Whether Inductor fuses nothing into it or out of it."""
    if node.target is operator.getitem:
        return _works_in_memory(node.args[0])
    is_lowered = node.target in lowering.lowerings and node.target not in lowering.fallbacks
    is_op = node.op == "call_function" and isinstance(node.target, torch._ops.OpOverload)
    return not is_op or not is_lowered or node.target in LIBRARY_CALLS or node.target is run


def images_of(graph: Graph) -> set[Node]:
    """The convolutions of images, and all that joins them by way of other images.

    Inductor lays these out channels-last as it lowers them, whatever their strides say now.
    """

    def is_image(node: Node) -> bool:
        return any(getattr(value, "ndim", 0) >= 4 for value in tree_leaves(node.meta.get("val")))

    def is_convolution(node: Node) -> bool:
        return node.target in CONVOLUTIONS or name_of(node).startswith("_convolution")

    waiting = [node for node in graph.nodes if is_convolution(node) and is_image(node)]
    images = set(waiting)
    while waiting:
        node = waiting.pop()
        near = {
            other for other in [*node.all_input_nodes, *node.users] if other not in images and is_image(other)
        }
        images |= near
        waiting += near
    return images


def check_is_stored(node: Node, is_inlined: bool) -> None:
    """Raises Declined for an input that Inductor would compute where it is used, and should."""
    base = base_of(node)
    if not _works_in_memory(base) and (is_inlined or stays_wide(base)):
        raise Declined(f"Inductor fuses it with the {name_of(base)} before it")


def may_be_stored(node: Node) -> bool:
    """Not if that would round what must stay wide."""
    return not stays_wide(node) or any(map(_works_in_memory, readers_of(node)))


def _check_input(node: Node, region: Region) -> None:
    innermost = [stride for _, stride in long_strides(node)[:1]]
    if len(long_strides(node)) > 1 and not any(
        statically_known_true(innermost[0] == step) for step in (0, 1)
    ):
        raise Declined("it reads a transposed or strided tensor, which Inductor tiles")
    is_shared = any(reader not in region.steps for reader in readers_of(base_of(node)))
    check_is_stored(node, is_inlined=shape_of(node) == region.domain and not is_shared)


def check_pays(region: Region, images: set[Node], may_move: bool) -> None:
    """Raises Declined if it is not. `may_move` says whether its outputs may lie otherwise than in eager."""
    must = is_invariant(next(iter(region.steps)))
    if not must and not images.isdisjoint(region.steps):
        raise Declined("it lies between convolutions, whose tensors Inductor keeps channels-last")
    inputs, outputs = region.inputs(), region.outputs()
    if (
        len(inputs) > _MOST_INPUTS
        or len(outputs) > _MOST_OUTPUTS
        or len(region.folds()) > _MOST_FOLDS
        or len(region.steps) > _MOST_STEPS
    ):
        raise Declined("it is too large for one chain")
    if must and inputs and outputs and (may_move or all(map(is_row_major, outputs))):
        return
    if not inputs or not outputs or not all(map(is_row_major, outputs)):
        raise Declined("its outputs are not row-major")
    if (
        region.dim is not None
        and tensor_of(inputs[0]).is_cuda
        and any(n != 1 for n in region.domain[region.dim + 1 :])
    ):
        raise Declined("on a GPU, a chain folds quickly only along the last dim")
    for node in inputs:
        _check_input(node, region)
    # A store would round what must stay wide.
    unstored = [[node] for node in outputs if region.steps[node].dim is None and stays_wide(node)]
    for nodes in unstored + ([outputs] if region.dim is None else []):
        readers = [reader for node in nodes for reader in readers_of(node) if reader not in region.steps]
        if readers and not any(map(_works_in_memory, readers)):
            raise Declined(f"Inductor fuses it with the {name_of(readers[0])} after it")
