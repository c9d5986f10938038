import enum
from collections.abc import Callable
from typing import Any

def describe(
    tensor: object,
) -> tuple[tuple[int, int], tuple[int, ...], tuple[int, ...], int, tuple[int, int], bool, bool, bool]: ...
def export(
    owner: object, address: int, dtype: tuple[int, int], shape: tuple[int, ...], device: tuple[int, int]
) -> Any: ...
def launch_facts(
    positional: tuple[Any, ...],
    keywords: dict[str, Any],
    places: list[tuple[int, str]],
    facts_of: Callable[[Any], Any],
) -> tuple[Any, ...]: ...
def check_storage(tensor: object) -> None: ...
def set_traced_call(function: Callable[..., Any]) -> None: ...

class Constant:
    operand: Any  # Its subclass sets these.
    held: Any
    ops: Any

class Checks(enum.Enum):
    NONE = 0
    CHECKED = 1
    FULL = 2

class Allocation:
    def __init__(
        self,
        dtype: tuple[int, int],
        shape: tuple[int, ...],
        make: Callable[[], object] | None,
        finish: Callable[[Any], object] | None,
    ) -> None: ...

class Launch:
    due: float
    delegate: Callable[..., object]
    plan: int
    is_sequence: bool
    host_workspace_bytes: int
    owner: object
    scalars: list[Callable[[Any], object]]
    outputs: list[Allocation]
    workspace: Allocation
    stream: Callable[[], int]
    wait: Callable[[], None]
    profiled: Callable[[Callable[[Callable[[int], None] | None], Any]], Any]
    refused: Callable[..., object]

class Op:
    name: str  # Python sets these, where it needs them.
    problems: Callable[..., list[str]]

    def __init__(
        self,
        prepare: Callable[[tuple[Any, ...], dict[str, Any], bool, bool], Launch],
        attributes: frozenset[str] | None = None,
        is_in_place: bool = False,
        checks: Checks = ...,
    ) -> None: ...
    def __call__(self, *args: object, **kwargs: object) -> Any: ...
    def clear(self) -> None: ...
