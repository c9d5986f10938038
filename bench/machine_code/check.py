#!/usr/bin/env python3
"""Checks the machine code of the launches that `kernel_report --dump FOLDER` wrote, and prints a table.

It needs nvdisasm and NumPy, and no GPU. The first launch of a problem is its default.
"""

import argparse
import csv
import json
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from listing import Listing, disassemble
from walk import Counts, Operands, count_launch

# For each 16 bytes moved. At full bandwidth an H200 can issue 124, half of them to the integer pipe.
LIMITS = {"instructions": 90, "integer": 45}
RECORDED = ("instructions", "integer", "registers", "waits", "sectors", "conflicts")
LEEWAY = 1.1
LEAST_WIDE_SHARE = 0.75
LEAST_WIDELY_LOADED = 0.9  # Masks and the operands of an epilogue are read by the element.
# With more, for each byte, tensor cores limit a kernel nearly as much as memory does.
MOST_OPERATIONS_BOUND_BY_MEMORY = 100
DIVIDING_OPS = {"div", "addcdiv", "reciprocal", "rsqrt", "pow"}

Figures = dict[str, float]


@dataclass
class Result:
    problem: str
    variant: str
    figures: Figures
    findings: list[str]
    has_limits: bool


def flaws_of(listing: Listing, problem: str) -> list[str]:
    flaws = []
    if listing.uses_local_memory():
        flaws.append("it uses local memory")
    if listing.touches_memory_before_waiting():
        flaws.append("it touches global memory before the dependent launch's wait")
    divides = problem.split()[0] in DIVIDING_OPS or "/" in problem
    if re.match(r"\w+ b?f16", problem) and not divides and listing.divides_exactly():
        flaws.append("it has IEEE division, which a 16-bit result does not need")
    return flaws


def tensor_core_flaws(total: Counts) -> list[str]:
    flaws = []
    if not total.multiplies:
        flaws.append("it multiplies nothing on tensor cores")
    if total.shared_passes > total.least_shared_passes:
        flaws.append("its accesses to shared memory have bank conflicts")
    if total.widely_loaded_bytes < LEAST_WIDELY_LOADED * total.loaded_bytes:
        flaws.append(
            f"it reads {total.widely_loaded_bytes / total.loaded_bytes:.0%} of its bytes 16 at a time"
        )
    return flaws


def examine(folder: Path, launch: dict[str, Any]) -> Result:
    total, findings, wide = Counts(), [], launch["store_bytes"]
    operands = Operands(wide, launch.get("contents", []))
    for step in launch["steps"]:
        listing = Listing(disassemble(folder / f"{step['binary']}.cubin"))
        findings += flaws_of(listing, launch["problem"])
        parameters = bytes.fromhex(step["parameters"])
        try:
            total.add(count_launch(listing, step["blocks"], step["threads"], parameters, operands), 1)
        except (KeyError, RuntimeError) as error:
            findings.append(f"{step['binary']} cannot be walked: {error!r}")
    if not total.stored_bytes:
        findings.append("the walk met no store, so its counts mean nothing")
    if total.widely_stored_bytes < LEAST_WIDE_SHARE * total.stored_bytes:
        share = total.widely_stored_bytes / total.stored_bytes
        findings.append(f"it writes {share:.0%} of its bytes by {8 * wide}-bit stores")
    if launch["variant"].startswith("mma/"):
        findings += tensor_core_flaws(total)
    vectors = launch["bytes"] / 16
    figures = {
        "instructions": round(total.instructions / vectors, 1),
        "integer": round(total.integer / vectors, 1),
        "registers": max(step["registers"] for step in launch["steps"]),
        "waits": round(total.waits / vectors, 3),
        "sectors": round(total.sector_bytes / launch["bytes"], 2),
        "conflicts": round(total.shared_passes / total.least_shared_passes, 2) if total.shared_passes else 1,
    }
    is_bound_by_memory = launch.get("flops", 0) <= MOST_OPERATIONS_BOUND_BY_MEMORY * launch["bytes"]
    has_limits = is_bound_by_memory and not launch.get("is_outsider")
    return Result(launch["problem"], launch["variant"], figures, findings, has_limits)


def over_limits(figures: Figures) -> list[str]:
    return [
        f"{name}: {figures[name]} for each 16 bytes, over the limit of {limit}"
        for name, limit in LIMITS.items()
        if figures[name] > limit
    ]


def over_record(figures: Figures, record: Figures | None) -> list[str]:
    if record is None:
        return ["it has no record; --update makes one"]
    return [
        f"{name}: {figures[name]}, more than 10% over its record of {record[name]:g}"
        for name in RECORDED
        if figures[name] > LEEWAY * record[name]
    ]


def read_records(path: Path) -> dict[str, Figures]:
    with path.open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {row["problem"]: {name: float(row[name]) for name in RECORDED} for row in rows}


def write_records(path: Path, defaults: list[Result]) -> None:
    with path.open("w", newline="") as file:
        rows = csv.writer(file, delimiter="\t", lineterminator="\n")
        rows.writerow([*RECORDED, "variant", "problem"])
        rows.writerows(
            [*(one.figures[name] for name in RECORDED), one.variant, one.problem] for one in defaults
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--records", type=Path, help="the figures that each default must keep to")
    parser.add_argument("--update", action="store_true", help="write the records afresh")
    parser.add_argument(
        "--limits", action="store_true", help="hold the likely winners that memory bounds to the limits"
    )
    options = parser.parse_args()
    launches = [json.loads(line) for line in (options.folder / "launches.jsonl").read_text().splitlines()]
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(examine, options.folder), (one for one in launches if one["steps"])))
    defaults: dict[str, Result] = {}
    for result in results:
        defaults.setdefault(result.problem, result)
        if options.limits and result.has_limits:
            result.findings += over_limits(result.figures)
    if options.records:
        if options.update:
            write_records(options.records, list(defaults.values()))
        records = read_records(options.records)
        for result in defaults.values():
            result.findings += over_record(result.figures, records.get(result.problem))

    print(*RECORDED, f"{'variant':32}", "problem")
    for result in results:
        cells = (f"{result.figures[name]:{len(name)}}" for name in RECORDED)
        print(*cells, f"{result.variant:32}", result.problem if result is defaults[result.problem] else "")
    failed = [result for result in results if result.findings]
    for result in failed:
        for finding in result.findings:
            print(f"FAILED {result.problem}, {result.variant}: {finding}")
    print(f"{len(failed)} of {len(results)} failed")
    return 1 if failed or not results else 0


if __name__ == "__main__":
    sys.exit(main())
