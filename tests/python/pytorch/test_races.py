import subprocess
import sys
from pathlib import Path


def test_raced_ops():
    """In a process of its own, since they need a daemon that tunes."""
    tests = Path(__file__).with_name("raced_ops.py")
    assert subprocess.call([sys.executable, "-B", "-m", "pytest", "-q", tests]) == 0
