"""Generates text with distilgpt2, compiled by skud: generate.py [PROMPT]. It needs `transformers`."""

import sys
import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import skud

NAME = "distilbert/distilgpt2"
NEW_TOKENS = 24

device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME).to(device).eval()
prompt = tokenizer(
    " ".join(sys.argv[1:]) or "The fastest way to multiply two matrices is", return_tensors="pt"
).to(device)


def generate(label: str) -> Any:
    began = time.perf_counter()
    tokens = model.generate(
        **prompt, max_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=tokenizer.eos_token_id
    )
    print(f"{label}: {time.perf_counter() - began:.2f} s")
    return tokens[0].tolist()


generate("eager, first call")
eager = generate("eager")
model.forward = torch.compile(model.forward, backend="skud", dynamic=True)
generate("skud, compiling")  # On default kernels.
skud.wait()
tuned = generate("skud")
print(tokenizer.decode(tuned))
if tuned != eager:
    sys.exit(f"Eager gave other tokens: {tokenizer.decode(eager)}")
print("The same tokens as eager.")
