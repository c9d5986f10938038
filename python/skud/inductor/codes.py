"""A frozen quantised weight, in the fewest bytes that hold it exactly."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch


def least_of_nibbles(codes: torch.Tensor) -> int | None:
    """What 0 would stand for, if the codes fit in 4 bits."""
    low, high = map(int, codes.aminmax())
    return next(
        (least for least in (-8, 0) if least <= low and high < least + 16 and codes.shape[1] % 2 == 0), None
    )


def as_nibbles(codes: torch.Tensor, least: int) -> torch.Tensor:
    unsigned = (codes - least if least else codes).view(torch.uint8)
    return (unsigned[:, 0::2] | unsigned[:, 1::2] << 4).contiguous()


def _narrowest(values: torch.Tensor) -> torch.Tensor:
    return next(
        x
        for x in (values.half(), values.bfloat16(), values)
        if x is values or torch.equal(x.float(), values.float())
    )


@dataclass
class Codes:
    """scales * (codes - zeros) + offsets, with one code to a byte."""

    codes: torch.Tensor
    scales: torch.Tensor
    zeros: torch.Tensor
    offsets: torch.Tensor

    @staticmethod
    def of(codes: torch.Tensor, scales: torch.Tensor, zeros: torch.Tensor | None) -> Codes:
        none = scales.new_zeros(()).expand_as(scales)
        return Codes(codes, scales, none if zeros is None else zeros, none)

    @staticmethod
    def of_int4pack(packed: torch.Tensor, factors: torch.Tensor) -> Codes:
        """From the operands of _weight_int4pack_mm_for_cpu."""
        rows, columns = len(packed), 2 * packed.shape[1]
        # Its order depends on the CPU, so it is learnt by packing each hexadecimal digit of the places.
        places = torch.arange(rows * columns, dtype=torch.int32).view(rows, columns)
        origins = torch.zeros(2, packed.numel(), dtype=torch.int32)
        for bit in range(0, (rows * columns - 1).bit_length(), 4):
            digits = torch._convert_weight_to_int4pack_for_cpu(places >> bit & 15, 1).flatten().int()
            origins |= torch.stack([digits & 15, digits >> 4]) << bit
        codes = torch.empty(rows * columns, dtype=torch.uint8)
        codes[origins] = torch.stack([packed.flatten() & 15, packed.flatten() >> 4])
        scales, offsets = factors.permute(2, 1, 0)
        return Codes(codes.view(rows, columns), scales, torch.full_like(scales, 8), offsets)

    @staticmethod
    def of_any_order(
        multiply: Callable[..., torch.Tensor], packed: torch.Tensor, group: int, factors: torch.Tensor
    ) -> Codes:
        """From the operands of _weight_int4pack_mm, which tells its codes if it multiplies the identity."""
        scales, offsets = factors.permute(2, 1, 0)
        plain = factors.new_tensor([1, 8]).expand_as(factors).contiguous()
        terms = torch.arange(group * len(factors), device=packed.device)
        parts = [
            multiply((some[:, None] == terms).to(factors.dtype), packed, group, plain).to(torch.uint8)
            for some in terms.split(512)
        ]
        return Codes(torch.cat(parts).T.contiguous(), scales, torch.full_like(scales, 8), offsets)

    @staticmethod
    def joined(parts: list[Codes]) -> Codes:
        return Codes(
            *(
                torch.cat([getattr(part, name) for part in parts])
                for name in ("codes", "scales", "zeros", "offsets")
            )
        )

    def kind(self) -> tuple[object, ...]:
        """Equal for those that can be joined with no loss."""
        return (
            self.codes.dtype,
            self.scales.shape[1],
            least_of_nibbles(self.codes),
            self._zero(),
            bool(self.offsets.any()),
        )

    def _zero(self) -> int | None:
        """If all groups have the same, and it is a code."""
        low, high = map(float, self.zeros.aminmax())
        limits, least = torch.iinfo(self.codes.dtype), least_of_nibbles(self.codes)
        codes = range(limits.min, limits.max + 1) if least is None else range(least, least + 16)
        return int(low) if low == high and low in codes else None

    def operands(self) -> tuple[list[torch.Tensor], int]:
        """Those of quantized_linear after x, and its zero."""
        zero, least, offsets = self._zero(), least_of_nibbles(self.codes), self.offsets
        if zero is None:
            zero, offsets = 0, (offsets.double() - self.zeros.double() * self.scales.double()).float()
        codes = self.codes if least is None else as_nibbles(self.codes, least)
        factors = [self.scales, offsets] if offsets.any() else [self.scales]
        return [x.contiguous() for x in (codes, *map(_narrowest, factors))], zero - (least or 0)
