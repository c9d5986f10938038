"""search_by_rpc.py FOLDER [SEEDS]: search_quality.py's cold searches, driven through the Autotune stream.

It needs a daemon. A space that is too large to list is sampled. Exits with 1 if a target is missed.
"""

import csv
import gzip
import math
import random
import secrets
import statistics
import sys
from pathlib import Path
from typing import Any

from search_quality import COUNTS, TARGETS

from skud import _daemon
from skud.autotuning.space import MOST_LISTED


def times_of(space: Path, seed: int) -> dict[str, float]:
    """By configuration, in a random order."""
    with (gzip.open if space.suffix == ".gz" else open)(space, "rt") as lines:
        rows = list(csv.DictReader(lines))
    return {
        ",".join(f"{name}={value}" for name, value in row.items() if name != "time_ms"): float(
            row["time_ms"] or math.inf
        )
        for row in random.Random(seed).sample(rows, min(len(rows), MOST_LISTED))
    }


def search(times: dict[str, float]) -> list[float]:
    """The time of each trial."""
    tried = []

    def reply(response: dict[str, Any]) -> dict[str, Any] | None:
        if response["step"] == "STEP_USE":
            return None
        time_ms = times[response["configuration"]]
        if response["step"] == "STEP_CHECK":
            tried.append(time_ms)
        if time_ms == math.inf:
            return {"report": {"outcome": "OUTCOME_UNBUILT"}}
        return {"report": {"outcome": "OUTCOME_TIMED", "time_us": 1e3 * time_ms}}

    function = {
        "problem": f"replay.f{secrets.token_hex(8)}",  # With a name of its own, it has no warm start.
        "environment": {"kernels": "0" * 64, "compiler": "none"},
        "configurations": list(times),
        "trials": COUNTS[-1],
        "threads": 1,
    }
    _daemon.with_client(lambda client: client.autotune({"function": function}, reply))
    return tried


def main(folder: str, seeds: str = "10") -> bool:
    shares: dict[int, list[float]] = {count: [] for count in COUNTS}
    for space in sorted(Path(folder).glob("*.csv*")):
        for seed in range(int(seeds)):
            times = times_of(space, seed)
            tried = search(times)
            for count, each in shares.items():
                each.append(min(times.values()) / min(tried[:count]))
    for count, each in shares.items():
        print(f"{count:3} trials: {statistics.mean(each):.3f} of the optimum")
    return all(statistics.mean(each) >= TARGETS.get(("cold", count), 0) for count, each in shares.items())


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
