"""Keeps trials out of the caller's plain data, such as a total of losses or a list of them.

Which variables a function changes shows only when it runs. So a change is put back, and later trials get a
copy of what held it. A count of calls, a log of configurations and a cache of kernels stay shared.
"""

import contextlib
import numbers
import re
from collections.abc import Callable, Iterator
from typing import Any

from skud.autotuning import agreement
from skud.autotuning.copies import Copies
from skud.autotuning.holders import ABSENT, LISTS, Parts, fill, part_of
from skud.autotuning.reach import Change
from skud.autotuning.tensors import is_copyable, snapshot
from skud.autotuning.threads import cannot_put_back, work_of_other_threads

_MOST_DEPTH = 4


def _leaves(value: Any, depth: int = 0) -> Iterator[Any]:
    if hasattr(type(value), "__dataclass_fields__"):
        value = [part_of(value, name) for name in value.__dataclass_fields__]
    if depth < _MOST_DEPTH and isinstance(value, (tuple, dict, *LISTS)):
        for one in value.values() if isinstance(value, dict) else value:
            yield from _leaves(one, depth + 1)
    else:
        yield value


def _mentions(entry: Any, settings: list[Any]) -> bool:
    def is_setting(leaf: Any, setting: Any) -> bool:
        if isinstance(leaf, str):
            return str(setting) in (leaf, *re.findall(r"[\w.]+", leaf))
        return leaf is setting or (type(leaf) is type(setting) in (int, float) and leaf == setting)

    return any(is_setting(leaf, setting) for leaf in _leaves(entry) for setting in settings)


def _is_same(one: Any, other: Any) -> bool:
    return agreement.compare(one, other, 0, 0)[0]


def _rise_of(change: Change, key: Any) -> int:
    old, new = change.then.get(key), change.now.get(key)
    return int(new - (old or 0)) if type(new) is int and (old is None or type(old) is int) else 0


def steady_places(first: Parts, second: Parts, with_integers: bool) -> set[Any]:
    """Those by which configurations may be judged. A time differs by run, and a count by tile."""
    kinds = numbers.Number if with_integers else float | complex
    return {
        place
        for place, value in first.items()
        if _is_same(value, second.get(place))
        and any(isinstance(leaf, kinds) or hasattr(leaf, "dtype") for leaf in _leaves(value))
    }


class Totals:
    def __init__(self, copies: Copies) -> None:
        self._copies, self._reach = copies, copies.reach
        self._first = self._last = self._reach.parts()
        self._work = work_of_other_threads()
        self._of_others: set[int] = set()
        self._places: dict[tuple[int, Any], Any] = {}  # That trials change, each with the caller's value.

    def settle(self, settings: list[Any], runs: float, run_again: Callable[[], Any]) -> None:
        """Puts back what the last `runs` runs of one configuration have changed."""
        work = work_of_other_threads()
        changes = self._reach.changes(self._last)
        found = [
            (change, keys)
            for change in changes
            if id(change.holder) not in self._of_others
            if (keys := [key for key in change.keys if not self._is_note(change, key, settings, runs)])
        ]
        is_alone = work_of_other_threads() == self._work
        if not is_alone:
            self._first = self._last
            found = self._own_among(found, run_again)
        for change, keys in found:
            first = self._first[id(change.holder)]
            self._places |= {(id(change.holder), key): first.get(key, ABSENT) for key in keys}
            self._put_back(change, keys)
            self._reach.private.add(id(change.holder))
        if found:
            self._copies.renew()
            # A count beside a total is copied with it, so it would be left at neither one call nor all.
            for change in self._reach.changes(self._first):
                if self._copies.of_holder(id(change.holder)) is not None:
                    keys = [key for key in change.keys if is_alone or _rise_of(change, key) == runs]
                    self._put_back(change, [key for key in keys if is_alone or self._is_count(change, key)])
        self._work = work
        if changes:
            self._last = self._reach.parts()

    def _put_back(self, change: Change, keys: list[Any]) -> None:
        first = self._first[id(change.holder)]
        if not isinstance(change.holder, LISTS):
            fill(
                change.holder, *({key: one[key] for key in keys if key in one} for one in (change.now, first))
            )
        elif keys:
            fill(change.holder, change.now, first)

    def _is_count(self, change: Change, key: Any) -> bool:
        return (change.name if key == "cell_contents" else key) in self._reach.counts

    def results(self) -> Parts:
        """What the last run has left in the copies of those places."""
        copies = ((place, self._copies.of_holder(place[0])) for place in self._places)
        values = ((place, part_of(copy, place[1])) for place, copy in copies if copy is not None)
        return {place: snapshot(value) for place, value in values if value is not self._places[place]}

    def _is_note(self, change: Change, key: Any, settings: list[Any], runs: float) -> bool:
        """It tells of the call, and not of its data."""
        old, new = change.then.get(key, ABSENT), change.now.get(key, ABSENT)
        is_fresh = old is ABSENT or old is None
        names_setting = isinstance(change.holder, dict) and _mentions(key, settings)
        if 0 < _rise_of(change, key) <= runs and (names_setting or self._is_count(change, key)):
            return True
        if new is ABSENT or _mentions(new, settings):
            return new is not ABSENT
        if isinstance(change.holder, LISTS) and old is ABSENT:
            return change.name in self._reach.marks
        has_data = any(isinstance(one, numbers.Number | str) or is_copyable(one) for one in _leaves(new))
        return is_fresh and (not has_data or names_setting)

    def _own_among(
        self, found: list[tuple[Change, list[Any]]], run_again: Callable[[], Any]
    ) -> list[tuple[Change, list[Any]]]:
        """A change is the trial's alone if another run makes the same one to a copy."""
        if not found:
            return []
        private = set(self._reach.private)
        self._reach.private |= {id(change.holder) for change, _ in found}
        self._copies.renew()
        before = [self._copy_of(change, keys) for change, keys in found]
        with contextlib.suppress(Exception):
            run_again()
        own = []
        for (change, keys), start in zip(found, before, strict=True):
            end = self._copy_of(change, keys)
            if start is None or end is None:
                if self._may_stay(change, keys):
                    continue
                raise cannot_put_back(f"it changes {change.name}, which trials can copy only as an argument")
            changed = [key for key in keys if not _is_same(end[key], start[key])]
            is_shared = isinstance(change.holder, LISTS) and changed not in ([], keys)
            if is_shared or not all(_is_same(end[key], change.now.get(key, ABSENT)) for key in changed):
                raise cannot_put_back(f"it changes {change.name}, which is not an argument")
            if changed:
                own.append((change, changed))
            else:
                self._of_others.add(id(change.holder))
        self._reach.private = private
        self._copies.renew()
        return own

    def _may_stay(self, change: Change, keys: list[Any]) -> bool:
        """If it is set for the first time, or is a variable to which the functions never assign."""
        is_foreign = change.is_of_variables and self._reach.assigned.isdisjoint(keys)
        return is_foreign or (
            not isinstance(change.holder, LISTS) and all(change.then.get(key) is None for key in keys)
        )

    def _copy_of(self, change: Change, keys: list[Any]) -> Parts | None:
        copy = self._copies.of_holder(id(change.holder))
        return None if copy is None else {key: part_of(copy, key) for key in keys}
