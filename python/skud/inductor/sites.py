"""What Inductor's generated code calls. It never fails for want of skud."""

import functools
import time
from typing import Any

from skud import _native, _plans
from skud._errors import BadIndex, Error, from_status
from skud._launches import delegating, flattened, launch_of
from skud._tensors import describe
from skud.inductor.kernel import Kernel
from skud.inductor.report import warn_once

_TIMEOUT_S = 30.0


def _refused(kernel: Kernel, code: int, message: str, /, *operands: Any, out: Any) -> None:
    error = from_status(code, message)
    if isinstance(error, BadIndex):  # It is of an earlier call.
        raise error
    warn_once(error)
    kernel.run_in_pytorch(*operands, out=out)


def _prepare(
    kernel: Kernel, operands: tuple[Any, ...], keywords: dict[str, Any], overlaps: bool, _: bool
) -> _native.Launch:
    try:
        if overlaps or not all(describe(output).is_dense for output in flattened([keywords["out"]])):
            raise Error("an output is not a row-major tensor of its own")
        launch = launch_of(kernel.op, list(operands), kernel.attributes, timeout_s=_TIMEOUT_S)[0]
        launch.refused = functools.partial(_refused, kernel)
        return launch
    except Error as error:
        warn_once(error)
        return delegating(kernel.run_in_pytorch, due=time.monotonic() + _plans.QUIET_S)


@functools.cache
def site(kernel_text: str) -> _native.Op:
    """A function of the operands and `out`, which all calls of an equal kernel share."""
    op = _native.Op(functools.partial(_prepare, Kernel.from_text(kernel_text)), checks=_native.Checks.NONE)
    _plans.ops.add(op)
    return op
