"""Runs clang-tidy on each unit of build/, unless it has passed before with the same inputs.

Some checks look only at the main file, so a unit's sources are joined into one, and not included.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skud", "tidy")
TIDY = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy"]


def sources_of(file: Path) -> list[Path]:
    """None for what is generated."""
    if file.parent == BUILD / "generated" / "units":
        return [ROOT / name for name in re.findall(r'#include "(.*)"', file.read_text())]
    return [file] if file.suffix == ".cc" and not file.is_relative_to(BUILD) else []


def flags_of(command: str) -> tuple[list[str], str]:
    """And the object. clang cannot read GCC's precompiled headers."""
    command = re.sub(r" -include \S*cmake_pch\.hxx", "", command)
    *flags, _, target, _, _ = shlex.split(command)[1:]
    return flags, target


def digest_of(flags: list[str], target: str, version: bytes) -> str:
    """Of all that the compiler read to make the object."""
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps", target], text=True)
    paths = sorted({(BUILD / line.strip()).resolve() for line in listing.splitlines() if line[:1] == " "})
    if not paths:
        sys.exit(f"{target} has not been built")
    digest = hashlib.sha256(version + " ".join(flags).replace(str(ROOT), "").encode())
    for path in paths:
        if "cmake_pch" not in path.name:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def findings_in(sources: list[Path], flags: list[str], name: str) -> str:
    joined = BUILD / "lint" / f"{name}.cc"
    places = [(path, n) for path in sources for n, _ in enumerate(path.read_text().splitlines(), 1)]
    joined.write_text("".join(path.read_text() for path in sources))
    run = subprocess.run([*TIDY, joined, "--", *flags], cwd=BUILD, capture_output=True, text=True)
    if run.returncode == 0:
        return ""
    text = run.stdout or run.stderr or f"clang-tidy failed on {sources[0]}"
    return re.sub(
        rf"{re.escape(str(joined))}:(\d+)", lambda at: "{}:{}".format(*places[int(at[1]) - 1]), text
    )


def main() -> int:
    version = subprocess.check_output([TIDY[0], "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    units = {
        tuple(sources): entry["command"]
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if (sources := sources_of(Path(entry["file"])))
    }
    (BUILD / "lint").mkdir(exist_ok=True)
    PASSED.mkdir(parents=True, exist_ok=True)

    def passes(sources: tuple[Path, ...]) -> bool:
        flags, target = flags_of(units[sources])
        stamp = PASSED / digest_of(flags, target, version)
        if not stamp.exists():
            if findings := findings_in(list(sources), flags, stamp.name):
                print(findings, flush=True)
                return False
            stamp.touch()
        return True

    largest_first = sorted(units, key=lambda sources: -sum(path.stat().st_size for path in sources))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, largest_first))) else 1


if __name__ == "__main__":
    sys.exit(main())
