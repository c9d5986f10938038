"""Checks and times one call's configurations, on copies of its arguments."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from skud._library import Json
from skud.autotuning import agreement
from skud.autotuning.agreement import Written
from skud.autotuning.copies import Block, Copies, is_float, snapshot, tensors_in
from skud.autotuning.subject import Arguments, Subject

# Each holds a copy of all that was written.
_MOST_RESULTS = 4

Runner = Callable[[Arguments], contextlib.AbstractContextManager[Callable[[], Any]]]


class CannotTry(Exception):
    """The arguments cannot be copied."""


class DeviceLost(Exception):
    """A trial has ended the CUDA context. Its cause is the trial's error."""


@dataclass(frozen=True)
class Result:
    returned: Any
    arguments: Any
    blocks: list[Written]


def _summary(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[-1][:300]}".encode(errors="replace").decode()


class Trials:
    """Each step gives a StepReport."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._machine = subject, subject.machine
        try:
            self._copies = Copies(*subject.arguments, subject.takes_pointers)
        except Exception as error:
            raise CannotTry(_summary(error)) from error
        self.restore_randomness = self._machine.random_state()
        self._usual_tolerance = agreement.usual_tolerance(self._copies.tensors)
        self._written: set[Block] = set()
        self._has_probed = False
        self._right: Result | None = None
        self._results: dict[int, Result] = {}
        self._votes: list[int] = []

    def _runner(self, name: str) -> Runner:
        return lambda arguments: self._subject.prepare(self._subject.space.find(name), arguments)

    def _run(self, runner: Runner) -> Result:
        for block in self._copies.blocks:
            block.reset()
        arguments = self._copies.arguments()
        self.restore_randomness()
        with runner(arguments) as launch:
            returned = launch()
            self._machine.finish(returned)
            blocks = []
            for block in self._copies.blocks:
                start = block.start
                blocks.append(Written(snapshot(block.now) if block.has_changed() else start, start))
                if blocks[-1].now is not start:
                    self._written.add(block)
            if self._subject.takes_pointers:
                given = self._copies.written() if returned is None and self._subject.reference else returned
                return Result(snapshot(given), None, blocks)
            return Result(snapshot(returned), arguments, blocks)

    def _compare(self, got: Any, want: Any) -> tuple[bool, float]:
        return agreement.compare(got, want, self._subject.options.tolerance, self._usual_tolerance)

    def _poison_outputs(self, runner: Runner) -> None:
        """An output often holds the last call's result, which would hide a configuration that skips some.

        So each block that is written, and that makes no difference to the result, gets other values.
        """
        usual = self._run(runner)
        outputs = []
        for place, block in enumerate(self._copies.blocks):
            if not is_float(block.now):
                continue
            block.poison()
            with contextlib.suppress(Exception):
                probe = self._run(runner)
                now, before = probe.blocks[place].now, probe.blocks[place].before
                if now is not before:
                    skipped = now == before
                    now[skipped] = block.original[skipped]
                    if self._compare(probe.blocks, usual.blocks)[0]:
                        outputs.append(block)
            block.cure()
        for block in outputs:
            block.poison()
        self._has_probed = True

    def _against_reference(self, result: Result, reference: Callable[[Arguments], Any]) -> Json:
        if self._right is None:
            self._right = self._run(lambda arguments: contextlib.nullcontext(lambda: reference(arguments)))
        right = self._right
        if not self._subject.takes_pointers:
            agrees, error = self._compare(result, right)
        elif any(block.now is not block.before for block in right.blocks):
            agrees, error = self._compare(result.blocks, right.blocks)
        else:  # It has returned what the kernel writes.
            agrees, error = self._compare(result.returned, tensors_in(right.returned))
        if agrees:
            return {"outcome": "OUTCOME_TIMED", "error": error}
        return {"outcome": "OUTCOME_WRONG", "error": error, "detail": "its result is unlike the reference's"}

    def _against_others(self, result: Result) -> Json:
        least = math.inf if self._results else 0
        for number, other in self._results.items():
            agrees, error = self._compare(result, other)
            if agrees:
                self._votes[number] += 1
                return {"outcome": "OUTCOME_TIMED", "result": number, "error": error}
            least = min(least, error)
        if len(self._results) == _MOST_RESULTS:
            del self._results[min(list(self._results)[1:], key=self._votes.__getitem__)]
        self._results[len(self._votes)] = result
        self._votes.append(1)
        return {"outcome": "OUTCOME_TIMED", "result": len(self._votes) - 1, "error": least}

    def _failure(self, error: Exception) -> Json:
        try:
            self._machine.finish()
        except Exception:
            raise DeviceLost(_summary(error)) from error
        return {"outcome": "OUTCOME_UNBUILT", "detail": _summary(error)}

    def check(self, name: str) -> Json:
        runner = self._runner(name)
        try:
            if not self._has_probed:
                self._poison_outputs(runner)
            result = self._run(runner)
        except Exception as error:
            return self._failure(error)
        if any(block.is_overrun() for block in self._copies.blocks):
            return {"outcome": "OUTCOME_WRONG", "detail": "it wrote outside a tensor"}
        reference = self._subject.reference
        report = self._against_reference(result, reference) if reference else self._against_others(result)
        return report | {"error": min(report["error"], 1e30)}

    def time(self, name: str) -> Json:
        runner = self._runner(name)

        @contextlib.contextmanager
        def launches() -> Iterator[Callable[[], Any]]:
            for block in self._written:
                block.restore()
            with runner(self._copies.arguments()) as launch:
                yield launch

        def whole_run() -> None:
            with launches() as launch:
                launch()

        own = self._subject.benchmark
        try:
            return {
                "outcome": "OUTCOME_TIMED",
                "time_us": own(whole_run) if own else self._machine.sample_us(launches),
            }
        except Exception as error:
            return self._failure(error)
