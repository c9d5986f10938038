"""Turns race.py's results into the table, the summary and the chart of docs/performance.md.

Exits with 1 if a result was wrong or a target was missed.
"""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

# The targets for the speed over the best peer: its geometric mean, and its worst.
LEADS = {"layout": (1.08, 0.97), "compute": (1.12, 0.95), "decode": (1.6, 0.95), "gemm": (1.03, 0.95)}


@dataclass(frozen=True)
class Row:
    problem: str
    variant: str
    right: bool
    floor_us: float
    eager_us: float
    compile_us: float
    skud_us: float
    compile_ready_s: float
    skud_ready_s: float

    @property
    def lead(self) -> float:
        return min(self.eager_us, self.compile_us) / self.skud_us

    @property
    def share(self) -> float:
        return self.floor_us / self.skud_us


def print_table(rows: list[Row]) -> None:
    print("| problem | winner | eager µs | compile µs | skud µs | lead | of copy bandwidth | tuned in, s |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for r in rows:
        times = f"{r.eager_us:.1f} | {r.compile_us:.1f} | {r.skud_us:.1f}"
        figures = f"{r.lead:.2f} | {r.share:.0%} | {r.skud_ready_s:.2f}"
        print(f"| `{r.problem}` | `{r.variant}` | {times} | {figures} |")


def print_summary(workload: str, rows: list[Row]) -> bool:
    """Returns whether every target is met."""
    mean_lead, least_lead = LEADS.get(workload, (1, 0.95))
    figures: list[tuple[str, float, float]] = [
        ("results that are right", sum(r.right for r in rows), len(rows)),
        ("speed over the best peer, geometric mean", geometric_mean(r.lead for r in rows), mean_lead),
        ("speed over the best peer, worst", min(r.lead for r in rows), least_lead),
    ]
    if workload == "layout":
        sooner = geometric_mean(r.compile_ready_s / r.skud_ready_s for r in rows)
        figures += [
            ("share of copy bandwidth, geometric mean", geometric_mean(r.share for r in rows), 0.95),
            ("share of copy bandwidth, worst", min(r.share for r in rows), 0.80),
            ("tuned sooner than torch.compile, geometric mean", sooner, 4),
        ]
    if workload == "gemm":
        figures.append(("keys tuned within 3 s", sum(r.skud_ready_s <= 3 for r in rows), len(rows)))
    print("| figure | measured | target |\n|---|--:|--:|")
    for name, value, target in figures:
        print(f"| {name} | {value:.3g} | {target:g}{'' if value >= target else ' (missed)'} |")
    return all(value >= target for _, value, target in figures)


def draw(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 1 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    places = range(len(rows))
    axes.barh([y - 0.2 for y in places], [100 * r.share for r in rows], 0.4, label="skud")
    peers = [100 * r.share / r.lead for r in rows]
    axes.barh([y + 0.2 for y in places], peers, 0.4, color="silver", label="best peer")
    axes.axvline(100, color="black", linewidth=0.8)
    axes.set_yticks(places, [r.problem for r in rows], fontsize=8)
    axes.set(title=title, xlabel="share of copy bandwidth, %", ylim=(len(rows) - 0.4, -0.6))
    figure.legend(loc="outside lower left", ncols=2)
    figure.savefig(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, help="draw it here; needs matplotlib")
    args = parser.parse_args()

    results = json.loads(args.results.read_text())
    rows = sorted((Row(**row) for row in results["rows"]), key=lambda r: -r.lead)
    print(results["hardware"], end="\n\n")
    met = print_summary(results["workload"], rows)
    print()
    print_table(rows)
    if args.chart:
        draw(rows, results["hardware"], args.chart)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
