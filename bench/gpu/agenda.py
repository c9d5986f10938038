"""Runs steps in order within a time budget, and records each as it ends, so that a later run can resume."""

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


@dataclass(frozen=True)
class Step:
    name: str
    command: str  # For bash.
    usual_s: float  # It is not begun with less time left than this.
    limit_s: float  # After this it has failed.
    after: str = ""  # The step whose files it reads.


class Agenda:
    def __init__(self, folder: Path, budget_s: float, retries: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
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
        for step in steps:
            left_s = self.deadline - time.monotonic() - GRACE_S
            if (
                self.results[step.name] != LEFT
                or left_s < step.usual_s
                or self.results.get(step.after) == LEFT
            ):
                continue
            begun = time.monotonic()
            result = self.attempt(step, min(step.limit_s, left_s))
            self.results[step.name] = LEFT if result == TIMED_OUT and left_s < step.limit_s else result
            print(f"{self.results[step.name]:9} {time.monotonic() - begun:6.1f} s  {step.name}", flush=True)
            self.save()
        self.save()
        return [self.results[step.name] for step in steps]

    def attempt(self, step: Step, limit_s: float) -> str:
        with (self.folder / f"{step.name}.txt").open("w") as log:
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", step.command],
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            return PASSED if process.wait(limit_s) == 0 else FAILED
        except subprocess.TimeoutExpired:
            return TIMED_OUT
        finally:
            end_group(process)

    def save(self) -> None:
        draft = self.record.with_suffix(".new")
        draft.write_text(json.dumps(self.results, indent=1) + "\n")
        draft.replace(self.record)


def end_group(process: "subprocess.Popen[bytes]") -> None:
    """Whatever a step leaves running would spoil the next one's times."""
    try:
        os.killpg(process.pid, signal.SIGKILL)
    except ProcessLookupError:
        pass
    process.wait()
