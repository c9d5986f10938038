"""Where the backend joins Inductor. Each hook first runs whatever the user had in its place."""

from pathlib import Path
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor import config, custom_graph_pass
from torch._inductor.custom_graph_pass import CustomGraphPass, CustomPartitionerFn, get_hash_for_files
from torch.fx import Graph, GraphModule

from skud._launches import flattened
from skud.inductor import freezing
from skud.inductor.handover import Settings, can_hand_over, hand_over
from skud.inductor.invariance import mark_invariant
from skud.inductor.quantization import find_quantized
from skud.inductor.recomputation import mark_recomputed
from skud.inductor.report import Report, log

# A pass that is told whether its graph is for inference. PyTorch 2.11 has none.
_AwarePass: Any = getattr(custom_graph_pass, "CustomInferenceAwareGraphPass", None)
_BasePass: Any = _AwarePass or CustomGraphPass


def _uuid(theirs: list[Any], settings: object = None) -> Any:
    """Inductor caches nothing that has passed through a hook with none."""
    uuids = [each.uuid() if hasattr(each, "uuid") else None for each in theirs]
    if None in uuids:
        return None
    return get_hash_for_files(
        tuple(map(str, sorted(Path(__file__).parent.glob("*.py")))), repr((uuids, settings))
    )


class _Pass(_BasePass):
    def __init__(self, theirs: Any, settings: Settings, report: Report | None) -> None:
        self.theirs = flattened([theirs or []])
        self.settings, self.report = settings, report

    def uuid(self) -> Any:
        return _uuid(self.theirs, self.settings) if self.report is None else None

    def __deepcopy__(self, _: object) -> "_Pass":
        return self

    def __call__(self, graph: Graph, is_inference: bool = False) -> None:
        freezing.show(graph)
        for each in self.theirs:
            if _AwarePass is not None and isinstance(each, _AwarePass):
                each(graph, is_inference=is_inference)
            else:
                each(graph)
        # The body of a scan or of flex attention must stay inside its kernel.
        if "user_visible_output_idxs" not in graph.output_node().meta:
            return
        report = hand_over(graph, self.settings)
        log.info("%s", report)
        if self.report is not None:
            self.report.add(report)


class _Hiding(CustomGraphPass):
    """Before Inductor rewrites the products of a graph for inference."""

    def __init__(self, theirs: Any, settings: Settings, freezes: bool) -> None:
        self.theirs = flattened([theirs or []])
        self.settings, self.freezes, self.salt = settings, freezes, ""

    def uuid(self) -> Any:
        return _uuid(self.theirs, self.salt)

    def __deepcopy__(self, _: object) -> "_Hiding":
        return self

    def __call__(self, graph: Graph) -> None:
        for each in self.theirs:
            each(graph)
        if not can_hand_over():
            return
        if self.settings.is_invariant:
            mark_invariant(graph)
        find_quantized(graph, self.freezes)
        if self.freezes:
            self.settings.unhidden.update(freezing.hide(graph))


class _Partitioner(CustomPartitionerFn):
    def __init__(self, theirs: Any) -> None:
        self.theirs = theirs

    def uuid(self) -> Any:
        return _uuid([self.theirs] if self.theirs else [])

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[GraphModule, GraphModule]:
        forward, backward = (self.theirs or min_cut_rematerialization_partition)(*args, **kwargs)
        mark_recomputed(forward, backward)
        return forward, backward


def with_hooks(patches: dict[str, Any], settings: Settings, report: Report | None) -> dict[str, Any]:
    def theirs(name: str) -> Any:
        return patches.get(name, getattr(config, name))

    if settings.is_inference:
        freezes = theirs("freezing") and not torch.is_grad_enabled()
        patches = patches | {
            "joint_custom_post_pass": _Hiding(theirs("joint_custom_post_pass"), settings, freezes)
        }
    return patches | {
        "post_grad_custom_post_pass": _Pass(theirs("post_grad_custom_post_pass"), settings, report),
        "custom_partitioner_fn": _Partitioner(theirs("custom_partitioner_fn")),
    }
