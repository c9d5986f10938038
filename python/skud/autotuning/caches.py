"""A stand-in for a function under lru_cache, whose results may be tensors that its callers write."""

import copy
import functools
from typing import Any

from skud.autotuning.tensors import tensors_in

CACHE = type(functools.cache(id))


class CopyingCache:
    """It fills the real cache, and gives one copy of each result that holds a tensor.

    A result that cannot be copied fails the trial, which has then not touched it.
    """

    def __init__(self, cache: Any) -> None:
        self._cache = cache
        self._copies: dict[int, tuple[Any, Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._cache(*args, **kwargs)
        if id(result) not in self._copies:
            self._copies[id(result)] = result, copy.deepcopy(result) if tensors_in(result) else result
        return self._copies[id(result)][1]

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_cache"), name)
