"""Ranks sentences by likeness to the first, with MiniLM frozen and compiled by skud: embed.py [SENTENCE...].

It needs `transformers`.
"""

import sys
import timeit
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import skud

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = sys.argv[1:] or [
    "How do I make a matrix product faster?",
    "Packing the weights ahead speeds up a multiplication of matrices.",
    "The soup needs more salt.",
    "A cache miss stalls the processor.",
]

model = AutoModel.from_pretrained(NAME).eval()
compiled = torch.compile(model, backend="skud", dynamic=True, options={"freezing": True})
tokens = AutoTokenizer.from_pretrained(NAME)(SENTENCES, padding=True, truncation=True, return_tensors="pt")


@torch.no_grad()
def embed(forward: Any) -> Any:
    """The mean over each sentence's own tokens, at unit length."""
    states = forward(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
    return torch.nn.functional.normalize(states.sum(1))


embed(compiled)  # On default kernels.
skud.wait()
eager, ours = embed(model), embed(compiled)
print(f"eager: {1000 * min(timeit.repeat(lambda: embed(model), number=1)):.1f} ms")
print(f"skud: {1000 * min(timeit.repeat(lambda: embed(compiled), number=1)):.1f} ms")

for likeness, sentence in sorted(zip((ours @ ours[0]).tolist(), SENTENCES, strict=True), reverse=True):
    print(f"{likeness:5.2f}  {sentence}")
if not torch.allclose(ours, eager, atol=1e-5):
    sys.exit(f"Eager's embeddings differ by up to {(ours - eager).abs().max()}.")
print("The same result as eager.")
