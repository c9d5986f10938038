"""Telling a total of times from a result. Two runs can measure the same time, unless one is held up."""

import contextlib
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

_CLOCK = re.compile(r"(time|perf_counter|monotonic|process_time|thread_time|clock_gettime)(_ns)?|now|record")
_MOST_PAUSES = 16
_PAUSE_S = 2e-3


@contextlib.contextmanager
def held_up() -> Iterator[list[str]]:
    """This thread spins a little before it reads a clock. It gives the names of those that it has read."""
    read: list[str] = []

    def pause(_frame: Any, event: str, called: Any) -> None:
        if event == "c_call" and len(read) < _MOST_PAUSES and _CLOCK.fullmatch(called.__name__):
            read.append(called.__name__)
            end = time.perf_counter() + _PAUSE_S
            while time.perf_counter() < end:
                pass

    if sys.getprofile() is not None:  # A profiler that is written in C could not be put back.
        yield ["any"]
        return
    sys.setprofile(pause)
    try:
        yield read
    finally:
        sys.setprofile(None)
