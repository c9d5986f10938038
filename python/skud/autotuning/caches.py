"""A stand-in for a function under lru_cache, whose results its callers may write."""

import contextlib
import functools
import gc
import types
from collections.abc import Callable
from typing import Any, Protocol

CACHE = type(functools.cache(id))


def results_in(cache: Any) -> list[Any]:
    """A bounded cache refers to its keys and results, and then to its table. Another has only the table."""
    held = gc.get_referents(cache)
    at = max(at for at, one in enumerate(held) if type(one) is dict and one is not vars(cache))
    if cache.cache_info().maxsize is None:
        return list(held[at].values())
    apart = set(map(id, (cache.__wrapped__, *held[at])))
    return [one for one in held[:at] if not isinstance(one, type) and id(one) not in apart]


class World(Protocol):
    """The copies that runs have."""

    def copy_of_result(self, result: Any) -> Any: ...
    def original_of(self, value: Any) -> Any: ...
    def for_real(self) -> contextlib.AbstractContextManager[None]: ...


class CopyingCache:
    """It gives copies of results. It fills the real cache, since a library may refuse to be set up twice."""

    def __init__(self, cache: Any, world: World) -> None:
        self._cache, self._world = cache, world
        self._real: Callable[..., Any] = functools.lru_cache(None, typed=True)(self._fetch)
        self._copies: dict[int, Any] = {}

    def _fetch(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._world.for_real():
            return self._cache(*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        original = self._world.original_of
        result = self._real(*map(original, args), **{name: original(one) for name, one in kwargs.items()})
        if id(result) not in self._copies:
            self._copies[id(result)] = self._world.copy_of_result(result)
        return self._copies[id(result)]

    def forget_copies(self) -> None:
        self._copies.clear()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_cache"), name)
