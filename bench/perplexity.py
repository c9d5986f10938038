"""What math=i8 costs SmolLM2-135M-Instruct in perplexity, with weights of 8 bits.

The text is the start of Python's language reference, which pydoc carries. Exits with 1 past 1%.
"""

import sys
from pydoc_data.topics import topics
from typing import Any

import torch
from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
PASSAGES, TOKENS = 16, 512


def perplexity(forward: Any, passages: torch.Tensor) -> float:
    losses = [
        torch.nn.functional.cross_entropy(forward(one[None], use_cache=False).logits[0, :-1], one[1:])
        for one in passages
    ]
    return float(torch.stack(losses).mean().exp())


@torch.no_grad()
def main() -> int:
    text = " ".join(" ".join(topics.values()).split()[: PASSAGES * TOKENS])
    passages = torch.tensor(AutoTokenizer.from_pretrained(NAME).encode(text)[: PASSAGES * TOKENS]).view(
        PASSAGES, TOKENS
    )
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()
    quantize_(model, IntxWeightOnlyConfig(weight_dtype=torch.int8, granularity=PerGroup(32)))
    options = {"freezing": True, "skud.contract": "math=i8"}
    exact, rounded = (
        perplexity(one, passages) for one in (model, torch.compile(model, backend="skud", options=options))
    )
    print(
        f"eager: {exact:.3f}\nskud under math=i8: {rounded:.3f}, which is {100 * (rounded / exact - 1):+.2f}%"
    )
    return 0 if rounded <= 1.01 * exact else 1


if __name__ == "__main__":
    sys.exit(main())
