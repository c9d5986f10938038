"""Chats with SmolLM2-135M-Instruct in 8 bits, compiled by skud: generate.py [MESSAGE...].

With no message it reads them from the terminal. It needs `transformers` and `torchao`.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any

import torch
from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_
from transformers import AutoModelForCausalLM, AutoTokenizer, StaticCache

import skud

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT, MOST_NEW_TOKENS = 1024, 128

torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()
quantize_(model, IntxWeightOnlyConfig(weight_dtype=torch.int8, granularity=PerGroup(32)))
cache = StaticCache(model.config, max_cache_len=CONTEXT)
model(torch.zeros(1, 1, dtype=torch.long), past_key_values=cache)  # Allocates the cache.


@torch.compile(backend="skud", options={"freezing": True, "skud.contract": "math=i8"})
def next_token(tokens: torch.Tensor) -> Any:
    return model(tokens, past_key_values=cache, logits_to_keep=1).logits.argmax(-1)


def tokens_after(prompt: torch.Tensor) -> Iterator[int]:
    cache.reset()
    torch._dynamo.mark_dynamic(prompt, 1)  # One graph then serves prompts of any length.
    tokens = prompt
    for _ in range(min(MOST_NEW_TOKENS, CONTEXT - prompt.shape[1])):
        tokens = next_token(tokens)
        if tokens.item() == tokenizer.eos_token_id:
            return
        yield int(tokens)


def prompt_of(chat: list[dict[str, str]]) -> Any:
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")["input_ids"]


def check_with_eager(prompt: torch.Tensor, answer: list[int]) -> None:
    """Rounding may decide between two tokens that are nearly as likely, so it asks only for a likely one."""
    logits = model(torch.cat([prompt, torch.tensor([answer])], 1)).logits[0, -len(answer) - 1 : -1]
    behind = logits.amax(1) - logits[range(len(answer)), answer]
    if behind.max() > 0.5:
        sys.exit(
            f"Eager disagrees at token {behind.argmax()}, which is {behind.max():.2f} behind its choice."
        )
    print(f"Eager agrees, and chooses the same for {(behind == 0).sum()} of {len(answer)} tokens.")


def reply(chat: list[dict[str, str]]) -> str:
    prompt, answer, times, text = prompt_of(chat), [], [], ""
    for token in tokens_after(prompt):
        answer.append(token)
        times.append(time.perf_counter())
        shown, text = text, tokenizer.decode(answer).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[len(shown) :], end="", flush=True)
    if prompt.shape[1] >= CONTEXT:
        sys.exit(f"The chat is longer than {CONTEXT} tokens.")
    if len(answer) > 1:
        print(f"\n[{(len(answer) - 1) / (times[-1] - times[0]):.0f} tokens a second]")
        check_with_eager(prompt, answer)
    return text


print("Compiling and tuning...", file=sys.stderr)
list(tokens_after(prompt_of([{"role": "user", "content": "Hello."}])))
skud.wait()
print("Ready.", file=sys.stderr)
chat = []
for message in sys.argv[1:] or sys.stdin:
    chat.append({"role": "user", "content": message.strip()})
    chat.append({"role": "assistant", "content": reply(chat)})
