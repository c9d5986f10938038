"""Puts calls of skud in the place of products, pooling and attention. Each raises Declined."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

from skud.inductor import lowering, races
from skud.inductor.caches import add_attention
from skud.inductor.editing import add, add_call, erase, size_of, substitute
from skud.inductor.epilogues import Epilogue, epilogues_of, is_vector
from skud.inductor.invariance import is_invariant
from skud.inductor.kernel import Kernel
from skud.inductor.nodes import (
    Declined,
    arguments_of,
    aten,
    base_of,
    element_of,
    has_effects,
    is_row_major,
    name_of,
    readers_of,
    shape_of,
    tensor_of,
)
from skud.inductor.products import Product, check_is_layer, convolution_of, gemm_of, is_bias

Contract = dict[str, Any]

ATTENTIONS = [
    getattr(aten, f"_scaled_dot_product_{kind}").default
    for kind in ("flash_attention_for_cpu", "flash_attention", "efficient_attention", "cudnn_attention")
]
_MOST_RACED_QUERIES = 64  # Of one key head.
POOLS = {
    aten.avg_pool2d.default: "avg_pool2d",
    aten.max_pool2d_with_indices.default: "max_pool2d",
    torch.ops.prims._low_memory_max_pool_with_offsets.default: "max_pool2d",
}


def _call(before: Node, op: Any, attributes: dict[str, Any], operands: list[Node]) -> Node:
    return add_call(before, Kernel(op, attributes, [(element_of(operands[0]), "whole")]), operands)[0]


def _only_result(node: Node) -> Node:
    """Of an op that may have further results, which must be unused."""
    if torch.is_tensor(node.meta.get("val")):
        return node
    used = [user for user in node.users if user.users]
    if len(used) != 1 or used[0].target is not operator.getitem or used[0].args[1] != 0:
        raise Declined("its other results are used, as in training")
    return used[0]


def _for_gpu(product: Product) -> Epilogue:
    """What cuBLASLt can fuse. For a GPU, Inductor splits an addmm, to fuse its bias with what follows."""
    node = product.node
    user = next(iter(node.users), node)
    if (
        node.target is aten.mm.default
        and len(node.users) == 1
        and user.target is aten.add.Tensor
        and node.next is user
    ):
        bias = user.args[0] if user.args[1] is node else user.args[1]
        if not user.kwargs and is_bias(bias, node):
            product = Product(user, product.x, product.weight, bias)
    return next(epilogue for epilogue in epilogues_of(product) if epilogue.name())


def take_gemm(node: Node, contract: Contract) -> None:
    product = gemm_of(node)
    result = tensor_of(node)
    if not result.is_cuda or is_invariant(node):
        return _take_product("gemm", epilogues_of(product)[0], node, contract)
    is_tf32 = result.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
    return _take_product("gemm", _for_gpu(product), node, contract | ({"math": "tf32"} if is_tf32 else {}))


def take_quantized(node: Node, contract: Contract) -> None:
    x, codes, scales, zeros, offsets, bias, zero, is_whole = node.args
    if zeros is not None:
        wide = [
            add(node, torch.ops.prims.convert_element_type.default, one, torch.float32)
            for one in (zeros, scales)
        ]
        offsets = add(node, aten.neg.default, add(node, aten.mul.Tensor, *wide))
    product = Product(node, x, codes, bias, factors=[scales, offsets] if offsets else [scales])
    attributes = contract | {"zero": zero} | ({"math": "i8"} if is_whole else {})
    _take_product("quantized_linear", epilogues_of(product)[0], node, attributes)


def _take_product(op: str, epilogue: Epilogue, node: Node, attributes: Contract) -> None:
    product, result = epilogue.product, tensor_of(node)
    last, bias = epilogue.last, epilogue.product.bias

    def like_the_product(x: Node) -> Node:
        if len(shape_of(x)) <= 1 or shape_of(x) == shape_of(node):
            return x
        if is_vector(x):
            return add(last, aten.reshape.default, x, [-1])
        if not any(
            x in inner.all_input_nodes and step.domain != shape_of(node)
            for inner, step in epilogue.steps.items()
        ):
            return x
        sizes = [size_of(last, product.x, d) for d in range(result.dim() - 1)]
        return add(last, aten.reshape.default, x, [*sizes, -1])

    operands = [
        product.x,
        product.weight,
        *product.factors,
        *([bias] if bias else []),
        *map(like_the_product, epilogue.inputs()),
    ]
    output = _call(last, op, attributes | epilogue.attributes(), operands)
    reshapes = [inner for inner in epilogue.steps if inner.target is aten.reshape.default]
    if shape_of(last) != shape_of(node):
        shaped = next(inner for inner in reshapes if shape_of(inner) == shape_of(last))
        output = add(last, aten.reshape.default, output, shaped.args[1])
    substitute(last, output)
    erase([node, epilogue.product.node, *epilogue.steps])


def _channels_last(before: Node, x: Node, rank: int) -> Node:
    """From a tensor that broadcasts to images of that rank."""
    while len(shape_of(x)) < rank:
        x = add(before, aten.unsqueeze.default, x, 0)
    return add(
        before,
        aten.permute.default,
        x if rank == 4 else add(before, aten.unsqueeze.default, x, 2),
        [0, 2, 3, 1],
    )


def _substitute_images(old: Node, images: Node) -> None:
    new = add(old, aten.permute.default, images, [0, 3, 1, 2])
    substitute(old, new if len(shape_of(old)) == 4 else add(old, aten.squeeze.dim, new, 2))


def take_convolution(node: Node, contract: Contract) -> None:
    product = convolution_of(node)
    epilogue = epilogues_of(product)[0]
    last, rank = epilogue.last, len(shape_of(node))

    def like_the_product(x: Node) -> Node:
        source = x
        while source.target is aten.unsqueeze.default:
            source = source.args[0]
        is_per_channel = len(shape_of(source)) == 1 and shape_of(x)[1 - rank :] == (
            *shape_of(source),
            *[1] * (rank - 2),
        )
        return source if is_per_channel else _channels_last(last, x, rank)

    operands = [_channels_last(last, x, rank) for x in (product.x, product.weight)]
    operands += [*([product.bias] if product.bias else []), *map(like_the_product, epilogue.inputs())]
    _substitute_images(
        last, _call(last, "conv2d", contract | product.window | epilogue.attributes(), operands)
    )
    erase([node, *epilogue.steps])


def _check_follows_skud(x: Node) -> None:
    base = base_of(x)
    if (
        len(shape_of(x)) != 4
        or base.target is not operator.getitem
        or base.args[0].target is not lowering.run
        or tensor_of(x).stride(1) != 1
    ):
        raise Declined("its input is not the channels-last result of another of skud's calls")


def take_pooling(node: Node, contract: Contract) -> None:
    given = arguments_of(node)
    x, result = given["self"], _only_result(node)
    check_is_layer(node, [x])
    _check_follows_skud(x)
    numbers = [given["kernel_size"], given["stride"] or given["kernel_size"], given["padding"]]
    kernel, stride, padding = (
        [one[0], one[-1]] if isinstance(one, list | tuple) else [one, one] for one in numbers
    )
    is_usual = set(given.get("dilation") or [1]) == {1} and not given.get("divisor_override")
    if not is_usual or given["ceil_mode"] or (any(padding) and not given.get("count_include_pad", True)):
        raise Declined("its windows are dilated, or those at the edges are treated otherwise")
    if not all(isinstance(n, int) for n in kernel + stride + padding):
        raise Declined("its window is not constant")
    window = {"kernel": kernel, "stride": stride, "padding": padding}
    _substitute_images(
        result, _call(result, POOLS[node.target], contract | window, [_channels_last(result, x, 4)])
    )
    erase([node, *node.users])


def take_mean_of_images(node: Node, contract: Contract) -> None:
    given = arguments_of(node)
    x = given["self"]
    _check_follows_skud(x)
    check_is_layer(node, [x, node])
    side = shape_of(x)[2:]
    if (
        sorted(d % 4 for d in given["dim"] or []) != [2, 3]
        or not given["keepdim"]
        or not all(n.is_number for n in side)
    ):
        raise Declined("it is not the mean of each image")
    window = {"kernel": [*map(int, side)], "stride": [1, 1], "padding": [0, 0]}
    _substitute_images(node, _call(node, "avg_pool2d", contract | window, [_channels_last(node, x, 4)]))
    erase([node])


def drop_idle_copy(node: Node) -> None:
    """A copy that made a tensor contiguous in eager may have nothing to do after skud's layouts."""
    source = node.args[0]
    is_same = is_row_major(source) and is_row_major(node)
    if (
        is_same
        and base_of(source).op == "call_function"
        and all(x.op != "output" and not has_effects(x) for x in readers_of(node))
    ):
        substitute(node, source)
        erase([node])


def _before_copying(x: Node) -> Node:
    """Attention reads its operands where they lie."""
    source = x.args[0] if x.target is aten.clone.default else x
    is_lasting = base_of(source).op == "call_function" and not has_effects(base_of(source))
    return source if is_lasting and statically_known_true(tensor_of(source).stride(-1) == 1) else x


def _before_repeating(x: Node) -> Node:
    """The key heads, if `x` repeats each of them."""
    source = x
    for target in (aten.reshape.default, aten.clone.default, aten.expand.default, aten.unsqueeze.default):
        if source.target is target:
            source, last = source.args[0], source
        elif target is not aten.clone.default:
            return x
    shape, repeated = shape_of(source), shape_of(x)
    is_heads = len(shape) == 4 and last.args[1] in (2, -3) and repeated[0] == shape[0]
    return source if is_heads and repeated[2:] == shape[2:] else x


def _as_given(mask: Node) -> Node:
    """PyTorch makes a mask of bools into one of 0 and -inf."""

    def number_of(x: Any) -> Any:
        is_filled = isinstance(x, Node) and x.target in (aten.full.default, aten.scalar_tensor.default)
        return x.args[-1] if is_filled else None

    if mask.target is aten.where.self and [*map(number_of, mask.args[1:])] == [0, -math.inf]:
        return mask.args[0] if shape_of(mask.args[0]) == shape_of(mask) else mask
    return mask


def _race_attention(node: Node, kernel: Kernel, operands: list[torch.Tensor]) -> None:
    def rival() -> Callable[[], Any]:
        args, kwargs = map_arg((node.args, node.kwargs), lambda x: races.example_of(x.meta["val"]))
        return functools.partial(node.target, *args, **kwargs)

    q, k = operands[:2]
    if any(x.dim() != 4 for x in operands):
        raise Declined("on a GPU, its mask must have four dims")
    races.check_may_race(q.shape[1] // k.shape[1] * q.shape[2], _MOST_RACED_QUERIES, operands)
    races.check_wins(kernel, operands, name_of(node), rival)


def take_attention(node: Node, contract: Contract) -> None:
    given = arguments_of(node)
    q, k, v, mask = (
        given["query"],
        given["key"],
        given["value"],
        given.get("attn_mask") or given.get("attn_bias"),
    )
    result = _only_result(node)
    check_is_layer(node, [q, k, v] + ([mask] if mask else []), has_gpu_kernel=True)
    if (
        given["dropout_p"] != 0
        or not isinstance(given["scale"] or 0, int | float)
        or not math.isfinite(given["scale"] or 0)
    ):
        raise Declined("it has dropout, or its scale is not a finite constant")
    if (
        not all(n.is_number and n <= 512 for n in (shape_of(q)[3], shape_of(v)[3]))
        or shape_of(q)[0] != shape_of(k)[0]
    ):
        raise Declined("its features are not constants of at most 512, or its batch is broadcast")
    if given["is_causal"] and races.is_on_gpu(q) and shape_of(q)[2] != shape_of(k)[2]:
        raise Declined("a GPU's kernels differ in where they align a causal mask")
    unrepeated = [*map(_before_repeating, (k, v))]
    operands = [q, *(unrepeated if shape_of(unrepeated[0])[1] == shape_of(unrepeated[1])[1] else (k, v))]
    operands = [*map(_before_copying, operands)]
    operands += [_as_given(mask)] if mask else []

    attributes = contract | ({"causal": "start"} if given["is_causal"] else {})
    attributes |= {} if given["scale"] is None else {"scale": float(given["scale"])}
    if any(user.target is aten.permute.default and user.args[1] == [0, 2, 1, 3] for user in result.users):
        attributes |= {"order": "blhe"}
    kernel = Kernel("attention", attributes, [(element_of(q), "whole")])
    if races.is_on_gpu(q) and not is_invariant(node):
        _race_attention(node, kernel, [*map(tensor_of, operands)])
    while mask and len(shape_of(operands[3])) < 4:
        operands[3] = add(result, aten.unsqueeze.default, operands[3], 0)
    if races.is_on_gpu(q):
        output, updates = add_call(result, kernel, operands)[0], list[Node]()
    else:
        output, updates = add_attention(node, result, kernel, operands)
    substitute(
        result, add(result, aten.permute.default, output, [0, 2, 1, 3]) if "order" in attributes else output
    )
    erase([*updates, *([mask] if mask and mask.target is aten.where.self else []), node, *node.users])
