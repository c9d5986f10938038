"""What can be seen of a library's objects and functions, whose code is not read."""

import inspect
import io
import itertools
import queue
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from skud.autotuning import source
from skud.autotuning.holders import Parts, cells_of, closed_over, part_of
from skud.autotuning.tensors import values_in


def is_used_up(value: Any) -> bool:
    """No copy can stand in for it, and its items would be lost or repeated."""
    kind = type(value)
    if issubclass(kind, queue.Queue | queue.SimpleQueue | threading.Condition):
        return True
    if source.package_of(kind) in ("asyncio", "multiprocessing"):
        return hasattr(kind, "get_nowait") or hasattr(kind, "recv")
    if issubclass(kind, io.IOBase):
        return not value.closed and not value.writable()
    return hasattr(kind, "__next__") and kind not in (itertools.count, itertools.repeat)


def is_of_an_extension(value: Any) -> bool:
    """A compiled function, which may take an integer for a pointer."""
    package = source.package_of(value) if inspect.isbuiltin(value) else ""
    return package not in ("", "numpy", "torch", "skud") and package not in sys.stdlib_module_names


def _closed_over(value: Any) -> Parts:
    return closed_over(value) if inspect.isfunction(value) else {}


def cells_that_wrap(wrapper: Any, wrapped: Any) -> Parts:
    """Those of a decorator's closure. One that remembers results has none, lest it keep those of a copy."""
    held = _closed_over(wrapper)
    if wrapped is None or any("cache" in name and isinstance(held[name], Mapping) for name in held):
        return {}
    return {name: cells_of(wrapper)[name] for name, one in held.items() if one is wrapped}


def namespace_of(value: Any) -> dict[str, Any]:
    own = vars(value) if isinstance(value, threading.local) else part_of(value, "__dict__")
    return own if isinstance(own, dict) else {}


def callbacks_in(value: Any, is_own: Callable[[str], bool]) -> Parts:
    """The program's own functions that it holds."""
    held = filter(inspect.isroutine, values_in([value, *_closed_over(value).values()]))
    return dict(enumerate(one for one in held if (package := source.package_of(one)) and is_own(package)))
