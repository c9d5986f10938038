"""Turns the first call with some kind of arguments into a launch, which answers all later ones."""

import math
import numbers
import re
from collections.abc import Callable, Iterable
from typing import Any

from skud import _native, _plans
from skud._errors import BadProblem
from skud._library import CPU
from skud._tensors import BY_SPELLING, ELEMENTS, Element, Operand, allocation, describe, scalar_maker

_WORKSPACE_ALIGNMENT = 256


def flattened(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, tuple | list) else [value])]


def is_number(value: object) -> bool:
    return isinstance(value, int | float)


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


def problem_text(op: str, operands: Iterable[Operand], attributes: dict[str, Any]) -> str:
    stated = [f"{name}={_attribute(name, value)}" for name, value in attributes.items() if value is not None]
    return " ".join([op, *map(str, operands), *stated])


def delegating(delegate: Callable[..., object], due: float = math.inf) -> _native.Launch:
    launch = _native.Launch()
    launch.delegate, launch.due = delegate, due
    return launch


def launch_of(
    op: str,
    operands: list[Any],
    attributes: dict[str, Any],
    number_element: Callable[[float], Element] | None = None,
    timeout_s: float = math.inf,
) -> tuple[_native.Launch, list[Operand]]:
    """Gives the launch, and the new outputs that it writes."""
    tensors = [operand for operand in operands if not is_number(operand)]
    like = tensors[0]
    gpus = {describe(tensor).gpu for tensor in tensors}
    if len(gpus) > 1:
        places = " and ".join("the CPU" if gpu == CPU else f"cuda:{gpu}" for gpu in sorted(gpus))
        raise BadProblem(f"{op}: the operands are on {places}")
    (gpu,) = gpus
    stated = [
        Operand(number_element(x)) if number_element and is_number(x) else describe(x) for x in operands
    ]
    scalars = [scalar_maker(like, s.element) for s, x in zip(stated, operands, strict=True) if is_number(x)]
    held = _plans.get(problem_text(op, stated, attributes), gpu, timeout_s)

    launch = _native.Launch()
    launch.plan, launch.owner, launch.due, launch.scalars = (
        held.loaded.address,
        held.loaded,
        held.due,
        scalars,
    )
    facts = held.loaded.facts
    outputs = []
    for slot, tensor in enumerate(facts["tensors"]):
        if slot >= len(operands):
            name, _, shape = tensor["view"].partition(":")
            outputs.append(Operand(ELEMENTS[name], tuple(int(n) for n in shape.split("x") if n), gpu=gpu))
        elif tensor["written"] and stated[slot].is_read_only:
            raise BadProblem(f"{op}: it writes operand {slot}, which is read-only")
        elif stated[slot].is_askew and (tensor["written"] or gpu != CPU):
            raise BadProblem(
                f"{op}: operand {slot} does not lie on a multiple of its element's size; copy it first"
            )
        elif "index_limit" in tensor and gpu == CPU:
            launch.indices = slot, int(tensor["index_limit"])
    launch.outputs = [allocation(like, output.element, output.shape) for output in outputs]
    if workspace_bytes := int(facts["workspace_bytes"]):
        launch.workspace = allocation(like, ELEMENTS["u8"], (workspace_bytes + _WORKSPACE_ALIGNMENT,))
    return launch, outputs
