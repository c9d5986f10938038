"""What Inductor's generated code calls. Only under batch_invariant does it fail for want of skud."""

import functools
import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import torch

from skud import _native, _plans
from skud._constants import Constant
from skud._errors import BadIndex, Error, from_status
from skud._launches import delegating, flattened, launch_of, plan_of
from skud._library import LoadedSequence
from skud._tensors import ELEMENTS, Operand, describe
from skud.inductor.growth import growing
from skud.inductor.kernel import Kernel
from skud.inductor.nodes import element_named
from skud.inductor.program import Call, Program, Weight
from skud.inductor.report import warn_once

_TIMEOUT_S = 30.0


def _refused(
    stand_in: Callable[..., None] | None, code: int, message: str, /, *operands: Any, **keywords: Any
) -> None:
    error = from_status(code, message)
    if isinstance(error, BadIndex) or stand_in is None:  # On a GPU, a bad index is of an earlier call.
        raise error
    warn_once(error)
    stand_in(*operands, **keywords)


def _op_of(make_launch: Callable[..., _native.Launch], stand_in: Callable[..., None] | None) -> _native.Op:
    def prepare(
        operands: tuple[Any, ...], keywords: dict[str, Any], overlaps: bool, _: bool
    ) -> _native.Launch:
        try:
            if overlaps or not all(describe(output).is_dense for output in flattened([keywords["out"]])):
                raise Error("an output is not a row-major tensor of its own")
            launch = make_launch(operands, keywords.get("sizes", ()))
            launch.refused = functools.partial(_refused, stand_in)
            return launch
        except Error as error:
            if stand_in is None:
                raise
            warn_once(error)
            return delegating(stand_in, due=time.monotonic() + _plans.QUIET_S)

    op = _native.Op(prepare, checks=_native.Checks.NONE)
    _plans.ops.add(op)
    return op


def _kernel_op(kernel: Kernel) -> _native.Op:
    def make_launch(operands: tuple[Any, ...], _: Sequence[int]) -> _native.Launch:
        return launch_of(kernel.op, list(operands), kernel.attributes, timeout_s=_TIMEOUT_S)[0]

    return _op_of(
        make_launch, None if kernel.attributes.get("batch_invariant") == "true" else kernel.run_in_pytorch
    )


def operand_of(value: torch.Tensor) -> Operand:
    """For a tensor that has no memory, and whose storage will be aligned."""
    address = int(value.storage_offset()) * value.element_size()
    element = ELEMENTS[element_named(value.dtype)]
    return Operand(element, tuple(map(int, value.shape)), tuple(map(int, value.stride())), address)


class _Sequence:
    """A program on the CPU, over some constants."""

    def __init__(self, program: Program, constants: Sequence[Constant]) -> None:
        self.program, self.bases = program, program.bases()
        self.constants = {
            i: constants[base.index] for i, base in enumerate(self.bases) if isinstance(base, Weight)
        }
        self.kernel_ops: dict[str, _native.Op] = {}

    def make_launch(self, operands: tuple[Any, ...], sizes: Sequence[int]) -> _native.Launch:
        program = self.program
        shapes = [torch.empty(x.shape, dtype=x.dtype, device="meta") for x in operands]
        values = program.values(shapes, sizes)
        arguments = {value: i for i, value in enumerate([*range(program.inputs), *program.outputs])}

        def stated(value: int) -> Operand:
            if value in self.constants:
                return describe(self.constants[value])
            return describe(operands[value]) if value < program.inputs else operand_of(values[value])

        def place(value: int) -> tuple[int, int]:
            base = self.bases[value]
            if isinstance(base, Weight):
                return 0, 0
            offset = values[value].storage_offset() * values[value].element_size()
            return arguments.get(base, len(arguments) + base), offset

        launch = _native.Launch()
        launch.due, steps = math.inf, []
        for call in program.calls():
            constants = {
                i: self.constants[value] for i, value in enumerate(call.operands) if value in self.constants
            }
            kernel = call.kernel
            plan, due = plan_of(
                kernel.op, [*map(stated, call.operands)], constants, kernel.attributes, _TIMEOUT_S
            )
            steps.append((plan, [*map(place, call.operands + call.outputs)]))
            launch.due = min(launch.due, due)
        launch.owner = sequence = LoadedSequence(len(arguments), steps)
        launch.plan, launch.is_sequence = sequence.address, True
        launch.host_workspace_bytes = sequence.workspace_bytes
        return launch

    def run_apart(self, *operands: Any, out: Any, sizes: Sequence[int] = ()) -> None:
        """Each call is made by itself, so only those that fail are PyTorch's."""

        def run(call: Call, values: list[Any]) -> None:
            key = json.dumps(asdict(call.kernel))
            if key not in self.kernel_ops:
                self.kernel_ops[key] = _kernel_op(call.kernel)
            given = [self.constants.get(value, values[value]) for value in call.operands]
            self.kernel_ops[key](*given, out=[values[value] for value in call.outputs])

        with torch.no_grad():
            values = self.program.values(operands, sizes, run)
            for target, value in zip(flattened([out]), self.program.outputs, strict=True):
                target.copy_(values[value])


def _site_of(text: str, constants: Sequence[Constant]) -> Callable[..., Any]:
    program = Program.from_text(text)
    return growing(program, functools.partial(_op_for, constants=constants)) or _op_for(program, constants)


def _op_for(program: Program, constants: Sequence[Constant]) -> _native.Op:
    kernel = next(program.calls()).kernel
    if program == Program.of(kernel, program.inputs):
        return _kernel_op(kernel)
    sequence = _Sequence(program, constants)
    return _op_of(sequence.make_launch, sequence.run_apart)


@functools.cache
def site(text: str) -> Callable[..., Any]:
    """A function of a program's inputs, `sizes` and `out`, which all calls of an equal one share."""
    return _site_of(text, ())


class Weights:
    """The constants of a frozen graph. A small tensor carries this through Inductor, and its cache."""

    def __init__(self, constants: list[Constant]) -> None:
        self.constants = constants
        self.site = functools.cache(functools.partial(_site_of, constants=constants))
