"""Finds the elementwise ops after a product that can be applied before its result is stored."""

import math
from dataclasses import dataclass, field
from typing import Any

from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from skud.inductor.cost_model import check_is_stored, may_be_stored
from skud.inductor.invariance import is_invariant
from skud.inductor.nodes import Declined, aten, element_of, has_effects, is_row_major, long_strides, shape_of
from skud.inductor.products import Product
from skud.inductor.regions import leaves_of, text_of
from skud.inductor.rounding import NARROW
from skud.inductor.steps import Expression, Step, is_known, step_of

_MOST_STEPS, _MOST_INPUTS = 32, 12


def _normal_form(expression: Expression | str | None, steps: dict[Node, Step], element: str) -> Any:
    """Equal for expressions that differ only in their order, and in ways that the element cannot show."""
    if isinstance(expression, Node):
        return _normal_form(steps[expression].expression, steps, element) if expression in steps else "x"
    if isinstance(expression, float):
        return float(f"{expression:.{15 if element == 'f64' else 7}g}")
    if not isinstance(expression, tuple):
        return expression
    name, *arguments = expression
    forms = [_normal_form(argument, steps, element) for argument in arguments]
    if name == element or (name == "f32" and element != "f64"):
        return forms[0]
    if name in ("add", "mul"):
        nested = (form[1:] if isinstance(form, tuple) and form[0] == name else [form] for form in forms)
        forms = sorted((term for terms in nested for term in terms), key=repr)
    return (name, *forms)


_CUBIC = ("mul", math.sqrt(2 / math.pi), ("add", "x", ("mul", 0.044715, "x", "x", "x")))
_GELU = ("mul", 0.5, "x", ("add", 1.0, ("erf", ("mul", "x", math.sqrt(0.5)))))
_NAMED = [
    (("relu", "x"), "bias_relu"),
    (("mul", "x", ("sigmoid", "x")), "bias_silu"),
    (("div", "x", ("add", 1.0, ("exp", ("neg", "x")))), "bias_silu"),
    (("mul", 0.5, "x", ("add", 1.0, ("tanh", _CUBIC))), "bias_gelu"),
]


@dataclass
class Epilogue:
    product: Product
    steps: dict[Node, Step] = field(default_factory=dict)  # A reshape's expression is its source.

    @property
    def last(self) -> Node:
        return next(reversed(self.steps), self.product.node)

    def inputs(self) -> list[Node]:
        leaves = (leaf for step in self.steps.values() for leaf in leaves_of(step.expression))
        return [*dict.fromkeys(x for x in leaves if x not in self.steps and x is not self.product.node)]

    def _is(self, expression: Expression) -> bool:
        element = element_of(self.product.node)
        return bool(_normal_form(self.last, self.steps, element) == _normal_form(expression, {}, element))

    def name(self) -> str | None:
        """As `epilogue=` has it, if it is a GEMM's and has one."""
        if self.product.window or self.product.factors or self.inputs() or is_invariant(self.product.node):
            return None
        if self.product.bias is None or not self.steps:
            return None if self.steps else "identity" if self.product.bias is None else "bias"
        return next((name for known, name in _NAMED if self._is(known)), None)

    def attributes(self) -> dict[str, Any]:
        """Over the bias, if any, and then the inputs."""
        if name := self.name():
            return {} if name == "identity" else {"epilogue": name}
        node, has_bias = self.product.node, self.product.bias is not None
        names: dict[Expression, str] = {x: f"x{i}" for i, x in enumerate(self.inputs())}
        operands = ["b"] * has_bias + list(names.values())
        if not operands and not self.steps:
            return {}
        names[node], product = "t0", "add(y,b)" if has_bias else "y"
        # Eager and Inductor both store the product.
        lets = [f"t0={element_of(node)}({product})" if element_of(node) in NARROW else f"t0={product}"]
        steps = self.steps
        # The chain's own takes half the time.
        if steps and not self.inputs() and not is_invariant(node) and self._is(_GELU):
            steps = {self.last: Step(("gelu", node), ())}
        for inner, step in steps.items():
            lets.append(f"t{len(lets)}={text_of(step.expression, names)}")
            names[inner] = f"t{len(lets) - 1}"
        return ({"in": operands} if operands else {}) | {"let": lets, "then": names[self.last]}


def is_vector(node: Node) -> bool:
    return all(n == 1 for n in shape_of(node)[:-1])


def _check_input(node: Node, product: Product, domain: Any) -> None:
    check_is_stored(node, is_inlined=shape_of(node) == domain and len(node.users) == 1)
    if product.window:
        return
    if domain != shape_of(product.node) and shape_of(node) != domain and not is_vector(node):
        raise Declined("it cannot be reshaped as the product is")
    innermost = [stride for _, stride in long_strides(node)[:1]]
    if len(long_strides(node)) > 1 and not any(
        statically_known_true(innermost[0] == step) for step in (0, 1)
    ):
        raise Declined("it is transposed")


def _step_of(node: Node, epilogue: Epilogue) -> Step:
    """Raises Declined."""
    product = epilogue.product
    inside = [used for used in node.all_input_nodes if used in epilogue.steps or used is product.node]
    if node.meta.get("custom") != product.node.meta.get("custom"):
        raise Declined("it is annotated otherwise")
    if node.target is aten.reshape.default and not product.window:
        if shape_of(node)[-1:] != shape_of(product.node)[-1:]:
            raise Declined("it cuts the rows")
        return Step(inside[0], shape_of(node))
    if (
        not is_known(node)
        or (step := step_of(node)).dim is not None
        or any(shape_of(x) != step.domain for x in inside)
    ):
        raise Declined("it is not elementwise")
    for leaf in leaves_of(step.expression):
        if leaf not in inside:
            _check_input(leaf, product, step.domain)
    return step


def epilogues_of(product: Product) -> list[Epilogue]:
    """Each that leaves one value, which skud can store. The longest is first, and the empty one last."""
    found = [Epilogue(product)]
    growing = Epilogue(product)
    waiting = dict.fromkeys(product.node.users)
    between = product.node
    while waiting and len(growing.steps) < _MOST_STEPS:
        node = min(waiting)
        del waiting[node]
        while between is not node and not has_effects(between):  # The product will move down to its end.
            between = between.next
        try:
            if between is not node:
                break
            growing.steps[node] = _step_of(node, growing)
        except Declined:
            break
        is_whole = not waiting and node.target is not aten.reshape.default
        if (
            is_whole
            and element_of(node) == element_of(product.node)
            and len(growing.inputs()) <= _MOST_INPUTS
        ):
            if (product.window or is_row_major(node)) and may_be_stored(node):
                found.insert(0, Epilogue(product, dict(growing.steps)))
        waiting |= dict.fromkeys(node.users)
    return found
