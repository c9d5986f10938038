"""search_quality.py FOLDER [SEEDS]: how near the optimum the search comes, and what it costs.

FOLDER holds KERNEL-DEVICE.csv or .csv.gz files, as search_replay reads them. A warm start is from the
kernel's next device. Exits with 1 if a target is missed.
"""

import csv
import gzip
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path

REPLAY = Path(__file__).parents[1] / "build/bin/search_replay"
COUNTS = [25, 50, 100, 200]
TARGETS = {("cold", 25): 0.87, ("cold", 50): 0.94, ("cold", 100): 0.97, ("warm", 25): 0.95}
TARGET_MS = 5


def times_of(space: Path) -> list[float]:
    with (gzip.open if space.suffix == ".gz" else open)(space, "rt") as lines:
        return [float(row["time_ms"] or math.inf) for row in csv.DictReader(lines)]


def replay(*words: object) -> tuple[list[int], float]:
    """The rows that were tried, and the seconds that it took."""
    began = time.perf_counter()
    rows = subprocess.check_output([REPLAY, *map(str, words)], text=True).split()
    return [*map(int, rows)], time.perf_counter() - began


def main(folder: str, seeds: str = "10") -> bool:
    spaces = sorted(Path(folder).glob("*.csv*"))
    shares: dict[tuple[str, int], list[float]] = {}
    costs_ms = []
    for space in spaces:
        times = times_of(space)
        kin = [other for other in spaces if other.name.partition("-")[0] == space.name.partition("-")[0]]
        starts: dict[str, list[Path]] = {"cold": []}
        starts |= {"warm": [kin[(kin.index(space) + 1) % len(kin)]]} if len(kin) > 1 else {}
        reading_s = replay(space, 0, 0)[1]
        for seed in range(int(seeds)):
            for start, donor in starts.items():
                rows, seconds = replay(space, COUNTS[-1], seed, *donor)
                if not donor:
                    costs_ms.append(1e3 * (seconds - reading_s) / len(rows))
                for count in COUNTS:
                    shares.setdefault((start, count), []).append(
                        min(times) / min(times[r] for r in rows[:count])
                    )
    means = {case: statistics.mean(each) for case, each in shares.items()}
    for (start, count), mean in means.items():
        print(f"{start}, {count:3} trials: {mean:.3f} of the optimum")
    print(
        f"a trial takes {statistics.mean(costs_ms):.2f} ms, and {max(costs_ms):.2f} ms in the slowest search"
    )
    return max(costs_ms) < TARGET_MS and all(means.get(case, 1) >= least for case, least in TARGETS.items())


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
