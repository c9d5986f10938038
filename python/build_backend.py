"""scikit-build-core's backend, whose wheel is then given the libraries that it needs."""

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


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    # pip would hide a prompt for a password, so for others than root this only says what is missing.
    subprocess.run(["bash", "scripts/install-packages", "--no-sudo", "wheel"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        bare = Path(scratch, build.build_wheel(scratch, config_settings))
        # It renames them, so that none can be mistaken for one of Python's or PyTorch's.
        repaired = Path(scratch, "repaired")
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", "-w", repaired, bare], check=True)
        (wheel,) = repaired.iterdir()
        os.makedirs(wheel_directory, exist_ok=True)
        shutil.copy(wheel, wheel_directory)
        return wheel.name
