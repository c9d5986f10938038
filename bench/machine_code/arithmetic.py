"""The registers of many threads, and what sm90's arithmetic instructions do to them.

Integers and predicates are exact, so addresses, loops and branches are as on a GPU. Data is not
modelled: every float that is computed is 1, but for a product with zero.
"""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from listing import Instruction
from numpy.typing import NDArray

Words: TypeAlias = NDArray[np.int64]  # One for each thread.
Mask: TypeAlias = NDArray[np.bool_]

ALL = 0xFFFFFFFF
WARP = 32
PARAMETERS_AT = 0x210
PREDICATE = re.compile(r"!?U?P[\dT]$")
SINGLES = {"FADD", "FMUL", "FFMA", "FMNMX", "MUFU", "F2F", "F2FP", "I2F", "I2FP", "FRND", "HADD2", "HMNMX2"}
DOUBLES = {"DADD", "DMUL", "DFMA"}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
    "EQ": np.equal,
    "NE": np.not_equal,
    "MIN": np.less,
    "MAX": np.greater,
    "NUM": lambda a, b: (a == a) & (b == b),
    "NAN": lambda a, b: (a != a) | (b != b),
}


def signed(words: Words) -> Words:
    return (words ^ 0x80000000) - 0x80000000


def by_table(a: Words, b: Words, c: Words, table: int) -> Words:
    result = np.zeros_like(a)
    for row in range(8):
        if table >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result & ALL


class Registers:
    def __init__(self, thread: Words, block: Words, threads: int, parameters: bytes) -> None:
        zero = np.zeros_like(thread)
        lane = thread % WARP
        self.active: Mask = zero == 0
        self.zero = zero
        self.values: dict[str, Words] = {
            "PT": zero + 1,
            "UPT": zero + 1,
            "SR_TID.X": thread,
            "SR_CTAID.X": block,
            "SR_LANEID": lane,
            "SR_LTMASK": (1 << lane) - 1,
        }
        constants = threads.to_bytes(PARAMETERS_AT, "little") + parameters + bytes(16)
        self.constants = np.frombuffer(constants, np.uint8).astype(np.int64)

    def get(self, operand: str, high: int = 0) -> Words:
        """A negated register is its complement plus 1, which may be 2^32."""
        if operand[0] == "!":
            return 1 - self.get(operand[1:])
        if operand.lstrip("-").startswith("0x"):
            return self.zero + (0 if high else int(operand, 16) & ALL)
        if operand[0] in "-~":
            return (self.get(operand[1:], high) ^ ALL) + (operand[0] == "-" and not high)
        if operand.startswith("c["):
            at = self.address(operand) + 4 * high
            return sum((self.constants.take(at + i, mode="clip") << 8 * i for i in range(4)), self.zero)
        return self.values.get(self.name(operand, high), self.zero)

    def pair(self, operand: str) -> Words:
        return self.get(operand) + (self.get(operand, 1) << 32)

    def address(self, operand: str) -> Words:
        total = self.zero
        for term in operand[operand.rindex("[") + 1 : -1].split("+"):
            if "0x" in term:
                total = total + int(term, 16)
            else:
                total = total + (self.pair(term[:-3]) if term.endswith(".64") else signed(self.get(term)))
        return total

    def real(self, operand: str, is_double: bool) -> NDArray[Any]:
        if "R" not in operand:
            return np.asarray(float(operand.replace("QNAN", "nan")), "f8" if is_double else "f4")
        name = operand.strip("-|")
        value = self.pair(name).view(np.float64) if is_double else self.get(name).astype("u4").view("f4")
        value = np.abs(value) if "|" in operand else value
        return -value if operand[0] == "-" else value

    @staticmethod
    def name(register: str, offset: int) -> str:
        kind = register.rstrip("0123456789")
        return f"{kind}{int(register[len(kind) :]) + offset}" if offset and kind != register else register

    def set(self, register: str, words: NDArray[Any] | int, offset: int = 0) -> None:
        if register[-1] not in "ZT":
            name = self.name(register, offset)
            words = (self.zero + words) & ALL
            self.values[name] = np.where(self.active, words, self.values.get(name, self.zero))

    def by_warp(self, words: NDArray[Any]) -> Words:
        """The sum over each thread's warp."""
        return np.repeat(words.reshape(-1, WARP).sum(axis=1), WARP)

    def compute(self, one: Instruction) -> None:
        """Raises KeyError for an instruction that it does not know."""
        name, operands = one.name, one.operands
        if name == "HMMA":
            for word in range(4):
                self.set(operands[0], 0x3F800000, word)
        elif name == "FMUL" and "RZ" in operands:
            self.set(operands[0], 0)
        elif name in SINGLES | DOUBLES:
            is_double = name in DOUBLES or one.modifiers[:1] == ("F64",)
            is_high_half = any(modifier.endswith("64H") for modifier in one.modifiers)
            self.set(operands[0], 0x3FF00000 if is_high_half else 0 if is_double else 0x3F800000)
            if is_double:
                self.set(operands[0], 0x3FF00000, 1)
        else:
            RULES[name if name in RULES else name.removeprefix("U")](self, one)


def add(r: Registers, one: Instruction) -> None:
    """Any instruction that ends with an addition, and its carries in and out."""
    out, *rest = one.operands
    carries = []
    while PREDICATE.match(rest[0]):
        carries.append(rest.pop(0))
    carried = sum((r.get(word) for word in rest if PREDICATE.match(word)), r.zero)
    terms = [word for word in rest if not PREDICATE.match(word)]
    a, b = r.get(terms[0]), r.get(terms[1])
    if "IMAD" in one.name and {"WIDE", "HI"} & set(one.modifiers):
        product = a * b if "U32" in one.modifiers else signed(a & ALL) * signed(b & ALL)
        whole = product + r.pair(terms[2]) + carried
        overflow: NDArray[Any] = whole.view(np.uint64) < product.view(np.uint64)
        r.set(out, whole >> 32, "WIDE" in one.modifiers)
        if "WIDE" in one.modifiers:
            r.set(out, whole)
    else:
        if "IMAD" in one.name:
            total = (a * b & ALL) + r.get(terms[2])
        elif "LEA" in one.name and "HI" in one.modifiers:
            high = signed(a) >> 32 if "SX32" in one.modifiers else r.get(terms[2])
            high = high ^ ALL if terms[0][0] == "~" and "SX32" not in one.modifiers else high
            total = ((high << 32 | a & ALL) << int(terms[-1], 16) >> 32 & ALL) + b
        elif "LEA" in one.name:
            total = (a << int(terms[2], 16) & ALL) + b + (a >> 32)
        else:
            total = sum(map(r.get, terms[2:]), a + b)
        overflow = (total + carried) >> 32
        r.set(out, total + carried)
    for count, carry in enumerate(carries):
        r.set(carry, overflow > count)


def compare(r: Registers, one: Instruction) -> None:
    first, second, left, right, other, *low = one.operands
    relation = one.modifiers[0]
    if "ISETP" in one.name:
        a, b = r.get(left), r.get(right)
        result = COMPARISONS[relation](*((a, b) if "U32" in one.modifiers else (signed(a), signed(b))))
        if low:
            result = np.where(a == b, r.get(low[0]) != 0, result)
    else:
        x, y = (r.real(word, one.name == "DSETP") for word in (left, right))
        if relation in COMPARISONS:
            result = COMPARISONS[relation](x, y)
        else:
            result = COMPARISONS[relation[:-1]](x, y) | COMPARISONS["NAN"](x, y)
    join = np.logical_or if "OR" in one.modifiers else np.logical_and
    join_with = r.get(other)
    r.set(first, (np.logical_xor if "XOR" in one.modifiers else join)(result, join_with))
    r.set(second, join(COMPARISONS["NAN"](x, y) if relation in ("MIN", "MAX") else ~result, join_with))


def logic(r: Registers, one: Instruction) -> None:
    *outs, a, b, c, table, last = one.operands
    inputs = r.get(a), r.get(b), r.get(c)
    result = by_table(*inputs, int(table, 16))
    if "PLOP3" in one.name:
        r.set(outs[0], result & 1)
        r.set(outs[1], by_table(*inputs, int(last, 16)) & 1)
        return
    if len(outs) == 2:
        r.set(outs[0], (result != 0) | r.get(last))
    r.set(outs[-1], result)


def shift(r: Registers, one: Instruction) -> None:
    low, by, high = map(r.get, one.operands[1:])
    most = 64 if {"U64", "S64"} & set(one.modifiers) else 32
    by = by % most if "W" in one.modifiers else np.minimum(by, most)
    both = high << 32 | low
    if "L" in one.modifiers:
        both = both << by
    elif {"S32", "S64"} & set(one.modifiers):
        both = both >> by
    else:
        both = (both.view(np.uint64) >> by.astype(np.uint64)).view(np.int64)
    r.set(one.operands[0], both >> 32 if "HI" in one.modifiers else both)


def extreme(r: Registers, one: Instruction) -> None:
    *terms, other, is_least = map(r.get, one.operands[1:])
    a, b = sum(terms, r.zero) & ALL, other & ALL
    if "U32" not in one.modifiers:
        a, b = signed(a), signed(b)
    result = np.where(is_least, np.minimum(a, b), np.maximum(a, b))
    r.set(one.operands[0], np.maximum(result, 0) if "RELU" in one.modifiers else result)


def select(r: Registers, one: Instruction) -> None:
    def bits(word: str) -> NDArray[Any]:
        if one.name != "FSEL":
            return r.get(word)
        return np.asarray(r.real(word, False), np.float32).view(np.uint32)

    out, yes, no, condition = one.operands
    r.set(out, np.where(r.get(condition), bits(yes), bits(no)))


def permute(r: Registers, one: Instruction) -> None:
    low, selector, high = map(r.get, one.operands[1:])
    result = r.zero
    for i in range(4):
        byte = (high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 255
        result = result | np.where(selector >> 4 * i & 8, 255 * (byte >> 7), byte) << 8 * i
    r.set(one.operands[0], result)


def move(r: Registers, one: Instruction) -> None:
    out, source = one.operands[:2]
    is_pair = one.access_bytes == 8 or one.name == "CS2R" and "32" not in one.modifiers
    value, high = r.get(source), r.get(source, is_pair)
    r.set(out, value & ALL >> max(32 - 8 * one.access_bytes, 0))
    if is_pair:
        r.set(out, high, 1)


def move_halves(r: Registers, one: Instruction) -> None:
    """The assembler loads constants this way, to spare the integer pipe."""
    halves = [float(word.replace("QNAN", "nan")) for word in (one.operands[-1], one.operands[-2])]
    r.set(one.operands[0], int(np.array(halves, np.float16).view(np.uint32)[0]))


def move_predicates(r: Registers, one: Instruction) -> None:
    """Between predicates and a byte of a register."""
    register, _, byte = one.operands[-2].partition(".B")
    at = 8 * int(byte or "".join(one.modifiers)[1:] or 0)
    value = r.get(register)
    for i in (i for i in range(7) if int(one.operands[-1], 16) >> i & 1):
        if one.name == "R2P":
            r.set(f"P{i}", value >> at + i & 1)
        else:
            value = value & ~(1 << at + i) | r.get(f"P{i}") << at + i
    if one.name == "P2R":
        r.set(one.operands[0], value)


def count_bits(r: Registers, one: Instruction) -> None:
    value = r.get(one.operands[-1]) & ALL
    if one.name == "BREV":
        result = sum((value >> i & 1) << 31 - i for i in range(32))
    elif "FLO" in one.name:
        highest = np.frexp(value)[1] - 1
        result = np.where(value == 0, -1, 31 - highest if "SH" in one.modifiers else highest)
    else:
        result = np.bitwise_count(value)
    r.set(one.operands[0], result)


def vote(r: Registers, one: Instruction) -> None:
    *outs, condition = one.operands
    bit = r.active << r.values["SR_LANEID"]
    ayes = r.by_warp(bit * r.get(condition))
    r.set(outs[-1], ayes == r.by_warp(bit) if "ALL" in one.modifiers else ayes != 0)
    if len(outs) == 2:
        r.set(outs[0], ayes)


def shuffle(r: Registers, one: Instruction) -> None:
    within, out, value, amount, _ = one.operands
    lane, by = r.values["SR_LANEID"], r.get(amount) % WARP
    source = {"IDX": by, "BFLY": lane ^ by, "UP": lane - by, "DOWN": lane + by}[one.modifiers[0]]
    is_within = (source >= 0) & (source < WARP)
    r.set(out, r.get(value)[np.arange(len(lane)) + np.where(is_within, source - lane, 0)])
    r.set(within, is_within)


RULES: dict[str, Callable[[Registers, Instruction], None]] = {
    **dict.fromkeys(["IADD3", "VIADD", "IMAD", "LEA"], add),
    **dict.fromkeys(["ISETP", "FSETP", "DSETP"], compare),
    **dict.fromkeys(["LOP3", "PLOP3"], logic),
    **dict.fromkeys(["IMNMX", "VIMNMX", "VIADDMNMX"], extreme),
    **dict.fromkeys(["SEL", "FSEL"], select),
    **dict.fromkeys(["MOV", "LDC", "S2R", "S2UR", "R2UR", "CS2R"], move),
    **dict.fromkeys(["P2R", "R2P"], move_predicates),
    **dict.fromkeys(["BREV", "FLO", "POPC"], count_bits),
    **dict.fromkeys(["VOTE", "VOTEU"], vote),
    "SHF": shift,
    "PRMT": permute,
    "SHFL": shuffle,
    "HFMA2": move_halves,
    "IABS": lambda r, one: r.set(one.operands[0], np.abs(signed(r.get(one.operands[1])))),
    "FCHK": lambda r, one: r.set(one.operands[0], 0),
}
