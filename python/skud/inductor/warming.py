"""Has the daemon compile and verify a graph's defaults while Inductor compiles the rest."""

import contextlib
import threading
from collections.abc import Iterator

from skud import _daemon, _library
from skud._errors import Error, NotTuned

_THREADS = 2
_TIMEOUT_S = 30.0


def _warm(problems: Iterator[tuple[str, str]], threads: int) -> None:
    # A miss would also queue the tuning, which would then race beside the compilers.
    for problem, device in problems:
        request = {"problem": problem, "device": device, "threads": threads}
        with contextlib.suppress(Error):  # The first call will meet it again, and tell.
            try:
                _daemon.ask("Plan", request | {"on_miss": "ON_MISS_FAIL"}, _TIMEOUT_S)
            except NotTuned:
                guess = _daemon.ask("Variants", request, _TIMEOUT_S)["variants"][0]["variant"]
                _daemon.ask("Plan", request | {"variant": guess}, _TIMEOUT_S)


def warm(problems: list[tuple[str, str]]) -> None:
    """Each problem has its device, as the daemon names them."""
    shared = iter(problems)
    for _ in range(_THREADS):
        threading.Thread(target=_warm, args=[shared, _library.cpu_threads()], daemon=True).start()
