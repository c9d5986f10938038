"""A real PostgreSQL, on a Unix socket in a folder of its own."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from conftest import eventually


def _command(name, *words):
    # Debian and Ubuntu keep the server's programs off the path, and it refuses to run as root.
    program = next(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), name)
    unprivileged = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    return [*unprivileged * (os.geteuid() == 0), program, *words]


@contextlib.contextmanager
def server():
    """Gives its URL."""
    with tempfile.TemporaryDirectory(prefix="skud-", dir="/tmp") as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        data = ["-D", f"{folder}/data"]
        subprocess.check_output(
            _command("initdb", "-U", "postgres", "-A", "trust", "--no-sync", *data), cwd=folder
        )
        with subprocess.Popen(_command("postgres", *data, "-k", folder, "-h", ""), cwd=folder) as process:
            try:
                eventually(
                    lambda: subprocess.call(_command("pg_isready", "-q", "-h", folder), cwd=folder) == 0
                )
                yield f"postgresql://postgres@/postgres?host={folder}"
            finally:
                process.send_signal(signal.SIGQUIT)
