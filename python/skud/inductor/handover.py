"""The pass that replaces layers and regions with calls of skud."""

import contextlib
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._inductor import config
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from skud._errors import BadProblem
from skud._launches import problem_text
from skud._tensors import Operand
from skud.inductor import layers, lowering
from skud.inductor.cost_model import check_pays, images_of
from skud.inductor.editing import add, add_call, erase, minds_strides, substitute
from skud.inductor.invariance import check_is_invariant, mark_invariant
from skud.inductor.nodes import (
    PRODUCTS,
    Declined,
    aten,
    base_of,
    element_named,
    is_row_major,
    is_view,
    module_of,
    name_of,
    shape_of,
)
from skud.inductor.program import Program, is_wide_image
from skud.inductor.recomputation import mark_twins
from skud.inductor.regions import find_regions
from skud.inductor.report import Report
from skud.inductor.rotation import take_rotation
from skud.inductor.sequences import join_calls
from skud.inductor.statement import operand_of
from skud.inductor.steps import is_known
from skud.inductor.warming import warm

_Take = Callable[[Node, dict[str, Any]], None]
_LAYERS: dict[Any, _Take] = {
    aten.convolution.default: layers.take_convolution,
    **dict.fromkeys(layers.ATTENTIONS, layers.take_attention),
    **dict.fromkeys(layers.POOLS, layers.take_pooling),
}
# These ops are sometimes a layer, or a part of one.
_PARTS: dict[Any, _Take] = {aten.mean.dim: layers.take_mean_of_images, aten.cat.default: take_rotation}


@dataclass(frozen=True)
class Settings:
    contract: dict[str, str] = field(default_factory=dict)
    is_inference: bool = True
    unhidden: set[str] = field(default_factory=set, repr=False)
    """Why some products were left for Inductor to freeze."""

    @property
    def is_invariant(self) -> bool:
        return self.contract.get("batch_invariant") == "true"


def _operand_text(tensor: torch.Tensor, is_image: bool) -> Any:
    if free_symbols(tensor):
        return f"{element_named(tensor.dtype)}:{'x'.join(map(str, tensor.shape))}"
    operand = operand_of(tensor)
    if is_image and is_wide_image(operand.shape):
        return operand._replace(strides=torch.empty(operand.shape, device="meta").stride(), address=0)
    return operand


class _Rewrite:
    """Of one graph."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph = graph
        self.report, self.unhidden = Report(), settings.unhidden
        self.is_inference, self.is_invariant = settings.is_inference, settings.is_invariant
        # A winner takes its default's place while the model runs, which must then change no bits.
        is_deterministic = torch.are_deterministic_algorithms_enabled()
        self.contract = settings.contract | ({"bit_stable": "true"} if is_deterministic else {})

    def leave(self, nodes: list[Node], reason: str) -> None:
        names = [name_of(node) for node in nodes if node.target is not operator.getitem]
        if names:
            self.report.leave(" ".join(dict.fromkeys(names)), reason, module_of(nodes[0]))

    def why_unknown(self, node: Node) -> str:
        if getattr(node.target, "namespace", "") in ("mkl", "mkldnn") and self.unhidden:
            return ", or ".join(sorted(self.unhidden))
        return "the backend has no such op"

    def why_layers_stay(self, has_twins: bool) -> str:
        if minds_strides(self.graph):
            return "an op of the graph depends on strides"
        if has_twins:
            return "a comparison depends on how Inductor orders its loops"
        if not self.is_inference:
            return "gradients are recorded, as in training; for inference use torch.no_grad()"
        return ""

    def run(self) -> None:
        if self.is_invariant:
            mark_invariant(self.graph)
        why_not = self.why_layers_stay(has_twins=not self.is_invariant and mark_twins(self.graph))
        for node in list(self.graph.nodes):
            if node._erased:
                continue
            if node.target in _LAYERS and why_not:
                self.leave([node], why_not)
            elif node.target in _LAYERS:
                self.take(node, _LAYERS[node.target])
            elif node.target in PRODUCTS:
                self.take(node, layers.take_gemm)
            elif node.target is lowering.quantized:
                self.take(node, layers.take_quantized)
            elif node.target in _PARTS and not why_not:
                with contextlib.suppress(Declined):
                    _PARTS[node.target](node, self.contract)
            elif node.target is aten.clone.default and not why_not:
                with contextlib.suppress(Declined):
                    layers.drop_idle_copy(node)
        for node in self.graph.nodes:
            is_judged = is_known(node) or node.target in PRODUCTS or node.target in _LAYERS
            if node.op == "call_function" and not (
                is_judged or is_view(node) or _is_own(node) or _is_size(node)
            ):
                self.leave([node], self.why_unknown(node))
        self.take_regions(may_move=not why_not)
        if self.is_invariant:
            check_is_invariant(self.graph, self.report)
        problems = self.count_calls()
        join_calls(self.graph, joins=self.is_inference)
        if config.fallback_by_default:
            _spare_the_compiler(self.graph)
        warm(problems)

    def take(self, node: Node, take: _Take) -> None:
        try:
            take(node, self.contract)
        except Declined as reason:
            self.leave([node], str(reason))
        # Its call stands where its epilogue ends, which may be in another module.
        for call in self.graph.find_nodes(op="call_function", target=lowering.run):
            if "skud_module" not in call.meta:
                call.meta["skud_module"] = module_of(node)

    def take_regions(self, may_move: bool) -> None:
        images = images_of(self.graph)
        replaced: dict[Node, Node] = {}
        for region in find_regions(self.graph, self.leave):
            region.rename(replaced)
            try:
                check_pays(region, images, may_move)
            except Declined as reason:
                self.leave([*region.steps], str(reason))
                continue
            outputs = region.outputs()
            made = add_call([*region.steps][-1], region.kernel(self.contract), region.inputs())
            for old, new in zip(outputs, made, strict=True):
                substitute(old, new)
                replaced[old] = new
            erase(region.steps)

    def count_calls(self) -> list[tuple[str, str]]:
        """Gives the problems whose shapes are known, each with its device."""
        problems: dict[tuple[str, str], None] = {}
        for node in self.graph.find_nodes(op="call_function", target=lowering.run):
            program, inputs = Program.from_text(node.args[3]), node.args[0]
            values = program.values([x.meta["val"] for x in inputs], [])
            held = {i for i, x in enumerate(inputs) if base_of(x).target is lowering.weight}
            images = program.images()
            for call in program.calls():
                operands = [_operand_text(values[x], x in images) for x in call.operands]
                constants = [i for i, x in enumerate(call.operands) if x in held]
                problem = problem_text(
                    call.kernel.op, operands, call.kernel.attributes | {"const": constants or None}
                )
                self.report.take(problem, node.meta.get("skud_module", module_of(node)))
                if all(isinstance(operand, Operand) for operand in operands):
                    problems[problem, "" if values[0].is_cuda else "cpu"] = None
        return list(problems)


def _spare_the_compiler(graph: Graph) -> None:
    """All else is to run on PyTorch's kernels. The calls stay direct, and their copies become ops."""
    for call in graph.find_nodes(op="call_function", target=lowering.run):
        inputs = list(call.args[0])
        for i in Program.from_text(call.args[3]).images():
            if is_wide_image(shape_of(inputs[i])) and not is_row_major(inputs[i]):
                inputs[i] = add(call, aten.clone.default, inputs[i], memory_format=torch.contiguous_format)
        call.update_arg(0, inputs)
        call.meta["custom"] = call.meta.get("custom", {}) | {"compile_with_inductor": {}}


def _is_own(node: Node) -> bool:
    return node.target in (lowering.run, lowering.weight)


def _is_size(node: Node) -> bool:
    return isinstance(node.meta.get("val"), int | float | torch.SymInt | torch.SymFloat | torch.SymBool)


def can_hand_over() -> bool:
    """skud is called only from Inductor's Python wrapper."""
    return not (config.cpp_wrapper or config.fx_wrapper)


def hand_over(graph: Graph, settings: Settings) -> Report:
    rewrite = _Rewrite(graph, settings)
    if can_hand_over():
        rewrite.run()
    elif settings.is_invariant:
        raise BadProblem("batch_invariant=true needs Inductor's Python wrapper")
    else:
        rewrite.report.leave("everything", "skud is called only from Inductor's Python wrapper", "")
    return rewrite.report
