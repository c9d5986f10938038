"""Joins consecutive calls of skud into programs, each of which is launched once."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg
from torch.multiprocessing.reductions import StorageWeakRef

from skud.inductor import lowering, races
from skud.inductor.editing import add, erase
from skud.inductor.nodes import base_of, element_of, has_effects, is_view
from skud.inductor.program import Call, Program, View, Weight


def _is_true_view(node: Node) -> bool:
    """Whether it can be stated in a program. A reshape may be a copy."""
    if not is_view(node) or node.kwargs or getattr(node.target, "namespace", "aten") != "aten":
        return False
    if node.target is operator.getitem:
        return True
    source, values = node.args[0].meta["val"], node.meta["val"]
    first = values if torch.is_tensor(values) else values[0]
    plain = all(
        not torch.is_tensor(used.meta["val"]) for used in node.all_input_nodes if used is not node.args[0]
    )
    is_alias = StorageWeakRef(first.untyped_storage()) == StorageWeakRef(source.untyped_storage())
    return plain and is_alias and first.dtype == source.dtype and "as_strided" not in str(node.target)


def _is_weight(node: Node) -> bool:
    return base_of(node).target is lowering.weight


def _is_on_gpu(call: Node) -> bool:
    return races.is_on_gpu(call.args[0][0])


class _Group:
    def __init__(self) -> None:
        self.calls: list[Node] = []
        self.inside: set[Node] = set()  # The calls, their outputs, and the views of those.
        self.after: dict[Node, None] = {}  # What needs any of those, and so must wait for all the calls.


def _groups_of(graph: Graph, joins: bool) -> Iterator[_Group]:
    group = _Group()
    for node in list(graph.nodes):
        waits = any(used in group.after for used in node.all_input_nodes)
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        is_call = node.target is lowering.run
        is_apart = is_call and (waits or not joins or any(map(_is_on_gpu, [node, *group.calls[:1]])))
        if group.calls and (is_apart or is_random or has_effects(node) or node.op == "output"):
            yield group
            group, waits = _Group(), False
        if is_call:
            group.calls.append(node)
            group.inside.add(node)
        elif waits or any(used in group.inside for used in node.all_input_nodes):
            is_output = node.target is operator.getitem and node.args[0].target is lowering.run
            if not waits and node.args[0] in group.inside and (is_output or _is_true_view(node)):
                group.inside.add(node)
            else:
                group.after[node] = None


class _Writer:
    """Of one group's program."""

    def __init__(self, group: _Group) -> None:
        operands = [operand for call in group.calls for operand in call.args[0]]
        self.inputs = [*dict.fromkeys(x for x in operands if x not in group.inside and not _is_weight(x))]
        self.sizes: list[Node] = []
        self.weights: Node | None = None
        self.program = Program(len(self.inputs))
        self.values = {node: i for i, node in enumerate(self.inputs)}
        self.count = len(self.inputs)
        for call in group.calls:
            part, values = Program.from_text(call.args[3]), [*map(self.value_of, call.args[0])]
            for step in part.calls():
                outputs = list(range(self.count, self.count + len(step.outputs)))
                self.program.steps.append(Call(step.kernel, [values[x] for x in step.operands], outputs))
                values += outputs
                self.count += len(outputs)
            self.values |= {user: values[part.outputs[user.args[1]]] for user in call.users}

    def value_of(self, node: Node) -> int:
        if node not in self.values:
            self.program.steps.append(self._weight(node) if _is_weight(node) else self._view(node))
            self.values[node] = self.count
            self.count += 1
        return self.values[node]

    def _weight(self, node: Node) -> Weight:
        """A constant lies as its call reads it, so the views that lead here only undo each other."""
        self.weights, index = base_of(node).args[:2]
        return Weight(index, list(node.meta["val"].shape), element_of(node))

    def _view(self, node: Node) -> View:
        def size(used: Node) -> Any:
            if used not in self.sizes:
                self.sizes.append(used)
            return {"size": self.sizes.index(used)}

        op = "getitem" if node.target is operator.getitem else str(node.target).removeprefix("aten.")
        return View(op, self.value_of(node.args[0]), list(map_arg(node.args[1:], size)))


def _join(group: _Group) -> None:
    writer = _Writer(group)
    calls, order = set(group.calls), sorted(group.inside)

    def is_needed(node: Node) -> bool:
        return any(
            is_needed(user) if user in group.inside else True for user in node.users if user not in calls
        )

    outputs = [output for call in group.calls for output in call.users if is_needed(output)]
    if outputs:
        writer.program.outputs = [writer.values[output] for output in outputs]
        last = group.calls[-1]
        joined = add(
            last, lowering.run, writer.inputs, writer.sizes, writer.weights, writer.program.to_text()
        )
        for i, output in enumerate(outputs):
            new = add(last, operator.getitem, joined, i)
            output.replace_all_uses_with(new)
            joined.meta["val"][i] = new.meta["val"] = output.meta["val"]  # Which its views share.
        for node in sorted(
            node for node in [*group.inside, *group.after] if node < joined and node not in calls
        ):
            if node.target is not operator.getitem or node.args[0] not in calls:
                last.prepend(node)
    erase(order)


def join_calls(graph: Graph, joins: bool) -> None:
    """Unless it `joins`, each call stays by itself, and only takes in its weights."""
    for group in _groups_of(graph, joins):
        if len(group.calls) > 1 or any(map(_is_weight, group.calls[0].args[0])):
            _join(group)
    for node in graph.find_nodes(op="call_function", target=lowering.weight):
        erase([node])
