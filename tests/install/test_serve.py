"""examples/serve.py, as it is deployed. check-wheel runs this in an environment that has the wheel."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from skud._programs import FOLDER

SERVE = [sys.executable, "-W", "error:skud is using", Path(__file__).parents[2] / "examples/serve.py"]
TEXTS = ["The soup needs more salt.", "A cache miss stalls the processor. " * 3, "", "long " * 99]


def test_it_serves_eagers_embeddings_with_no_compiler(tmp_path):
    subprocess.check_call([*SERVE, "save", tmp_path, "--longest", "32"])
    bare = os.environ | {
        "PATH": str(Path(sys.executable).parent),
        "CXX": "/nonexistent",
        "SKUD_CXX": "/nonexistent",
        "SKUD_ADDRESS": "",
        "SKUD_PLANS": str(tmp_path / "model.skud"),
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": "1",
    }
    command = [*SERVE, "run", tmp_path, "--port", "0", "--workers", "2"]
    with subprocess.Popen(command, env=bare, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, opener = (
                server.stdout.readline().split()[-1],
                urllib.request.build_opener(urllib.request.ProxyHandler({})),
            )
            with ThreadPoolExecutor(2) as pool:
                answers = list(pool.map(lambda text: json.load(opener.open(url, text.encode())), TEXTS))
        finally:
            server.terminate()
    status = json.loads(subprocess.check_output([FOLDER / "skuctl", "status", "--json"], env=bare))
    os.kill(status["pid"], signal.SIGTERM)
    assert int(status["misses"]) == 0 and int(status["plans"]["fleet"]) > 0

    tokens = AutoTokenizer.from_pretrained(tmp_path)(
        TEXTS, padding=True, truncation=True, return_tensors="pt"
    )
    states = (
        AutoModel.from_pretrained(tmp_path)(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
    )
    want = torch.nn.functional.normalize(states.sum(1))
    torch.testing.assert_close(torch.tensor(answers), want, rtol=0, atol=1e-5)
