"""Logs of the configurations that have run. They tell of the tuning, so the caller gets them at its end."""

import itertools
import numbers
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from skud.autotuning.holders import ABSENT, LISTS, attributes_of, fill, part_of
from skud.autotuning.views import View
from skud.autotuning.words import is_tensor

_MOST_DEPTH = 4
_MOST_LEAVES = 256

Place = tuple[int, Any]
"""The id of one of the caller's holders, and a key. All of a list is one place, with the key None."""

Mentions = dict[tuple[int, int], str]
"""The settings that an entry names, each by its position there and by its parameter's."""


def leaves_of(value: Any, depth: int = 0) -> Iterator[Any]:
    if hasattr(type(value), "__dataclass_fields__"):
        value = attributes_of(value)
    if depth < _MOST_DEPTH and isinstance(value, (tuple, dict, set, *LISTS)):
        for one in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from leaves_of(one, depth + 1)
    else:
        yield value


def _is_setting(leaf: Any, setting: Any) -> bool:
    if isinstance(leaf, str):
        return str(setting) in (leaf, *re.findall(r"[\w.]+", leaf), *re.findall(r"[A-Za-z]+|[\d.]+", leaf))
    return leaf is setting or (type(leaf) is type(setting) in (int, float) and leaf == setting)


def mentions_in(entry: Any, settings: list[Any]) -> Mentions:
    return {
        (position, parameter): repr(setting)
        for position, leaf in enumerate(itertools.islice(leaves_of(entry), _MOST_LEAVES))
        for parameter, setting in enumerate(settings)
        if _is_setting(leaf, setting)
    }


def mentions_by(view: View, key: Any, new: Any, settings: list[Any]) -> Mentions:
    """Of a change to a container: in its key, in the key of the container, or in a new entry."""
    if view.is_of_variables or new is ABSENT:
        return {}
    own_key = key if isinstance(view.holder, dict) else ABSENT
    return mentions_in((own_key, view.node.key, new) if view.old(key) is ABSENT else (own_key,), settings)


def follow_settings(*mentions: Mentions) -> bool:
    """Data may equal a setting by chance. A log has, in one position, each configuration's own."""
    first, *rest = mentions
    common = set(first).intersection(*rest)
    return any(len({one[pair] for one in mentions}) > 1 for pair in common)


def _merged(old: Any, entry: Any, is_count: bool) -> Any:
    if is_count:
        return (0 if old is ABSENT or old is None else old) + entry
    if type(old) is type(entry) is list:
        old += entry
    elif type(old) is type(entry) in (set, dict):
        old |= entry
    else:
        return entry
    return old


@dataclass
class _Log:
    holder: Any
    is_count: bool
    entries: list[Any] = field(default_factory=list)
    first: dict[str, Mentions] = field(default_factory=dict)
    """Of each configuration."""
    floats: list[Any] = field(default_factory=list)


class Logs:
    """A place is a log if each change to it names the configuration, and that is no accident."""

    def __init__(self) -> None:
        self._logs: dict[Place, _Log] = {}
        self._data: set[Place] = set()
        self._tried: set[str] = set()
        self._name = ""
        self._settings: list[Any] = []

    def begin(self, name: str, settings: list[Any]) -> None:
        """Runs of that configuration follow. A reference has no settings."""
        self._name, self._settings = name, settings
        self._tried.update([name] if settings else [])

    def rule_out(self, place: Place) -> None:
        self._data.add(place)

    def note(self, view: View, place: Place, new: Any, mentions: Mentions) -> None:
        """For a list, `new` is what was added."""
        others = [leaf for leaf in leaves_of(new) if not mentions_in(leaf, self._settings)]
        if any(callable(one) or is_tensor(one) or attributes_of(one) for one in others):
            self.rule_out(place)
            return
        old = view.old(place[1]) if isinstance(view.holder, dict) else 0
        rise = new - (old if type(old) is int else 0) if type(new) is int else 0
        log = self._logs.setdefault(place, _Log(view.node.value, rise == 1 and isinstance(view.holder, dict)))
        log.entries.append(rise if log.is_count else new)
        log.first.setdefault(self._name, mentions)
        log.floats += [
            one for one in others if isinstance(one, numbers.Real) and not isinstance(one, numbers.Integral)
        ]

    def _is_true(self, log: _Log) -> bool:
        """Floats are data if they repeat, and times if they do not."""
        if log.floats and 2 * len(set(log.floats)) <= len(log.floats) + 1:
            return False
        return log.first.keys() != self._tried or follow_settings(*log.first.values())

    def publish(self) -> None:
        logs, self._logs = self._logs, {}
        for (holder_id, key), log in logs.items():
            if (holder_id, key) not in self._data and self._is_true(log):
                for entry in log.entries:
                    if isinstance(log.holder, LISTS):
                        log.holder.extend(entry)
                    else:
                        fill(log.holder, {}, {key: _merged(part_of(log.holder, key), entry, log.is_count)})
