"""The problems of a program, for given inputs. A new length asks for them, so this must be quick."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from skud._constants import Constant
from skud._launches import operand_texts, problem_text
from skud._library import SequenceLayout
from skud._tensors import ELEMENTS, Operand
from skud.inductor.kernel import dtype_of
from skud.inductor.nodes import element_named
from skud.inductor.program import Call, Program, View, Weight


class Stated(NamedTuple):
    problems: list[str]  # Of each call.
    offsets: list[int]  # In bytes, of each call's tensors in turn.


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


def _kind_of(step: Call | View) -> str:
    return repr(step.kernel if isinstance(step, Call) else replace(step, source=0))


def _attributes_of(step: Call | View, held: tuple[int, ...]) -> str:
    """As they follow the operands in a problem."""
    return (
        ""
        if isinstance(step, View)
        else problem_text("", [], step.kernel.attributes | {"const": held or None})
    )


class _Entry(NamedTuple):
    """A step that is no weight. Steps of one `kind` give the same for the same operands."""

    kind: int
    step: Call | View
    used: Callable[[list[int]], Any]
    first: int  # Of the values that it gives.
    end: int
    attributes: str


class Statement:
    """A model's layers repeat each other, so it works each kind of step out once."""

    def __init__(self, program: Program, constants: Sequence[Constant]) -> None:
        self.program, bases = program, program.bases()
        self.constants = {
            i: constants[base.index] for i, base in enumerate(bases) if isinstance(base, Weight)
        }
        arguments = {value: i for i, value in enumerate([*range(program.inputs), *program.outputs])}
        blocks = [0 if isinstance(x, Weight) else arguments.get(x, len(arguments) + x) for x in bases]
        calls = [*program.calls()]
        self.layout = SequenceLayout(
            len(arguments),
            [[self.constants[x].held for x in call.operands if x in self.constants] for call in calls],
            [[blocks[x] for x in call.operands + call.outputs] for call in calls],
        )
        # An input's offset is in its pointer. -1 stands for a value that has none.
        self._placed = [x if x >= program.inputs else -1 for c in calls for x in c.operands + c.outputs]
        self._numbers: dict[Any, int] = {Operand(ELEMENTS["u8"]): 0}
        self._values = [0] * (len(bases) + 1)
        for value, constant in self.constants.items():
            self._values[value] = self._numbers.setdefault(constant.operand, len(self._numbers))
        self._entries = [*self._entries_of(program)]
        self.stated_for = functools.lru_cache(4)(self._stated_for)

    def _entries_of(self, program: Program) -> Iterator[_Entry]:
        kinds: dict[tuple[str, tuple[int, ...]], tuple[int, str]] = {}
        first = program.inputs
        for step in program.steps:
            end = first + (len(step.outputs) if isinstance(step, Call) else 1)
            if not isinstance(step, Weight):
                used = step.operands if isinstance(step, Call) else [step.source]
                held = tuple(i for i, value in enumerate(used) if value in self.constants)
                if (name := (_kind_of(step), held)) not in kinds:
                    kinds[name] = len(kinds), _attributes_of(step, held)
                kind, attributes = kinds[name]
                yield _Entry(kind, step, operator.itemgetter(*used, -1), first, end, attributes)
            first = end

    def _stated_for(self, inputs: tuple[Operand, ...], sizes: tuple[int, ...]) -> Stated:
        """Each value is the number of its operand, since numbers are quick to look up."""
        numbers, values, operands = dict(self._numbers), list(self._values), list(self._numbers)

        def number_of(operand: Any) -> int:
            number: int = numbers.setdefault(operand, len(operands))
            if number == len(operands):
                operands.append(operand)
            return number

        values[: len(inputs)] = map(number_of, inputs)
        known: dict[Any, tuple[list[int], str | None]] = {}
        problems = []
        for kind, step, used, first, end, attributes in self._entries:
            if (found := known.get(key := (kind, used(values)))) is None:
                sources, problem = [operands[number] for number in key[1][:-1]], None
                if isinstance(step, Call):
                    problem = " ".join([step.kernel.op, *operand_texts(step.kernel.op, sources)]) + attributes
                found = known[key] = [*map(number_of, _results_of(step, sources, sizes))], problem
            values[first:end], problem = found
            if problem:
                problems.append(problem)
        return Stated(problems, [operands[values[x]].address for x in self._placed])
