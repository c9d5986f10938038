"""Does everything that only a GPU can do, the most valuable first.

Each step's output goes to OUT/STEP.txt, and its result to OUT/results.json. A failure stops nothing. Run it
again with the same OUT to do what is left. It exits with 1 if a step has failed, else with 2 if any is left.
"""

import argparse
import os
import re
import shlex
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agenda import FAILED, LEFT, TIMED_OUT, Agenda, Step

BENCH = Path(__file__).resolve().parent.parent
BUNDLE = BENCH.parent.parent
SMALL = "'permute bf16:32x4x32x128 dims=0,2,1,3'"
SLOW_TESTS = "Long|Length|Random"


def quoted(*words: str | Path) -> str:
    return shlex.join(map(str, words))


def tests_of(program: str) -> list[str]:
    listing = subprocess.run([program, "--gtest_list_tests"], check=True, capture_output=True, text=True)
    names, suite = [], ""
    for line in listing.stdout.splitlines():
        if line.startswith("  "):
            names.append(suite + line.split()[0])
        elif line:
            suite = line.split()[0]
    return names


def test_step(name: str, program: str = "gpu_test", tool: str = "", usual_s: float = 5) -> Step:
    """One test a process, since a fault spoils the context. With no GPU they would all skip, and pass."""
    sanitizer = f"compute-sanitizer --tool {tool} --error-exitcode 1 " if tool else ""
    command = f"{sanitizer}{program} --gtest_filter={name} | awk '1; /there is no GPU/ {{ exit 1 }}'"
    return Step(f"{tool or 'test'}.{name.replace('/', '_')}", command, usual_s, 300)


def race_steps(name: str) -> Iterator[Step]:
    workload, library = BENCH / f"workloads/{name}.txt", BUNDLE / "lib/libskud.so"
    race = quoted(sys.executable, "-B", BENCH / "race/race.py", workload, "--lib", library)
    yield Step(f"race.{name}", f"with-daemon skud -- {race} --json {name}.json", 60, 560)
    report = quoted(sys.executable, "-B", BENCH / "race/report.py")
    yield Step(f"chart.{name}", f"{report} {name}.json --chart {name}.svg", 3, 60, after=f"race.{name}")


def python_steps() -> Iterator[Step]:
    yield Step("python", quoted(BENCH / "gpu/build-python", sys.executable, "package"), 20, 180)
    python = f"env PYTHONPATH=$PWD/package {quoted(sys.executable)} -B"
    race = quoted(BENCH / "race/tensor_cores.py", BENCH / "workloads/tensor_cores.txt")
    yield Step(
        "race.tensor_cores",
        f"with-daemon skud --tuning-budget 12 -- {python} {race}",
        250,
        560,
        after="python",
    )
    yield Step(
        "torch.races", f"{python} -m pytest package/tests/pytorch/test_races.py", 90, 400, after="python"
    )
    for name in ("tensors", "backend", "triton"):
        tests = f"-m pytest package/tests/pytorch/test_{name}.py -k 'cuda or stream'"
        yield Step(f"torch.{name}", f"{python} {tests}", 60, 400, after="python")
    race = f"{python} {quoted(BENCH / 'race/triton_tuning.py')}"
    yield Step("race.triton", f"with-daemon skud -- {race}", 60, 400, after="python")
    race = f"{python} {quoted(BENCH / 'race/race_models.py')} --device cuda --json models.json"
    yield Step("race.models", f"with-daemon skud -- {race}", 200, 560, after="python")
    report = f"{python} {quoted(BENCH / 'race/report_models.py')} models.json --chart models.svg"
    yield Step("chart.models", report, 3, 60, after="race.models")


def after_restart(program: str) -> Step:
    daemon = f"with-daemon skud --db {program}.db --"
    command = f"{daemon} skuctl tune {SMALL} && {daemon} {program} {SMALL}"
    return Step(program, f"{command}; status=$?; rm -rf {program}.db*; exit $status", 5, 120)


def steps() -> Iterator[Step]:
    tests = tests_of("gpu_test")
    quick = [name for name in tests if not re.search(SLOW_TESTS, name)]
    kernels = [name for name in quick if name.startswith("Cuda")]
    yield Step("devices", "nvidia-smi && with-daemon skud -- skuctl status", 1, 120)
    yield Step("selftest", "with-daemon skud -- skuctl selftest --device cuda:0", 20, 300)
    yield from map(test_step, kernels)
    yield from race_steps("layout")
    yield from race_steps("compute")
    yield from (test_step(name) for name in quick if name not in kernels)
    yield from (test_step(name, tool="memcheck", usual_s=10) for name in kernels)
    yield from race_steps("fused")
    yield from race_steps("decode")
    yield from race_steps("gemm")
    yield from python_steps()
    yield from (test_step(name, tool="racecheck", usual_s=10) for name in kernels)
    yield from map(after_restart, ("plan_latency", "launch_cost"))
    yield Step("idle", f"with-daemon skud --idle-timeout 1 -- {quoted(BENCH / 'gpu/idle')}", 5, 60)
    yield from (test_step(name, usual_s=20) for name in tests if name not in quick)
    yield from (test_step(name, "large_test", usual_s=20) for name in tests_of("large_test") if "Gpu" in name)
    yield Step(
        "steadiness", f"with-daemon skud -- steadiness {quoted(BENCH / 'workloads/layout.txt')}", 120, 560
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="skud-prove", description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path)
    parser.add_argument("--budget", type=float, default=1500, metavar="SECONDS", help="for this run; 1500")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="the steps to consider")
    parser.add_argument("--retry", action="store_true", help="run the steps that failed again")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(2))
    os.environ["PATH"] = f"{BUNDLE / 'bin'}:{os.environ['PATH']}"
    agenda = Agenda(options.out.resolve(), options.budget, options.retry)
    chosen = [step for step in steps() if options.only.search(step.name)]
    if not chosen:
        parser.error("no step matches --only")
    counts = Counter(agenda.run(chosen))
    print(", ".join(f"{count} {result}" for result, count in counts.items()), f"in {agenda.record}")
    return 1 if counts[FAILED] + counts[TIMED_OUT] else 2 if counts[LEFT] else 0


if __name__ == "__main__":
    sys.exit(main())
