"""What serving costs beyond the kernels, for MiniLM's shape under freezing with dynamic lengths.

It measures a new length of known keys, the p99 of a busy server beside tuning that no one waits for, and the
races that follow skud.wait() on a busy host. Start its daemon with --retry-delay 1. Exits with 1 on a miss.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from report import print_figures

import skud
from skud import _daemon, _library

CONFIG = transformers.BertConfig(
    num_hidden_layers=6, hidden_size=384, intermediate_size=1536, use_cache=False
)
ROUNDS, REQUESTS = 8, 300

trips: list[float] = []  # The milliseconds of each request for plans.
_backlog = (f"gemm f32:128x{k} f32:{k}x1024" for k in itertools.count(512, 16))


def count_trips(name: str) -> None:
    real = getattr(_library.Client, name)

    def timed(*args: Any) -> Any:
        began = time.perf_counter()
        result = real(*args)
        trips.append(1000 * (time.perf_counter() - began))
        return result

    setattr(_library.Client, name, timed)


def milliseconds(forward: Any, length: int) -> float:
    tokens = torch.ones(1, length, dtype=torch.long)
    began = time.perf_counter()
    forward(tokens)
    return 1000 * (time.perf_counter() - began)


def races() -> int:
    return int(_daemon.ask("GetStatus", {})["tunings_finished"])


def queue_tunings() -> None:
    for problem in itertools.islice(_backlog, 8):
        skud.plan(problem)


def cancel_tunings() -> None:
    for job in [job for page in _daemon.stream("ListJobs", {}) for job in page["jobs"]]:
        if job["state"] != "JOB_STATE_CANCELLED":
            _daemon.ask("CancelJob", {"id": job["id"]})


def new_lengths(forward: Any, lengths: range) -> Iterator[tuple[float, int, float]]:
    """For each: the milliseconds that its first call adds, its round trips, and their milliseconds."""
    for length in lengths:
        time.sleep(0.05)
        milliseconds(forward, 32)
        trips.clear()
        first, *later = (milliseconds(forward, length) for _ in range(4))
        yield first - statistics.median(later), len(trips), sum(trips)


def p99(forward: Any, load: float) -> float:
    """Of requests that keep the server busy for that share of its time."""
    times = []
    for _ in range(REQUESTS):
        times.append(milliseconds(forward, 32))
        time.sleep(times[-1] / 1000 * (1 / load - 1))
    return statistics.quantiles(times, n=100)[-1]


@torch.no_grad()
def main() -> int:
    model = transformers.BertModel(CONFIG).eval()
    forward = torch.compile(model, backend="skud", dynamic=True, options={"freezing": True})
    for length in (32, 33, 34, 36, 40, 48, 64):
        milliseconds(forward, length)
    skud.wait()
    before = races()
    for _ in range(ROUNDS):
        p99(forward, 1)
    figures = [("no race follows wait() on a busy host", float(races() == before), 1.0)]

    count_trips("load")
    count_trips("load_all")
    for name, lengths in (("idle", range(41, 64, 4)), ("while tuning", range(43, 64, 4))):
        if name != "idle":
            queue_tunings()
            time.sleep(1)
        added, counts, waits = zip(*new_lengths(forward, lengths), strict=True)
        print(f"{name}: {statistics.median(added):.2f} ms, its trip {statistics.median(waits):.2f}")
        figures += [
            (f"a new length, {name}: 1 over its round trips", 1 / max(counts), 1),
            (f"a new length, {name}: 2 ms over its cost", 2 / statistics.median(added), 1),
        ]
    for load in (1, 0.5):
        ratios, before = [], races()
        for _ in range(ROUNDS):
            cancel_tunings()
            alone = p99(forward, load)
            queue_tunings()
            ratios.append(alone / p99(forward, load))
        print(f"busy for {load:.0%} of the time: {races() - before} keys were tuned meanwhile")
        figures.append(
            (f"busy for {load:.0%}: p99 alone over p99 beside tuning", statistics.median(ratios), 1 / 1.1)
        )
    return 0 if print_figures(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
