import contextlib
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

from skud._programs import FOLDER

os.environ["SKUD_BACKGROUND"] = "normal"  # Other tests would starve an idle tuning.


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Daemon:
    """With a socket and a database of its own. It is not yet started."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.address = f"unix:{folder}/socket"
        self.environment = os.environ | {
            "SKUD_ADDRESS": self.address,
            "XDG_STATE_HOME": folder,
            "SKUD_FLEET": "",
        }
        self.process = None

    def start(self, *flags):
        self.process = subprocess.Popen([FOLDER / "skud", *flags], env=self.environment)
        eventually((self.folder / "socket").exists)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def python(self, code, **settings):
        """Starts a client in a process of its own."""
        command = [sys.executable, "-c", textwrap.dedent(code)]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=self.environment | settings, stdin=pipe, stdout=pipe, text=True)

    def run(self, code, **settings):
        client = self.python(code, **settings)
        output = client.communicate()[0]
        assert client.returncode == 0
        return output.strip()


@contextlib.contextmanager
def scratch_daemon():
    with tempfile.TemporaryDirectory(prefix="skud-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        daemon = Daemon(folder)
        try:
            yield daemon
        finally:
            daemon.stop()


@pytest.fixture
def own():
    with scratch_daemon() as daemon:
        yield daemon


@pytest.fixture(scope="session", autouse=True)
def shared():
    """It does no tuning, which would only slow the tests."""
    with scratch_daemon() as daemon:
        daemon.start("--frozen", "--serve-defaults")
        os.environ["SKUD_ADDRESS"] = daemon.address
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(daemon.folder / "inductor")
        yield daemon
