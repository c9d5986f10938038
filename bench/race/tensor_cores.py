"""Races skud's tensor-core kernels against cuBLASLt, _weight_int4pack_mm and scaled_dot_product_attention.

The method is race.py's. cuBLASLt's best is skud's winner under backend=cublas, or PyTorch's call of it if
that is faster. It exits with 1 if a result was wrong or a target was missed.
"""

import argparse
import functools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import oracle
import torch
from problem import Operand, Problem, read_workload
from race import capture, copy_bytes_per_us, microseconds
from report import print_figures
from torch.nn import functional

import skud

Run = Callable[[], Any]


@dataclass
class Entry:
    """On one set of operands."""

    ours: Run
    peers: dict[str, Run]
    exact: Run


def operands_of(p: Problem, device: str) -> list[torch.Tensor]:
    def make(at: int, operand: Operand) -> torch.Tensor:
        if operand.element == "u4":
            return torch.randint(16, operand.shape, dtype=torch.uint8, device=device)
        if operand.element in ("i32", "bool"):  # Every key counts, as it does in the bytes.
            value = p.operands[1].shape[2] if operand.element == "i32" else True
            return torch.full(operand.shape, value, dtype=oracle.DTYPES[operand.element], device=device)
        storage = oracle.random_storage(p, at, device)
        return oracle.view(storage / 16 if p.op == "quantized_linear" and at > 1 else storage, operand)

    return [make(at, operand) for at, operand in enumerate(p.operands)]


def gemm(p: Problem, a: torch.Tensor, b: torch.Tensor, *added: torch.Tensor) -> Entry:
    """Its only epilogue is a sum."""
    then: dict[str, Any] = {"then": "y + r", "r": added[0]} if added else {}
    is_invariant = p.attributes.get("batch_invariant") == "true"
    return Entry(
        lambda: skud.ops.gemm(a, b, **then, backend="bespoke", batch_invariant=is_invariant),
        {
            "cuBLASLt": lambda: skud.ops.gemm(a, b, **then, backend="cublas"),
            "torch.mm": lambda: torch.addmm(added[0], a, b) if added else a @ b,
        },
        lambda: sum(added, a.float() @ b.float()),
    )


def quantized_linear(p: Problem, x: torch.Tensor, codes: torch.Tensor, *factors: torch.Tensor) -> Entry:
    zero, scales = int(p.number("zero", 0)), factors[0]
    offsets = factors[1] if len(factors) > 1 else torch.zeros_like(scales)

    def weight() -> torch.Tensor:
        centred = codes.view(*scales.shape, -1).float() - zero
        return (centred * scales[..., None] + offsets[..., None]).flatten(1)

    @functools.cache
    def peer() -> Run:
        if p.operands[1].element != "u4":
            return functools.partial(torch.mm, x, weight().to(x.dtype).T)
        packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
        both = torch.stack([scales.T, offsets.T], -1).contiguous()
        return functools.partial(torch._weight_int4pack_mm, x, packed, x.shape[1] // scales.shape[1], both)

    is_nibbles = p.operands[1].element == "u4"
    constants = [
        *map(skud.constant, [codes[:, ::2] | codes[:, 1::2] << 4 if is_nibbles else codes, *factors])
    ]
    return Entry(
        lambda: skud.ops.quantized_linear(x, *constants, zero=zero),
        {"int4pack_mm" if is_nibbles else "torch.mm": lambda: peer()()},
        lambda: x.float() @ weight().T,
    )


def attention(_: Problem, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *more: torch.Tensor) -> Entry:
    masks = [mask for mask in more if mask.dim() == 4]
    # A key head's queries as more rows, which all PyTorch's kernels take.
    rows = q.view(*k.shape[:2], -1, q.shape[3])
    tall = [mask.repeat(1, 1, q.shape[1] // k.shape[1], 1) for mask in masks]
    attend = functional.scaled_dot_product_attention
    return Entry(
        lambda: skud.ops.attention(q, k, v, *more),
        {
            "sdpa": lambda: attend(q, k, v, *masks, enable_gqa=True),
            "sdpa, rows": lambda: attend(rows, k, v, *tall),
        },
        lambda: attend(rows.float(), k.float(), v.float(), *tall).view(q.shape),
    )


def entry_of(p: Problem, device: str) -> Entry:
    makers: dict[str, Callable[..., Entry]] = {
        one.__name__: one for one in (gemm, quantized_linear, attention)
    }
    return makers[p.op](p, *operands_of(p, device))


def is_right(entry: Entry) -> bool:
    got, want = entry.ours(), entry.exact()
    allowed = torch.finfo(got.dtype).eps * (want.abs() + want.abs().mean())
    return bool(((got - want).abs() <= allowed).all())


@dataclass
class Result:
    problem: Problem
    is_right: bool
    lead: float  # Over the best peer.
    share: float  # Of the copy's bandwidth.


def race(p: Problem, bandwidth: float) -> Result:
    moved = sum(operand.distinct_bytes for operand in p.operands)
    count = min(64, math.ceil(4 * torch.cuda.get_device_properties(0).L2_cache_size / moved))
    entries = [entry_of(p, "cuda") for _ in range(count)]
    runs = {"skud": [entry.ours for entry in entries]}
    runs |= {name: [entry.peers[name] for entry in entries] for name in entries[0].peers}
    for _ in range(2):  # The second time, the winners prepare their constants.
        for run in sum(runs.values(), list[Run]()):
            run()
        skud.wait()
    moved += entries[0].ours().nbytes
    times = microseconds(
        {name: capture(lambda one: one[0](), [[run] for run in each]) for name, each in runs.items()}
    )
    ours = times.pop("skud")
    result = Result(p, is_right(entries[0]), min(times.values()) / ours, moved / bandwidth / ours)
    peers = ", ".join(f"{name} {time:.1f}" for name, time in times.items())
    print(f"| `{p}` | {ours:.1f} | {peers} | {result.lead:.2f} | {result.share:.0%} |", flush=True)
    return result


def summarize(results: list[Result]) -> bool:
    gemms = [one for one in results if one.problem.op == "gemm"]
    invariant = [one.lead for one in gemms if "batch_invariant" in one.problem.attributes]
    free = [one.lead for one in gemms if "batch_invariant" not in one.problem.attributes]
    nibbles = [one.share for one in results if one.problem.operands[1].element == "u4"]
    attentions = [one.share for one in results if one.problem.op == "attention"]
    return print_figures(
        [
            ("results that are right", sum(one.is_right for one in results), len(results)),
            ("4-bit products: share of copy bandwidth, geometric mean", geometric_mean(nibbles), 0.85),
            ("attention: share of copy bandwidth, geometric mean", geometric_mean(attentions), 0.85),
            ("few rows: speed over cuBLASLt's best, geometric mean", geometric_mean(free), 1.05),
            ("batch invariance: speed over cuBLASLt's best, worst", min(invariant), round(1 / 1.15, 3)),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    problems = read_workload(parser.parse_args().workload)
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    bandwidth = copy_bytes_per_us()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, copy {bandwidth / 1e6:.2f} TB/s\n")
    print("| problem | skud µs | peers µs | lead | of copy bandwidth |\n|---|--:|--:|--:|--:|")
    results = [race(problem, bandwidth) for problem in problems]
    print()
    return 0 if summarize(results) else 1


if __name__ == "__main__":
    sys.exit(main())
