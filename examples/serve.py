"""Serves MiniLM's embeddings over HTTP, from forked workers that compile and tune nothing.

    python serve.py save FOLDER                                # once, on a machine with a compiler
    SKUD_PLANS=FOLDER/model.skud python serve.py run FOLDER    # anywhere
    curl localhost:8000 -d 'The soup needs more salt.'

It needs `transformers`.
"""

import argparse
import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import skud

NAME = "sentence-transformers/all-MiniLM-L6-v2"
STEP = 16  # Texts are padded to a multiple of so many tokens.
MOST_BYTES = 1 << 16

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("command", choices=["save", "run"])
parser.add_argument("folder", type=Path)
parser.add_argument("--longest", type=int, default=128, help="for save: the tokens that a text is cut to")
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
flags = parser.parse_args()

torch.set_grad_enabled(False)
torch.set_num_threads(1)  # Each worker has a core. OpenMP's threads would not survive the fork anyway.
source = NAME if flags.command == "save" else flags.folder
tokenizer, model = AutoTokenizer.from_pretrained(source), AutoModel.from_pretrained(source).eval()


def embed(model: Any, tokens: torch.Tensor, mask: torch.Tensor) -> Any:
    """The mean over the text's own tokens, at unit length."""
    states = model(tokens, attention_mask=mask).last_hidden_state * mask[..., None]
    return torch.nn.functional.normalize(states.sum(1))


def encoded(text: str) -> tuple[torch.Tensor, torch.Tensor]:
    batch = tokenizer(text, truncation=True, padding=True, pad_to_multiple_of=STEP, return_tensors="pt")
    return batch["input_ids"], batch["attention_mask"]


def run_every_length(forward: Any) -> None:
    for length in range(STEP, tokenizer.model_max_length + 1, STEP):
        forward(model, *encoded("a " * (length - 2)))


def save() -> None:
    tokenizer.model_max_length = max(flags.longest // STEP, 1) * STEP
    tokenizer.save_pretrained(flags.folder)
    model.save_pretrained(flags.folder)
    example = encoded("Hello.")
    for tensor in example:
        torch._dynamo.mark_dynamic(tensor, 1)
    # With fallback_by_default, what skud does not take runs on PyTorch's own kernels, so none is compiled.
    options: dict[str, Any] = {"freezing": True, "fallback_by_default": True}
    options["guard_filter_fn"] = torch.compiler.keep_tensor_guards_unsafe  # PyTorch cannot save some others.
    torch._dynamo.config.enable_aot_compile = True
    forward = torch.compile(embed, backend="skud", fullgraph=True, options=options).aot_compile(
        ((model, *example), {})
    )
    run_every_length(forward)
    skud.save(flags.folder / "model.skud")
    forward.save_compiled_function(flags.folder / "model.pt")


def run() -> None:
    with (flags.folder / "model.pt").open("rb") as file:
        forward = torch.compiler.load_compiled_function(file, f_globals=globals())
    run_every_length(forward)  # The workers then share the plans and the prepared weights.

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            size = self.headers.get("Content-Length", "")
            if not size.isdecimal() or int(size) > MOST_BYTES:
                return self.send_error(400, f"Send a text of up to {MOST_BYTES} bytes, with its length")
            text = self.rfile.read(int(size)).decode(errors="replace")
            body = json.dumps(forward(model, *encoded(text))[0].tolist()).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server, workers = HTTPServer(("127.0.0.1", flags.port), Handler), []
    for _ in range(flags.workers):
        if (worker := os.fork()) == 0:
            server.serve_forever()
        workers.append(worker)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        print(f"Serving at http://127.0.0.1:{server.server_port}", flush=True)
        os.wait()
    finally:
        for worker in workers:
            os.kill(worker, signal.SIGTERM)


save() if flags.command == "save" else run()
