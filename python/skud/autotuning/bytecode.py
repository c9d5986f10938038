"""What a function's instructions say of the names that it uses."""

import dis
import functools
import types
from dataclasses import dataclass, field

from skud.autotuning import source

OWN_CLASS = "cls"
A_RESULT = "()"
"""An owner that a call gives, as `type(self)` does."""
GLOBALS = "globals()"
_ASSIGNERS = {"setattr", "delattr", "globals", "vars", "__dict__"}
_LOOK_AHEAD = 12
_PASSED_OVER = ("EXTENDED_ARG", "COPY", "DUP_TOP")


@dataclass(frozen=True)
class Names:
    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    """All that may be."""
    assigned: set[str] = field(default_factory=set)
    """The globals, nonlocals and attributes that it may store to."""
    updated: set[tuple[str, str]] = field(default_factory=set)
    """Those that it both reads and stores to. Before an attribute stands its owner's name."""
    replaced: set[tuple[str, str]] = field(default_factory=set)
    """Likewise, those that it stores to outright."""
    searched: set[str] = field(default_factory=set)
    """The owners whose attributes it finds by names that it does not spell."""
    imports: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)
    """Each module, and the names that it takes from it. A relative one begins with dots."""


def _owner(step: dis.Instruction) -> str:
    name = step.argval[-1] if isinstance(step.argval, tuple) and step.argval else step.argval
    return OWN_CLASS if name == "__class__" else name if isinstance(name, str) else A_RESULT


def _searched_by(steps: list[dis.Instruction]) -> str | None:
    """They begin with the loading of a name, which may be that of `getattr`."""
    name = steps[0].argval
    if name == "globals":
        return GLOBALS
    if name not in ("getattr", "vars"):
        return None
    owner, *rest = (step for step in steps[1:] if step.opname != "PUSH_NULL")
    while rest and rest[0].opname == "LOAD_ATTR":
        owner, *rest = rest
    is_spelt = (
        len(rest) > 1
        and rest[0].opname == "LOAD_CONST"
        and not any(
            step.opname.startswith(("FORMAT", "BINARY", "CONVERT")) or step.argval == "format"
            for step in rest[1:3]
        )
    )
    return None if is_spelt and name == "getattr" else _owner(owner)


def _read(code: types.CodeType, names: Names) -> None:
    words = {word for word in (*code.co_names, *code.co_consts) if isinstance(word, str)}
    steps = [step for step in dis.get_instructions(code) if step.opname not in _PASSED_OVER]
    loaded, stored = set(), words if _ASSIGNERS & words else set()
    for at, step in enumerate(steps):
        verb, _, kind = step.opname.partition("_")
        if kind in ("GLOBAL", "ATTR") or (kind == "DEREF" and step.argval in code.co_freevars):
            pair = _owner(steps[at - 1]) if kind == "ATTR" else "", step.argval
            if verb == "LOAD":
                loaded.add(pair)
            else:
                stored.add(step.argval)
                names.replaced.update([] if steps[at - 1].opname in ("SWAP", "ROT_TWO") else [pair])
        if kind == "GLOBAL":
            names.globals.add(step.argval)
            names.searched.update(filter(None, [_searched_by(steps[at : at + _LOOK_AHEAD])]))
        elif step.opname == "LOAD_ATTR" and step.argval == "__dict__":
            names.searched.add(_owner(steps[at - 1]))
        elif step.opname == "IMPORT_NAME":
            names.imports.append(("." * steps[at - 2].argval + step.argval, steps[at - 1].argval or ()))
    names.attributes.update(words)
    names.assigned.update(stored)
    names.updated.update(pair for pair in loaded if pair[1] in stored)


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> Names:
    names = Names()
    for one in source.codes_in(code):
        _read(one, names)
    return names
