"""Turns a race's results into the tables, the summaries and the chart of docs/performance.md.

Exits with 1 if a result was wrong or a target was missed.
"""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

# The targets for the speed over the best peer: its geometric mean, and its worst.
LEADS = {
    "gpu": {
        "layout": (1.08, 0.97),
        "compute": (1.12, 0.95),
        "decode": (1.6, 0.95),
        "gemm": (1.03, 0.95),
        "fused": (1.15, 0.95),
    },
    "cpu": {
        "layout": (2.0, 0.95),
        "compute": (1.8, 0.95),
        "gemm": (1.3, 0.85),
        "fused": (2.0, 1.0),
    },
}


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


def print_summary(device: str, workload: str, rows: list[Row]) -> bool:
    """Returns whether every target is met."""
    mean_lead, least_lead = LEADS[device].get(workload, (1, 0.95))
    figures: list[tuple[str, float, float]] = [
        ("results that are right", sum(r.right for r in rows), len(rows)),
        ("speed over the best peer, geometric mean", geometric_mean(r.lead for r in rows), mean_lead),
        ("speed over the best peer, median", median(r.lead for r in rows), 0),
        ("speed over the best peer, worst", min(r.lead for r in rows), least_lead),
    ]
    if workload == "layout":
        sooner = geometric_mean(r.compile_ready_s / r.skud_ready_s for r in rows)
        share, least_share, times_sooner = (0.95, 0.80, 4) if device == "gpu" else (0.70, 0, 1)
        figures += [
            ("share of copy bandwidth, geometric mean", geometric_mean(r.share for r in rows), share),
            ("share of copy bandwidth, worst", min(r.share for r in rows), least_share),
            ("tuned sooner than torch.compile, geometric mean", sooner, times_sooner),
        ]
    if workload == "gemm":
        limit = 3 if device == "gpu" else 5
        figures.append(
            (f"keys tuned within {limit} s", sum(r.skud_ready_s <= limit for r in rows), len(rows))
        )
    return print_figures(figures)


def print_figures(figures: list[tuple[str, float, float]]) -> bool:
    """Each has its name, its value and its target. Returns whether all are met."""
    print("| figure | measured | target |\n|---|--:|--:|")
    for name, value, target in figures:
        goal = (f"{target:g}" if target else "") + ("" if value >= target else " (missed)")
        print(f"| {name} | {value:.3g} | {goal} |")
    return all(value >= target for _, value, target in figures)


def label(problem: str) -> str:
    return problem if len(problem) <= 44 else problem[:43] + "…"


def draw(workloads: dict[str, list[Row]], hardware: str, path: Path) -> None:
    """A bar for each problem, from the line of the better peer. A loss points the other way."""
    from matplotlib.figure import Figure

    # The first workload has the left side, and the others share the right.
    first, *others = workloads
    sizes = [len(workloads[name]) + 2 for name in others]
    figure = Figure(figsize=(11, 1 + 0.15 * max(len(workloads[first]), sum(sizes))), layout="constrained")
    mosaic = [[first, name] for name in others] or [[first]]
    panels = figure.subplot_mosaic(mosaic, height_ratios=sizes or None, sharex=True)
    for name, rows in workloads.items():
        axes, leads = panels[name], [r.lead for r in rows]
        colours = ["#2a7fb8" if lead >= 1 else "#d1493f" for lead in leads]
        bars = axes.barh(range(len(rows)), [lead - 1 for lead in leads], left=1, color=colours)
        axes.bar_label(bars, [f"{lead:.2f}" for lead in leads], fontsize=7, padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log")
        axes.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5×", "1×", "2×", "4×", "8×", "16×"], fontsize=8)
        axes.set_yticks(range(len(rows)), [label(r.problem) for r in rows], fontsize=7)
        axes.minorticks_off()
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0.5, 20))
        axes.set_title(
            f"{name}: {geometric_mean(leads):.2f}× in geometric mean, {median(leads):.2f}× in median",
            fontsize=9,
            loc="left",
        )
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(
        f"skud's speed over the better of PyTorch eager and torch.compile\n{hardware}", fontsize=10
    )
    figure.savefig(path, metadata={"Date": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    parser.add_argument("--chart", type=Path, help="draw it here; needs matplotlib")
    args = parser.parse_args()

    met, workloads = True, dict[str, list[Row]]()
    for path in args.results:
        results = json.loads(path.read_text())
        rows = sorted((Row(**row) for row in results["rows"]), key=lambda r: -r.lead)
        workloads[results["workload"]] = rows
        print(f"{results['workload']}: {results['hardware']}", end="\n\n")
        met &= print_summary(results["device"], results["workload"], rows)
        print()
        print_table(rows)
        print()
    if args.chart:
        from matplotlib import rcParams

        rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "skud"})
        draw(workloads, results["hardware"], args.chart)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
