"""Tunes a Triton GEMM under triton.autotune and under skud.autotune on a GPU, and times the two winners.

Exits with 1 if skud's winners take over 1.03 times as long in geometric mean.
"""

import statistics
import sys
import time
from typing import Any

import torch
import triton
import triton.language as tl

import skud

SHAPES = [(16, 4096, 4096), (256, 4096, 4096), (4096, 4096, 1024)]
CONFIGS = [
    triton.Config({"BM": m, "BN": n, "BK": 64}, num_warps=warps, num_stages=4)
    for m in (16, 64, 128)
    for n in (32, 64, 128)
    for warps in (4, 8)
]


@triton.jit
def gemm(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(0, k, BK):
        terms = first + tl.arange(0, BK)
        left = tl.load(a + rows * k + terms[None, :], rows < m, other=0.0)
        total = tl.dot(left, tl.load(b + terms[:, None] * n + columns), total)
    tl.store(c + rows * n + columns, total.to(tl.float16), rows < m)


def race(m: int, n: int, k: int) -> float:
    a, b, c = (torch.randn(shape, device="cuda").half() for shape in ((m, k), (k, n), (m, n)))

    def launch(kernel: Any, **settings: Any) -> None:
        kernel[lambda meta: (triton.cdiv(m, meta["BM"]), n // meta["BN"])](a, b, c, m, n, k, **settings)

    for config in CONFIGS:  # So that neither pays for compiling.
        launch(gemm, **config.all_kwargs())
    times_ms = []
    for name, autotune in (
        ("triton", triton.autotune),
        ("skud", skud.autotune),
        ("skud again", skud.autotune),
    ):
        kernel: Any = autotune(CONFIGS, ["m", "n", "k"])(gemm)
        start = time.monotonic()
        launch(kernel)
        first_s = time.monotonic() - start
        torch.testing.assert_close(c, a @ b, rtol=1e-2, atol=0.5)
        times_ms.append(triton.testing.do_bench(lambda kernel=kernel: launch(kernel), return_mode="median"))
        print(f"{m}x{n}x{k}  {name:10}  first call {first_s:6.2f} s, then {1e3 * times_ms[-1]:7.1f} us")
    return float(times_ms[1] / times_ms[0])


if __name__ == "__main__":
    sys.exit(statistics.geometric_mean(race(*shape) for shape in SHAPES) > 1.03)
