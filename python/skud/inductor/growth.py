"""Runs a program whose caches grow, with no copy of them and no new plan for each length.

A cache is kept at the start of a larger storage, and new keys are written after it. The longer cache that
the caller gets shares that memory by PyTorch's copy on write, so it behaves as `cat`'s new tensor would.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.nn import functional

from skud.inductor.kernel import Kernel
from skud.inductor.program import Call, Program, Step, View

_LEAST_KEYS = 128


def _room_for(past: torch.Tensor, more: int) -> torch.Tensor:
    """A tensor that begins with `past`, and whose other keys no one else can see."""
    batch, heads, keys, depth = past.shape
    capacity = max(1 << (keys + more - 1).bit_length(), _LEAST_KEYS)
    shape, storage = (batch, heads, capacity, depth), past.untyped_storage()
    strides = heads * capacity * depth, capacity * depth, depth, 1
    is_roomy = (
        past.stride() == strides
        and past.storage_offset() == 0
        and storage.nbytes() == batch * strides[0] * past.element_size()
    )
    # The two uses are `past` and `storage`. NumPy's view of a storage makes it not resizable.
    if (
        is_roomy
        and torch._C._storage_Use_Count(storage._cdata) == 2
        and storage.resizable()
        and not storage.is_shared()
    ):
        past.data_ptr()  # This copies the memory if another tensor still shares it.
        return past.as_strided(shape, strides)
    return functional.pad(past, (0, 0, 0, capacity - keys)).contiguous()


@dataclass(frozen=True)
class _Cache:
    """Places among a program's inputs and outputs."""

    pasts: tuple[int, ...]  # Of its keys, and of its values.
    outputs: tuple[int, ...]
    mask: int | None


def _caches_of(program: Program) -> dict[int, _Cache] | None:
    """By the value of their keys. None if a mask is made within the program."""
    joins = {call.outputs[0]: call for call in program.calls() if call.kernel.op == "concat"}
    caches = {}
    for call in program.calls():
        if call.kernel.op == "attention" and call.operands[1] in joins:
            grown, mask = call.operands[1:3], next(iter(call.operands[3:]), None)
            if mask is not None and mask >= program.inputs:
                return None
            caches[grown[0]] = _Cache(
                tuple(joins[x].operands[0] for x in grown), tuple(map(program.outputs.index, grown)), mask
            )
    return caches or None


def _over_static_caches(program: Program, caches: dict[int, _Cache]) -> Program:
    """After its own inputs it has three for each cache: the new keys' places, the lengths and a mask."""
    added = 3 * len(caches)
    numbers = list(range(program.inputs))
    count = program.inputs + added
    first_of = {
        past: program.inputs + 3 * i for i, cache in enumerate(caches.values()) for past in cache.pasts
    }
    steps: list[Step] = []
    for step in program.steps:
        if isinstance(step, Call) and step.kernel.op == "concat":
            past, new = step.operands
            steps.append(Call(Kernel("index_copy", {"dim": 2}, []), [past, first_of[past], numbers[new]], []))
            numbers.append(past)
            continue
        made = list(range(count, count + (len(step.outputs) if isinstance(step, Call) else 1)))
        if isinstance(step, Call):
            operands = [numbers[x] for x in step.operands]
            if step.kernel.op == "attention" and step.operands[1] in caches:
                first = first_of[operands[1]]
                operands[3:] = [first + 2] * len(operands[3:]) + [first + 1]
            step = Call(step.kernel, operands, made)
        steps.append(replace(step, source=numbers[step.source]) if isinstance(step, View) else step)
        numbers += made
        count += len(made)
    return Program(
        program.inputs + added, steps, [numbers[x] for x in program.outputs if numbers[x] >= program.inputs]
    )


def growing(program: Program, site_of: Callable[[Program], Callable[..., Any]]) -> Callable[..., Any] | None:
    """What a site is, if the program has caches that can grow in place."""
    caches = _caches_of(program)
    if caches is None:
        return None
    static = _over_static_caches(program, caches)
    site = site_of(static)
    grown = {place for cache in caches.values() for place in cache.outputs}
    unread = {*range(program.inputs)} - {x for call in static.calls() for x in call.operands}

    def run(*given: torch.Tensor, out: Sequence[torch.Tensor], sizes: Sequence[int] | None = None) -> None:
        inputs, made = list(given), {}
        for cache in caches.values():
            (batch, _, keys, _), total = given[cache.pasts[0]].shape, out[cache.outputs[0]].shape[2]
            for past in cache.pasts:
                inputs[past] = _room_for(given[past], total - keys)
            if (key := (batch, keys, total, cache.mask)) not in made:
                made[key] = [
                    torch.arange(keys, total, device="cpu"),
                    torch.full([batch], total, dtype=torch.int32, device="cpu"),
                ]
                mask = made[key][1] if cache.mask is None else given[cache.mask]
                is_whole = cache.mask is None or mask.shape[3] == 1
                made[key].append(
                    mask if is_whole else functional.pad(mask, (0, inputs[cache.pasts[0]].shape[2] - total))
                )
            inputs += made[key]
        for place in unread:  # Such as a mask, whose length would ask for a new launch.
            inputs[place] = inputs[-2]
        site(*inputs, sizes=sizes, out=[x for place, x in enumerate(out) if place not in grown])
        for cache in caches.values():
            for past, place in zip(cache.pasts, cache.outputs, strict=True):
                out[place].set_(torch._lazy_clone(inputs[past].narrow(2, 0, out[place].shape[2])))

    return run
