"""One call of skud in a compiled graph, stated so that PyTorch can stand in for it."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch.nn import functional

from skud._constants import Constant
from skud._library import CPU
from skud._shapes import BUILT_IN
from skud._tensors import ELEMENTS

Form = Literal["whole", "rows", "squeezed"]
"""An output has the whole shape, or extent 1 at the dim of the folds, or lacks that dim."""

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "bias": lambda x: x,
    "bias_relu": torch.relu,
    "bias_gelu": functools.partial(functional.gelu, approximate="tanh"),
    "bias_silu": functional.silu,
}
FOLDS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}


def dtype_of(element: str) -> torch.dtype:
    return getattr(torch, ELEMENTS[element].spelling)


def values_of(constant: Constant) -> torch.Tensor:
    operand = constant.operand
    device = torch.device("cpu") if operand.gpu == CPU else torch.device("cuda", operand.gpu)
    tensor = torch.empty_strided(
        operand.shape, operand.strides, dtype=dtype_of(operand.element.name), device=device
    )
    if tensor.is_cuda:  # Work on PyTorch's stream may still use that memory.
        torch.cuda.synchronize(device)
    constant.held.read(tensor.data_ptr())
    return tensor


def dequantized(
    terms: int, zero: int, codes: torch.Tensor, scales: torch.Tensor, offsets: torch.Tensor | None = None
) -> torch.Tensor:
    if codes.shape[1] != terms:
        codes = torch.stack([codes & 15, codes >> 4], -1)
    weight = (codes.reshape(*scales.shape, -1).float() - zero) * scales.float()[..., None]
    return (weight if offsets is None else weight + offsets.float()[..., None]).flatten(1)


def _attend(attributes: dict[str, Any], q: Any, k: Any, v: Any, *masks: Any) -> torch.Tensor:
    """The backend's lengths are all equal."""
    if masks and masks[-1].dim() == 1:
        length = int(masks[-1][0])
        k, v, masks = k[:, :, :length], v[:, :, :length], tuple(mask[..., :length] for mask in masks[:-1])
    options = {"is_causal": "causal" in attributes, "scale": attributes.get("scale"), "enable_gqa": True}
    result = functional.scaled_dot_product_attention(q, k, v, *masks, **options)
    return result.transpose(1, 2) if "order" in attributes else result


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


def _channels_first(function: Callable[..., Any], *tensors: torch.Tensor, **options: Any) -> torch.Tensor:
    return function(*(tensor.permute(0, 3, 1, 2) for tensor in tensors), **options).permute(0, 2, 3, 1)


@dataclass(frozen=True)
class Kernel:
    op: str
    attributes: dict[str, Any]
    outputs: Sequence[tuple[str, Form]]  # Each one's element.

    def new_outputs(self, operands: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        shapes = self.shapes_of([operand.shape for operand in operands])
        return [
            operands[0].new_empty(shapes[form], dtype=dtype_of(element)) for element, form in self.outputs
        ]

    def shapes_of(self, shapes: list[Any]) -> dict[Form, list[Any]]:
        whole = [*BUILT_IN[self.op](shapes, self.attributes)]
        if self.op != "fused":
            return {"whole": whole}
        dim = self.attributes.get("dim") or 0
        before, after = whole[:dim], whole[dim + 1 :]
        return {"whole": whole, "rows": [*before, 1, *after], "squeezed": before + after}

    def run_in_pytorch(self, *operands: Any, out: torch.Tensor | Sequence[torch.Tensor]) -> None:
        tensors = [values_of(x) if isinstance(x, Constant) else x for x in operands]
        with torch.no_grad(), torch.autocast(tensors[0].device.type, enabled=False):
            if self.op == "index_copy":
                tensors[0].index_copy_(2, tensors[1].long(), tensors[2])
                return
            results = (
                self._evaluate(tensors, self.attributes["in"], self.attributes["out"])
                if self.op == "fused"
                else [self._apply(tensors)]
            )
            for target, result in zip([out] if torch.is_tensor(out) else out, results, strict=True):
                target.copy_(result.reshape(target.shape))

    def _apply(self, operands: list[torch.Tensor]) -> torch.Tensor:
        attributes = self.attributes
        window = {
            key: attributes[key] for key in ("stride", "padding", "dilation", "groups") if key in attributes
        }
        if self.op == "attention":
            return _attend(attributes, *operands)
        if self.op == "concat":
            return torch.cat(operands, 2)
        if self.op.endswith("pool2d"):
            return _channels_first(
                getattr(functional, self.op), *operands, kernel_size=attributes["kernel"], **window
            )
        if "epilogue" in attributes:
            return _ACTIVATIONS[attributes["epilogue"]](torch.addmm(operands[2], *operands[:2]))
        own = len(operands) - len(attributes.get("in", []))
        x, w = map(_widened, operands[:2]) if "then" in attributes else operands[:2]
        if self.op == "quantized_linear":
            product = x.float() @ dequantized(x.shape[-1], attributes["zero"], *operands[1:own]).T
        else:
            product = x @ w if self.op == "gemm" else _channels_first(functional.conv2d, x, w, **window)
        if "then" not in attributes:
            return product
        return self._evaluate(
            [product, *operands[own:]], ["y", *attributes.get("in", [])], [attributes["then"]]
        )[0]

    def _evaluate(
        self, operands: Sequence[torch.Tensor], names: list[str], results: list[str]
    ) -> list[torch.Tensor]:
        """The chain's text is the pass's own, and is also Python."""
        device = operands[0].device

        def call(name: str, *arguments: Any) -> torch.Tensor:
            if name == "iota":
                shape = torch.broadcast_shapes(*(operand.shape for operand in operands))
                return torch.arange(shape[arguments[0]], device=device).view(
                    -1, *[1] * (len(shape) - 1 - arguments[0])
                )
            # Beside a tensor that has dims, one that has none does not widen the result.
            full = functools.partial(torch.full, (), dtype=torch.float64, device=device)
            tensors = [x if torch.is_tensor(x) else full(x) for x in arguments]
            if name in ELEMENTS:
                return _widened(tensors[0].to(dtype_of(name)))
            if name in FOLDS:
                return FOLDS[name](*tensors, self.attributes["dim"], keepdim=True)
            return getattr(torch, name)(*tensors)

        scope = {"inf": math.inf, **dict(zip(names, map(_widened, operands), strict=True))}
        for binding in self.attributes["let"]:
            code = _compiled(binding)
            calls = {name: functools.partial(call, name) for name in code.co_names if name not in scope}
            exec(code, calls, scope)
        return [scope[name] for name in results]


@functools.cache
def _compiled(binding: str) -> Any:
    return compile(binding, "<skud>", "exec")
