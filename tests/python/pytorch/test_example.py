import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("name", "words"),
    [("generate", "Paris"), ("classify", "uniform"), ("embed", "1.00  How do I")],
)
def test_the_example_agrees_with_eager(name, words):
    example = Path(__file__).parents[3] / f"examples/{name}.py"
    output = subprocess.check_output(
        [sys.executable, "-W", "error:skud is using", example],
        input="What is the capital of France?\n",
        text=True,
    )
    assert words in output
