"""Races whole models: eager, torch.compile, and torch.compile with skud as its backend.

The models have their published shapes and random weights. skud's output is checked against eager's. A round
runs one forward pass of each entrant, and the figure is the median of 11 rounds. Each first call has empty
caches of PyTorch's. Exits with 1 if a result was wrong.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import transformers
from race_cpu import describe_hardware, keep_freed_memory, microseconds
from report import Row
from torch._inductor.utils import fresh_cache

import skud

CONFIGS = {
    "distilgpt2": transformers.GPT2Config(n_layer=6, use_cache=False),
    "SmolLM2-135M": transformers.LlamaConfig(
        num_hidden_layers=30,
        hidden_size=576,
        intermediate_size=1536,
        num_attention_heads=9,
        num_key_value_heads=3,
        use_cache=False,
    ),
    "MiniLM-L6": transformers.BertConfig(
        num_hidden_layers=6, hidden_size=384, intermediate_size=1536, use_cache=False
    ),
    "ViT-S/16": transformers.ViTConfig(hidden_size=384, intermediate_size=1536, num_attention_heads=6),
    "whisper-tiny's encoder": transformers.WhisperConfig(use_cache=False),
    "ResNet-18": transformers.ResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512]
    ),
    "ResNet-50": transformers.ResNetConfig(),
    # With the usual range, its random weights would leave nothing of the input.
    "MobileNetV2": transformers.MobileNetV2Config(tf_padding=False, initializer_range=0.2),
}
IMAGE = (1, 3, 224, 224)
# Each with its element, and the shape of its input. One of two dims is of tokens.
RUNS = [
    ("distilgpt2", "float32", (1, 8)),
    ("distilgpt2", "float32", (1, 128)),
    ("SmolLM2-135M", "bfloat16", (1, 1)),
    ("SmolLM2-135M", "float32", (1, 64)),
    ("MiniLM-L6", "float32", (1, 16)),
    ("MiniLM-L6", "float32", (8, 128)),
    ("ViT-S/16", "float32", IMAGE),
    ("whisper-tiny's encoder", "float32", (1, 80, 3000)),
    ("ResNet-18", "float32", IMAGE),
    ("ResNet-50", "float32", IMAGE),
    ("MobileNetV2", "float32", IMAGE),
]


def race(name: str, element: str, shape: tuple[int, ...], device: str) -> Row:
    torch.manual_seed(0)
    torch.compiler.reset()
    dtype = getattr(torch, element)
    model = transformers.AutoModel.from_config(CONFIGS[name], dtype=dtype).to(device).eval()
    model = model.encoder if CONFIGS[name].is_encoder_decoder else model
    x = (torch.randint(1000, shape) if len(shape) == 2 else torch.randn(shape, dtype=dtype)).to(device)

    def passing(forward: Any) -> Callable[[], Any]:
        return lambda: forward(x).last_hidden_state.cpu()

    entrants, first_s = {"eager": passing(model)}, {}
    for entrant, backend in [("compile", "inductor"), ("skud", "skud")]:
        entrants[entrant] = passing(torch.compile(model, backend=backend, dynamic=False))
        with fresh_cache(dir=os.environ["TORCHINDUCTOR_CACHE_DIR"], delete=False):
            began = time.perf_counter()
            entrants[entrant]()
            first_s[entrant] = time.perf_counter() - began
    skud.wait()
    got, want = entrants["skud"]().double(), entrants["eager"]().double()
    right = bool(torch.dist(got, want) <= max(1e-4, 8 * torch.finfo(dtype).eps) * want.norm())
    times = microseconds({f"{entrant}_us": [call] for entrant, call in entrants.items()})
    problem = f"{name}, {element}, {'×'.join(map(str, shape))}{' tokens' * (len(shape) == 2)}"
    return Row(
        problem, "", right, 0, **times, compile_ready_s=first_s["compile"], skud_ready_s=first_s["skud"]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="only the models whose names have this text")
    parser.add_argument("--json", type=Path, required=True, help="write the results here, for report.py")
    args = parser.parse_args()

    keep_freed_memory()
    on_cpu = args.device == "cpu"
    hardware = (
        describe_hardware()
        if on_cpu
        else f"{torch.cuda.get_device_name(args.device)}, PyTorch {torch.__version__}"
    )
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        torch.compile(torch.asinh)(
            torch.ones(8, device=args.device)
        )  # The compiler's own start-up is not charged.
        for run in (run for run in RUNS if args.only in run[0]):
            rows.append(race(*run, args.device))
            print(f"{rows[-1].lead:5.2f}  {rows[-1].problem}", flush=True)
            results = {"workload": "models", "device": "cpu" if on_cpu else "gpu", "hardware": hardware}
            args.json.write_text(json.dumps(results | {"rows": [asdict(row) for row in rows]}, indent=1))
    return 0 if all(row.right for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
