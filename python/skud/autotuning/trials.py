"""Checks and times one call's configurations, on copies of what it can reach."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from skud._library import Json
from skud.autotuning import agreement
from skud.autotuning.agreement import Written
from skud.autotuning.block import Block
from skud.autotuning.copies import Copies
from skud.autotuning.subject import Call, CannotTry, Subject
from skud.autotuning.tensors import is_float, snapshot, tensors_in
from skud.autotuning.totals import Totals, steady_places
from skud.autotuning.watch import Watch

# Each holds a copy of all that was written.
_MOST_RESULTS = 4
_MOST_PROBES = 32
_RUNS_WITH_A_CLOCK = 32

Runner = Callable[[Call], contextlib.AbstractContextManager[Callable[[], Any]]]


class DeviceLost(Exception):
    """A trial has ended the CUDA context. Its cause is the trial's error."""


@dataclass(frozen=True)
class Result:
    returned: Any
    arguments: Any
    blocks: dict[Block, Written]
    rebound: dict[Any, Any]


def _summary(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[-1][:300]}".encode(errors="replace").decode()


class Trials:
    """Each step gives a StepReport."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._machine = subject, subject.machine
        try:
            self._copies = Copies(subject.call, subject.takes_pointers)
            self._watch = Watch(self._copies.reach)
            self._totals = Totals(self._copies)
        except CannotTry:
            raise
        except Exception as error:
            raise CannotTry(f"its arguments cannot be copied ({_summary(error)})") from error
        self.restore_randomness = self._machine.random_state()
        self._usual_tolerance = agreement.usual_tolerance(self._copies.tensors)
        self._written: set[Block] = set()
        self._runs = 0
        self._compared: set[Any] = set()  # The places of totals that are part of a result.
        self._has_probed = False
        self._depends_on_variables = False
        self._right: Result | None = None
        self._results: dict[int, Result] = {}
        self._votes: list[int] = []

    def _runner(self, name: str) -> Runner:
        return lambda call: self._subject.prepare(self._subject.space.find(name), call)

    def _run(self, runner: Runner) -> Result:
        copies = self._copies
        for block in copies.blocks:
            block.reset()
        copies.renew()
        call = copies.call()
        self.restore_randomness()
        self._runs += 1
        with runner(call) as launch:
            returned = launch()
            self._machine.finish(returned)
            blocks, rebound = {}, snapshot(copies.rebound())
            rebound |= {
                place: one for place, one in self._totals.results().items() if place in self._compared
            }
            for block in copies.blocks:
                start = block.start
                blocks[block] = Written(snapshot(block.now) if block.has_changed() else start, start)
                if blocks[block].has_changed:
                    self._written.add(block)
            if self._subject.takes_pointers:
                given = copies.written() if returned is None and self._subject.reference else returned
                return Result(snapshot(given), None, blocks, rebound)
            return Result(snapshot(returned), (call.args, call.kwargs), blocks, rebound)

    def _compare(self, got: Any, want: Any) -> tuple[bool, float]:
        return agreement.compare(got, want, self._subject.options.tolerance, self._usual_tolerance)

    def _probe(self, runner: Runner) -> None:
        usual = self._run(runner)
        if self._totals.results():
            self._choose_totals(runner, has_no_other=usual.returned is None and not self._written)
            usual = self._run(runner)
        self._depends_on_variables = bool(self._copies.reach.changes()) and not self._repeats(runner, usual)
        if not self._depends_on_variables:
            self._poison_outputs(runner, usual)
        self._has_probed = True

    def _choose_totals(self, runner: Runner, has_no_other: bool) -> None:
        """A clock's tick is coarse enough for two runs to agree on a time, which must judge nothing."""
        reads_clock = self._copies.reach.reads_clock
        if reads_clock and not has_no_other:
            return
        totals = self._totals.results()
        for _ in range(_RUNS_WITH_A_CLOCK if reads_clock else 1):
            self._run(runner)
            steady = steady_places(totals, self._totals.results(), with_integers=has_no_other)
            if not (totals := {place: totals[place] for place in steady}):
                break
        self._compared = set(totals)

    def _repeats(self, runner: Runner, usual: Result) -> bool:
        """It does if what it has changed of the caller's is only a log or a cache."""
        before = snapshot(self._copies.reach.new_tensors())
        again = self._run(runner)
        after = self._copies.reach.new_tensors()
        return self._compare((again, {place: after.get(place) for place in before}), (usual, before))[0]

    def _poison_outputs(self, runner: Runner, usual: Result) -> None:
        """An output often holds the last call's result, which would hide a configuration that skips some.

        So each block that is written, and that makes no difference to the result, gets other values.
        """
        floats = [block for block in self._copies.blocks if is_float(block.now)]
        floats.sort(key=self._written.__contains__)
        step = 1 + len(floats) // _MOST_PROBES
        outputs = []
        for group in (floats[first : first + step] for first in range(0, len(floats), step)):
            for block in group:
                block.poison()
            with contextlib.suppress(Exception):
                probe = self._run(runner)
                written = [block for block in group if probe.blocks[block].has_changed]
                for block in written:
                    now = probe.blocks[block].now
                    skipped = now == probe.blocks[block].before
                    now[skipped] = block.original[skipped]
                for block in set(group).difference(written):
                    probe.blocks[block] = usual.blocks[block]
                if written and self._compare(probe.blocks, usual.blocks)[0]:
                    outputs += written
            for block in group:
                block.cure()
        for block in outputs:
            block.poison()

    def _against_reference(self, result: Result, reference: Callable[[Call], Any]) -> Json:
        if self._right is None:
            self._right = self._run(lambda call: contextlib.nullcontext(lambda: reference(call)))
        right = self._right
        # A global that the reference leaves alone is the function's scratch memory.
        blocks = {
            block: result.blocks[block] if block in self._copies.named and not one.has_changed else one
            for block, one in right.blocks.items()
        }
        if not self._subject.takes_pointers:
            agrees, error = self._compare(
                result, replace(right, blocks=blocks, rebound=result.rebound | right.rebound)
            )
        elif any(one.has_changed for one in blocks.values()):
            agrees, error = self._compare(result.blocks, blocks)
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
        report = None if self._has_probed else self._guarded(name, lambda: self._try(runner))
        return report or self._guarded(name, lambda: self._check(runner))

    def _guarded(self, name: str, step: Callable[[], Json]) -> Json:
        self._runs = 0
        report = step()
        self._watch.verify(self._depends_on_variables)
        self._settle(name, self._runs)
        return report

    def _settle(self, name: str, runs: float) -> None:
        settings = self._subject.space.find(name)
        values = list(settings.values()) if isinstance(settings, dict) else []
        self._totals.settle(values, runs, lambda: self._run(self._runner(name)))

    def _try(self, runner: Runner) -> Json:
        """A single run, which shows what else needs copying. It reports only a failure."""
        try:
            self._run(runner)
        except Exception as error:
            return self._failure(error)
        return {}

    def _check(self, runner: Runner) -> Json:
        try:
            if not self._has_probed:
                self._probe(runner)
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
            with runner(self._copies.call()) as launch:
                yield launch

        def whole_run() -> None:
            with launches() as launch:
                launch()

        own = self._subject.benchmark
        try:
            time_us = own(whole_run) if own else self._machine.sample_us(launches)
            report = {"outcome": "OUTCOME_TIMED", "time_us": time_us}
        except Exception as error:
            report = self._failure(error)
        self._settle(name, math.inf)
        return report
