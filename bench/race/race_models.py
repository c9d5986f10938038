"""Races whole models: skud's backend against PyTorch, and on the CPU against ONNX Runtime and OpenVINO.

The models have their published shapes and random weights. Each output is checked against eager's. In each of
nine rounds every entrant has a turn, after a pause in which the last one's threads fall asleep. The figure is
the median. Each first call has empty caches of PyTorch's. Exits with 1 if one of skud's results was wrong.
"""

from __future__ import annotations

import argparse
import copy
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from race_cpu import describe_hardware, keep_freed_memory, seconds
from torch._inductor import config
from torch._inductor.utils import fresh_cache

import skud

Call = Callable[[], Any]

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


class LastHiddenState(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> Any:
        return self.model(x).last_hidden_state


def compiled(model: Any, x: torch.Tensor, **how: Any) -> Call:
    forward = torch.compile(copy.deepcopy(model), dynamic=False, **how)
    is_frozen = how.get("options", {}).get("freezing", False)
    with (
        fresh_cache(dir=os.environ["TORCHINDUCTOR_CACHE_DIR"], delete=False),
        config.patch(freezing=is_frozen),
    ):
        forward(x)
    return lambda: forward(x).cpu()


def exported(model: Any, x: torch.Tensor, folder: str) -> Path:
    if not (path := Path(folder, "model.onnx")).exists():
        torch.onnx.export(model, (x,), path, input_names=["x"], verbose=False)
    return path


def onnx_runtime(path: Path, x: torch.Tensor) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(str(path), options)
    return lambda: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


def open_vino(path: Path, x: torch.Tensor) -> Call:
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: torch.from_numpy(request.infer([x.numpy()], share_inputs=True, share_outputs=True)[0])


def makers_of(model: Any, x: torch.Tensor, folder: str) -> dict[str, Callable[[], Call]]:
    makers: dict[str, Callable[[], Call]] = {
        "eager": lambda: lambda: model(x).cpu(),
        "torch.compile": lambda: compiled(model, x),
        "skud": lambda: compiled(model, x, backend="skud"),
    }
    if x.is_cuda:
        return makers
    frozen = {"freezing": True, "skud.contract": "winograd=true"}
    makers["skud, frozen"] = lambda: compiled(model, x, backend="skud", options=frozen)
    if next(model.parameters()).dtype != torch.float32:  # The engines would compute it in another element.
        return makers | {
            "torch.compile, frozen": lambda: compiled(
                model, x, options={"freezing": True, "max_autotune": True}
            )
        }
    makers["ONNX Runtime"] = lambda: onnx_runtime(exported(model, x, folder), x)
    return makers | {"OpenVINO": lambda: open_vino(exported(model, x, folder), x)}


def milliseconds(call: Call) -> float:
    """The median of as many calls as a tenth of a second holds."""
    time.sleep(0.1)
    calls = max(1, min(9, round(0.1 / seconds([call]))))
    return 1000 * statistics.median(seconds([call]) for _ in range(calls))


def race(name: str, element: str, shape: tuple[int, ...], device: str) -> dict[str, Any]:
    torch.manual_seed(0)
    torch.compiler.reset()
    dtype = getattr(torch, element)
    model = transformers.AutoModel.from_config(CONFIGS[name], dtype=dtype)
    model = LastHiddenState(model.encoder if CONFIGS[name].is_encoder_decoder else model).to(device).eval()
    x = (torch.randint(1000, shape) if len(shape) == 2 else torch.randn(shape, dtype=dtype)).to(device)
    want = model(x).cpu().double()

    entrants, first_s, is_right = {}, {}, True
    with tempfile.TemporaryDirectory() as folder:
        for entrant, make in makers_of(model, x, folder).items():
            began = time.perf_counter()
            call = make()
            first_s[entrant] = time.perf_counter() - began
            skud.wait()
            if torch.dist(call().double(), want) <= max(1e-4, 8 * torch.finfo(dtype).eps) * want.norm():
                entrants[entrant] = call
            else:
                print(f"{entrant} is wrong on {name}")
                is_right &= not entrant.startswith("skud")
        rounds = [{entrant: milliseconds(call) for entrant, call in entrants.items()} for _ in range(9)]
    problem = f"{name}, {element}, {'×'.join(map(str, shape))}{' tokens' * (len(shape) == 2)}"
    times = {entrant: statistics.median(one[entrant] for one in rounds) for entrant in entrants}
    return {"problem": problem, "right": is_right, "ms": times, "first_s": first_s}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="only the models whose names have this text")
    parser.add_argument(
        "--json", type=Path, required=True, help="write the results here, for report_models.py"
    )
    args = parser.parse_args()

    keep_freed_memory()
    on_cpu = args.device == "cpu"
    hardware = (
        describe_hardware()
        if on_cpu
        else f"{torch.cuda.get_device_name(args.device)}, PyTorch {torch.__version__}"
    )
    rows = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        torch.compile(torch.asinh)(
            torch.ones(8, device=args.device)
        )  # The compiler's own start-up is not charged.
        for run in (run for run in RUNS if args.only in run[0]):
            rows.append(race(*run, args.device))
            print(
                rows[-1]["problem"],
                {entrant: round(ms, 2) for entrant, ms in rows[-1]["ms"].items()},
                flush=True,
            )
            results = {"device": "cpu" if on_cpu else "gpu", "hardware": hardware}
            args.json.write_text(json.dumps(results | {"rows": rows}, indent=1))
    return 0 if all(row["right"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
