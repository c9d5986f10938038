"""One of the caller's holders or its copy, and how it differs from what it was before a run."""

import operator
from dataclasses import dataclass
from typing import Any

from skud.autotuning.holders import ABSENT, Parts, contents_of, empty, fill
from skud.autotuning.reach import Node


@dataclass(eq=False)
class View:
    node: Node
    holder: Any
    is_of_variables: bool
    """And not of a container's entries."""
    then: Any = None

    @property
    def is_real(self) -> bool:
        return self.holder is self.node.value

    def name_of(self, key: Any) -> str:
        return key if self.is_of_variables and key != "cell_contents" else self.node.name

    def old(self, key: Any) -> Any:
        if isinstance(self.then, list):
            return self.then[key] if key < len(self.then) else ABSENT
        return self.then.get(key, ABSENT)

    def changes(self) -> Parts:
        """The new values. Those that are gone are ABSENT."""
        then, now = self.then, contents_of(self.holder)
        is_same = len(then) == len(now) and all(map(operator.is_, then, now))
        if is_same and (isinstance(now, list) or all(map(operator.is_, then.values(), now.values()))):
            return {}
        if isinstance(now, list):
            then, now = dict(enumerate(then)), dict(enumerate(now))
        return {key: new for key in then | now if (new := now.get(key, ABSENT)) is not then.get(key, ABSENT)}

    def accept(self, later: "View") -> None:
        """What has changed since that one was taken is no longer a difference."""
        changes = later.changes()
        if isinstance(self.then, list):
            self.then += [new for key, new in changes.items() if later.old(key) is ABSENT]
        elif changes:
            self.then = {key: one for key, one in (self.then | changes).items() if one is not ABSENT}

    def put_back(self, keys: set[Any]) -> None:
        """All of a list, whatever the keys."""
        if isinstance(self.then, list):
            fill(self.holder, {}, dict(enumerate(self.then)))
            return
        now = contents_of(self.holder)
        wanted = {key: self.then[key] for key in keys if key in self.then}
        if isinstance(self.holder, dict) and not self.is_of_variables and wanted.keys() - now.keys():
            empty(self.holder)  # So that the keys have their old order.
            fill(self.holder, {}, self.then | {key: one for key, one in now.items() if key not in keys})
        else:
            fill(self.holder, {key: now[key] for key in keys if key in now}, wanted)
