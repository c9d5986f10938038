"""What a function sets up on its first call, such as a compiled kernel. It lasts from one run to the next.

The run's other changes are put back, and a setup may need them. So it is on trial until a second run agrees.
"""

import gc
import inspect
import numbers
import types
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from skud.autotuning import source, wholes
from skud.autotuning.holders import (
    ABSENT,
    CONTAINERS,
    LISTS,
    attributes_of,
    closed_over,
    contents_of,
    fill,
)
from skud.autotuning.logs import leaves_of
from skud.autotuning.reach import Reach
from skud.autotuning.tensors import is_copyable, tensors_in
from skud.autotuning.views import View

_MOST_OBJECTS = 1 << 17


def is_first(view: View, key: Any) -> bool:
    """The place held nothing before the run."""
    return not isinstance(view.holder, LISTS) and (view.old(key) is ABSENT or view.old(key) is None)


@dataclass(frozen=True)
class _Setup:
    view: View
    key: Any
    old: Any
    new: Any
    leaves: list[Any]
    """Those that it had when it was made."""

    def remove(self) -> None:
        if (now := contents_of(self.view.holder).get(self.key, ABSENT)) is not ABSENT:
            fill(self.view.holder, {self.key: now}, {} if self.old is ABSENT else {self.key: self.old})

    def is_as_made(self) -> bool:
        return list(map(id, leaves_of(self.new))) == list(map(id, self.leaves))


class Setups:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self.on_trial: list[_Setup] = []
        self._private: list[_Setup] = []
        self._public: list[_Setup] = []
        # Flags and numbers that were set for the first time.
        self._put_back: dict[tuple[View, Any], _Setup] = {}
        self._may_keep = True
        self.are_rebuilt = False
        """Runs build something that does not last."""

    def _is_own(self, value: Any) -> bool:
        return self._reach.is_own(source.package_of(type(value)))

    def _is_one(self, view: View, key: Any, new: Any) -> bool:
        """It holds code or a library's handle, and no data."""
        if new is ABSENT or not is_first(view, key):
            return False
        leaves = [
            leaf
            for one in leaves_of(new)
            for leaf in (leaves_of(attributes_of(one)) if self._is_own(one) and not callable(one) else [one])
            if not (leaf is None or isinstance(leaf, numbers.Number | str | bytes))
        ]
        return bool(leaves) and not any(
            wholes.is_data(leaf) or hasattr(type(leaf), "__next__") or tensors_in(leaf) for leaf in leaves
        )

    def keeps(self, view: View, key: Any, new: Any) -> bool:
        """It is asked of each change that a run has made."""
        is_flag = view.old(key) is False and new is True and not isinstance(view.holder, LISTS)
        if not (is_flag or is_first(view, key)):
            return False
        setup = _Setup(view, key, view.old(key), new, list(leaves_of(new)))
        if self._may_keep and self._is_one(view, key, new):
            self.on_trial.append(setup)
            return True
        self.are_rebuilt |= new is True or not isinstance(new, int | float)
        if not tensors_in(new):
            self._put_back[view, key] = setup
        return False

    def confirm(self, stand_alone: bool) -> None:
        """Those on trial last. If they went with other changes, the caller must make them again."""
        (self._public if stand_alone else self._private).extend(self.on_trial)
        self.on_trial = []

    def drop_those_on_trial(self) -> None:
        while self.on_trial:
            self.on_trial.pop().remove()

    def keep_flags_too(self) -> None:
        """For a function that fails if it sets itself up twice."""
        for setup in self._put_back.values():
            fill(setup.view.holder, {}, {setup.key: setup.new})
            self.on_trial.append(setup)

    def keep_no_more(self) -> None:
        self.drop_those_on_trial()
        self._may_keep = False

    def _keeps_state(self, function: types.FunctionType) -> bool:
        """Runs may have changed what its closure holds."""
        held = closed_over(function)
        has_state = any(name in self._reach.assigned or isinstance(held[name], CONTAINERS) for name in held)
        return has_state and self._reach.is_own(source.package_of(function))

    def _is_free_of(self, value: Any, copies: Container[int]) -> bool:
        """A tensor, or an object of the program's own, may be the copy of an argument."""
        pending, seen = [value], set[int]()
        while pending and len(seen) < _MOST_OBJECTS:
            one = pending.pop()
            if id(one) in seen or inspect.ismodule(one) or inspect.isclass(one):
                continue
            seen.add(id(one))
            if id(one) in copies or is_copyable(one) or self._is_own(one):
                return False
            if not inspect.isfunction(one):
                pending += gc.get_referents(one)
            elif id(one.__globals__) in copies or self._keeps_state(one):
                return False
            else:
                pending += (one.__closure__, one.__defaults__, one.__kwdefaults__, vars(one))
        return not pending

    def publish(self, copies: Container[int]) -> None:
        """The caller gets them if no run has changed them, and they lead to no copy."""
        self.on_trial += self._private
        if not all(one.is_as_made() and self._is_free_of((one.key, one.new), copies) for one in self._public):
            self.on_trial += self._public  # One may need another.
            self._public = []
        self.drop_those_on_trial()
        for setup in self._public:
            if contents_of(real := setup.view.node.value).get(setup.key, ABSENT) is setup.old:
                fill(real, {}, {setup.key: setup.new})
        self._private, self._public = [], []
