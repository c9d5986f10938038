"""What the races on a GPU and on the CPU share."""

from __future__ import annotations

import argparse
import ctypes
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import oracle
import torch
from problem import Problem, read_workload
from report import Row

Tensors = list[torch.Tensor]


class Skud:
    """The C interface of <skud/skud.h>."""

    def __init__(self, path: str) -> None:
        self.lib = ctypes.CDLL(path)
        self.lib.skud_last_error.restype = self.lib.skud_plan_json.restype = ctypes.c_char_p
        self.client = ctypes.c_void_p()
        self._check(self.lib.skud_connect(None, ctypes.byref(self.client)))

    def _check(self, code: int) -> None:
        if code != 0:
            raise RuntimeError(self.lib.skud_last_error().decode())

    def plan(self, problem: Problem, *, on_cpu: bool = False) -> ctypes.c_void_p:
        plan, text = ctypes.c_void_p(), str(problem).encode()
        if on_cpu:
            self._check(self.lib.skud_plan_cpu(self.client, text, 0, ctypes.byref(plan)))
        else:
            self._check(self.lib.skud_plan(self.client, text, ctypes.byref(plan)))
        facts = json.loads(self.lib.skud_plan_json(plan))
        if facts["source"] == "PLAN_SOURCE_DEFAULT":
            raise RuntimeError(f"{problem} got a default, which is not what is raced: {facts['note']}")
        return plan

    def variant(self, plan: ctypes.c_void_p) -> str:
        return str(json.loads(self.lib.skud_plan_json(plan))["variant"])

    def bind(self, plan: ctypes.c_void_p, tensors: Tensors, stream: int = 0) -> Callable[[], None]:
        """A function that launches the plan on these tensors."""
        pointers = (ctypes.c_void_p * len(tensors))(*(t.data_ptr() for t in tensors))
        count, handle = ctypes.c_size_t(len(tensors)), ctypes.c_void_p(stream)
        return lambda: self._check(self.lib.skud_launch(plan, pointers, count, handle))


def least_bytes(p: Problem, outputs: tuple[torch.Tensor, ...]) -> int:
    read, written = sum(o.distinct_bytes for o in p.operands), sum(int(t.nbytes) for t in outputs)
    if p.op == "fill":
        return written
    if p.op == "write_slice":
        return 2 * p.operands[1].distinct_bytes
    if p.op in ("triu", "tril"):
        mask = torch.ones(p.operands[0].shape[-2:], dtype=torch.bool, device=outputs[0].device)
        return written + int(read * oracle.function(p)(mask)[0].float().mean())
    if p.op in oracle.LOOKUPS:
        return written + min(written, p.operands[0].distinct_bytes) + p.operands[1].distinct_bytes
    return read + written


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--lib", required=True, help="path of libskud.so")
    parser.add_argument("--json", required=True, type=Path, help="write the results here, for report.py")
    return parser.parse_args()


def race_all(args: argparse.Namespace, device: str, hardware: str, race: Callable[[Problem], Row]) -> int:
    """Races each problem, writes the results so far after each, and gives the exit status."""
    rows: list[Row] = []
    for problem in read_workload(args.workload):
        rows.append(race(problem))
        print(f"{rows[-1].lead:5.2f}x {'' if rows[-1].right else 'WRONG '}{problem}", flush=True)
        results = {"workload": args.workload.stem, "device": device, "hardware": hardware}
        args.json.write_text(json.dumps(results | {"rows": [asdict(row) for row in rows]}))
    return 0 if all(row.right for row in rows) else 1
