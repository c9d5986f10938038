"""The pass that replaces GEMMs and regions with calls of skud."""

import operator
from typing import Any

import torch
from torch._inductor import config
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from skud._launches import problem_text
from skud._tensors import ELEMENTS, Operand
from skud.inductor import lowering
from skud.inductor.gemms import Gemm, epilogue_of, gemm_of
from skud.inductor.kernel import Kernel
from skud.inductor.nodes import (
    PRODUCTS,
    Declined,
    base_of,
    element_of,
    is_row_major,
    is_view,
    name_of,
    tensor_of,
)
from skud.inductor.recomputation import check_is_free, mark_twins
from skud.inductor.regions import find_regions
from skud.inductor.report import Report
from skud.inductor.steps import is_known
from skud.inductor.warming import warm
from skud.inductor.cost_model import check_pays, images_of


def _contract() -> dict[str, Any]:
    """A winner takes its default's place while the model runs, which must then change no bits."""
    return {"bit_stable": True} if torch.are_deterministic_algorithms_enabled() else {}


def _checked(gemm: Gemm) -> Gemm:
    check_is_free(gemm.result)
    if tensor_of(gemm.result).is_cuda and torch.are_deterministic_algorithms_enabled():
        raise Declined("determinism is on, and cuBLASLt's algorithms differ in their bits")
    if not is_row_major(gemm.result):
        raise Declined("its output is not row-major")
    return gemm


def _gemm_kernel(gemm: Gemm) -> Kernel:
    result = tensor_of(gemm.result)
    attributes = _contract() | ({} if gemm.epilogue == "identity" else {"epilogue": gemm.epilogue})
    if (
        result.is_cuda
        and result.dtype == torch.float32
        and torch.backends.cuda.matmul.fp32_precision == "tf32"
    ):
        attributes["math"] = "tf32"
    return Kernel("gemm", attributes, [(element_of(gemm.result), "whole")])


def _operand_text(node: Node) -> Any:
    tensor = tensor_of(node)
    element = ELEMENTS[element_of(node)]
    if free_symbols(tensor):
        return f"{element.name}:{'x'.join(map(str, tensor.shape))}"
    address = int(tensor.storage_offset()) * tensor.element_size()
    return Operand(element, tuple(map(int, tensor.shape)), tuple(map(int, tensor.stride())), address)


class _Rewrite:
    """Of one graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.report = Report()
        self.problems: dict[tuple[str, str], None] = {}  # Those whose shapes are known.

    def leave(self, nodes: list[Node], reason: str) -> None:
        names = [name_of(node) for node in nodes if node.target is not operator.getitem]
        if names:
            self.report.left[" ".join(dict.fromkeys(names)), reason] += 1

    def run(self) -> None:
        mark_twins(self.graph)
        for node in self.graph.nodes:
            if node.op == "call_function" and not (
                is_known(node) or is_view(node) or node.target in PRODUCTS
            ):
                self.leave([node], "the backend takes only GEMMs, elementwise ops and row folds")
        gemms = {}
        for node in self.graph.nodes:
            try:
                if node.target in PRODUCTS:
                    gemms[node] = _checked(gemm_of(node))
            except Declined as reason:
                self.leave([node], str(reason))
        self.take_epilogues({gemm.result: gemm for gemm in gemms.values()})
        replaced: dict[Node, Node] = {}
        for node, gemm in gemms.items():
            operands = [replaced.get(operand, operand) for operand in gemm.operands]
            replaced |= self.replace(
                _gemm_kernel(gemm), operands, [gemm.result], [*dict.fromkeys([node, gemm.result])]
            )
        images = images_of(self.graph)
        for region in find_regions(self.graph, self.leave):
            region.rename(replaced)
            try:
                check_pays(region, images)
                replaced |= self.replace(
                    region.kernel(_contract()), region.inputs(), region.outputs(), [*region.steps]
                )
            except Declined as reason:
                self.leave([*region.steps], str(reason))

    def take_epilogues(self, gemms: dict[Node, Gemm]) -> None:
        for region in find_regions(self.graph, lambda *_: None, apart=gemms):
            inputs = region.inputs()
            gemm = gemms.get(base_of(inputs[0])) if inputs else None
            if gemm and (epilogue := epilogue_of(gemm, region)):
                gemm.epilogue = epilogue
                (output,) = region.outputs()
                output.replace_all_uses_with(inputs[0])
                for other in gemms.values():
                    other.operands = [
                        inputs[0] if operand is output else operand for operand in other.operands
                    ]
                self.erase([*region.steps])

    def replace(
        self, kernel: Kernel, inputs: list[Node], outputs: list[Node], nodes: list[Node]
    ) -> dict[Node, Node]:
        """Gives what now stands for each output."""
        operands = [_operand_text(node) for node in inputs]
        problem = problem_text(kernel.op, operands, kernel.attributes)
        self.report.taken[problem] += 1
        if all(isinstance(operand, Operand) for operand in operands):
            self.problems[problem, "" if tensor_of(inputs[0]).is_cuda else "cpu"] = None

        replaced = {}
        with self.graph.inserting_before(nodes[-1]):
            call = self.graph.call_function(lowering.run, (inputs, kernel.to_text()))
            call.meta = {
                key: value for key, value in nodes[-1].meta.items() if key in ("custom", "stack_trace")
            }
            call.meta["val"] = [output.meta["val"] for output in outputs]
            for i, output in enumerate(outputs):
                replaced[output] = self.graph.call_function(operator.getitem, (call, i))
                replaced[output].meta = call.meta | {"val": output.meta["val"]}
                output.replace_all_uses_with(replaced[output])
        self.erase(nodes)
        return replaced

    def erase(self, nodes: list[Node]) -> None:
        for node in reversed(nodes):
            self.graph.erase_node(node)


def hand_over(graph: Graph) -> Report:
    rewrite = _Rewrite(graph)
    if config.cpp_wrapper or config.fx_wrapper:
        rewrite.report.left["everything", "skud is called only from Inductor's Python wrapper"] += 1
    else:
        rewrite.run()
        warm(list(rewrite.problems))
    return rewrite.report
