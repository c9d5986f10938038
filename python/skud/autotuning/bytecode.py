"""What a function's instructions say of the names that it uses."""

import dis
import functools
import itertools
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from skud.autotuning import source

_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_CLOCK = re.compile(
    r"(perf_counter|monotonic|process_time|thread_time)(_ns)?|time_ns|default_timer|elapsed_time|now"
)
_FETCHING = ("COPY", "DUP_TOP", "DUP_TOP_TWO", "BINARY_SUBSCR", "BINARY_OP")


@dataclass(frozen=True)
class Names:
    globals: set[str]
    attributes: set[str]
    """All that may be."""
    assigned: set[str]
    """The globals and attributes that it stores to."""
    imports: list[str]
    """A relative one begins with dots."""
    counts: set[Any]
    """The variables, attributes and constant keys that every call raises by a literal 1."""
    marks: set[str]
    """The lists to which every call appends a constant."""
    reads_clock: bool


def _steps_of(code: types.CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _sure_constants(steps: list[dis.Instruction]) -> Iterator[int]:
    """The places of those that no branch passes over."""
    reach = 0
    for at, step in enumerate(steps[:-1]):
        if step.opcode in (*dis.hasjrel, *dis.hasjabs):
            reach = max(reach, step.argval)
        elif at > 0 and step.offset >= reach and step.opname in _CONSTANTS:
            yield at


def _reads_clock(steps: list[dis.Instruction]) -> bool:
    """`time` is the module only where another of its names follows."""
    for step, after in itertools.pairwise(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"):
            is_module = after.opname in ("LOAD_ATTR", "LOAD_METHOD")
            if _CLOCK.fullmatch(step.argval) or (step.argval == "time" and not is_module):
                return True
    return False


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> Names:
    codes = list(source.codes_in(code))
    words = (word for one in codes for word in (*one.co_names, *one.co_consts) if isinstance(word, str))
    listings = list(map(_steps_of, codes))
    names = Names(set(), set(words), set(), [], set(), set(), any(map(_reads_clock, listings)))
    for steps in listings:
        for at, step in enumerate(steps):
            if step.opname in ("STORE_GLOBAL", "STORE_ATTR"):
                names.assigned.add(step.argval)
            if step.opname.endswith("_GLOBAL"):
                names.globals.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                names.imports.append("." * steps[at - 2].argval + step.argval)
        for at in _sure_constants(steps):
            after = steps[at + 1]
            if steps[at].argval == 1 and (after.argrepr == "+=" or after.opname == "INPLACE_ADD"):
                target = next(one for one in steps[at - 1 :: -1] if one.opname not in _FETCHING)
                if "FAST" not in target.opname:  # A local variable's name says nothing of its value.
                    names.counts.add(target.argval)
            elif steps[at - 1].argval == "append" and "CALL" in after.opname:
                names.marks.add(steps[at - 2].argval)
    return names
