"""What the backend tells its user."""

import logging
import os
import re
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field

log = logging.getLogger("skud")

_MOST_MODULES = 4
_warned_in = 0  # A process's id.


def warn_once(cause: Exception) -> None:
    global _warned_in
    log.info("using PyTorch's own kernels: %s", cause)
    if _warned_in != os.getpid():
        _warned_in = os.getpid()
        warnings.warn(
            f"skud is using PyTorch's own kernels for some ops: {cause}", RuntimeWarning, stacklevel=2
        )


@dataclass(repr=False)
class Report:
    """Printed, it is a table."""

    taken: Counter[str] = field(default_factory=Counter)
    """How often each problem is run."""
    left: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How often Inductor keeps some ops, with the reason."""

    modules: defaultdict[object, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each key of those two, the paths of the modules that it is in."""

    def take(self, problem: str, module: str) -> None:
        self.taken[problem] += 1
        self.modules[problem].add(module)

    def leave(self, ops: str, reason: str, module: str) -> None:
        self.left[ops, reason] += 1
        self.modules[ops, reason].add(module)

    def add(self, other: "Report") -> None:
        self.taken += other.taken
        self.left += other.left
        for key, modules in other.modules.items():
            self.modules[key] |= modules

    def _row(self, count: int, key: object, text: str) -> str:
        """Modules that differ only in their first number share a pattern. A long chain is cut short."""
        text, alike = re.sub(r"(let=\S{60})\S+", r"\1…", text), defaultdict(list)
        for module in sorted(self.modules[key] - {""}):
            alike[re.sub(r"\b\d+\b", "*", module, count=1)].append(module)
        names = [pattern if len(modules) > 1 else modules[0] for pattern, modules in alike.items()]
        more = f" and {len(names) - _MOST_MODULES} more" if len(names) > _MOST_MODULES else ""
        return f"{count:6}  {text}" + (
            f"\n{'':10}in {', '.join(names[:_MOST_MODULES])}{more}" if names else ""
        )

    def __str__(self) -> str:
        lines = [f"skud takes {self.taken.total()}:"]
        lines += [self._row(count, problem, problem) for problem, count in self.taken.most_common()]
        lines.append(f"Inductor keeps {self.left.total()}:")
        lines += [self._row(count, key, ": ".join(key)) for key, count in self.left.most_common()]
        return "\n".join(lines)

    __repr__ = __str__
