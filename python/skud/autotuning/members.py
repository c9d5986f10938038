"""Stand-ins for the members of a class, which has no copy. Other threads still get the real ones."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

_lock = threading.Lock()


class StandIn:
    """It lies over the class's member, or over another tuning's stand-in, until it is withdrawn."""

    def __init__(self, kind: type, name: str, ours: Any, is_trial: Callable[[], bool]) -> None:
        self._kind, self._name = kind, name
        self.ours = ours
        self._is_trial: Callable[[], bool] | None = is_trial
        with _lock:
            self._beneath = vars(kind)[name]
            type.__setattr__(kind, name, self)

    def here(self) -> Any:
        is_trial = self._is_trial
        return self.ours if is_trial and is_trial() else member_here(self._beneath)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        member = self.here()
        get = getattr(type(member), "__get__", None)
        return get(member, instance, owner) if get else member

    def withdraw(self) -> None:
        with _lock:
            self._is_trial = self.ours = None
            while isinstance(top := vars(self._kind).get(self._name), StandIn) and top._is_trial is None:
                type.__setattr__(self._kind, self._name, top._beneath)


class _DataStandIn(StandIn):
    def __set__(self, instance: Any, value: Any) -> None:
        self.here().__set__(instance, value)

    def __delete__(self, instance: Any) -> None:
        self.here().__delete__(instance)


def stand_in(kind: type, name: str, ours: Any, is_trial: Callable[[], bool]) -> StandIn:
    return (_DataStandIn if inspect.isdatadescriptor(ours) else StandIn)(kind, name, ours, is_trial)


def member_here(member: Any) -> Any:
    """As this thread sees it."""
    return member.here() if isinstance(member, StandIn) else member


def real_member(member: Any) -> Any:
    return real_member(member._beneath) if isinstance(member, StandIn) else member
