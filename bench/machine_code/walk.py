"""Walks a sample of a launch's blocks through the machine code, and counts what their warps issue."""

import re
from dataclasses import dataclass, fields

import numpy as np
from arithmetic import WARP, Mask, Registers, Words
from listing import Instruction, Listing

SAMPLED_THREADS = 8192
FEW_THREADS = 512  # Kernels on tensor cores have long loops, and their blocks are alike.
MOST_STEPS = 1_000_000
SHARED_WORDS = 1 << 15

# These go to the integer pipe, which takes a warp every second cycle. Integer multiplications do
# not, while comparisons, selections and narrowings of floats do.
INTEGER_PIPE = {
    *("IADD3", "VIADD", "LEA", "LOP3", "PLOP3", "SHF", "PRMT", "ISETP", "SEL", "MOV", "IABS"),
    *("VIMNMX", "VIADDMNMX", "P2R", "R2P", "CS2R", "VOTE", "FSETP", "FSEL", "FMNMX", "F2FP", "I2FP"),
}
IDLE = {"NOP", "ACQBULK", "PREEXIT", "WARPSYNC", "YIELD", "MEMBAR", "ERRBAR", "CGAERRBAR", "CCTL"}
IDLE |= {"UCGABAR_ARV", "UCGABAR_WAIT", "LDL", "STL", "LDGDEPBAR", "DEPBAR", "FENCE", "ARRIVES"}


@dataclass
class Counts:
    """An instruction or a wait counts once for each lane of its warp, active or not."""

    instructions: float = 0
    integer: float = 0
    multiplies: float = 0  # On tensor cores.
    waits: float = 0  # For loads that were issued since the last wait.
    loaded_bytes: float = 0
    widely_loaded_bytes: float = 0
    stored_bytes: float = 0
    widely_stored_bytes: float = 0
    sector_bytes: float = 0  # Of the 32-byte sectors that each access of a warp touches.
    shared_passes: float = 0
    least_shared_passes: float = 0  # Without bank conflicts.

    def add(self, other: "Counts", times: float) -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name) + times * getattr(other, field.name))


def distinct(rows: Words) -> tuple[Words, Mask]:
    """Each row sorted, and the first of each value in it that is not negative."""
    rows = np.sort(rows, axis=1)
    return rows, np.diff(rows, axis=1, prepend=-1) != 0


@dataclass(frozen=True)
class Operands:
    wide: int  # A store of so many bytes is wide.
    contents: list[int]  # The word that fills each slot.


class Walk:
    def __init__(
        self, listing: Listing, blocks: Words, threads: int, parameters: bytes, operands: Operands
    ) -> None:
        self.listing = listing
        self.wide = operands.wide
        self.contents = np.array([0, *operands.contents, 0])
        self.counts = Counts()
        self.block = np.repeat(np.arange(len(blocks)), threads)
        thread = np.tile(np.arange(threads), len(blocks))
        self.registers = Registers(thread, blocks[self.block], threads, parameters)
        self.shared = np.zeros((len(blocks), SHARED_WORDS), np.int64)
        self.end = len(listing.instructions)
        self.at = np.zeros_like(thread)
        self.returns = np.zeros_like(thread)
        self.held = self.at < 0
        self.groups: dict[str, Mask] = {}  # The threads that will meet again, by their barrier.
        self.in_flight: dict[str, Mask] = {}  # The warps that are loading each register.

    def run(self) -> Counts:
        """The threads that are furthest behind go first, as far as barriers let them."""
        for _ in range(MOST_STEPS):
            at = int(np.where(self.held, self.end, self.at).min())
            if at < self.end:
                self.step(at)
            elif not self.held.any():
                return self.counts
            else:
                self.release()
        raise RuntimeError("the kernel does not end")

    def release(self) -> None:
        """Lets the warps that are whole again go on, and if there are none, the blocks."""
        freed = np.zeros_like(self.held)
        for at in np.unique(self.at[self.held]):
            one = self.listing.instructions[at]
            if one.name == "BSYNC":
                elsewhere = self.groups[one.operands[0]] & (self.at != at) & (self.at != self.end)
                here = self.held & (self.at == at) & (self.registers.by_warp(elsewhere) == 0)
                self.counts.instructions += WARP * here.reshape(-1, WARP).any(axis=1).sum()
                freed |= here
        if not freed.any():
            freed = self.held.copy()
        self.at[freed] += 1
        self.held &= ~freed

    def step(self, at: int) -> None:
        r, one = self.registers, self.listing.instructions[at]
        here = (self.at == at) & ~self.held
        r.active = here if one.guard == "PT" else here & (r.get(one.guard) != 0)
        if one.name != "BSYNC":
            warps = here.reshape(-1, WARP).any(axis=1)
            issued = WARP * int(warps.sum())
            self.counts.instructions += issued
            self.counts.integer += issued * (one.name in INTEGER_PIPE)
            self.counts.multiplies += issued * (one.name == "HMMA")
            self.wait_for_loads(one)
        if one.name in ("BSYNC", "BAR"):
            self.held |= r.active
            self.at[here & ~r.active] += 1
            return
        self.at[here] += 1
        if one.name in ("BRA", "EXIT", "BREAK") and one.operands and "P" in one.operands[0][:3]:
            r.active = r.active & (r.get(one.operands[0]) != 0)
        if one.name in ("BRA", "CALL") and "DIV" not in one.modifiers:
            if one.name == "CALL":
                self.returns[r.active] = at + 1
            self.at[r.active] = self.listing.target(one)
        elif one.name in ("EXIT", "RET"):
            self.at[r.active] = self.returns[r.active] if one.name == "RET" else self.end
        elif one.name == "BSSY":
            before = self.groups.get(one.operands[0], here)
            self.groups[one.operands[0]] = np.where(r.by_warp(r.active) > 0, r.active, before)
        elif one.name == "BREAK":
            self.groups[one.operands[-1]] &= ~r.active
        elif one.name in ("LDG", "STG"):
            self.access_global(one)
        elif one.name == "LDGSTS":
            self.copy_to_shared(one)
        elif one.name == "SYNCS":
            r.set(one.operands[0], 1)  # No data is modelled, so no barrier need hold a warp.
        elif one.name in ("LDS", "LDSM", "STS", "ATOMS"):
            self.access_shared(one)
        elif one.name not in IDLE and one.name != "BRA":
            r.compute(one)

    def wait_for_loads(self, one: Instruction) -> None:
        used = self.in_flight.keys() & re.findall(r"\bR\d+", " ".join(one.operands[1:]))
        if used:
            waiting = self.registers.active.reshape(-1, WARP).any(axis=1)
            waiting &= np.any([self.in_flight[name] for name in used], axis=0)
            self.counts.waits += WARP * int(waiting.sum())
            rest = {name: warps & ~waiting for name, warps in self.in_flight.items()}
            self.in_flight = {name: warps for name, warps in rest.items() if warps.any()}

    def count_global(self, one: Instruction, address: Words) -> None:
        r = self.registers
        moved = one.access_bytes * int(r.active.sum())
        if (r.active & ((address % one.access_bytes != 0) | (address >> 40 == 0))).any():
            raise RuntimeError(f"{one} has a misaligned or stray address")
        sectors = np.where(r.active, address >> 5, -1).reshape(-1, WARP)
        self.counts.sector_bytes += 32 * int(distinct(sectors)[1].sum())
        if one.name == "STG":
            self.counts.stored_bytes += moved
            self.counts.widely_stored_bytes += moved * (one.access_bytes >= self.wide)
        else:
            self.counts.loaded_bytes += moved
            self.counts.widely_loaded_bytes += moved * (one.access_bytes == 16)

    def copy_to_shared(self, one: Instruction) -> None:
        """Lanes whose last operand is false write zeros, and read nothing."""
        r = self.registers
        to, source, *is_wanted = one.operands
        self.count_passes(np.where(r.active, r.address(to) // 16, -1).reshape(-1, WARP // 4))
        if is_wanted:
            r.active = r.active & (r.get(is_wanted[0]) != 0)
        self.count_global(one, r.address(source))

    def access_global(self, one: Instruction) -> None:
        r = self.registers
        address = r.address(one.operands[one.name == "LDG"])
        self.count_global(one, address)
        if one.name == "STG":
            return
        content = self.contents.take(address >> 40, mode="clip") & (1 << 8 * min(one.access_bytes, 4)) - 1
        warps = np.asarray(r.active.reshape(-1, WARP).any(axis=1))
        for word in range(max(one.access_bytes // 4, 1)):
            r.set(one.operands[0], content, word)
            name = r.name(one.operands[0], word)
            self.in_flight[name] = warps | self.in_flight.get(name, warps)

    def access_shared(self, one: Instruction) -> None:
        r = self.registers
        place = next(i for i, operand in enumerate(one.operands) if "[" in operand)
        address = np.where(r.active, r.address(one.operands[place]), 0)
        words = max(one.access_bytes // 4, 1)
        self.count_passes(np.where(r.active, address // (4 * words), -1).reshape(-1, WARP // words))
        if one.name == "ATOMS":
            terms, old = r.get(one.operands[-1]), r.zero.copy()
            for i in np.flatnonzero(r.active):
                old[i] = self.shared[self.block[i], address[i] // 4]
                self.shared[self.block[i], address[i] // 4] += terms[i]
            r.set(one.operands[0], old)
            return
        bits, mask = address % 4 * 8, (1 << 8 * min(one.access_bytes, 4)) - 1
        for word in range(words):
            cells = self.block, address // 4 + word
            if one.name != "STS":
                r.set(one.operands[0], self.shared[cells] >> bits & mask, word)
            else:
                np.bitwise_and.at(self.shared, cells, np.where(r.active, ~(mask << bits), -1))
                np.bitwise_or.at(self.shared, cells, r.active * (r.get(one.operands[1], word) & mask) << bits)

    def count_passes(self, groups: Words) -> None:
        """A group of lanes is served at once, but for different cells of one bank."""
        cells, is_new = distinct(groups)
        count, banks = groups.shape
        bins = (np.arange(count)[:, None] * banks + cells % banks)[is_new]
        passes = np.bincount(bins, minlength=count * banks).reshape(count, banks).max(axis=1)
        self.counts.shared_passes += int(passes.sum())
        self.counts.least_shared_passes += int((passes > 0).sum())


def count_launch(
    listing: Listing, blocks: int, threads: int, parameters: bytes, operands: Operands
) -> Counts:
    """For the whole grid, from one block of each stretch of it."""
    count = min(blocks, (FEW_THREADS if listing.has("HMMA") else SAMPLED_THREADS) // threads)
    sample = ((np.arange(count) + np.arange(count) * 0.618034 % 1) * blocks / count).astype(np.int64)
    total = Counts()
    total.add(Walk(listing, sample, threads, parameters, operands).run(), blocks / count)
    return total
