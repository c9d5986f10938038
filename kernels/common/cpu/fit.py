#!/usr/bin/env python3
"""Prints coefficients.simd.h: the polynomials of the vector math functions. Needs mpmath.

python3 kernels/common/cpu/fit.py >kernels/common/cpu/coefficients.simd.h && scripts/lint --fix

With --rough it prints the one polynomial of kernels/common/cuda/rough.cuh.
"""

import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TypeAlias

import mpmath as mp

mp.mp.dps = 60
Real: TypeAlias = mp.mpf
Function = Callable[[Real], Real]
GRID = 2000
TAIL = "The normal distribution's tail past x is 2^(x P(x) - 1)"
BITS = {"F32": 24, "F64": 53}


def minimax(f: Function, weight: Function, low: Real, high: Real, terms: int) -> tuple[list[Real], Real]:
    """Remez's exchange: the coefficients with the least weighted error on a grid, and that error."""
    xs = [low + (high - low) * (1 - mp.cospi((i + mp.mpf(0.5)) / GRID)) / 2 for i in range(GRID)]
    ys, ws = [f(x) for x in xs], [weight(x) for x in xs]
    nodes = [(2 * i + 1) * GRID // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(30):
        rows = [[xs[n] ** j for j in range(terms)] + [(-1) ** i / ws[n]] for i, n in enumerate(nodes)]
        found = list(mp.lu_solve(mp.matrix(rows), mp.matrix([ys[n] for n in nodes])))[:terms]
        errors = [w * (mp.polyval(found[::-1], x) - y) for x, y, w in zip(xs, ys, ws, strict=True)]
        sizes = [abs(error) for error in errors]
        runs = groupby(range(GRID), key=[error > 0 for error in errors].__getitem__)
        peaks = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(peaks) > terms + 1:
            peaks.pop(0 if sizes[peaks[0]] < sizes[peaks[-1]] else -1)
        if peaks == nodes:
            break
        nodes = peaks
    return found, max(sizes)


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def array(name: str, element: str, values: list[Real], comment: str) -> None:
    suffix, digits = ("F", 9) if element == "F32" else ("", 17)
    items = ", ".join(f"{float(rounded(v, BITS[element])):.{digits - 1}e}{suffix}" for v in values)
    print(f"  // {comment}\n  static constexpr {element} k{name}[] = {{{items}}};")


def split(x: Real, widths: list[int]) -> list[Real]:
    """Parts that add up to x, each with so many significant bits."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(x - sum(parts), bits))
    return parts


def tail(x: Real) -> Real:
    return (mp.log(mp.ncdf(-x), 2) + 1) / x


def tail_weight(x: Real) -> Real:
    return mp.ln2 * x * (mp.ncdf(-x) + 1e-2 / (1 + x**4))


def coefficients(element: str) -> None:
    bits, is_single = BITS[element], element == "F32"

    def fit(
        name: str, meaning: str, f: Function, weight: Function, span: Sequence[Real], terms: tuple[int, int]
    ) -> None:
        found, error = minimax(f, weight, span[0], span[1], terms[not is_single])
        array(name, element, found, f"{meaning}, within {float(error * 2 ** (bits - 1)):.2f} epsilon.")

    root, half_ln2, octant = mp.sqrt, mp.ln2 / 2 + 1e-3, (0, (mp.pi / 4 + 0.01) ** 2)
    print(f"\ntemplate <>\nstruct Coefficients<{element}> {{")
    fit("Exp", "exp(r) = 1 + r + r^2 P(r)", lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r * r / mp.exp(r) + 1e-3, (-half_ln2, half_ln2), (5, 11))  # fmt: skip
    fit("Log", "2 atanh(s) = 2 s + s^3 P(s^2)", lambda z: (2 * mp.atanh(root(z)) / root(z) - 2) / z,
        lambda z: z / 2, (0, 0.0295), (3, 7))  # fmt: skip
    fit("Sin", "sin(r) = r + r^3 P(r^2)", lambda z: (mp.sin(root(z)) / root(z) - 1) / z,
        lambda z: z, octant, (3, 6))  # fmt: skip
    fit("Cos", "cos(r) = 1 + r^2 P(r^2)", lambda z: (mp.cos(root(z)) - 1) / z, lambda z: z, octant, (4, 7))
    fit("SmallErf", "Up to 1, erf(x) = x + x P(x^2)", lambda z: mp.erf(root(z)) / root(z) - 1,
        lambda z: 1, (0, 1), (7, 12))  # fmt: skip
    fit("LargeErf", "From 1 on, erfc(1 + t) = exp(P(t))", lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t) + mp.ldexp(1, 4 - bits), (0, 3 if is_single else 5), (7, 18))  # fmt: skip
    if is_single:
        fit(
            "Exp2",
            "From 0 to 1, 2^r = 1 + r P(r)",
            lambda r: (2**r - 1) / r,
            lambda r: abs(r) / 2**r + 0.05,
            (0, 1),
            (5, 0),
        )
        fit("Tail", TAIL, tail, tail_weight, (0, 14.5), (10, 0))
    array("Ln2", element, split(mp.ln2, [bits - 12, bits]), "The first has room for any exponent.")
    array("HalfPi", element, split(mp.pi / 2, [bits] * 3), "For a fused multiply-add.")
    short = [11] * 4 if is_single else [33] * 3
    array("ShortHalfPi", element, split(mp.pi / 2, [*short, bits]), "For a product that rounds.")
    print("};")


if __name__ == "__main__" and sys.argv[1:] == ["--rough"]:
    array("Tail", "F32", minimax(tail, tail_weight, 0, 14.5, 8)[0], TAIL)
elif __name__ == "__main__":
    print("#pragma once\n\n// Written by kernels/common/cpu/fit.py.\n")
    print('#include "kernels/common/portable/base.cuh"\n')
    print("namespace skud::simd {\n\nusing portable::F32;\nusing portable::F64;\n")
    print("// Each polynomial's constant term comes first.\ntemplate <typename Real>\nstruct Coefficients;")
    coefficients("F32")
    coefficients("F64")
    print("\n}  // namespace skud::simd")
