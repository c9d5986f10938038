"""Rotary position embedding, as one chain."""

from typing import Any

from torch.fx import Node

from skud.inductor.editing import add, add_call, erase, size_of, substitute
from skud.inductor.invariance import is_invariant
from skud.inductor.kernel import Kernel
from skud.inductor.nodes import Declined, aten, element_of, has_effects, shape_of
from skud.inductor.products import check_is_layer


def _only_user(node: Node, target: Any) -> Node:
    user = next(iter(node.users), node)
    if len(node.users) != 1 or user.target is not target or user.kwargs:
        raise Declined("it is no rotation")
    return user


def _other_operand(node: Node, known: Node) -> Node:
    others = [x for x in node.args if x is not known]
    if len(others) != 1 or not isinstance(others[0], Node):
        raise Declined("it is no rotation")
    return others[0]


def _half_of(node: Node, which: int) -> Node:
    """The tensor, if `node` is that half of its last dim."""
    if node.target is not aten.slice.Tensor or len(node.args) != 4:
        raise Declined("it is no rotation")
    x, dim, start, _ = node.args
    half = shape_of(node)[-1]
    if (
        dim not in (-1, len(shape_of(x)) - 1)
        or not half.is_number
        or (start or 0, shape_of(x)[-1]) != (which * half, 2 * half)
    ):
        raise Declined("it is no rotation")
    return x


def take_rotation(cat: Node, contract: dict[str, Any]) -> None:
    """x * cos + cat([-second half, first half]) * sin. Raises Declined if the cat is no part of that."""
    parts, rank = cat.args[0], len(shape_of(cat))
    if len(parts) != 2 or parts[0].target is not aten.neg.default or cat.args[1:] not in ((-1,), (rank - 1,)):
        raise Declined("it is no rotation")
    turned = _only_user(cat, aten.mul.Tensor)
    total = _only_user(turned, aten.add.Tensor)
    kept, x = _other_operand(total, turned), _half_of(parts[1], 0)
    if (
        kept.target is not aten.mul.Tensor
        or _half_of(parts[0].args[0], 1) is not x
        or shape_of(total) != shape_of(x)
    ):
        raise Declined("it is no rotation")
    operands = [x, _other_operand(kept, x), _other_operand(turned, cat)]
    check_is_layer(total, operands)
    between = min(kept, parts[0])
    while between is not total and not has_effects(between):
        between = between.next
    if between is not total or rank > 7 or any(shape_of(one)[-1:] != shape_of(x)[-1:] for one in operands):
        raise Declined("it is no rotation")

    def reshaped(node: Node, like: Node, *last: int) -> Node:
        return add(
            total,
            aten.reshape.default,
            node,
            [*(size_of(total, like, d) for d in range(len(shape_of(like)) - 1)), *last],
        )

    half, element = int(shape_of(x)[-1]) // 2, element_of(x)
    operands = [reshaped(one, one, 2, half) for one in operands]
    operands += [add(total, aten.slice.Tensor, operands[0], rank - 1, i, i + 1) for i in (0, 1)]
    rounded = element if is_invariant(total) else "f32"
    lets = [
        f"t=where(eq(iota({rank - 1}),0),neg(b),a)",
        f"y={element}(add({rounded}(mul(x,c)),{rounded}(mul(t,s))))",
    ]
    kernel = Kernel(
        "fused", {"in": list("xcsab"), "let": lets, "out": ["y"], **contract}, [(element, "whole")]
    )
    substitute(total, reshaped(add_call(total, kernel, operands)[0], x, 2 * half))
    erase([parts[0], cat, kept, turned, total])
