"""Consecutive calls of skud and the views between them, as text that Inductor's code can hold."""

from __future__ import annotations

import functools
import json
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from skud.inductor.kernel import Kernel, dtype_of


def is_wide_image(shape: Sequence[Any]) -> bool:
    """Whether it has channels enough to be worth making channels-last."""
    return len(shape) == 4 and not (str(shape[3]).isdigit() and int(shape[3]) < 8)


@dataclass(frozen=True)
class Call:
    kernel: Kernel
    operands: list[int]
    outputs: list[int]


@dataclass(frozen=True)
class View:
    op: str  # ATen's, with its overload; or "getitem".
    source: int
    arguments: list[Any]  # {"size": i} stands for one of the program's sizes.

    def apply(self, source: Any, sizes: Sequence[Any]) -> Any:
        def filled(argument: Any) -> Any:
            if isinstance(argument, list):
                return [filled(item) for item in argument]
            return sizes[argument["size"]] if isinstance(argument, dict) else argument

        function = operator.getitem if self.op == "getitem" else operator.attrgetter(self.op)(torch.ops.aten)
        return function(source, *filled(self.arguments))


@dataclass(frozen=True)
class Weight:
    """One of the graph's constants."""

    index: int
    shape: list[int]
    element: str


Step = Call | View | Weight


@dataclass
class Program:
    """Its values are numbered: first its inputs, and then what each step gives."""

    inputs: int
    steps: list[Step] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def to_text(self) -> str:
        steps = [asdict(step) for step in self.steps]
        return json.dumps([self.inputs, steps, self.outputs], separators=(",", ":"))

    @staticmethod
    @functools.lru_cache(256)
    def from_text(text: str) -> Program:
        def step_of(fields: dict[str, Any]) -> Step:
            if "kernel" in fields:
                return Call(**fields | {"kernel": Kernel(**fields["kernel"])})
            return View(**fields) if "op" in fields else Weight(**fields)

        inputs, steps, outputs = json.loads(text)
        return Program(inputs, [*map(step_of, steps)], outputs)

    @staticmethod
    def of(kernel: Kernel, operands: int) -> Program:
        outputs = list(range(operands, operands + len(kernel.outputs)))
        return Program(operands, [Call(kernel, list(range(operands)), outputs)], outputs)

    def calls(self) -> Iterator[Call]:
        return (step for step in self.steps if isinstance(step, Call))

    def bases(self) -> list[int | Weight]:
        """For each value, the input or the call's output that it lies in, or the weight that it is."""
        bases: list[int | Weight] = list(range(self.inputs))
        for step in self.steps:
            if isinstance(step, Call):
                bases += step.outputs
            else:
                bases.append(bases[step.source] if isinstance(step, View) else step)
        return bases

    def images(self) -> set[int]:
        """The inputs that are read a pixel at a time, which is quick only if they are channels-last."""
        sliding = (call for call in self.calls() if call.kernel.op.endswith("2d"))
        read = {value for call in sliding for i, value in enumerate(call.operands) if i != 1}
        return {value for value in read if value < self.inputs}

    def values(
        self,
        inputs: Sequence[Any],
        sizes: Sequence[Any],
        run: Callable[[Call, list[Any]], None] | None = None,
    ) -> list[Any]:
        """All of them. They have only shapes and strides, unless `run` writes each call's outputs."""
        values = list(inputs)
        for step in self.steps:
            if isinstance(step, Call):
                values += step.kernel.new_outputs([values[value] for value in step.operands])
                if run is not None:
                    run(step, values)
            elif isinstance(step, View):
                values.append(step.apply(values[step.source], sizes))
            else:
                values.append(inputs[0].new_empty((), dtype=dtype_of(step.element)).expand(step.shape))
        return values
