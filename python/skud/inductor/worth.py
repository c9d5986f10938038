"""Whether a region is better off in skud, whose chains end in memory where Inductor may fuse further."""

import operator

import torch
from torch._inductor import lowering
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from skud.inductor.gemms import PRODUCTS
from skud.inductor.lowering import run
from skud.inductor.nodes import (
    Declined,
    aten,
    base_of,
    is_row_major,
    long_strides,
    name_of,
    readers_of,
    shape_of,
    tensor_of,
)
from skud.inductor.regions import Region

# Well inside the limits of a chain, whatever the steps expand to.
_MOST_INPUTS, _MOST_OUTPUTS, _MOST_FOLDS, _MOST_STEPS = 24, 12, 4, 96

_LIBRARY_CALLS = {*PRODUCTS, run, aten.convolution.default, aten.baddbmm.default}


def _works_in_memory(node: Node) -> bool:
    """Whether Inductor fuses nothing into it or out of it."""
    if node.target is operator.getitem:
        return _works_in_memory(node.args[0])
    is_lowered = node.target in lowering.lowerings and node.target not in lowering.fallbacks
    is_op = node.op == "call_function" and isinstance(node.target, torch._ops.OpOverload)
    return not is_op or not is_lowered or node.target in _LIBRARY_CALLS


def _check_input(node: Node, region: Region) -> None:
    innermost = [stride for _, stride in long_strides(node)[:1]]
    if len(long_strides(node)) > 1 and not any(
        statically_known_true(innermost[0] == step) for step in (0, 1)
    ):
        raise Declined("it reads a transposed or strided tensor, which Inductor tiles")
    base = base_of(node)
    is_shared = any(reader not in region.steps for reader in readers_of(base))
    if shape_of(node) == region.domain and not _works_in_memory(base) and not is_shared:
        raise Declined(f"Inductor fuses it with the {name_of(base)} before it")


def check_worth(region: Region) -> None:
    """Raises Declined if it is not."""
    inputs, outputs = region.inputs(), region.outputs()
    folds = sum(step.dim is not None and step.expression is not None for step in region.steps.values())
    if (
        len(inputs) > _MOST_INPUTS
        or len(outputs) > _MOST_OUTPUTS
        or folds > _MOST_FOLDS
        or len(region.steps) > _MOST_STEPS
    ):
        raise Declined("it is too large for one chain")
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
    readers = [reader for node in outputs for reader in readers_of(node) if reader not in region.steps]
    if region.dim is None and readers and not any(map(_works_in_memory, readers)):
        raise Declined(f"Inductor fuses it with the {name_of(readers[0])} after it")
