"""The shapes of an op's outputs, for sizes that may be a tracer's symbols.

The daemon has checked the call for one example of those sizes, and its answer is the judge of these.
"""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from skud._definitions import definitions
from skud._launches import flattened

Shape = Sequence[Any]
_Rule = Callable[[list[Shape], dict[str, Any]], Shape]

_LIKE_FIRST = """flip roll contiguize triu tril cast softmax log_softmax rms_norm layer_norm cumsum
    index_add neg abs reciprocal square sqrt rsqrt exp log sin cos tanh floor ceil round erf relu gelu
    gelu_tanh silu sigmoid fill write_slice index_copy"""
_BROADCAST = "clamp fma addcmul addcdiv where add sub mul div pow minimum maximum eq ne gt ge lt le fused"


def _broadcast(shapes: list[Shape], _: dict[str, Any]) -> Shape:
    rank = max(map(len, shapes))
    padded = [[1] * (rank - len(shape)) + [*shape] for shape in shapes]
    return [
        next((n for n in dim if not isinstance(n, int) or n != 1), 1) for dim in zip(*padded, strict=True)
    ]


def _with(shape: Shape, dim: int, extent: Any) -> Shape:
    changed = [*shape]
    changed[dim] = extent
    return changed


def _padded(shapes: list[Shape], attributes: dict[str, Any]) -> Shape:
    shape = [*shapes[0]]
    for i, amount in enumerate(attributes["pad"]):
        shape[-1 - i // 2] += amount
    return shape


def _repeated(shapes: list[Shape], attributes: dict[str, Any]) -> Shape:
    repeats = flattened([attributes["repeats"]])
    return [*map(operator.mul, [1] * (len(repeats) - len(shapes[0])) + [*shapes[0]], repeats)]


def _grid(shapes: list[Shape], attributes: dict[str, Any]) -> Shape:
    shape = [shape[0] if shape else 1 for shape in shapes]
    return shape[1::-1] + shape[2:] if attributes.get("indexing") == "xy" else shape


def _folded(shapes: list[Shape], attributes: dict[str, Any]) -> Shape:
    rank = len(shapes[0])
    dims = flattened([attributes.get("dims", attributes.get("dim", [*range(rank)]))])
    return [n for d, n in enumerate(shapes[0]) if d not in dims and d - rank not in dims]


def _slid(shapes: list[Shape], attributes: dict[str, Any]) -> Shape:
    def pair(name: str, usual: Any) -> list[Any]:
        return (flattened([attributes.get(name, usual)]) * 2)[:2]

    x = shapes[0]
    size = pair("kernel", 0) if "kernel" in attributes else shapes[1][1:3]
    how = pair("stride", attributes.get("kernel", 1)), pair("padding", 0), pair("dilation", 1)
    sides = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in zip(x[1:3], size, *how, strict=True)]
    return [x[0], *sides, x[3] if "kernel" in attributes else shapes[1][0]]


def _attended(shapes: list[Shape], attributes: dict[str, Any]) -> Shape:
    batch, heads, queries, _ = shapes[0]
    return [
        batch,
        *([queries, heads] if attributes.get("order") == "blhe" else [heads, queries]),
        shapes[2][3],
    ]


_RULES: dict[str, _Rule] = {
    _LIKE_FIRST: lambda s, _: s[0],
    _BROADCAST: _broadcast,
    "pad": _padded,
    "concat": lambda s, a: _with(s[0], a["dim"], sum(shape[a["dim"]] for shape in s)),
    "permute": lambda s, a: [s[0][d] for d in flattened([a["dims"]])],
    "repeat": _repeated,
    "meshgrid": _grid,
    "glu reglu swiglu geglu": lambda s, a: _with(s[0], a.get("dim", -1), s[0][a.get("dim", -1)] // 2),
    "sum mean max min argmax argmin logsumexp": _folded,
    "gather": lambda s, _: s[1],
    "index_select": lambda s, a: _with(s[0], a["dim"], s[1][0] if s[1] else 1),
    "embedding": lambda s, _: [*s[1], *s[0][1:]],
    "gemm": lambda s, _: [*_broadcast([s[0][:-2], s[1][:-2]], {}), s[0][-2], s[1][-1]],
    "quantized_linear": lambda s, _: [*s[0][:-1], s[1][0]],
    "conv2d max_pool2d avg_pool2d": _slid,
    "attention": _attended,
}
BUILT_IN = {name: rule for names, rule in _RULES.items() for name in names.split()}

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def _value_of(node: Any, symbols: dict[str, Any]) -> Any:
    """Raises KeyError for more than plain arithmetic."""
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value_of(node.left, symbols), _value_of(node.right, symbols))
    return node.value if isinstance(node, ast.Constant) else symbols[getattr(node, "id", "")]


def _from_signature(usage: str, shapes: list[Shape]) -> list[Shape]:
    """Of a user's op, such as "f32[H,W] f32[K] -> f32[H,W-K+1]"."""
    operands, outputs = (
        [ast.parse(f"[{extents}]", mode="eval").body for extents in re.findall(r"\w+\s*(?:\[(.*?)\])?", side)]
        for side in usage.split("->")
    )
    symbols = {
        stated.id: extent
        for operand, shape in zip(operands, shapes, strict=True)
        for stated, extent in zip(getattr(operand, "elts", []), shape, strict=True)
        if isinstance(stated, ast.Name)
    }
    return [[_value_of(stated, symbols) for stated in getattr(output, "elts", [])] for output in outputs]


def shapes_of(
    name: str, args: Sequence[Any], keywords: dict[str, Any], examples: Sequence[Shape]
) -> list[Shape] | None:
    """None if it cannot tell."""
    operands = [x for x in keywords.values() if hasattr(x, "shape")] if name == "fused" else flattened(args)
    shapes = [tuple(getattr(x, "shape", ())) for x in operands]
    if name not in BUILT_IN:
        try:
            return _from_signature(next(one.usage for one in definitions() if one.name == name), [*shapes])
        except (KeyError, ValueError, SyntaxError):
            return None
    shape = BUILT_IN[name]([*shapes], keywords)
    if name != "fused":
        return [shape] * len(examples)
    # A fold leaves 1 of its dim.
    return [[n if example != 1 else 1 for n, example in zip(shape, one, strict=True)] for one in examples]
