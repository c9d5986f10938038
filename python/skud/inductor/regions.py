"""Groups elementwise ops and row folds into regions, each of which can be one chain."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch.fx import Graph, Node
from torch.utils._pytree import tree_map_only

from skud.inductor.kernel import FOLDS, Form, Kernel
from skud.inductor.nodes import Declined, Shape, element_of, has_effects
from skud.inductor.steps import Expression, Step, is_known, step_of


def leaves_of(expression: Expression | None) -> Iterator[Node]:
    if isinstance(expression, Node):
        yield expression
    elif isinstance(expression, tuple):
        for argument in expression[1:]:
            yield from leaves_of(argument)


def _parts(expression: Expression | None) -> Iterator[tuple[Any, ...]]:
    """Each call in it, the inner ones first."""
    if isinstance(expression, tuple):
        for argument in expression[1:]:
            yield from _parts(argument)
        yield expression


def text_of(expression: Expression | None, names: dict[Expression, str]) -> str:
    if isinstance(expression, tuple) and expression not in names:
        return f"{expression[0]}({','.join(text_of(argument, names) for argument in expression[1:])})"
    return names[expression] if isinstance(expression, Node | tuple) else repr(expression)


@dataclass(eq=False)
class Region:
    """No node outside it uses one of its nodes before its last, so it can all be done there."""

    domain: Shape
    dim: int | None = None
    steps: dict[Node, Step] = field(default_factory=dict)  # Each after those that it uses.
    forms: dict[Node, Form] = field(default_factory=dict)

    def form_of(self, node: Node, step: Step) -> Form | None:
        """What the node would be in this region. None if it cannot join."""
        forms = [self.forms.get(used) for used in node.all_input_nodes]
        if step.dim is not None and step.domain == self.domain and self.dim in (None, step.dim):
            is_part = any(
                self.steps[used].expression is None for used in node.all_input_nodes if used in self.steps
            )
            return None if "squeezed" in forms and not is_part else "rows" if step.keeps_dim else "squeezed"
        if step.dim is not None or "squeezed" in forms:
            return None
        if "rows" in forms and "whole" not in forms and step.domain == self._rows_shape():
            return "rows"
        return "whole" if step.domain == self.domain else None

    def _rows_shape(self) -> Shape:
        return tuple(1 if d == self.dim else n for d, n in enumerate(self.domain))

    def _reads_an_input(self, node: Node) -> bool:
        """Other than through a fold."""
        step = self.steps.get(node)
        return step is None or (
            step.dim is None and any(map(self._reads_an_input, leaves_of(step.expression)))
        )

    def rename(self, replaced: dict[Node, Node]) -> None:
        """For inputs that other regions have taken out of the graph."""
        for node, step in self.steps.items():
            self.steps[node] = step._replace(
                expression=tree_map_only(Node, lambda x: replaced.get(x, x), step.expression)
            )

    def inputs(self) -> list[Node]:
        leaves = (leaf for step in self.steps.values() for leaf in leaves_of(step.expression))
        return [*dict.fromkeys(leaf for leaf in leaves if leaf not in self.steps)]

    def outputs(self) -> list[Node]:
        return [node for node in self.steps if any(user not in self.steps for user in node.users)]

    def folds(self) -> set[Expression]:
        return {part for step in self.steps.values() for part in _parts(step.expression) if part[0] in FOLDS}

    def kernel(self, contract: dict[str, Any]) -> Kernel:
        names: dict[Expression, str] = {node: f"x{i}" for i, node in enumerate(self.inputs())}
        operands = list(names.values())
        lets: list[str] = []

        def let(value: Expression, expression: Expression) -> None:
            if value not in names:
                lets.append(f"t{len(lets)}={text_of(expression, names)}")
                names[value] = f"t{len(lets) - 1}"

        for node, step in self.steps.items():
            for part, count in Counter(_parts(step.expression)).items():
                if count > 1 or part[0] in FOLDS:
                    let(part, part)
            if step.expression is not None:
                let(node, step.expression)
        outputs = self.outputs()
        for node in outputs:
            # A chain gives one value a row only of what has been folded, and this is the same along its row.
            if self.forms[node] == "rows" and self._reads_an_input(node):
                names[node] = f"max({names[node]})"
        # A value that is not rounded, such as a choice among bf16, still needs its element.
        lets += [f"y{i}={element_of(node)}({names[node]})" for i, node in enumerate(outputs)]
        results = [f"y{i}" for i in range(len(outputs))]
        attributes = {"in": operands, "let": lets, "out": results, "dim": self.dim, **contract}
        return Kernel("fused", attributes, [(element_of(node), self.forms[node]) for node in outputs])


def find_regions(graph: Graph, note: Callable[[list[Node], str], None]) -> list[Region]:
    """In order of their last nodes.

    `note` is told of each known op that cannot be in one.
    """
    regions: dict[Region, None] = {}
    open_homes: dict[Node, Region] = {}

    def close(region: Region) -> None:
        for member in region.steps:
            del open_homes[member]

    for node in graph.nodes:
        if has_effects(node):  # No read may be moved past it.
            open_homes.clear()
        near = [*dict.fromkeys(open_homes[used] for used in node.all_input_nodes if used in open_homes)]
        step = None
        try:
            step = step_of(node) if is_known(node) else None
        except Declined as reason:
            note([node], str(reason))
        if step is None:
            for region in near:
                close(region)
            continue
        home = None
        for region in near:
            is_alike = next(iter(region.steps)).meta.get("custom") == node.meta.get("custom")
            if not is_alike or region.form_of(node, step) is None:
                close(region)
            elif home is None:
                home = region
            elif region.domain == home.domain and len({region.dim, home.dim, step.dim} - {None}) <= 1:
                home.dim = region.dim if home.dim is None else home.dim
                home.steps |= region.steps
                home.forms |= region.forms
                open_homes |= dict.fromkeys(region.steps, home)
                del regions[region]
            else:
                close(region)
        home = home or Region(step.domain)
        home.forms[node] = home.form_of(node, step) or "whole"
        home.steps[node] = step
        home.dim = step.dim if home.dim is None else home.dim
        open_homes[node] = home
        regions.pop(home, None)
        regions[home] = None
    return list(regions)
