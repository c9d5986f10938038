"""A kernel's machine code, as nvdisasm lists it, and what can be told without running it."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

GLOBAL_ACCESSES = {"LDG", "STG", "LD", "ST", "ATOM", "ATOMG", "RED", "REDG", "LDGSTS"}
INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]+\*/\s+(?:@(\S+) )?([\w.]+) ?(.*?)\s*;")


@dataclass(frozen=True)
class Instruction:
    guard: str  # A predicate, such as "PT" or "!P0".
    name: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]

    @property
    def access_bytes(self) -> int:
        """Of a load or a store."""
        if self.name == "LDSM":
            return 16
        sizes = {"128": 16, "64": 8, "U16": 2, "S16": 2, "U8": 1, "S8": 1}
        return next((sizes[modifier] for modifier in self.modifiers if modifier in sizes), 4)


class Listing:
    def __init__(self, text: str) -> None:
        self.instructions: list[Instruction] = []
        self.labels: dict[str, int] = {}
        for line in text.splitlines():
            if line.endswith(":"):
                self.labels[line[:-1]] = len(self.instructions)
            elif match := INSTRUCTION.match(line):
                name, *modifiers = match[2].split(".")
                operands = tuple(word.strip() for word in match[3].replace(".reuse", "").split(",") if word)
                self.instructions.append(Instruction(match[1] or "PT", name, tuple(modifiers), operands))

    def target(self, branch: Instruction) -> int:
        return self.labels[branch.operands[-1].strip("`()")]

    def has(self, name: str, *modifiers: str) -> bool:
        return any(one.name == name and set(modifiers) <= set(one.modifiers) for one in self.instructions)

    def uses_local_memory(self) -> bool:
        return self.has("LDL") or self.has("STL")

    def divides_exactly(self) -> bool:
        """IEEE division of f32 calls a subroutine for the hard cases, as does its reciprocal."""
        return any(re.search(r"__cuda_sm\w+_(div|rcp)_rn\w*_f32", label) for label in self.labels)

    def touches_memory_before_waiting(self) -> bool:
        """Whether any path reaches a global access without passing the dependent launch's wait."""
        seen: set[int] = set()
        ahead = [0]
        while ahead:
            at = ahead.pop()
            if at in seen or at == len(self.instructions):
                continue
            seen.add(at)
            one = self.instructions[at]
            if one.name in GLOBAL_ACCESSES:
                return True
            if one.name in ("BRA", "CALL"):
                ahead.append(self.target(one))
            is_certain = one.guard == "PT" and len(one.operands) <= (one.name in ("BRA", "RET"))
            if not (is_certain and one.name in ("ACQBULK", "BRA", "EXIT", "RET")):
                ahead.append(at + 1)
        return False


def disassemble(cubin: Path) -> str:
    return subprocess.run(["nvdisasm", "-c", cubin], check=True, capture_output=True, text=True).stdout
