"""Tuned and verified kernels for the CPU and CUDA.

>>> model = torch.compile(model, backend="skud")
>>> y = skud.ops.softmax(x, dim=-1)
>>> y = skud.fused("gelu(x + b)", x=x, b=b)

The package starts your own daemon when it first needs one, unless $SKUD_ADDRESS names another.
"""

import sys

from skud import ops
from skud._constants import Constant, constant
from skud._definitions import Definition, define, definitions, undefine
from skud._errors import BadIndex, BadProblem, Denied, Error, NoDaemon, NotTuned, Timeout
from skud._plans import wait, workload
from skud._queries import Explanation, Plan, Trial, compare, explain, plan, tune
from skud._queries import decisions as _decisions
from skud._saving import save
from skud.autotuning import autotune, patch_triton
from skud.ops import fused

if hasattr(getattr(sys.modules.get("torch"), "library", None), "custom_op"):
    from skud import torch_ops  # noqa: F401

list = _decisions  # Not in __all__, so that a star import does not hide the built-in.

__all__ = [
    "BadIndex",
    "BadProblem",
    "Constant",
    "Definition",
    "Denied",
    "Error",
    "Explanation",
    "NoDaemon",
    "NotTuned",
    "Plan",
    "Timeout",
    "Trial",
    "autotune",
    "compare",
    "constant",
    "define",
    "definitions",
    "explain",
    "fused",
    "ops",
    "patch_triton",
    "plan",
    "save",
    "tune",
    "undefine",
    "wait",
    "workload",
]
