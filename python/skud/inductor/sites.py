"""What Inductor's generated code calls. Only under batch_invariant does it fail for want of skud."""

import functools
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import torch

from skud import _native, _plans
from skud._constants import Constant
from skud._errors import BadIndex, Error, from_status
from skud._launches import delegating, flattened, launch_of, problem_text
from skud._library import CPU, LoadedSequence
from skud._profiling import show_in_profiles
from skud._tensors import ELEMENTS, Operand, describe
from skud.inductor.growth import growing
from skud.inductor.kernel import Kernel, values_of
from skud.inductor.program import Call, Program, Weight
from skud.inductor.report import warn_once
from skud.inductor.statement import Statement

_TIMEOUT_S = 30.0
_MOST_SIZES = 4096


def _refused(
    stand_in: Callable[..., None] | None, code: int, message: str, /, *operands: Any, **keywords: Any
) -> None:
    error = from_status(code, message)
    if isinstance(error, BadIndex) or stand_in is None:  # On a GPU, a bad index is of an earlier call.
        raise error
    warn_once(error)
    stand_in(*operands, **keywords)


def _op_of(
    make_launch: Callable[..., _native.Launch],
    stand_in: Callable[..., None] | None,
    problems: Callable[..., list[str]],
) -> _native.Op:
    def prepare(
        operands: tuple[Any, ...], keywords: dict[str, Any], overlaps: bool, _: bool
    ) -> _native.Launch:
        try:
            if overlaps or not all(describe(output).is_dense for output in flattened([keywords["out"]])):
                raise Error("an output is not a row-major tensor of its own")
            launch = make_launch(operands, keywords.get("sizes") or ())
            launch.refused = functools.partial(_refused, stand_in)
            return launch
        except Error as error:
            if stand_in is None:
                raise
            warn_once(error)
            return delegating(stand_in, due=time.monotonic() + _plans.QUIET_S)

    op = _native.Op(prepare, checks=_native.Checks.NONE)
    op.problems = problems
    _plans.ops.add(op)
    return op


def kernel_op(kernel: Kernel, may_stand_in: bool = True) -> _native.Op:
    def make_launch(operands: tuple[Any, ...], _: Sequence[int]) -> _native.Launch:
        return launch_of(kernel.op, list(operands), kernel.attributes, timeout_s=_TIMEOUT_S)[0]

    is_invariant = kernel.attributes.get("batch_invariant") == "true"
    stand_in = kernel.run_in_pytorch if may_stand_in and not is_invariant else None
    return _op_of(
        make_launch, stand_in, lambda inputs, _: [problem_text(kernel.op, inputs, kernel.attributes)]
    )


class _Sequence:
    """A program on the CPU, over some constants."""

    def __init__(self, program: Program, constants: Sequence[Constant]) -> None:
        self.program, self.statement = program, Statement(program, constants)
        self.kernel_ops: dict[str, _native.Op] = {}

    def problems(self, inputs: tuple[Operand, ...], sizes: tuple[int, ...]) -> list[str]:
        return self.statement.stated_for(inputs, sizes).problems

    def make_launch(self, operands: tuple[Any, ...], sizes: Sequence[int]) -> _native.Launch:
        statement = self.statement
        problems, offsets = statement.stated_for(
            tuple(describe(x).anywhere() for x in operands), tuple(sizes)
        )
        held = _plans.get_all(problems, CPU, _TIMEOUT_S)
        plans = [held[problem].loaded for problem in problems]
        launch = _native.Launch()
        launch.owner = sequence = LoadedSequence(statement.layout, plans, offsets)
        launch.plan, launch.is_sequence = sequence.address, True
        launch.due = min(one.due for one in held.values())
        launch.host_workspace_bytes = sequence.workspace_bytes
        show_in_profiles(launch, plans)
        return launch

    def run_apart(self, *operands: Any, out: Any, sizes: Sequence[int] = ()) -> None:
        """Each call is made by itself, so only those that fail are PyTorch's."""

        def run(call: Call, values: list[Any]) -> None:
            key = json.dumps(asdict(call.kernel))
            if key not in self.kernel_ops:
                self.kernel_ops[key] = kernel_op(call.kernel)
            given = [self.statement.constants.get(value, values[value]) for value in call.operands]
            self.kernel_ops[key](*given, out=[values[value] for value in call.outputs])

        with torch.no_grad():
            values = self.program.values(operands, sizes, run)
            for target, value in zip(flattened([out]), self.program.outputs, strict=True):
                target.copy_(values[value])


def over_constants(program: Program, constants: Sequence[Constant]) -> Callable[..., Any]:
    """For a program of one call, since a GPU has no sequences."""
    (call,), bases = program.calls(), program.bases()
    op, sources = kernel_op(call.kernel), [bases[value] for value in call.operands]

    def run(*inputs: Any, out: Any, sizes: object = None) -> None:
        op(*[constants[x.index] if isinstance(x, Weight) else inputs[x] for x in sources], out=out)

    return run


def _site_of(text: str, constants: Sequence[Constant]) -> Callable[..., Any]:
    program = Program.from_text(text)
    if constants and constants[0].operand.gpu != CPU:
        return over_constants(program, constants)
    return growing(program, functools.partial(_op_for, constants=constants)) or _op_for(program, constants)


def _op_for(program: Program, constants: Sequence[Constant]) -> _native.Op:
    kernel = next(program.calls()).kernel
    if program == Program.of(kernel, program.inputs):
        return kernel_op(kernel)
    sequence = _Sequence(program, constants)
    return _op_of(sequence.make_launch, sequence.run_apart, sequence.problems)


@functools.cache
def site(text: str) -> Callable[..., Any]:
    """A function of a program's inputs, `sizes` and `out`, which all calls of an equal one share."""
    return _site_of(text, ())


class Graph:
    """Asks for the plans of all a graph's programs at once, when it is called with new sizes."""

    def __init__(self) -> None:
        self.sizes: set[tuple[int, ...]] = set()

    def is_new(self, *sizes: int) -> bool:
        if sizes in self.sizes:
            return False
        if len(self.sizes) >= _MOST_SIZES:
            self.sizes.clear()
        self.sizes.add(sizes)
        return True

    @staticmethod
    def fetch(gpu: int, *calls: tuple[Any, Sequence[Any], tuple[int, ...]]) -> None:
        """Each has its site, inputs and sizes. An input that is yet to be made is its element and layout."""

        def stated(x: Any) -> Operand:
            return Operand(ELEMENTS[x[0]], *x[1:])._replace(gpu=gpu) if isinstance(x, tuple) else describe(x)

        problems = [
            problem
            for site, inputs, sizes in calls
            if hasattr(site, "problems")
            for problem in site.problems(tuple(stated(x).anywhere() for x in inputs), sizes)
        ]
        _plans.fetch(problems, gpu, _TIMEOUT_S)


class Weights:
    """The constants of a frozen graph. A small tensor carries this through Inductor, and its cache."""

    def __init__(self, constants: list[Constant]) -> None:
        self.constants = constants
        self.site = functools.cache(functools.partial(_site_of, constants=constants))

    def __reduce__(self) -> tuple[Any, ...]:
        with torch.utils._python_dispatch._disable_current_modes():  # Inductor may be tracing.
            return _weights_of, ([*map(values_of, self.constants)],)


def _weights_of(tensors: list[torch.Tensor]) -> Weights:
    return Weights([*map(Constant, tensors)])
