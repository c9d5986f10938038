"""What the backend tells its user."""

import logging
import os
import warnings
from collections import Counter
from dataclasses import dataclass, field

log = logging.getLogger("skud")

_warned_in = 0  # A process's id.


def warn_once(cause: Exception) -> None:
    global _warned_in
    log.info("using PyTorch's own kernels: %s", cause)
    if _warned_in != os.getpid():
        _warned_in = os.getpid()
        warnings.warn(
            f"skud is using PyTorch's own kernels for some ops: {cause}", RuntimeWarning, stacklevel=2
        )


@dataclass
class Report:
    """Printed, it is a table."""

    taken: Counter[str] = field(default_factory=Counter)
    """How often each problem is run."""
    left: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How often Inductor keeps some ops, with the reason."""

    def __str__(self) -> str:
        lines = [f"skud takes {self.taken.total()}:"]
        lines += [f"{count:6}  {problem}" for problem, count in self.taken.most_common()]
        lines.append(f"Inductor keeps {self.left.total()}:")
        lines += [f"{count:6}  {ops}: {reason}" for (ops, reason), count in self.left.most_common()]
        return "\n".join(lines)
