"""scikit-build-core's backend, whose wheel is then given the libraries that it needs."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]


def _add_licences(wheel: Path) -> None:
    """Of the libraries that it will be given."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "wheel", "unpack", "-d", scratch, wheel], check=True)
        (root,) = Path(scratch).iterdir()
        (info,) = root.glob("*.dist-info")
        programs = [*root.glob("skud/bin/*"), *root.glob("skud/libskud.so")]
        (info / "licenses").mkdir(exist_ok=True)
        subprocess.run(["bash", "scripts/copy-licences", info / "licenses", *programs], check=True)
        for path in importlib.metadata.files("nanobind") or []:
            if path.name == "LICENSE":
                shutil.copy(str(path.locate()), info / "licenses" / "nanobind.txt")
        subprocess.run([sys.executable, "-m", "wheel", "pack", "-d", wheel.parent, root], check=True)


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    subprocess.run(["bash", "scripts/install-packages", "--for-wheel"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        bare = Path(scratch, build.build_wheel(scratch, config_settings))
        _add_licences(bare)
        # It renames them, so that none can be mistaken for one of Python's or PyTorch's.
        repaired = Path(scratch, "repaired")
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", "-w", repaired, bare], check=True)
        (wheel,) = repaired.iterdir()
        os.makedirs(wheel_directory, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
        return wheel.name
