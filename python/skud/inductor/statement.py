"""The problems of a program, for given inputs. A new length asks for them, so this must be quick."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from skud._constants import Constant
from skud._launches import operand_texts, problem_text
from skud._tensors import ELEMENTS, Operand
from skud.inductor.kernel import dtype_of
from skud.inductor.nodes import element_named
from skud.inductor.program import Call, Program, Step, View, Weight


class StatedCall(NamedTuple):
    problem: str
    constants: list[Constant]
    places: list[tuple[int, int]]  # Each tensor's block, and its offset in bytes.


def operand_of(value: torch.Tensor) -> Operand:
    """For a tensor that has no memory, and whose storage will be aligned."""
    address = int(value.storage_offset()) * value.element_size()
    element = ELEMENTS[element_named(value.dtype)]
    return Operand(element, tuple(map(int, value.shape)), tuple(map(int, value.stride())), address)


def _tensor_of(value: Operand) -> torch.Tensor:
    tensor = torch.empty(0, dtype=dtype_of(value.element.name), device="meta")
    return tensor.as_strided(value.shape, value.strides, value.address // tensor.element_size())


def _results_of(step: Call | View, sources: Sequence[Any], sizes: Sequence[int]) -> list[Any]:
    if isinstance(step, Call):
        shapes = step.kernel.shapes_of([source.shape for source in sources])
        return [Operand.row_major(ELEMENTS[element], shapes[form]) for element, form in step.kernel.outputs]
    if step.op == "getitem":
        return [step.apply(sources[0], sizes)]
    view = step.apply(_tensor_of(sources[0]), sizes)
    return [operand_of(view) if torch.is_tensor(view) else tuple(map(operand_of, view))]


def _kind_of(step: Step) -> str:
    if isinstance(step, Call):
        return repr(step.kernel)
    return repr(replace(step, source=0) if isinstance(step, View) else step)


class Statement:
    """A model's layers repeat each other, so it works each kind of step out once."""

    def __init__(self, program: Program, constants: Sequence[Constant]) -> None:
        self.program, bases = program, program.bases()
        self.constants = {
            i: constants[base.index] for i, base in enumerate(bases) if isinstance(base, Weight)
        }
        arguments = {value: i for i, value in enumerate([*range(program.inputs), *program.outputs])}
        self.arguments = len(arguments)
        self._blocks = [0 if isinstance(x, Weight) else arguments.get(x, len(arguments) + x) for x in bases]
        self._kinds = [*map(_kind_of, program.steps)]
        self._spelled: dict[tuple[str, tuple[int, ...]], list[str]] = {}
        self.calls_for = functools.lru_cache(4)(self._calls_for)

    def _attributes(self, call: Call, kind: str, held: tuple[int, ...]) -> list[str]:
        if (kind, held) not in self._spelled:
            attributes = call.kernel.attributes | {"const": held or None}
            self._spelled[kind, held] = problem_text("", [], attributes).split()
        return self._spelled[kind, held]

    def _calls_for(self, inputs: tuple[Operand, ...], sizes: tuple[int, ...]) -> list[StatedCall]:
        values: list[Any] = [*inputs]
        results: dict[Any, list[Any]] = {}
        problems: dict[Any, str] = {}
        calls = []
        for step, kind in zip(self.program.steps, self._kinds, strict=True):
            if isinstance(step, Weight):
                values.append(self.constants[len(values)].operand)
                continue
            used = step.operands if isinstance(step, Call) else [step.source]
            key = kind, *(values[value] for value in used)
            if (made := results.get(key)) is None:
                made = results[key] = _results_of(step, key[1:], sizes)
            values += made
            if isinstance(step, Call):
                held = tuple(i for i, value in enumerate(used) if value in self.constants)
                if (problem := problems.get((key, held))) is None:
                    words = [
                        step.kernel.op,
                        *operand_texts(step.kernel.op, key[1:]),
                        *self._attributes(step, kind, held),
                    ]
                    problem = problems[key, held] = " ".join(words)
                places = [
                    (self._blocks[x], values[x].address if x >= len(inputs) else 0)
                    for x in used + step.outputs
                ]
                calls.append(StatedCall(problem, [self.constants[used[i]] for i in held], places))
        return calls
