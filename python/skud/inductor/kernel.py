"""One call of skud in a compiled graph, stated so that PyTorch can stand in for it."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import torch
from torch.nn import functional

from skud._tensors import ELEMENTS

Form = Literal["whole", "rows", "squeezed"]
"""An output has the whole shape, or extent 1 at the dim of the folds, or lacks that dim."""

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "bias_relu": torch.relu,
    "bias_gelu": functools.partial(functional.gelu, approximate="tanh"),
    "bias_silu": functional.silu,
}
FOLDS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}


def dtype_of(element: str) -> torch.dtype:
    return getattr(torch, ELEMENTS[element].spelling)


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


@dataclass(frozen=True)
class Kernel:
    op: Literal["gemm", "fused"]
    attributes: dict[str, Any]
    outputs: Sequence[tuple[str, Form]]  # Each one's element.

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    @staticmethod
    def from_text(text: str) -> Kernel:
        return Kernel(**json.loads(text))

    def new_outputs(self, operands: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if self.op == "gemm":
            return [operands[0].new_empty((*operands[0].shape[:-1], operands[1].shape[-1]))]
        whole = list(torch.broadcast_shapes(*(operand.shape for operand in operands)))
        dim = self.attributes.get("dim") or 0
        before, after = whole[:dim], whole[dim + 1 :]
        shapes = {"whole": whole, "rows": [*before, 1, *after], "squeezed": before + after}
        return [
            operands[0].new_empty(shapes[form], dtype=dtype_of(element)) for element, form in self.outputs
        ]

    def run_in_pytorch(self, *operands: torch.Tensor, out: torch.Tensor | Sequence[torch.Tensor]) -> None:
        with torch.no_grad(), torch.autocast(operands[0].device.type, enabled=False):
            results = self._multiply(*operands) if self.op == "gemm" else self._evaluate(operands)
            for target, result in zip([out] if torch.is_tensor(out) else out, results, strict=True):
                target.copy_(result.reshape(target.shape))

    def _multiply(
        self, a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None = None
    ) -> list[torch.Tensor]:
        product = a @ b if bias is None else torch.addmm(bias, a, b)
        activation = _ACTIVATIONS.get(self.attributes.get("epilogue", ""))
        return [activation(product) if activation else product]

    def _evaluate(self, operands: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """The chain's text is the pass's own, and is also Python."""
        device = operands[0].device

        def call(name: str, *arguments: Any) -> torch.Tensor:
            # Beside a tensor that has dims, one that has none does not widen the result.
            full = functools.partial(torch.full, (), dtype=torch.float64, device=device)
            tensors = [x if torch.is_tensor(x) else full(x) for x in arguments]
            if name in ELEMENTS:
                return _widened(tensors[0].to(dtype_of(name)))
            if name in FOLDS:
                return FOLDS[name](*tensors, self.attributes["dim"], keepdim=True)
            return getattr(torch, name)(*tensors)

        scope = {"inf": math.inf, **dict(zip(self.attributes["in"], map(_widened, operands), strict=True))}
        for binding in self.attributes["let"]:
            code = _compiled(binding)
            calls = {name: functools.partial(call, name) for name in code.co_names if name not in scope}
            exec(code, calls, scope)
        return [scope[name] for name in self.attributes["out"]]


@functools.cache
def _compiled(binding: str) -> Any:
    return compile(binding, "<skud>", "exec")
