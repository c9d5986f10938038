"""`skud.ops` and `skud.fused` as PyTorch's own ops, for `torch.compile` and `torch.export`.

Tracing imports this by itself, and so does `import skud` after PyTorch. An exported program needs it.
"""

import ast
import functools
from typing import Any, NamedTuple

import torch

from skud import _constants, _daemon, _native
from skud._calls import IN_PLACE, op_named, read_call, users_op_named
from skud._errors import BadProblem
from skud._launches import is_number, output_of, problem_text
from skud._shapes import BUILT_IN, shapes_of
from skud._tensors import BY_SPELLING, Operand

_LITERALS, _SEQUENCES = (bool, str), (tuple, list, range)
_PASSED = "SymInt[] integers, float[] floats"


class _Passed(NamedTuple):
    """What a graph passes to the op. The rest of a call is text."""

    tensor: list[Any]
    integer: list[Any]
    real: list[Any]


def _spelled(value: Any, passed: _Passed) -> str:
    """As a Python literal, in which a pair stands for what is passed, and "..." for what cannot be."""
    if value is None or isinstance(value, _LITERALS):
        return repr(value)
    for kind, types, values in [
        ("tensor", torch.Tensor, passed.tensor),
        ("integer", (int, torch.SymInt), passed.integer),
        ("real", (float, torch.SymFloat), passed.real),
    ]:
        if isinstance(value, types):
            values.append(value)
            return f"('{kind}', {len(values) - 1})"
    if isinstance(value, _constants.Constant):
        return f"('constant', '{value.token}')"
    if isinstance(value, torch.dtype):
        return f"('dtype', '{value}')"
    if isinstance(value, _SEQUENCES):
        return "[" + ", ".join([_spelled(item, passed) for item in value]) + "]"
    return "..."


def _call_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[str, _Passed]:
    passed = _Passed([], [], [])
    positional = _spelled(args, passed)
    named = [f"'{key}': {_spelled(x, passed)}" for key, x in kwargs.items() if key != "out" and x is not None]
    return f"('{name}', {positional}, {{{', '.join(named)}}})", passed


_parsed = functools.lru_cache(1024)(ast.literal_eval)


def _arguments_of(call: str, passed: _Passed) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
    """Undoes `_call_of`."""

    def filled(value: Any) -> Any:
        if not isinstance(value, tuple):
            return [*map(filled, value)] if isinstance(value, list) else value
        kind, which = value
        if kind == "dtype":
            return getattr(torch, which.removeprefix("torch."))
        if kind != "constant":
            return getattr(passed, kind)[which]
        if which not in _constants.by_token:
            raise BadProblem("a graph's skud.constant has been freed, or was made in another process")
        return _constants.by_token[which]

    name, args, kwargs = _parsed(call)
    if name not in BUILT_IN:
        users_op_named(name)
    return name, tuple(filled(args)), {key: filled(value) for key, value in kwargs.items()}


def _run(call: str, *passed: list[Any]) -> list[torch.Tensor]:
    name, args, kwargs = _arguments_of(call, _Passed(*passed))
    results = op_named(name)(*args, **kwargs)
    return [*results] if isinstance(results, tuple) else [results]


def _run_in_place(call: str, target: torch.Tensor, tensors: list[Any], *numbers: list[Any]) -> None:
    _run(call, [target, *tensors], *numbers)


def _example_of(size: Any) -> int:
    """Unlike int(), it does not tie the graph to this value."""
    return int(size.node.hint if isinstance(size, torch.SymInt) and size.node.hint is not None else size)


class _StandIn(_native.Constant):
    """A tensor that has no memory, with the sizes that it is being traced at."""

    def __init__(self, tensor: torch.Tensor) -> None:
        super().__init__()
        element = BY_SPELLING[str(tensor.dtype).removeprefix("torch.")]
        self.operand = Operand.row_major(element, [*map(_example_of, tensor.shape)])


def _described(call: str, tensors: list[Any], integers: list[Any], floats: list[Any]) -> list[Operand]:
    """The daemon holds the call against the op's signature, and gives its new outputs."""
    example = _Passed([*map(_StandIn, tensors)], [*map(_example_of, integers)], [*map(float, floats)])
    op, operands, attributes, element_of = read_call(*_arguments_of(call, example))
    stated = [Operand(element_of(i)) if is_number(x) else x.operand for i, x in enumerate(operands)]
    request = {"problem": problem_text(op, stated, attributes), "device": "" if tensors[0].is_cuda else "cpu"}
    return [output_of(one["view"]) for one in _daemon.ask("Describe", request)["tensors"][len(operands) :]]


def _new_outputs(call: str, tensors: list[Any], integers: list[Any], floats: list[Any]) -> list[torch.Tensor]:
    outputs = _described(call, tensors, integers, floats)
    examples = [output.shape for output in outputs]
    shapes = shapes_of(*_arguments_of(call, _Passed(tensors, integers, floats)), examples)
    if shapes is None or [tuple(map(_example_of, shape)) for shape in shapes] != examples:
        for size in [*integers, *(n for tensor in tensors for n in tensor.shape)]:
            int(size)  # The graph is then only for these sizes.
        shapes = [*examples]
    return [
        tensors[0].new_empty(shape, dtype=getattr(torch, output.element.spelling))
        for shape, output in zip(shapes, outputs, strict=True)
    ]


def _check_in_place(call: str, target: torch.Tensor, tensors: list[Any], *numbers: list[Any]) -> None:
    _described(call, [target, *tensors], *numbers)


torch.library.custom_op(
    "skud::op", _run, mutates_args=(), schema=f"(str call, Tensor[] tensors, {_PASSED}) -> Tensor[]"
).register_fake(_new_outputs)
torch.library.custom_op(
    "skud::op_in_place",
    _run_in_place,
    mutates_args=["target"],
    schema=f"(str call, Tensor(a!) target, Tensor[] tensors, {_PASSED}) -> ()",
).register_fake(_check_in_place)


def record(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Makes a call through the registered ops."""
    call, (tensors, integers, floats) = _call_of(name, args, kwargs)
    if "..." in call or not tensors:
        raise TypeError(f"{name}: a traced call takes only PyTorch's tensors, constants, numbers and text")
    if name in IN_PLACE:
        torch.ops.skud.op_in_place(call, tensors[0], tensors[1:], integers, floats)
        return tensors[0]
    results = torch.ops.skud.op(call, tensors, integers, floats)
    out = kwargs.get("out")
    if out is not None:
        targets = [*out] if isinstance(out, _SEQUENCES) else [out]
        if [(x.dtype, x.shape) for x in targets] != [(x.dtype, x.shape) for x in results]:
            raise BadProblem(f"{name}: out does not have the elements and the shapes of the results")
        results = [targets[i].copy_(results[i]) for i in range(len(targets))]
    return results[0] if len(results) == 1 else tuple(results)


@torch._disable_dynamo
def _untraced(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return op_named(name)(*args, **kwargs)


def trace(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For Dynamo. What cannot be recorded, or would be refused, is left to an ordinary call."""
    call, passed = _call_of(name, args, kwargs)
    has_gradients = torch.is_grad_enabled() and any([x.requires_grad for x in passed.tensor])
    if not torch.compiler.is_compiling() or "..." in call or not passed.tensor or has_gradients:
        return _untraced(name, args, kwargs)
    return record(name, args, kwargs)
