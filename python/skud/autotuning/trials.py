"""Checks and times one call's configurations, on copies of what it can reach."""

import contextlib
import math
import warnings
from dataclasses import replace
from typing import Any

from skud._library import Json
from skud.autotuning import agreement, clocks
from skud.autotuning.block import Block
from skud.autotuning.logs import Place, follow_settings, leaves_of
from skud.autotuning.runs import REFERENCE, Result, RunFailed, Runs
from skud.autotuning.subject import CannotTry, Subject
from skud.autotuning.tensors import is_float, tensors_in

# Each holds a copy of all that was written.
_MOST_RESULTS = 4
_MOST_PROBES = 32


class DeviceLost(Exception):
    """A trial has ended the CUDA context. Its cause is the trial's error."""


def _summary(error: BaseException) -> str:
    lines = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {lines[-1][:300]}".encode(errors="replace").decode()


def _together(*verdicts: tuple[bool, float]) -> tuple[bool, float]:
    return all(agrees for agrees, _ in verdicts), max(error for _, error in verdicts)


def _runs_of(subject: Subject) -> Runs:
    try:
        return Runs(subject)
    except CannotTry:
        raise
    except Exception as error:
        raise CannotTry(f"its arguments cannot be copied ({_summary(error)})") from error


class Trials:
    """Each step gives a StepReport."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._runs = _runs_of(subject)
        self.restore_randomness = self._runs.restore_randomness
        self._usual_tolerance = agreement.usual_tolerance(self._runs.copies.tensors)
        self._has_probed = False
        self._has_own_output = False  # It returns something, or writes an argument.
        self._places: set[Place] = set()  # That some configuration has changed.
        self._unjudged: set[Place] = set()
        self._accumulators: set[Block] = set()
        self._doubted: set[str] = set()
        self._right: Result | None = None
        self._results: dict[int, Result] = {}
        self._votes: list[int] = []

    def _compare(self, got: Any, want: Any) -> tuple[bool, float]:
        return agreement.compare(got, want, self._subject.options.tolerance, self._usual_tolerance)

    def _compare_own(self, got: Result, want: Result) -> tuple[bool, float]:
        """What they return, and write through their arguments."""
        own = [block for block in got.blocks if block not in self._runs.copies.named]
        return self._compare(
            *((one.returned, one.arguments, [one.blocks[block] for block in own]) for one in (got, want))
        )

    def _compare_named(self, got: Result, want: Result) -> dict[str, tuple[bool, float]]:
        """By name, what they write elsewhere. A cache's tensor is scratch, unless it accumulates."""
        copies = self._runs.copies
        pairs: dict[str, list[Any]] = {}
        scratch = copies.cached - self._accumulators
        has_other = self._has_own_output or not scratch.issuperset(self._runs.written)
        for block in copies.named - (scratch if has_other else set()):
            pairs.setdefault(copies.name_of(block), []).append((got.blocks[block], want.blocks[block]))
        for place in (got.totals.keys() | want.totals.keys()) - self._unjudged:
            totals = [one.totals.get(place) for one in (got, want)]
            first, *other = filter(None, totals)
            if not (follow_settings(first.mentions, other[0].mentions) if other else first.mentions):
                pairs.setdefault(first.name, []).append([one and [one.value] for one in totals])
        return {name: self._compare(*zip(*own, strict=True)) for name, own in pairs.items()}

    def _agree(self, got: Result, want: Result) -> tuple[bool, float]:
        return _together(self._compare_own(got, want), *self._compare_named(got, want).values())

    def _fill_caches(self, name: str) -> None:
        """What they keep, and what their filling has changed, is then copied like the rest."""
        with contextlib.suppress(RunFailed):
            self._settled_result(name)
        self._runs.variables.setups.drop_those_on_trial()
        if (old := self._runs).has_filled_a_cache():
            self.restore_randomness()
            old.close()
            self._runs = _runs_of(self._subject)
            self._runs.empty_caches = old.empty_caches

    def _run_again(self, name: str) -> Result:
        """After a run that has succeeded, and whose flags have been put back."""
        try:
            return self._runs.once(name)
        except RunFailed:
            self._runs.variables.setups.keep_flags_too()
            again = self._runs.once(name)
            self._runs.variables.setups.confirm(stand_alone=True)
            return again

    def _settled_result(self, name: str) -> Result:
        """That of a run which sets nothing up, if the two agree."""
        setups = self._runs.variables.setups
        first = self._runs.once(name)
        if not setups.on_trial and self._places.issuperset(first.totals):
            return first
        with contextlib.suppress(RunFailed):
            again = self._run_again(name)
            if not setups.on_trial or self._agree(again, replace(first, totals=again.totals))[0]:
                setups.confirm(stand_alone=self._agree(again, first)[0])
                return again
        setups.keep_no_more()
        return self._runs.once(name)

    def _note_places(self, name: str, result: Result) -> None:
        """A time judges no configuration. Nor, beside another result, does a table that only some make."""
        new = {place: one for place, one in result.totals.items() if place not in self._places}
        self._places.update(new)
        if self._has_own_output:
            asides = (
                place
                for place, one in new.items()
                if one.is_of_a_library or (one.is_a_table and self._has_probed)
            )
            self._unjudged.update(asides)
        if any(not one.mentions or float in map(type, leaves_of(one.value)) for one in new.values()):
            with clocks.held_up() as read:
                again = self._runs.once(name).totals
            tolerances = (0, 0) if read else (self._subject.options.tolerance, self._usual_tolerance)
            for place, one in new.items():
                if place not in again or not agreement.compare(again[place].value, one.value, *tolerances)[0]:
                    self._unjudged.add(place)

    def _poison_outputs(self, name: str, usual: Result) -> None:
        """An output often holds the last call's result, which would hide a configuration that skips some.

        So each block that is written, and that makes no difference to the result, gets other values.
        """
        floats = [block for block in self._runs.copies.blocks if is_float(block.now)]
        floats.sort(key=self._runs.written.__contains__)
        step = 1 + len(floats) // _MOST_PROBES
        outputs = []
        for group in (floats[first : first + step] for first in range(0, len(floats), step)):
            for block in group:
                block.poison()
            with contextlib.suppress(RunFailed):
                probe = self._runs.once(name)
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
        self._accumulators = self._runs.written.intersection(floats).difference(outputs)

    def _is_own_output(self, result: Result) -> bool:
        named = self._runs.copies.named
        return result.returned is not None or any(
            one.has_changed for block, one in result.blocks.items() if block not in named
        )

    def _against_reference(self, result: Result) -> Json:
        if self._right is None:
            self._right = self._runs.once(REFERENCE)
            self._runs.variables.setups.drop_those_on_trial()
        right = self._right
        # A global that the reference leaves alone is the function's scratch memory, and the other way round.
        blocks = {
            block: result.blocks[block] if block in self._runs.copies.named and not one.has_changed else one
            for block, one in right.blocks.items()
        }
        if not self._subject.takes_pointers:
            is_all = not (self._is_own_output(right) or self._places)
            totals = {place: one for place, one in right.totals.items() if is_all or place in self._places}
            agrees, error = self._agree(result, replace(right, blocks=blocks, totals=result.totals | totals))
        elif any(one.has_changed for one in blocks.values()):
            agrees, error = self._compare(result.blocks, blocks)
        else:  # It has returned what the kernel writes.
            agrees, error = self._compare(result.returned, tensors_in(right.returned))
        if agrees:
            return {"outcome": "OUTCOME_TIMED", "error": error}
        return {"outcome": "OUTCOME_WRONG", "error": error, "detail": "its result is unlike the reference's"}

    def _against_others(self, result: Result) -> Json:
        least = math.inf if self._results else 0
        doubted: set[str] = set()
        for number, other in self._results.items():
            own, named = self._compare_own(result, other), self._compare_named(result, other)
            agrees, error = _together(own, *named.values())
            if agrees:
                self._votes[number] += 1
                return {"outcome": "OUTCOME_TIMED", "result": number, "error": error}
            least = min(least, error)
            if self._has_own_output and own[0]:
                doubted.update(name for name, (is_same, _) in named.items() if not is_same)
        self._doubted |= doubted
        if len(self._results) == _MOST_RESULTS:
            del self._results[min(list(self._results)[1:], key=self._votes.__getitem__)]
        self._results[len(self._votes)] = result
        self._votes.append(1)
        return {"outcome": "OUTCOME_TIMED", "result": len(self._votes) - 1, "error": least}

    def _failure(self, failed: RunFailed) -> Json:
        error = failed.__cause__ or failed
        self._runs.variables.setups.drop_those_on_trial()
        try:
            self._subject.machine.finish()
        except Exception:
            raise DeviceLost(_summary(error)) from error
        return {"outcome": "OUTCOME_UNBUILT", "detail": _summary(error)}

    def _checked_result(self, name: str) -> Result:
        if not self._has_probed and self._runs.copies.reach.caches:
            self._fill_caches(name)
        result = self._settled_result(name)
        self._has_own_output |= self._is_own_output(result)
        self._note_places(name, result)
        if self._has_probed:
            return result
        self._poison_outputs(name, result)
        self._has_probed = True
        return self._runs.once(name)

    def _check(self, name: str) -> Json:
        try:
            result = self._checked_result(name)
        except RunFailed as failed:
            return self._failure(failed)
        if any(block.is_overrun() for block in self._runs.copies.blocks):
            return {"outcome": "OUTCOME_WRONG", "detail": "it wrote outside a tensor"}
        report = self._against_reference(result) if self._subject.reference else self._against_others(result)
        return report | {"error": min(report["error"], 1e30)}

    def check(self, name: str) -> Json:
        try:
            return self._check(name)
        except RunFailed as failed:  # The reference's own error.
            raise failed.__cause__ or failed from None
        except (CannotTry, DeviceLost):
            raise
        except Exception as error:
            raise CannotTry(f"its results cannot be kept or compared ({_summary(error)})") from error

    def time(self, name: str) -> Json:
        try:
            return {"outcome": "OUTCOME_TIMED", "time_us": self._runs.time_us(name)}
        except RunFailed as failed:
            return self._failure(failed)

    def close(self) -> None:
        self._runs.close()
        if names := ", ".join(sorted(self._doubted)):
            warnings.warn(
                f"{self._subject.problem}: skud passed over configurations that differ only in {names}."
                " If that is no result, give a reference that leaves it alone",
                RuntimeWarning,
                stacklevel=1,
            )
