"""Fails if a source includes a header of a later layer, or if the daemon's parts know of a kind."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A path belongs to the longest of these that it begins with. Any other folder of kernels/ is a kind.
LAYERS = """
    core/include/ core/base/ core/problem/ core/plan/ core/definition/
    runtime/ runtime/cpu/ runtime/cuda/ runtime/devices.
    kernels/common/portable/ kernels/compile/ kernels/op/ kernels/family/ kernels/common/
    kernels/ kernels/ops.
    tuner/worker/ tuner/verify/ tuner/search/ tuner/schedule/ tuner/
    db/ proto/
    server/definitions. server/saved/ server/fleet/ server/plan/ server/function/ server/execute/
    server/rpc/ server/daemon/ server/
    client/ client/cli/ python/
""".split()
KINDS = "kernels/"


def layer_of(path: str) -> str | None:
    layers = [layer for layer in LAYERS if path.startswith(layer)]
    return max(layers, key=len) if layers else None


def fault_of(source: str, header: str) -> str | None:
    own, used = layer_of(source), layer_of(header)
    if own is None or used is None:
        return None
    if LAYERS.index(used) > LAYERS.index(own):
        return "a later layer"
    if used == KINDS and not own.startswith("kernels/") and own != "server/definitions.":
        return "a kind of computation"
    if source.startswith("client/") and header.startswith(("kernels/", "tuner/", "server/")):
        return "a part of the daemon"
    return None


def main() -> int:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.cc", "*.h", "*.cuh"]
    faults = [
        f"{source} includes {header}, which is of {fault}"
        for source in subprocess.check_output(listing, cwd=ROOT, text=True).split()
        if (ROOT / source).exists()
        for header in re.findall(r'(?m)^#include "(.*)"', (ROOT / source).read_text())
        if (fault := fault_of(source, header))
    ]
    print(*faults, sep="\n", end="\n" if faults else "", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
