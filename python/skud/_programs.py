"""The daemon and skuctl, which the package carries."""

import os
import sys
from pathlib import Path

from skud import _native

FOLDER = Path(_native.__file__).parent / "bin"


def daemon_environment() -> dict[str, str]:
    """This process's, with the folders in which pip has put NVIDIA's libraries."""
    folders = [os.environ.get("SKUD_CUDA_PATH", "")]
    folders += [str(lib) for entry in sys.path for lib in sorted(Path(entry).absolute().glob("nvidia/*/lib"))]
    return os.environ | {"SKUD_CUDA_PATH": ":".join(filter(None, folders))}


def shared_environment() -> dict[str, str]:
    """For a daemon that outlives this job and serves others, so without what is this job's alone."""
    settings = daemon_environment()
    for name in ("TMPDIR", "TMP", "TEMP", "LD_PRELOAD"):
        settings.pop(name, None)
    # With none named, a process sees only the first slice of a GPU that is split.
    if "MIG-" not in settings.get("CUDA_VISIBLE_DEVICES", ""):
        settings.pop("CUDA_VISIBLE_DEVICES", None)
    return settings | {"PATH": ":".join(filter(None, [settings.get("PATH"), "/usr/local/bin:/usr/bin:/bin"]))}


def skud() -> None:
    os.execve(FOLDER / "skud", ["skud", *sys.argv[1:]], daemon_environment())


def skuctl() -> None:
    os.execv(FOLDER / "skuctl", ["skuctl", *sys.argv[1:]])
