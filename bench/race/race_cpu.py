"""Races skud against PyTorch on the CPU, in one process and on the same threads.

skud is reached through its C interface, so a daemon must be running. Its outputs are checked
before they are timed.

Method: a round calls each entrant once on every operand set. The sets hold 128 MiB in all, and there
are at most 64. The figure is the median of 11 rounds, per call. The floor is the fewest bytes that the
op must move, over the bandwidth of a 128 MiB copy with streaming stores, timed in the same rounds.
"""

from __future__ import annotations

import ctypes
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import oracle
import torch
from entrants import Skud, Tensors, least_bytes, parse_arguments, race_all
from problem import IN_PLACE, Problem
from report import Row

Call = Callable[[], object]
WORKING_BYTES = 128 << 20
WARM_UP_ROUNDS, ROUNDS = 2, 11


def keep_freed_memory() -> None:
    """Otherwise PyTorch, which allocates its outputs, would pay for page faults that skud does not."""
    trim_threshold, mmap_max = -1, -4  # As <malloc.h> numbers them.
    libc = ctypes.CDLL(None)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, 2**31 - 1)


def streaming_copy(folder: str) -> Call:
    """The yardstick, which shares no code with skud."""
    library, source = Path(folder, "copy.so"), Path(__file__).with_name("streaming_copy.c")
    subprocess.run(
        ["cc", "-O2", "-march=native", "-fopenmp", "-shared", "-fPIC", source, "-o", library], check=True
    )
    copy = ctypes.CDLL(str(library)).streaming_copy
    copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]
    to, origin = torch.ones(2, WORKING_BYTES, dtype=torch.uint8)
    return lambda: copy(to.data_ptr(), origin.data_ptr(), WORKING_BYTES)


def seconds(calls: list[Call]) -> float:
    began = time.perf_counter()
    kept = [call() for call in calls]  # So that each call has an output of its own.
    return (time.perf_counter() - began) / len(kept)


def microseconds(entrants: dict[str, list[Call]]) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(WARM_UP_ROUNDS + ROUNDS):
        for name, calls in entrants.items():
            samples[name].append(1e6 * seconds(calls))
    return {name: statistics.median(times[WARM_UP_ROUNDS:]) for name, times in samples.items()}


def race(p: Problem, skud: Skud, copy: Call) -> Row:
    def operands() -> Tensors:
        return [oracle.view(oracle.random_storage(p, i, "cpu"), o) for i, o in enumerate(p.operands)]

    # skud goes first, so that an in-place op's answer is not already in its operand.
    eager, sets = oracle.function(p), [operands()]
    want = oracle.exact(p, sets[0])
    moved = least_bytes(p, want)
    sets += [operands() for _ in range(min(64, math.ceil(WORKING_BYTES / moved)) - 1)]
    began = time.perf_counter()
    plan = skud.plan(p, on_cpu=True)
    skud_ready_s = time.perf_counter() - began
    full = [s + ([] if p.op in IN_PLACE else [torch.zeros_like(t) for t in want]) for s in sets]
    launches: list[Call] = [skud.bind(plan, tensors) for tensors in full]
    launches[0]()
    results = full[0][len(p.operands) :] or full[0][:1]
    right = all(oracle.agrees(p, got, wanted) for got, wanted in zip(results, want, strict=True))

    torch.compiler.reset()
    compiled = torch.compile(eager, mode="max-autotune", dynamic=False)
    compile_ready_s = seconds([partial(compiled, *sets[0])])
    times = microseconds(
        {
            "eager_us": [partial(eager, *s) for s in sets],
            "compile_us": [partial(compiled, *s) for s in sets],
            "skud_us": launches,
            "floor_us": [copy],
        }
    )
    times["floor_us"] *= moved / (2 * WORKING_BYTES)
    row = Row(
        str(p), skud.variant(plan), right, **times, compile_ready_s=compile_ready_s, skud_ready_s=skud_ready_s
    )
    skud.lib.skud_plan_free(plan)
    return row


def describe_hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    cpu = f"{fields.get('model name')} (family {fields.get('cpu family')}, model {fields.get('model')})"
    isa = torch.backends.cpu.get_cpu_capability()
    return f"{cpu}, {isa}, {torch.get_num_threads()} threads, PyTorch {torch.__version__.split('+')[0]}"


def main() -> int:
    args = parse_arguments(__doc__)
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        # The compiler's own start-up is not charged to the first problem.
        torch.compile(torch.asinh)(torch.ones(8))
        skud, copy = Skud(args.lib), streaming_copy(folder)
        return race_all(args, "cpu", describe_hardware(), lambda problem: race(problem, skud, copy))


if __name__ == "__main__":
    sys.exit(main())
