from collections.abc import Callable
from typing import Any

def describe(
    tensor: object,
) -> tuple[tuple[int, int], tuple[int, ...], tuple[int, ...], int, tuple[int, int], bool, bool]: ...

class Allocation:
    def __init__(self, dtype: tuple[int, int], shape: tuple[int, ...], make: Callable[[], object] | None) -> None: ...

class Launch:
    due: float
    delegate: Callable[..., object]
    plan: int
    owner: object
    scalars: list[Callable[[Any], object]]
    outputs: list[Allocation]
    workspace: Allocation
    indices: tuple[int, int]

class Op:
    def __init__(
        self,
        prepare: Callable[[tuple[Any, ...], dict[str, Any], bool, bool], Launch],
        attributes: frozenset[str] | None = None,
        is_in_place: bool = False,
        inspects: bool = True,
    ) -> None: ...
    def __call__(self, *args: object, **kwargs: object) -> Any: ...
    def clear(self) -> None: ...
