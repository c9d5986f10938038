"""Puts back what a run has changed in variables and containers, so that each finds them as the caller did.

Most of them are copies. A class's variables are the caller's own, and so is what some wrappers lead to.
"""

import contextlib
import numbers
import types
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from skud.autotuning.clones import Clones
from skud.autotuning.holders import ABSENT, CONTAINERS, LISTS, Parts, contents_of, slots_of
from skud.autotuning.logs import Logs, Mentions, Place, mentions_by, mentions_in
from skud.autotuning.reach import Reach, Route
from skud.autotuning.setups import Setups, is_first
from skud.autotuning.tensors import snapshot
from skud.autotuning.threads import work_of_others
from skud.autotuning.views import View


@dataclass(frozen=True)
class Total:
    """What a run has left in one place."""

    name: str
    value: Any
    mentions: Mentions = field(default_factory=dict)
    is_a_table: bool = False
    """It was made on demand."""
    is_of_a_library: bool = False
    """Its object may hold kernels as well as data."""


class Variables:
    def __init__(self, reach: Reach, clones: Clones, has_rivals: bool) -> None:
        self._reach, self._clones, self._logs = reach, clones, Logs()
        self.setups = Setups(reach)
        self._views = [
            View(node, holder, key in reach.names or not isinstance(holder, CONTAINERS))
            for key, node in reach.nodes.items()
            if isinstance(node.value, (type, types.CellType, *CONTAINERS)) or slots_of(node.value)
            for holder in {id(one): one for one in (node.value, clones.copy_of(node.value))}.values()
        ]
        self._shared = {
            view
            for view in self._views
            if view.is_real and reach.is_reached(view.holder, Route.FILLING, Route.SHARED)
        }
        self._has_rivals = has_rivals
        self._rewound: dict[View, set[Any]] = {}

    @contextlib.contextmanager
    def restored(self, name: str, settings: list[Any], totals: dict[Place, Total] | None) -> Iterator[None]:
        """Around runs of one configuration. At its end it fills `totals` with what they had left."""
        work = work_of_others()
        for view in self._views:
            view.then = contents_of(view.holder)
        self._logs.begin(name, settings)
        try:
            yield
        finally:
            changed = {view: changes for view in self._views if (changes := self._changes_of(view))}
            is_alone = work_of_others() == work
            for view, changes in changed.items():
                # Any other change may be another thread's, and must not be undone.
                if is_alone or not view.is_real or (view in self._shared and not self._has_rivals):
                    self._settle(view, changes, settings, totals)

    def _changes_of(self, view: View) -> Parts:
        """A library may set a variable too, as the warnings module does among a function's globals."""
        changes = view.changes()
        if not view.is_of_variables:
            return changes
        if view.is_real:
            return {key: new for key, new in changes.items() if view.name_of(key) in self._reach.assigned}
        return {key: new for key, new in changes.items() if key != "__warningregistry__"}

    def _settle(
        self, view: View, changes: Parts, settings: list[Any], totals: dict[Place, Total] | None
    ) -> None:
        changes = {key: new for key, new in changes.items() if not self.setups.keeps(view, key, new)}
        view.put_back(set(changes))
        is_list = isinstance(view.holder, LISTS)
        for own in [changes] if is_list else ({key: new} for key, new in changes.items()):
            key = next(iter(own))
            place = id(view.node.value), None if is_list else key
            value = list(own.values()) if is_list else own[key]
            mentions = mentions_by(view, key, own[key], settings)
            is_log = all(mentions_by(view, *change, settings) for change in own.items())
            if is_log:
                self._logs.note(view, place, value, mentions)
            else:
                self._logs.rule_out(place)
            is_replaced = not any(view.old(key) is unset for unset in (ABSENT, None, False))
            if is_replaced and not (is_log or view.is_real):
                self._rewound.setdefault(view, set()).update(own)
            if totals is not None:
                mentions = mentions or mentions_in(value, settings)
                is_a_table = is_first(view, key) and not isinstance(value, numbers.Number | str)
                totals[place] = Total(view.name_of(key), snapshot(value), mentions, is_a_table)

    def rewind(self) -> None:
        """Between timed runs, which must not use up a list or walk off its end."""
        for view, keys in self._rewound.items():
            view.put_back(keys)

    @contextlib.contextmanager
    def accepting(self) -> Iterator[None]:
        """What is changed meanwhile for real stays."""
        later = {view: replace(view, then=contents_of(view.holder)) for view in self._shared}
        try:
            yield
        finally:
            for view, start in later.items():
                view.accept(start)

    def publish(self) -> None:
        self._logs.publish()
        self.setups.publish(self._clones.originals)
