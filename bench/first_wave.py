#!/usr/bin/env python3
"""Times how soon after a miss a GPU's race can begin, with the real NVRTC and the emulated driver.

Each problem gets a new daemon with an empty cache. The clock runs from the start of `skuctl tune` until
the worker has its context and its first binaries, when it asks how much memory is free. The emulated GPU
is set up as an H100, whose context takes 125 ms. It has no memory, so the tuning ends there.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

GPU = {"SMS": 132, "L2": 50 << 20, "START_MS": 125, "MEMORY": 0}


def wait_until(condition: Callable[[], bool], process: "subprocess.Popen[bytes]") -> None:
    while not condition():
        if process.poll() is not None:
            raise SystemExit(f"{process.args!r} ended with status {process.returncode}")
        time.sleep(0.002)


def time_miss(skud: Path, build: Path, problem: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "libcuda.so.1").symlink_to(build.resolve() / "tests/emulation/libcuda.so.1")
        trace, socket = folder / "trace", folder / "socket"
        trace.touch()
        settings = {f"SKUD_EMULATED_{key}": str(value) for key, value in {**GPU, "TRACE": trace}.items()}
        settings |= {"LD_LIBRARY_PATH": name, "SKUD_ADDRESS": f"unix:{socket}", "SKUD_FLEET": ""}

        def start(*words: str | Path) -> "subprocess.Popen[bytes]":
            quiet = subprocess.DEVNULL
            return subprocess.Popen(words, env=os.environ | settings, stdout=quiet, stderr=quiet)

        with start(skud, "--db", folder / "skud.db") as daemon:
            try:
                wait_until(socket.exists, daemon)
                start(build / "bin/skuctl", "status").wait()
                begun = time.perf_counter()
                with start(build / "bin/skuctl", "tune", problem) as client:
                    wait_until(lambda: "cuMemGetInfo" in trace.read_text(), client)
                    took = time.perf_counter() - begun
                    client.kill()
            finally:
                daemon.terminate()
        return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--against", type=Path, help="another build of skud, to time by turns")
    options = parser.parse_args()
    daemons = [options.build / "bin/skud", *([options.against] if options.against else [])]
    rows = []
    for line in options.workload.read_text().splitlines():
        if problem := line.partition("#")[0].strip():
            rows.append([time_miss(skud, options.build, problem) for skud in daemons])
            print(*(f"{seconds:6.2f} s" for seconds in rows[-1]), problem, flush=True)
    for skud, times in zip(daemons, zip(*rows, strict=True), strict=True):
        print(f"{skud}: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s")


if __name__ == "__main__":
    main()
