"""What a function sets up on its first call, such as a compiled kernel. It lasts from one run to the next."""

import gc
import inspect
import numbers
from collections.abc import Container
from typing import Any

from skud.autotuning import source, wholes
from skud.autotuning.holders import ABSENT, LISTS, attributes_of, contents_of, fill
from skud.autotuning.logs import leaves_of
from skud.autotuning.reach import Reach
from skud.autotuning.tensors import is_copyable, tensors_in
from skud.autotuning.views import View

_MOST_OBJECTS = 1 << 17


def is_first(view: View, key: Any) -> bool:
    """The place held nothing before the run."""
    return not isinstance(view.holder, LISTS) and (view.old(key) is ABSENT or view.old(key) is None)


def _remove(view: View, key: Any, old: Any) -> None:
    if key in contents_of(view.holder):
        fill(view.holder, {key: None}, {} if old is ABSENT else {key: old})


class Setups:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._kept: dict[tuple[View, Any], Any] = {}  # Each with what it replaced.
        self._others: dict[tuple[View, Any], tuple[Any, Any]] = {}
        self._may_keep = True
        self.are_rebuilt = False
        """Runs build something that does not last."""

    def __len__(self) -> int:
        return len(self._kept)

    def _is_own(self, value: Any) -> bool:
        return self._reach.is_own(source.package_of(type(value)))

    def is_one(self, view: View, key: Any, new: Any) -> bool:
        """It holds code or a library's handle, and no tensor."""
        if new is ABSENT or not is_first(view, key):
            return False
        leaves = [
            leaf
            for one in leaves_of(new)
            for leaf in (leaves_of(attributes_of(one)) if self._is_own(one) and not callable(one) else [one])
            if not (leaf is None or isinstance(leaf, numbers.Number | str | bytes))
        ]
        return bool(leaves) and not any(
            is_copyable(leaf) or wholes.is_data(leaf) or tensors_in(leaf) for leaf in leaves
        )

    def keeps(self, view: View, key: Any, new: Any) -> bool:
        """It is asked of each change that a run has made."""
        old = view.old(key)
        if self._may_keep and self.is_one(view, key, new):
            self._kept.setdefault((view, key), old)
            return True
        if is_first(view, key) or (old is False and new is True and not isinstance(view.holder, LISTS)):
            self.are_rebuilt |= new is True or not isinstance(new, int | float)
            if not tensors_in(new):
                self._others[view, key] = old, new
        return False

    def keep_all(self) -> None:
        """Flags and numbers too, for a function that fails if it sets itself up twice."""
        for (view, key), (old, new) in self._others.items():
            self._kept.setdefault((view, key), old)
            fill(view.holder, {}, {key: new})

    def keep_none(self) -> None:
        """For a function whose setups go with other changes, which are put back."""
        for (view, key), old in self._kept.items():
            _remove(view, key, old)
        self._kept, self._may_keep = {}, False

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
            elif id(one.__globals__) in copies:
                return False
            else:
                pending += (one.__closure__, one.__defaults__, one.__kwdefaults__, vars(one))
        return not pending

    def publish(self, copies: Container[int]) -> None:
        """The caller gets those that lead to none of the copies. Its own call makes the others again."""
        for (view, key), old in self._kept.items():
            real, new = view.node.value, contents_of(view.holder).get(key, ABSENT)
            if not self._is_free_of((key, new), copies):
                _remove(view, key, old)
            elif new is not ABSENT and contents_of(real).get(key, ABSENT) is old:
                fill(real, {}, {key: new})
