"""Choosing a configuration with no daemon."""

import collections
import statistics
from collections.abc import Callable

from skud._errors import Error
from skud._library import Json

_ROUNDS = 5
_OUT_OF_REACH = 1.5


def race(names: list[str], step: Callable[[str, str], Json]) -> str:
    """Checks them all, and times the majority in rounds."""
    reports = {name: step("STEP_CHECK", name) for name in names}
    results = {
        name: one.get("result", 0) for name, one in reports.items() if one["outcome"] == "OUTCOME_TIMED"
    }
    commonest = [result for result, _ in collections.Counter(results.values()).most_common(1)]
    samples: dict[str, list[float]] = {name: [] for name in results if results[name] in commonest}
    for _ in range(_ROUNDS):
        for name in list(samples):
            reports[name] = step("STEP_TIME", name)
            if "time_us" in reports[name]:
                samples[name].append(reports[name]["time_us"])
            else:
                del samples[name]
        best = min(map(min, samples.values()), default=0)
        samples = {
            name: own for name, own in samples.items() if len(own) < 2 or min(own) <= _OUT_OF_REACH * best
        }
    if not samples:
        raise Error(
            f"every configuration was rejected, such as {names[0]}: {reports[names[0]].get('detail')}"
        )
    return min(samples, key=lambda name: statistics.median(samples[name]))
