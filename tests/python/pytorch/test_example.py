import subprocess
import sys
from pathlib import Path


def test_the_example_generates_eagers_tokens():
    example = Path(__file__).parents[3] / "examples/generate.py"
    output = subprocess.check_output([sys.executable, "-W", "error:skud is using", example], text=True)
    assert "The same tokens as eager." in output
