"""Runs steps in order within a time budget, and records each as it ends, so that a later run can resume."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

PASSED, FAILED, TIMED_OUT, LEFT = "passed", "failed", "timed out", "left"
GRACE_S = 5
GLANCE_S = 0.02


@dataclass(frozen=True)
class Step:
    name: str
    command: str  # For bash.
    usual_s: float  # It is not begun with less time left than this.
    limit_s: float  # After this it has failed.
    after: str = ""  # The step whose files it reads.
    shares: bool = False  # It times nothing, so it may run beside its neighbours that share too.


class Attempt:
    def __init__(self, step: Step, folder: Path, left_s: float) -> None:
        self.step, self.left_s, self.begun = step, left_s, time.monotonic()
        with (folder / f"{step.name}.txt").open("w") as log:
            self.process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", step.command],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def seconds(self) -> float:
        return time.monotonic() - self.begun

    def result(self) -> str | None:
        """None while it may go on."""
        if (status := self.process.poll()) is not None:
            return FAILED if status else PASSED
        if self.seconds() > self.step.limit_s:
            return TIMED_OUT
        return LEFT if self.seconds() > self.left_s else None

    def end(self) -> None:
        """Whatever a step leaves running would spoil the next one's times."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Agenda:
    def __init__(self, folder: Path, budget_s: float, retries: bool, jobs: int = 1) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.jobs = folder, jobs
        self.deadline = time.monotonic() + budget_s
        self.record = folder / "results.json"
        known = json.loads(self.record.read_text()) if self.record.exists() else {}
        self.results: dict[str, str] = {
            name: LEFT if retries and result != PASSED else result for name, result in known.items()
        }

    def run(self, steps: Iterable[Step]) -> list[str]:
        """Gives each step's result."""
        steps = list(steps)
        self.results = {step.name: LEFT for step in steps} | self.results
        for shares, group in itertools.groupby(steps, lambda step: step.shares):
            waiting = [step for step in group if self.results[step.name] == LEFT]
            self.run_at_once(waiting, self.jobs if shares else 1)
        self.save()
        return [self.results[step.name] for step in steps]

    def run_at_once(self, waiting: list[Step], jobs: int) -> None:
        running: dict[str, Attempt] = {}
        try:
            while waiting or running:
                for step in list(waiting):
                    if len(running) < jobs and step.after not in running:
                        waiting.remove(step)
                        left_s = self.deadline - time.monotonic() - GRACE_S
                        if left_s >= step.usual_s and self.results.get(step.after) != LEFT:
                            running[step.name] = Attempt(step, self.folder, left_s)
                time.sleep(GLANCE_S)
                for name, attempt in list(running.items()):
                    if result := attempt.result():
                        running.pop(name).end()
                        self.results[name] = result
                        print(f"{result:9} {attempt.seconds():6.1f} s  {name}", flush=True)
                        self.save()
        finally:
            for attempt in running.values():
                attempt.end()

    def save(self) -> None:
        draft = self.record.with_suffix(".new")
        draft.write_text(json.dumps(self.results, indent=1) + "\n")
        draft.replace(self.record)
