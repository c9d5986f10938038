"""The op that stands for a program in the graph, and its lowering to a direct call."""

import hashlib
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch._inductor import ir
from torch._inductor.codegen.wrapper import pexpr
from torch._inductor.lowering import register_lowering
from torch._inductor.utils import convert_shape_to_inductor
from torch._inductor.virtualized import V
from torch.utils._sympy.symbol import SymT, symbol_is_type

from skud._library import CPU
from skud.inductor.kernel import dequantized, values_of
from skud.inductor.nodes import element_named
from skud.inductor.program import Program, is_wide_image
from skud.inductor.sites import site

_library = torch.library.Library("skud", "DEF")
# `weights` is the tensor that carries a frozen graph's constants.
_library.define(
    "run(Tensor[] inputs, SymInt[] sizes, Tensor? weights, str program) -> Tensor[]",
    tags=[torch.Tag.flexible_layout],
)
_library.define("weight(Tensor weights, int index, int[] shape, int[] strides, ScalarType dtype) -> Tensor")
# A product of a matrix and a quantised weight, until the handover. With `is_whole`, x holds bytes.
_library.define(
    "quantized(Tensor x, Tensor codes, Tensor scales, Tensor? zeros, Tensor? offsets, Tensor? bias, "
    "int zero, bool is_whole) -> Tensor"
)
# Such a product beside what it would replace, until a race has chosen.
_library.define("either(Tensor ours, Tensor theirs) -> Tensor")
_library.impl("either", lambda _, theirs: theirs.clone(), "CompositeExplicitAutograd")
either = torch.ops.skud.either.default
quantized = torch.ops.skud.quantized.default
run = torch.ops.skud.run.default
weight = torch.ops.skud.weight.default


@torch.library.register_fake(run, lib=_library)
def _new_outputs(inputs: list[torch.Tensor], sizes: list[Any], weights: Any, text: str) -> list[torch.Tensor]:
    program = Program.from_text(text)
    values = program.values(inputs, sizes)
    return [values[value] for value in program.outputs]


@torch.library.impl("skud::run", "default", lib=_library)
def _run(inputs: list[torch.Tensor], sizes: list[int], weights: Any, text: str) -> list[torch.Tensor]:
    outputs: list[torch.Tensor] = _new_outputs(inputs, sizes, weights, text)
    (site if weights is None else weights.skud.site)(text)(*inputs, sizes=sizes or None, out=outputs)
    return outputs


@torch.library.register_fake(weight, lib=_library)
def _new_weight(
    weights: Any, index: int, shape: list[int], strides: list[int], dtype: torch.dtype
) -> torch.Tensor:
    return weights.new_empty_strided(shape, strides, dtype=dtype)


@torch.library.impl("skud::weight", "default", lib=_library)
def _weight(weights: Any, index: int, *_: Any) -> torch.Tensor:
    """Only a weight that no program takes is read back."""
    return values_of(weights.skud.constants[index])


@torch.library.register_fake(quantized, lib=_library)
def _new_product(x: torch.Tensor, codes: torch.Tensor, *_: Any) -> torch.Tensor:
    return x.new_empty(x.shape[0], codes.shape[0])


@torch.library.impl("skud::quantized", "default", lib=_library)
def _quantized(
    x: torch.Tensor,
    codes: torch.Tensor,
    scales: torch.Tensor,
    zeros: Any,
    offsets: Any,
    bias: Any,
    zero: int,
    _: bool,
) -> torch.Tensor:
    """Only a product that is folded into a constant runs here."""
    offsets = offsets if zeros is None else -zeros.float() * scales.float()
    product = x.float() @ dequantized(x.shape[1], zero, codes, scales, offsets).T
    return (product if bias is None else product + bias).to(x.dtype)


class _FurtherOutput(ir.InputsKernel):
    """Only a buffer, though Inductor must take it for one that is already computed."""

    def __init__(self, layout: ir.Layout, call: ir.Operation) -> None:
        super().__init__(name=None, layout=layout, inputs=[])
        self.call = call
        self.name = V.graph.register_buffer(self)

    def get_defining_op(self) -> ir.Operation:
        return self.call

    def should_allocate(self) -> bool:
        return True


class _Call(ir.ExternKernel):
    """It is also its own first output. Inductor allocates and reuses them all."""

    def __init__(
        self, text: str, inputs: Sequence[ir.IRNode], sizes: Sequence[Any], layouts: Sequence[ir.Layout]
    ) -> None:
        name = "skud_" + hashlib.sha256(text.encode()).hexdigest()[:12]
        super().__init__(None, layouts[0], self.unwrap_storage(inputs), sizes, python_kernel_name=name)
        self.text = text
        self.name = V.graph.register_buffer(self)
        V.graph.register_operation(self)
        self.further = [_FurtherOutput(layout, self) for layout in layouts[1:]]

    def get_outputs(self) -> list[ir.Buffer]:
        return [self, *self.further]

    def should_allocate(self) -> bool:
        return True

    def site_in(self, root: Any) -> str:
        """What calls it, which it has the module define."""
        name = self.python_kernel_name
        if len(self.inputs) > Program.from_text(self.text).inputs:
            root.add_import_once(f"{name} = {self.text!r}")
            return f"{self.inputs[-1].codegen_reference()}.skud.site({name})"
        root.add_import_once("from skud.inductor.sites import site as skud_site")
        root.add_import_once(f"{name} = skud_site({self.text!r})")
        return str(name)

    def operands(self) -> list[Any]:
        return list(self.inputs[: Program.from_text(self.text).inputs])

    def codegen(self, wrapper: Any) -> None:
        root = wrapper
        while hasattr(root, "parent_wrapper"):
            root = root.parent_wrapper
        if root is wrapper and not hasattr(wrapper, "skud_has_fetched"):
            wrapper.skud_has_fetched = True
            _write_fetch(wrapper, self.get_device())
        name, arguments = self.site_in(root), [given.codegen_reference() for given in self.operands()]
        if self.constant_args:
            arguments.append(f"sizes={wrapper.codegen_python_shape_tuple(self.constant_args)}")
        # Inductor does not allocate an output that turns out to have no use.
        outputs = [
            wrapper.make_buffer_allocation(output).partition(" = ")[2]
            if output.get_name() in V.graph.removed_buffers
            else output.codegen_reference()
            for output in self.get_outputs()
        ]
        wrapper.writeline(f"{name}({', '.join(arguments)}, out=({', '.join(outputs)}))")


def _write_fetch(wrapper: Any, device: torch.device) -> None:
    """Ahead of a graph's first call, the lines that ask for the plans of them all if its sizes are new."""
    symbols: set[Any] = set()

    def spelled(numbers: Sequence[Any]) -> str:
        numbers = [V.graph.sizevars.simplify(sympy.sympify(n)) for n in numbers]
        symbols.update(*(n.free_symbols for n in numbers))
        return "(" + "".join(f"{pexpr(n)}, " for n in numbers) + ")"

    def layout_of(x: Any) -> str:
        layout = x.get_layout()
        sizes, address = (
            f"{spelled(layout.size)}, {spelled(layout.stride)}",
            spelled([layout.offset * x.dtype.itemsize]),
        )
        return f"({element_named(x.dtype)!r}, {sizes}, *{address})"

    calls: dict[tuple[str, ...], str] = {}
    for call in V.graph.operations:
        if (
            isinstance(call, _Call)
            and call.get_device() == device
            and call.get_name() not in V.graph.removed_buffers
        ):
            layouts, sizes = [*map(layout_of, call.operands())], spelled(call.constant_args)
            inputs = [
                x.codegen_reference() if x.get_name() in V.graph.graph_inputs else layout
                for x, layout in zip(call.operands(), layouts, strict=True)
            ]
            calls.setdefault(
                (call.text, sizes, *layouts), f"({call.site_in(wrapper)}, [{', '.join(inputs)}], {sizes})"
            )
    if len(calls) < 2 or not symbols or not all(symbol_is_type(symbol, SymT.SIZE) for symbol in symbols):
        return
    wrapper.add_import_once("from skud.inductor.sites import Graph as SkudGraph")
    wrapper.add_import_once("skud_graph = SkudGraph()")
    gpu = device.index if device.type == "cuda" else CPU
    sizes = ", ".join(sorted(map(str, symbols)))
    wrapper.writeline(f"if skud_graph.is_new({sizes}): skud_graph.fetch({gpu}, {', '.join(calls.values())})")


@register_lowering(run, type_promotion_kind=None)
def _lower(inputs: list[ir.TensorBox], sizes: list[Any], weights: Any, text: str) -> list[ir.TensorBox]:
    for i in Program.from_text(text).images():
        if is_wide_image(inputs[i].get_size()):
            inputs = [*inputs[:i], ir.ExternKernel.require_contiguous(inputs[i]), *inputs[i + 1 :]]
    stored = [ir.ExternKernel.realize_input(x) for x in [*inputs, weights] if x is not None]
    for operand in stored:
        if ir.is_storage_and_layout(operand):
            ir.as_storage_and_layout(operand, freeze=True)
    layouts = [
        ir.FixedLayout(output.device, output.dtype, convert_shape_to_inductor(output.shape))
        for output in V.graph.current_node.meta["val"]
    ]
    return [ir.TensorBox.create(output) for output in _Call(text, stored, sizes, layouts).get_outputs()]
