"""Turns the race of models into the table and the chart of docs/performance.md.

Exits with 1 if a result was wrong or a target was missed.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from report import print_figures

Row = dict[str, Any]

FREE_PEERS = ["eager", "torch.compile"]
PEERS = {
    "skud": FREE_PEERS,
    "skud, frozen": [*FREE_PEERS, "torch.compile, frozen", "ONNX Runtime", "OpenVINO"],
}
# Of the speed over the best peer: its geometric mean, and its worst.
TARGETS = {("cpu", "skud"): (1.35, 0.97), ("cpu", "skud, frozen"): (1.2, 0.97), ("gpu", "skud"): (1.0, 0.97)}
COLOURS = {
    "eager": "#d4d4d4",
    "torch.compile": "#9a9a9a",
    "skud": "#8fc1e3",
    "torch.compile, frozen": "#555555",
    "ONNX Runtime": "#e3b566",
    "OpenVINO": "#a58bc4",
    "skud, frozen": "#1f6fa8",
}


def best_peer_ms(row: Row, ours: str) -> float:
    return float(min(row["ms"][peer] for peer in PEERS[ours] if peer in row["ms"]))


def lead(row: Row, ours: str) -> float:
    return best_peer_ms(row, ours) / float(row["ms"][ours])


def summarise(rows: list[Row], device: str) -> bool:
    figures: list[tuple[str, float, float]] = [
        ("models that are right", sum(row["right"] for row in rows), len(rows))
    ]
    for ours in (name for name in PEERS if name in rows[0]["ms"]):
        leads, (mean, least) = [lead(row, ours) for row in rows], TARGETS[device, ours]
        figures += [
            (f"{ours}: speed over its best peer, geometric mean", geometric_mean(leads), mean),
            (f"{ours}: median", median(leads), 0),
            (f"{ours}: worst", min(leads), least),
        ]
    sooner = min(row["first_s"]["torch.compile"] / row["first_s"]["skud"] for row in rows)
    return print_figures([*figures, ("torch.compile's first call over skud's, worst", sooner, 1 / 1.25)])


def print_times(rows: list[Row]) -> None:
    print("| ms | " + " | ".join(COLOURS) + " |\n|---|" + "--:|" * len(COLOURS))
    for row in rows:
        times = (f"{row['ms'][name]:.3g}" if name in row["ms"] else "" for name in COLOURS)
        print(f"| {row['problem']} | {' | '.join(times)} |")


def draw(rows: list[Row], hardware: str, path: Path) -> None:
    """A bar for each entrant, as its share of the fastest one's speed."""
    from matplotlib import rcParams
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "skud"})
    figure = Figure(figsize=(10, 1.4 + 1.05 * -(-len(rows) // 2)), layout="constrained")
    panels = figure.subplots(-(-len(rows) // 2), 2, squeeze=False).flatten()
    for axes in panels:
        axes.axis("off")
    for axes, row in zip(panels, rows, strict=False):
        times = {name: row["ms"][name] for name in COLOURS if name in row["ms"]}
        speeds = [min(times.values()) / time for time in times.values()]
        bars = axes.barh(range(len(times)), speeds, 0.85, color=[COLOURS[name] for name in times])
        labels = [
            f"{time:.3g} ms" + (f", {lead(row, name):.2f}×" if name in PEERS else "")
            for name, time in times.items()
        ]
        axes.bar_label(bars, labels, fontsize=7, padding=2)
        axes.set(xlim=(0, 1.25), ylim=(len(times) - 0.5, -0.5))
        axes.set_title(row["problem"], fontsize=8, loc="left", pad=2)
    names = [name for name in COLOURS if any(name in row["ms"] for row in rows)]
    handles = [Patch(color=COLOURS[name], label=name) for name in names]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(names), fontsize=8, frameon=False)
    contract = (
        "\nskud is held against eager and torch.compile. Frozen, with winograd=true, it is held against all."
    )
    title = f"The speed of a forward pass: longer is faster\n{hardware}"
    figure.suptitle(title + contract * ("skud, frozen" in names), fontsize=9)
    figure.savefig(path, metadata={"Date": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path, help="draw it here; needs matplotlib")
    args = parser.parse_args()

    results = json.loads(args.results.read_text())
    print(results["hardware"], end="\n\n")
    met = summarise(results["rows"], results["device"])
    print()
    print_times(results["rows"])
    if args.chart:
        draw(results["rows"], results["hardware"], args.chart)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
