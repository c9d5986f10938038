"""`freezing` for `aot_compile`, which cannot save what Inductor's own freezing makes.

The graph is compiled as an ordinary one, whose weights have become constants within it. So they are saved
with it, and the inputs that held them are not read.
"""

import secrets
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch._guards import detect_fake_mode
from torch._inductor.constant_folding import constant_fold
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from skud._errors import BadProblem
from skud.inductor.freezing import freeze_products
from skud.inductor.nodes import readers_of


def _parts_of(value: Any) -> Iterator[Any]:
    """As AOTAutograd passes a tensor that wraps others, such as a quantised weight."""
    if not is_traceable_wrapper_subclass(value):
        yield value
        return
    for name in value.__tensor_flatten__()[0]:
        yield from _parts_of(getattr(value, name))


def _weights_among(graph: GraphModule, inputs: list[Any]) -> list[torch.Tensor | None]:
    """For each input of the graph that Inductor gets."""
    given = [*graph.named_parameters(remove_duplicate=False), *graph.named_buffers(remove_duplicate=False)]
    weights: list[torch.Tensor | None] = [part for _, weight in given for part in _parts_of(weight)]
    for node, value in zip(graph.graph.find_nodes(op="placeholder"), inputs, strict=True):
        is_weight = isinstance(value, torch.nn.Parameter) or "_buffers_" in node.name
        weights += [part if is_weight else None for part in _parts_of(value)]
    return weights


def _is_fixed(node: Node) -> bool:
    return not any(
        reader.op == "output" or (hasattr(reader.target, "_schema") and reader.target._schema.is_mutable)
        for reader in readers_of(node)
    )


def _embed(module: GraphModule, weights: list[torch.Tensor | None]) -> None:
    inputs = module.graph.find_nodes(op="placeholder")
    if len(inputs) != len(weights):
        raise BadProblem("aot_compile cannot freeze this graph, whose inputs are aliases of each other")
    view_to_reshape(module)
    for node, weight in zip(inputs, weights, strict=True):
        if weight is not None and _is_fixed(node):
            module.register_buffer(name := f"_embedded_{node.name}", weight.detach())
            with module.graph.inserting_after(inputs[-1]):
                constant = module.graph.get_attr(name)
            constant.meta = dict(node.meta)
            node.replace_all_uses_with(constant)
    constant_fold(module)
    freeze_products(module)
    for constant in module.buffers():
        constant._is_frozen_param = False  # Inductor saves no tensor that has this mark.
    module._has_frozen_params = False


def with_embedded_weights(
    compile_inner: Callable[..., Any], graph: GraphModule, inputs: list[Any], patches: dict[str, Any]
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Gives what to compile with, and its patches."""

    def compile_embedded(module: GraphModule, *args: Any, **kwargs: Any) -> Any:
        with torch.no_grad(), torch.utils._python_dispatch._disable_current_modes(), torch.device("cpu"):
            _embed(module, _weights_among(graph, inputs))
        with mock.patch.object(detect_fake_mode(args[0]), "allow_non_fake_inputs", True):
            return compile_inner(module, *args, **kwargs)

    # No cache's key covers the weights, so none may ever find this graph again.
    patches["joint_custom_post_pass"].salt = secrets.token_hex(16)
    return compile_embedded, patches | {"freezing": False}
