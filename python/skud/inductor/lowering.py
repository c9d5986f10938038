"""The op that stands for a kernel in the graph, and its lowering to a direct call."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor import ir
from torch._inductor.lowering import register_lowering
from torch._inductor.utils import convert_shape_to_inductor
from torch._inductor.virtualized import V

from skud.inductor.kernel import Kernel
from skud.inductor.sites import site

_library = torch.library.Library("skud", "DEF")
_library.define("run(Tensor[] operands, str kernel) -> Tensor[]", tags=[torch.Tag.flexible_layout])
run = torch.ops.skud.run.default


@torch.library.register_fake(run, lib=_library)
def _new_outputs(operands: list[torch.Tensor], kernel: str) -> list[torch.Tensor]:
    return Kernel.from_text(kernel).new_outputs(operands)


@torch.library.impl("skud::run", "default", lib=_library)
def _run(operands: list[torch.Tensor], kernel: str) -> list[torch.Tensor]:
    outputs = Kernel.from_text(kernel).new_outputs(operands)
    site(kernel)(*operands, out=outputs)
    return outputs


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

    def __init__(self, kernel: str, operands: Sequence[ir.IRNode], layouts: Sequence[ir.Layout]) -> None:
        name = "skud_" + hashlib.sha256(kernel.encode()).hexdigest()[:12]
        super().__init__(None, layouts[0], self.unwrap_storage(operands), python_kernel_name=name)
        self.kernel = kernel
        self.name = V.graph.register_buffer(self)
        V.graph.register_operation(self)
        self.further = [_FurtherOutput(layout, self) for layout in layouts[1:]]

    def get_outputs(self) -> list[ir.Buffer]:
        return [self, *self.further]

    def should_allocate(self) -> bool:
        return True

    def codegen(self, wrapper: Any) -> None:
        root = wrapper
        while hasattr(root, "parent_wrapper"):
            root = root.parent_wrapper
        root.add_import_once("from skud.inductor.sites import site as skud_site")
        root.add_import_once(f"{self.python_kernel_name} = skud_site({self.kernel!r})")
        # Inductor does not allocate an output that turns out to have no use.
        outputs = [
            wrapper.make_buffer_allocation(output).partition(" = ")[2]
            if output.get_name() in V.graph.removed_buffers
            else output.codegen_reference()
            for output in self.get_outputs()
        ]
        wrapper.writeline(
            f"{self.python_kernel_name}({', '.join(self.codegen_args())}, out=({', '.join(outputs)}))"
        )


@register_lowering(run, type_promotion_kind=None)
def _lower(operands: list[ir.TensorBox], kernel: str) -> list[ir.TensorBox]:
    stored = [ir.ExternKernel.realize_input(operand) for operand in operands]
    for operand in stored:
        if ir.is_storage_and_layout(operand):
            ir.as_storage_and_layout(operand, freeze=True)
    layouts = [
        ir.FixedLayout(output.device, output.dtype, convert_shape_to_inductor(output.shape))
        for output in V.graph.current_node.meta["val"]
    ]
    return [ir.TensorBox.create(output) for output in _Call(kernel, stored, layouts).get_outputs()]
