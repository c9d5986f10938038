"""Turns the first call with some kind of arguments into a launch, which answers all later ones."""

import math
import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from skud import _native, _plans
from skud._errors import BadProblem, from_status
from skud._frameworks import Framework, package_of
from skud._library import CPU
from skud._profiling import show_in_profiles
from skud._tensors import BY_SPELLING, ELEMENTS, Element, Operand, describe

_WORKSPACE_ALIGNMENT = 256


def flattened(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, tuple | list) else [value])]


def is_number(value: object) -> bool:
    return isinstance(value, int | float)


def is_constant(value: object) -> bool:
    return isinstance(value, _native.Constant)


def _attribute(name: str, value: Any) -> str:
    if isinstance(value, tuple | list | range):
        return ",".join(_attribute(name, item) for item in value)
    if isinstance(value, bool):
        return str(int(value)) if name == "value" else str(value).lower()
    if isinstance(value, numbers.Real):
        return str(int(value)) if isinstance(value, numbers.Integral) else repr(float(value))
    text = str(value)
    if name == "to" and not isinstance(value, str):
        spelling = getattr(value, "__name__", text).rpartition(".")[2]
        return BY_SPELLING[spelling].name if spelling in BY_SPELLING else spelling
    if re.search(r"[\w.]\s+[\w.]", text):
        raise BadProblem(f"{name}: an operator or a comma is missing between two words of {text!r}")
    return "".join(text.split())


def operand_texts(op: str, operands: Sequence[Operand]) -> list[str]:
    texts = [*map(str, operands)]
    if op == "quantized_linear" and len(operands) > 1 and all(isinstance(x, Operand) for x in operands[:2]):
        texts[1] = operands[1].as_nibbles() if operands[1].holds_nibbles_for(operands[0].shape) else texts[1]
    return texts


def problem_text(op: str, operands: Sequence[Operand], attributes: dict[str, Any]) -> str:
    stated = [f"{name}={_attribute(name, value)}" for name, value in attributes.items() if value is not None]
    return " ".join([op, *operand_texts(op, operands), *stated])


def delegating(delegate: Callable[..., object], due: float = math.inf) -> _native.Launch:
    launch = _native.Launch()
    launch.delegate, launch.due = delegate, due
    return launch


def _raise(code: int, message: str, /, *args: object, **kwargs: object) -> NoReturn:
    raise from_status(code, message)


def check_one_stream(op: str, tensors: list[Any]) -> None:
    """For tensors on a GPU."""
    if len({package_of(tensor) for tensor in tensors}) > 1:
        raise BadProblem(f"{op}: tensors on a GPU must be of one framework, whose stream it runs on")


def output_of(view: str) -> Operand:
    name, _, shape = view.partition(":")
    return Operand(ELEMENTS[name], tuple(int(n) for n in shape.split("x") if n))


def launch_of(
    op: str,
    operands: list[Any],
    attributes: dict[str, Any],
    number_element: Callable[[int], Element] | None = None,
    timeout_s: float = math.inf,
) -> tuple[_native.Launch, list[Operand]]:
    """Gives the launch, and the new outputs that it writes. `number_element` takes an operand's place."""
    tensors = [operand for operand in operands if not is_number(operand)]
    gpus = {describe(tensor).gpu for tensor in tensors}
    if len(gpus) > 1:
        places = " and ".join("the CPU" if gpu == CPU else f"cuda:{gpu}" for gpu in sorted(gpus))
        raise BadProblem(f"{op}: the operands are on {places}")
    (gpu,) = gpus
    tensors = [tensor for tensor in tensors if not is_constant(tensor)]
    if not tensors:
        raise TypeError(f"{op}: an operand must be a tensor that is no constant, for the result to be like")
    if gpu != CPU:
        check_one_stream(op, tensors)
    framework = Framework(tensors[0])
    stated = [
        Operand(number_element(i)) if number_element and is_number(x) else describe(x)
        for i, x in enumerate(operands)
    ]
    scalars = [
        framework.scalar_maker(s.element) for s, x in zip(stated, operands, strict=True) if is_number(x)
    ]
    constants = {i: x for i, x in enumerate(operands) if is_constant(x)}
    attributes = attributes | {"const": [*constants]} if constants else attributes
    held = _plans.get(problem_text(op, stated, attributes), gpu, timeout_s)
    plan = held.loaded.bound_to([one.held for one in constants.values()]) if constants else held.loaded
    launch = _native.Launch()
    launch.plan, launch.owner, launch.due, launch.scalars = plan.address, plan, held.due, scalars
    launch.refused = _raise
    show_in_profiles(launch, [held.loaded])
    framework.join_stream(launch)
    outputs = []
    for slot, tensor in enumerate(held.loaded.facts["tensors"]):
        if slot >= len(operands):
            outputs.append(output_of(tensor["view"])._replace(gpu=gpu))
        elif tensor["written"] and stated[slot].is_read_only:
            raise BadProblem(f"{op}: it writes operand {slot}, which is read-only")
        elif stated[slot].is_askew and (tensor["written"] or gpu != CPU):
            raise BadProblem(
                f"{op}: operand {slot} does not lie on a multiple of its element's size; copy it first"
            )
    launch.outputs = [
        framework.allocation(output.element, output.shape, is_result=True) for output in outputs
    ]
    if gpu == CPU:
        launch.host_workspace_bytes = plan.workspace_bytes
    elif plan.workspace_bytes:
        launch.workspace = framework.allocation(
            ELEMENTS["u8"], (plan.workspace_bytes + _WORKSPACE_ALIGNMENT,), is_result=False
        )
    return launch, outputs
