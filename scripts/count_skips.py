"""Counts the skips in CTest's JUnit report, by reason. It fails for any that the machine does not excuse."""

import re
import sys
from collections import Counter
from xml.etree import ElementTree

# Each is held against "TEST: REASON".
EXCUSES = [
    r"^(gpu|large)/.*: there is no GPU",
    r"^gpu/.*: .*(the emulation|no clusters)",
    r"^examples/launch: There is no GPU",
    r": there is only one GPU",
    r": this CPU has no avx",
    r": only root can",
]


def main(report: str) -> int:
    counts: Counter[str] = Counter()
    unexcused = []
    for test in ElementTree.parse(report).iter("testcase"):
        if test.find("skipped") is None:
            continue
        output = test.findtext("system-out") or "no reason was given"
        reason = output.rpartition("Skipped\n")[2].partition("\n")[0]
        counts[reason] += 1
        line = f"{test.get('name')}: {reason}"
        if not any(re.search(excuse, line) for excuse in EXCUSES):
            unexcused.append(line)
    for reason, count in counts.most_common():
        print(f"{count:4} skipped: {reason}")
    for line in unexcused:
        print(f"This should have run: {line}")
    return 1 if unexcused else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
