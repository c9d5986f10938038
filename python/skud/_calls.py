"""What the arguments of `skud.ops` and `skud.fused` mean."""

import functools
import re
from collections.abc import Callable
from typing import Any

from skud import _native, _plans
from skud._definitions import definitions
from skud._errors import BadProblem
from skud._launches import check_one_stream, delegating, flattened, is_constant, is_number, launch_of
from skud._library import CPU
from skud._tensors import ELEMENTS, Element, Operand, describe

CONTRACT = frozenset(
    {"math", "deterministic", "bit_stable", "workspace", "backend", "winograd", "batch_invariant"}
)
_OF_EVERY_OP = CONTRACT | {"const", "on_miss"}
attributes_of: dict[str, frozenset[str]] = {}
"""For each op whose other keywords are operands."""
IN_PLACE = {"fill", "write_slice", "index_copy"}

# The elementwise ops of several operands, as chains.
_FORMULAS = {op: f"{op}(a,b)" for op in "add sub mul div pow minimum maximum".split()}
_FORMULAS |= {"clamp": "clamp(a,b,c)", "fma": "a*b+c", "addcmul": "a+{}*b*c", "addcdiv": "a+{}*b/c"}
_FORMULAS |= {"where": "where(a,b,c)"}
_COMPARISONS = {"eq", "ne", "gt", "ge", "lt", "le"}

_users_ops: set[str] = set()


@functools.cache
def _op(name: str, checks: _native.Checks) -> _native.Op:
    attributes = attributes_of[name] | _OF_EVERY_OP if name in attributes_of else None
    op = _native.Op(functools.partial(_prepare, name, checks), attributes, name in IN_PLACE, checks)
    op.name = name
    _plans.ops.add(op)
    return op


def _traced_call(op: _native.Op, /, *args: Any, **kwargs: Any) -> Any:
    """What Dynamo sees in the place of a call."""
    from skud import torch_ops

    return torch_ops.trace(op.name, args, kwargs)


_native.set_traced_call(_traced_call)


def op_named(name: str) -> _native.Op:
    return _op(name, _native.Checks.FULL)


def users_op_named(name: str) -> _native.Op:
    _users_ops.add(name)
    return op_named(name)


def _as_chain(name: str, count: int, element: Element, attributes: dict[str, Any]) -> dict[str, Any]:
    """A number keeps its f32 beside a narrower float, and only a chain mixes the two."""
    if name in _COMPARISONS:  # As in PyTorch, these round it first.
        formula = f"{name}({element.name}(a),{element.name}(b))"
    else:
        value = attributes.pop("value", 1) if "{}" in _FORMULAS[name] else None
        formula = f"{element.name}({_FORMULAS[name].format(f'({float(1 if value is None else value)!r})')})"
    return attributes | {"in": list("abcdefgh"[:count]), "out": formula}


def _number_in_chain(elements: list[Element], number: float) -> Element:
    integers = [element for element in elements if element.name[0] in "iu"]
    if isinstance(number, int) and integers and not any(element.is_float for element in elements):
        return integers[0]
    return ELEMENTS["f64" if ELEMENTS["f64"] in elements else "f32"]


def _declared_elements(name: str, operands: list[Any]) -> list[Element]:
    """Of the operands of a user's op. T is that of the first tensor that is declared so."""
    usage = next((one.usage for one in definitions() if one.name == name), "")
    words = re.findall(r"\w+", re.sub(r"\[.*?\]", " ", usage.partition("->")[0].lower()))
    chosen = [
        describe(x).element
        for x, word in zip(operands, words, strict=False)
        if word == "t" and not is_number(x)
    ]
    return [ELEMENTS.get(word) or (chosen or [ELEMENTS["f32"]])[0] for word in words]


def read_call(
    name: str, args: tuple[Any, ...], attributes: dict[str, Any]
) -> tuple[str, list[Any], dict[str, Any], Callable[[int], Element]]:
    """The op to run, its operands and attributes, and the element of each number among them."""
    named = {}
    if name == "fused" or (name in attributes_of and "then" in attributes):
        known = attributes_of[name] | _OF_EVERY_OP
        named = {key: attributes.pop(key) for key in list(attributes) if key not in known}
        if any(isinstance(value, tuple | list) for value in named.values()):
            raise TypeError(f"{name}: an operand must be a tensor or a number, not a list")
    if name == "fused":
        if not args or not all(isinstance(expression, str) for expression in args):
            raise TypeError("fused takes its expressions first, and then its operands by name")
        operands = list(named.values())
        attributes |= {"in": list(named), "out": args}
    else:
        operands = [*flattened(args), *named.values()]
        attributes |= {"in": list(named)} if named else {}
    elements = [describe(operand).element for operand in operands if not is_number(operand)]
    if name == "where" and operands and not is_number(operands[0]):
        elements = elements[1:] or [ELEMENTS["f32" if any(isinstance(x, float) for x in operands) else "i64"]]
    if not elements:
        raise TypeError(f"{name}: no operand is a tensor")
    if named:
        return name, operands, attributes, lambda i: _number_in_chain(elements, operands[i])
    if name in _users_ops and any(map(is_number, operands)):
        declared = _declared_elements(name, operands)
        return name, operands, attributes, lambda i: declared[i] if i < len(declared) else elements[0]
    is_elementwise = name in _FORMULAS or name in _COMPARISONS
    if is_elementwise and elements[0].is_narrow and len(set(elements)) == 1 and any(map(is_number, operands)):
        return (
            "fused",
            operands,
            _as_chain(name, len(operands), elements[0], attributes),
            lambda _: ELEMENTS["f32"],
        )
    return name, operands, attributes, lambda _: elements[0]


def _check_outputs(name: str, given: list[Any], wanted: list[Operand]) -> None:
    if len(given) != len(wanted):
        raise BadProblem(f"{name}: out has {len(given)} tensors, but there are {len(wanted)} new outputs")
    for tensor, want in zip(given, wanted, strict=True):
        have = describe(tensor)
        if (have.element, have.shape) != (want.element, want.shape):
            raise BadProblem(
                f"{name}: out is {have.element.name} of shape {have.shape}, "
                f"but the result is {want.element.name} of shape {want.shape}"
            )
        if have.gpu != want.gpu:
            raise BadProblem(f"{name}: out is on another device than the operands")
        if have.is_read_only:
            raise BadProblem(f"{name}: out is read-only")


def _through_a_copy(name: str, /, *args: Any, out: Any, **kwargs: Any) -> Any:
    """For an `out` that has strides, or shares memory with an operand."""
    targets = flattened([out])
    for target, result in zip(targets, flattened([op_named(name)(*args, **kwargs)]), strict=True):
        op_named("write_slice")(target, result, starts=[0] * len(describe(target).shape))
    return targets[0] if len(targets) == 1 else tuple(targets)


def _reading_first(name: str, /, dest: Any, *sources: Any, **kwargs: Any) -> Any:
    return op_named(name)(dest, *map(op_named("contiguize"), sources), **kwargs)


def _row_major_first(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """A user's kernel takes no strides."""
    dense = (
        x if is_number(x) or describe(x).is_dense else op_named("contiguize")(x) for x in flattened(args)
    )
    return op_named(name)(*dense, **kwargs)


def _joining_nibbles(x: Any, codes: Any, /, *args: Any, **kwargs: Any) -> Any:
    """No strides can state 4-bit codes whose bytes lie apart."""
    if is_constant(codes):
        raise BadProblem("quantized_linear: make 4-bit codes row-major before you make a constant of them")
    return op_named("quantized_linear")(x, op_named("contiguize")(codes), *args, **kwargs)


def _resolving(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """For PyTorch's tensors that are more than their memory."""
    import torch
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    if torch.jit.is_tracing():
        raise BadProblem(f"{name} cannot be traced by torch.jit; use torch.export")
    if get_proxy_mode() is not None or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
        from skud import torch_ops

        return torch_ops.record(name, args, kwargs)

    def resolved(value: Any, is_written: bool) -> Any:
        if isinstance(value, tuple | list):
            return [resolved(item, is_written) for item in value]
        if not isinstance(value, torch.Tensor):
            return value
        if value.requires_grad and torch.is_grad_enabled():
            raise BadProblem(f"{name} records no gradients; use detach() or torch.no_grad()")
        if forward_ad.unpack_dual(value).tangent is not None:
            raise BadProblem(f"{name} carries no tangents; use detach()")
        if is_written and (value.is_neg() or value.is_conj()):
            raise BadProblem(f"{name} cannot write to a lazy negation or conjugate")
        return value.resolve_neg().resolve_conj()

    return _op(name, _native.Checks.CHECKED)(
        *(resolved(value, i == 0 and name in IN_PLACE) for i, value in enumerate(args)),
        **{key: resolved(value, key == "out") for key, value in kwargs.items()},
    )


def _prepare(
    name: str,
    checks: _native.Checks,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    overlaps: bool,
    is_special: bool,
) -> _native.Launch:
    if is_special:
        return delegating(functools.partial(_resolving, name))
    if name in _users_ops and not all(is_number(x) or describe(x).is_dense for x in flattened(args)):
        return delegating(functools.partial(_row_major_first, name))
    if name == "quantized_linear" and len(args) > 1 and not any(map(is_number, args[:2])):
        codes = describe(args[1])
        if codes.holds_nibbles_for(describe(args[0]).shape) and codes.strides[1] != 1 and codes.shape[1] > 1:
            return delegating(_joining_nibbles)
    attributes = {key: value for key, value in kwargs.items() if value is not None}
    out = attributes.pop("out", None)
    launch, outputs = launch_of(*read_call(name, args, attributes))
    for constant in filter(is_constant, flattened([*args, *kwargs.values()])):
        constant.ops.add(_op(name, checks))
    if out is None:
        return delegating(functools.partial(_reading_first, name)) if overlaps else launch
    given = flattened([out])
    _check_outputs(name, given, outputs)
    if outputs and outputs[0].gpu != CPU:
        operands = [x for x in flattened([*args, *kwargs.values()]) if hasattr(x, "__dlpack__")]
        check_one_stream(name, operands)
    if overlaps or not all(describe(tensor).is_dense for tensor in given):
        return delegating(functools.partial(_through_a_copy, name))
    return launch
