"""Takes the update of a cache of keys and values into the call of the attention that reads it."""

from collections.abc import Iterator

import torch
from torch.fx import Node

from skud.inductor.editing import add, add_program, erase, size_of
from skud.inductor.kernel import Kernel
from skud.inductor.nodes import aten, element_of, is_view, shape_of, tensor_of
from skud.inductor.program import Call, Program


def _final_readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        if user.target is not aten.sym_size.int:
            yield from _final_readers(user) if is_view(user) or user.target is aten.clone.default else [user]


def _write_back_of(update: Node, attention: Node) -> Node | None:
    """For a static cache that nothing else reads, the copy that makes its update last."""
    if update.target is not aten.index_put.default or any(update.args[3:]) or update.kwargs:
        return None
    cache, (*others, index), values = update.args[:3]
    if (
        cache.op != "placeholder"
        or others != [None, None]
        or tensor_of(index).dtype not in (torch.int32, torch.int64)
    ):
        return None
    shape = (1,) * (4 - len(shape_of(values))) + shape_of(values)
    if (*shape_of(cache)[:2], *shape_of(index), shape_of(cache)[3]) != shape:
        return None
    copies = [
        user for user in update.users if user.target is aten.copy_.default and user.args == (cache, update)
    ]
    is_alone = len(copies) == 1 and not copies[0].users and set(_final_readers(cache)) == {update, *copies}
    return copies[0] if is_alone and set(_final_readers(update)) == {attention, *copies} else None


def _grows(update: Node, attention: Node) -> bool:
    """Whether it is a cache with more keys, which only the graph's caller sees besides."""
    if (
        update.target is not aten.cat.default
        or update.args[1:] not in ((2,), (-2,))
        or len(update.args[0]) != 2
    ):
        return False
    past, output = update.args[0][0], update.graph.output_node()
    if past.op != "placeholder" or any(
        tensor_of(x).dim() != 4 or element_of(x) != element_of(update) for x in update.args[0]
    ):
        return False
    is_read_alone = all(
        set(_final_readers(user)) <= {attention}
        for user in update.users
        if user not in (attention, output) and user.target is not aten.sym_size.int
    )
    is_direct = all(
        is_view(user) or user in (attention, output) or user.target is aten.sym_size.int
        for user in update.users
    )
    return output in update.users and is_read_alone and is_direct and set(_final_readers(past)) == {update}


def _places_of(before: Node, update: Node) -> Node:
    """Its indices, with none counted from the end."""
    index = update.args[1][2]
    wrapped = add(before, aten.add.Tensor, index, size_of(before, update.args[0], 2))
    return add(before, aten.where.self, add(before, aten.lt.Scalar, index, 0), wrapped, index)


def _values_of(before: Node, update: Node) -> Node:
    values = update.args[2]
    while len(shape_of(values)) < 4:
        values = add(before, aten.unsqueeze.default, values, 0)
    return values


def add_attention(
    attention: Node, before: Node, kernel: Kernel, operands: list[Node]
) -> tuple[Node, list[Node]]:
    """Gives its output, and the updates that it has taken, to be erased after the attention."""
    updates = operands[1:3]
    rest = [operands[0], *operands[3:]]
    if updates[0] is not updates[1] and all(
        copies := [_write_back_of(update, attention) for update in updates]
    ):
        places = {update.args[1][2]: update for update in updates}
        places = {index: _places_of(before, update) for index, update in places.items()}
        inputs = [
            x
            for update in updates
            for x in (update.args[0], places[update.args[1][2]], _values_of(before, update))
        ] + rest
        write = Kernel("index_copy", {"dim": 2}, [])
        steps = [
            Call(write, [0, 1, 2], []),
            Call(write, [3, 4, 5], []),
            Call(kernel, [6, 0, 3, *range(7, len(inputs))], [len(inputs)]),
        ]
        erase(copies)
        return add_program(before, Program(len(inputs), [*steps], [len(inputs)]), inputs)[0], updates
    if updates[0] is not updates[1] and all(_grows(update, attention) for update in updates):
        inputs = [*updates[0].args[0], *updates[1].args[0], *rest]
        k, v, result = range(len(inputs), len(inputs) + 3)
        join = Kernel("concat", {"dim": 2}, kernel.outputs)
        steps = [
            Call(join, [0, 1], [k]),
            Call(join, [2, 3], [v]),
            Call(kernel, [4, k, v, *range(5, len(inputs))], [result]),
        ]
        *grown, output = add_program(before, Program(len(inputs), [*steps], [k, v, result]), inputs)
        for old, new in zip(updates, grown, strict=True):
            before.graph.output_node().replace_input_with(old, new)
        return output, updates
    return add_program(before, Program.of(kernel, len(operands)), operands)[0], []
