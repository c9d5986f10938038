"""A `fused` problem as the PyTorch code that a user would write for it."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from problem import Problem

OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
FOLDS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}

Compute = Callable[[dict[str, Any]], Any]  # From the values of the names.


def widened(x: torch.Tensor) -> torch.Tensor:
    return x.float() if x.is_floating_point() and x.itemsize < 4 else x


class Chain:
    """The expressions become closures beforehand, so that torch.compile traces only their tensor ops."""

    def __init__(self, p: Problem, dtypes: Mapping[str, torch.dtype], functions: Mapping[str, Any]) -> None:
        self.dtypes, self.functions = dtypes, functions
        self.shape = torch.broadcast_shapes(*(operand.shape for operand in p.operands))
        self.dim = int(p.number("dim", -1))
        self.names = p.attributes["in"].split(",")
        self.elements = {name: dtypes[o.element] for name, o in zip(self.names, p.operands, strict=True)}
        call = ast.parse(f"f({p.attributes['out']},{p.attributes.get('let', '')})", mode="eval").body
        assert isinstance(call, ast.Call)
        self.lets = [(str(let.arg), self.compile(let.value)) for let in call.keywords]
        for let in call.keywords:
            if (element := self.element_of(let.value)) is not None:
                self.elements[str(let.arg)] = element
        self.outputs = [(self.compile(node), self.element_of(node)) for node in call.args]

    def __call__(self, *operands: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values: dict[str, Any] = {"inf": math.inf, "": operands[0].device}
        for i, name in enumerate(self.names):
            values[name] = widened(operands[i])
        for name, compute in self.lets:
            values[name] = compute(values)
        return tuple(compute(values).to(dtype=element) for compute, element in self.outputs)

    def element_of(self, node: ast.expr) -> torch.dtype | None:
        if isinstance(node, ast.Call):
            return self.dtypes.get(ast.unparse(node.func))
        return self.elements.get(ast.unparse(node))

    def compile(self, node: ast.expr) -> Compute:
        match node:
            case ast.Constant(value=number):
                return lambda _: number
            case ast.Name(id=name):
                return lambda values: values[name]
            case ast.Call(func=ast.Name(id="iota"), args=[dim]):
                d = ast.literal_eval(dim) % len(self.shape)
                extents = [extent if i == d else 1 for i, extent in enumerate(self.shape)]
                return lambda values: torch.arange(extents[d], device=values[""]).view(extents)
            case ast.UnaryOp(operand=operand):
                return self.applied(operator.neg, [operand])
            case ast.BinOp(left=left, op=op, right=right):
                return self.applied(OPERATORS[type(op)], [left, right])
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return self.applied(self.callee(name), arguments)
        raise ValueError(f"a chain cannot have {ast.unparse(node)}")

    def applied(self, function: Callable[..., Any], arguments: list[ast.expr]) -> Compute:
        parts = [self.compile(argument) for argument in arguments]
        return lambda values: function(*[part(values) for part in parts])

    def callee(self, name: str) -> Any:  # noqa: ANN401
        shape, dim = self.shape, self.dim
        if name in FOLDS:
            return lambda x: FOLDS[name](x.expand(shape), dim, keepdim=True)
        if name == "softmax":
            return lambda x: x.expand(shape).softmax(dim)
        if name not in self.dtypes:
            return self.functions[name] if name in self.functions else getattr(torch, name)
        to = self.dtypes[name]
        limits = None
        if to.itemsize == 1 and to != torch.bool:
            limits = torch.finfo(to) if to.is_floating_point else torch.iinfo(to)
        low, high = (limits.min, limits.max) if limits else (None, None)

        def cast(x: torch.Tensor) -> torch.Tensor:
            rounded = (x.clamp(low, high) if high else x).to(to)
            # A chain that is given f64 stands for the exact one.
            return rounded.double() if x.dtype == torch.float64 and to.is_floating_point else widened(rounded)

        return cast
