"""The cost of a call from Python whose plan is loaded, on tiny tensors. Exits with 1 if one takes 3 µs."""

import statistics
import sys
import timeit

import numpy
import torch

import skud

TARGET_US = 3
CALLS, ROUNDS = 2000, 51
STATEMENTS = [
    "ops.add(array, array)",
    "ops.add(x, x)",
    "ops.add(x, x, out=y)",
    "ops.mul(x, 0.5)",
    "ops.permute(x, dims=(1, 0))",
    "skud.fused('x * y + x', x=x, y=y)",
    "torch.add(x, x)",
]

scope = {"skud": skud, "ops": skud.ops, "torch": torch, "array": numpy.ones((4, 16), "f4")}
scope |= {"x": torch.ones(4, 16), "y": torch.ones(4, 16)}
timers = {statement: timeit.Timer(statement, globals=scope) for statement in STATEMENTS}
for timer in timers.values():
    timer.timeit(1)
skud.wait()
rounds = [{statement: timer.timeit(CALLS) for statement, timer in timers.items()} for _ in range(ROUNDS)]
times = {statement: 1e6 / CALLS * statistics.median(r[statement] for r in rounds) for statement in STATEMENTS}
for statement, time_us in times.items():
    print(f"{time_us:5.2f} µs  {statement}")
sys.exit(
    any(time_us >= TARGET_US for statement, time_us in times.items() if not statement.startswith("torch"))
)
