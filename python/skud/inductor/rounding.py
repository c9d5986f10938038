"""Where a value of f16 or bf16 is rounded.

Eager rounds the result of each op, and Inductor only what it stores. A chain rounds where both may, so it
agrees with them wherever they agree with each other. Under batch_invariant it rounds after each op, so
that it does not matter where a chain ends.
"""

import torch
from torch.fx import Node

from skud.inductor.invariance import is_invariant
from skud.inductor.nodes import name_of, readers_of

NARROW = {"f16", "bf16"}


def _is_inner(node: Node) -> bool:
    """Whether it is a step within one of eager's ops, which keep f32 until their end."""
    origin = node.meta.get("original_aten")
    if origin is None or getattr(origin, "__name__", "").partition(".")[0] in (name_of(node), "_to_copy"):
        return False
    return all(reader.meta.get("original_aten") is origin for reader in readers_of(node))


def stays_wide(node: Node) -> bool:
    """Whether an elementwise op's narrow result must reach its readers as an f32.

    Inductor stores no value that has one reader. Such a value may be an inner step that nothing marks as one,
    since Dynamo takes ops such as `addcdiv` apart before they are traced.
    """
    if getattr(node.meta.get("val"), "dtype", None) not in (torch.float16, torch.bfloat16) or is_invariant(
        node
    ):
        return False
    is_cast = node.target is torch.ops.prims.convert_element_type.default
    return _is_inner(node) or (not is_cast and len({*readers_of(node)}) == 1)
