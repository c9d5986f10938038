"""Whether two runs gave the same result."""

import inspect
import math
import numbers
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from skud.autotuning.holders import attributes_of
from skud.autotuning.tensors import is_torch
from skud.autotuning.wholes import plain
from skud.autotuning.words import element_of, is_tensor

# They allow for another order of summation, and for a few roundings of the narrower floats.
_TOLERANCES = {"f64": 1e-9, "c128": 1e-9, "f32": 2e-4, "c64": 2e-4, "f16": 2**-8, "bf16": 2**-5}
_F8_TOLERANCE = 2**-2
_CHUNK = 1 << 20
_MOST_DEPTH = 8


@dataclass(frozen=True)
class Written:
    """A block's elements after a run, and before it."""

    now: Any
    before: Any

    @property
    def has_changed(self) -> bool:
        return self.now is not self.before


def usual_tolerance(arguments: Iterable[Any]) -> float:
    """A result is seldom more exact than the coarsest float that went into it."""
    return max((_TOLERANCES.get(element_of(tensor), 0) for tensor in arguments), default=0)


def _flat(tensor: Any, like: Any) -> Any:
    """As PyTorch's on `like`'s device, if that is PyTorch's, and otherwise as NumPy's."""
    if hasattr(like, "detach"):
        return sys.modules["torch"].as_tensor(tensor, device=like.device).detach().reshape(-1)
    import numpy

    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
    return numpy.asarray(tensor.get() if hasattr(tensor, "__cuda_array_interface__") else tensor).reshape(-1)


def _wide(chunk: Any) -> Any:
    if is_torch(chunk):
        return chunk.cdouble() if chunk.is_complex() else chunk.double()
    return chunk.astype("complex128" if chunk.dtype.kind == "c" else "float64")


def _chunks(*tensors: Any) -> Iterator[list[Any]]:
    for begin in range(0, len(tensors[0]), _CHUNK):
        yield [_wide(tensor[begin : begin + _CHUNK]) for tensor in tensors]


def _float_error(got: Any, want: Any, before: Any) -> float:
    """Relative to the right value, or to the root mean square of those written if that is larger."""
    squares, count = 0.0, 0
    for right, old in _chunks(want, want if before is None else before):
        sizes = abs(right)
        sizes = sizes[(sizes < 1e150) & ((right != old) | (before is None))]
        squares, count = squares + float((sizes * sizes).sum()), count + len(sizes)
    floor = max(math.sqrt(squares / max(count, 1)), sys.float_info.min)
    worst = 0.0
    for ours, right in _chunks(got, want):
        differs = (ours != right) & ((ours == ours) | (right == right))
        ours, right = ours[differs], right[differs]
        if len(ours) == 0:
            continue
        if not bool(((abs(ours) < math.inf) & (abs(right) < math.inf)).all()):
            return math.inf
        worst = max(worst, float((abs(ours / 2 - right / 2) / abs(right).clip(min=floor)).max()) * 2)
    return worst


def _tensor_error(got: Any, want: Any, before: Any = None) -> tuple[float, float | None]:
    element = element_of(got)
    tolerance = _F8_TOLERANCE if element.startswith("f8") else _TOLERANCES.get(element)
    if not hasattr(want, "shape") or tuple(got.shape) != tuple(want.shape):
        return math.inf, tolerance
    ours, right = _flat(got, got), _flat(want, got)
    if tolerance is None:
        return 0 if bool(((ours == right) | ((ours != ours) & (right != right))).all()) else math.inf, None
    return _float_error(ours, right, before), tolerance


def _errors(got: Any, want: Any, depth: int = 0) -> Iterator[tuple[float, float | None]]:
    """For each part, its error and its element's tolerance, which is None where it must be exact."""
    if got is want or depth > _MOST_DEPTH or inspect.isroutine(got):
        return
    if type(got) is type(want) is str:
        yield 0 if got == want else math.inf, None
        return
    got, want = plain(got), plain(want)
    if isinstance(got, Written):
        if got.has_changed or want.has_changed:
            yield _tensor_error(got.now, want.now, want.before)
    elif is_tensor(got) and len(got.shape) > 0:
        yield _tensor_error(got, want)
    elif isinstance(got, numbers.Number) or hasattr(got, "item"):
        yield _number_error(got, want)
    elif isinstance(got, tuple | list) and isinstance(want, tuple | list) and len(got) == len(want):
        for ours, right in zip(got, want, strict=True):
            yield from _errors(ours, right, depth + 1)
    elif isinstance(got, dict) and isinstance(want, dict) and got.keys() == want.keys():
        for name in got:
            yield from _errors(got[name], want[name], depth + 1)
    elif type(got) is not type(want):
        yield math.inf, None
    elif attributes_of(got) and not isinstance(got, dict):
        yield from _errors(attributes_of(got), attributes_of(want), depth + 1)
    elif any("__eq__" in vars(kind) for kind in type(got).__mro__[:-1]) and (got == want) is False:
        yield math.inf, None


def _number_error(got: Any, want: Any) -> tuple[float, float | None]:
    tolerance = _TOLERANCES.get(element_of(got)) if hasattr(got, "dtype") else None
    got, want = (one.item() if getattr(one, "shape", None) == () else one for one in (got, want))
    if not isinstance(got, float | complex) or not isinstance(want, numbers.Complex):
        return 0 if (got == want) is True else math.inf, None
    if got == want or (got != got and want != want):
        return 0, None
    error = abs(got - complex(want)) / max(abs(complex(want)), sys.float_info.min)
    return error if error == error else math.inf, tolerance or _TOLERANCES["f64"]


def compare(got: Any, want: Any, stated: float | None, usual: float) -> tuple[bool, float]:
    """Whether they agree, and the largest error."""
    agrees, worst = True, 0.0
    for error, own in _errors(got, want):
        agrees &= error <= (0 if own is None else max(own, usual) if stated is None else stated)
        worst = max(worst, error)
    return agrees, worst
