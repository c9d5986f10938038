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
PYTHON = f"env PYTHONPATH=$PWD/package {shlex.quote(sys.executable)} -B"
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
    return Step(f"{tool or 'test'}.{name.replace('/', '_')}", command, usual_s, 300, shares=True)


def race_steps(name: str) -> Iterator[Step]:
    workload, library = BENCH / f"workloads/{name}.txt", BUNDLE / "lib/libskud.so"
    race = quoted(sys.executable, "-B", BENCH / "race/race.py", workload, "--lib", library)
    yield Step(f"race.{name}", f"with-daemon skud -- {race} --json {name}.json", 60, 560)
    report = quoted(sys.executable, "-B", BENCH / "race/report.py")
    yield Step(f"chart.{name}", f"{report} {name}.json --chart {name}.svg", 3, 60, after=f"race.{name}")


def torch_test_steps() -> Iterator[Step]:
    pytest = f"{PYTHON} -m pytest -p no:cacheprovider"
    for name in ("backend", "opinfo", "random_graphs", "limits", "tensors", "triton"):
        tests = f"package/tests/pytorch/test_{name}.py -k 'cuda or stream'"
        yield Step(f"torch.{name}", f"{pytest} {tests}", 30, 400, after="python", shares=True)


def torch_race_steps() -> Iterator[Step]:
    race = f"{PYTHON} {quoted(BENCH / 'race/tensor_cores.py', BENCH / 'workloads/tensor_cores.txt')}"
    yield Step("race.tensor_cores", f"with-daemon skud --tuning-budget 12 -- {race}", 60, 560, after="python")
    tests = f"{PYTHON} -m pytest package/tests/pytorch/test_races.py"
    yield Step("torch.races", tests, 30, 400, after="python")
    race = f"{PYTHON} {quoted(BENCH / 'race/triton_tuning.py')}"
    yield Step("race.triton", f"with-daemon skud -- {race}", 30, 400, after="python")
    race = f"{PYTHON} {quoted(BENCH / 'race/race_models.py')} --device cuda --json models.json"
    yield Step("race.models", f"with-daemon skud -- {race}", 200, 560, after="python")
    report = f"{PYTHON} {quoted(BENCH / 'race/report_models.py')} models.json --chart models.svg"
    yield Step("chart.models", report, 3, 60, after="race.models")


def after_restart(program: str) -> Step:
    daemon = f"with-daemon skud --db {program}.db --"
    command = f"{daemon} skuctl tune {SMALL} && {daemon} {program} {SMALL}"
    return Step(program, f"{command}; status=$?; rm -rf {program}.db*; exit $status", 5, 120)


def steps() -> Iterator[Step]:
    tests = tests_of("gpu_test")
    kernels = [name for name in tests if name.startswith("Cuda") and not re.search(SLOW_TESTS, name)]
    yield Step("devices", "nvidia-smi && with-daemon skud -- skuctl status", 1, 120)
    yield Step("python", quoted(BENCH / "gpu/build-python", sys.executable, "package"), 20, 180, shares=True)
    yield Step("selftest", "with-daemon skud -- skuctl selftest --device cuda:0", 20, 300, shares=True)
    yield from torch_test_steps()
    yield from map(test_step, tests)
    for name in ("layout", "compute", "fused", "decode", "gemm"):
        yield from race_steps(name)
    yield from torch_race_steps()
    yield from map(after_restart, ("plan_latency", "launch_cost"))
    yield Step("idle", f"with-daemon skud --idle-timeout 1 -- {quoted(BENCH / 'gpu/idle')}", 5, 60)
    for tool in ("memcheck", "racecheck"):
        yield from (test_step(name, tool=tool, usual_s=10) for name in kernels)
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
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="tests at once")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(2))
    os.environ["PATH"] = f"{BUNDLE / 'bin'}:{os.environ['PATH']}"
    agenda = Agenda(options.out.resolve(), options.budget, options.retry, options.jobs)
    chosen = [step for step in steps() if options.only.search(step.name)]
    if not chosen:
        parser.error("no step matches --only")
    counts = Counter(agenda.run(chosen))
    print(", ".join(f"{count} {result}" for result, count in counts.items()), f"in {agenda.record}")
    return 1 if counts[FAILED] + counts[TIMED_OUT] else 2 if counts[LEFT] else 0


if __name__ == "__main__":
    sys.exit(main())
