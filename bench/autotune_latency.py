"""What skud.autotune adds to a call whose key is known. Exits with 1 if that is 2 µs or more."""

import statistics
import sys
import timeit
from typing import Any

import numpy
import torch
import triton

import skud

TARGET_US = 2
CALLS, ROUNDS = 2000, 51


def nothing(x: Any, y: Any, n: int, *, rows: int) -> None:
    pass


class IdleKernel(triton.runtime.KernelInterface):
    """It stands for a kernel of ten arguments, whose launch would drown what is measured."""

    fn, arg_names = staticmethod(nothing), ["a", "b", "c", "d", "m", "n", "k", "s", "t", "u"]

    def run(self, *args: Any, **kwargs: Any) -> None:
        pass


triton.knobs.runtime.interpret = True
configs = [triton.Config({"rows": rows}) for rows in (1, 2)]
scope: dict[str, Any] = {
    "nothing": nothing,
    "tuned": skud.autotune(space={"rows": [1, 2]}, key=["x", "n"])(nothing),
    "idle": IdleKernel(),
    "kernel": skud.autotune(configs, ["m", "n", "k"])(IdleKernel()),
    "tritons": triton.autotune(configs, ["m", "n", "k"], do_bench=lambda *_, **__: [1.0])(IdleKernel()),
    "a": numpy.ones((4, 16), "f4"),
    "x": torch.ones(4, 16),
}
launch = "[(1,)](x, x, x, x, 1, 2, 3, 4, 5, 6"
bare_launch = f"idle{launch}, rows=1, num_warps=4, num_ctas=1, num_stages=3)"
PAIRS = {
    "a function of NumPy's arrays": ("tuned(a, a, 3)", "nothing(a, a, 3, rows=1)"),
    "a function of PyTorch's tensors": ("tuned(x, x, 3)", "nothing(x, x, 3, rows=1)"),
    "a Triton kernel": (f"kernel{launch})", bare_launch),
    "the same under triton.autotune": (f"tritons{launch})", bare_launch),
}
added = []
for name, pair in PAIRS.items():
    tuned, bare = (timeit.Timer(statement, globals=scope) for statement in pair)
    tuned.timeit(1)
    added.append(
        1e6 / CALLS * statistics.median(tuned.timeit(CALLS) - bare.timeit(CALLS) for _ in range(ROUNDS))
    )
    print(f"{added[-1]:5.2f} µs  {name}")
sys.exit(max(added[:-1]) >= TARGET_US)
