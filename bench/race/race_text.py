"""Races the reading of a prompt and the generation of text: skud's backend against llama.cpp.

The models have their published shapes and random weights, with a scale for each 32. A turn is a prompt of 256
tokens and then 32 single tokens, and a figure is the median of nine turns that the entrants take in rotation.
Generation's limit is one read of the weights for each token.
Exits with 1 if skud's logits are not eager's, or a target is missed.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import gguf
import llama_cpp
import numpy
import torch
import transformers
from race_cpu import describe_hardware, seconds
from report import print_figures
from torchao.quantization import IntxWeightOnlyConfig, PerGroup, quantize_

import skud

PROMPT, STEPS, CONTEXT = 256, 32, 512
# Each one's width, inner width, layers, heads, key heads and vocabulary.
SHAPES = {
    "SmolLM2-135M": (576, 1536, 30, 9, 3, 49152),
    "4 layers of Llama-3.2-1B": (2048, 8192, 4, 32, 8, 32000),
}
CONTRACTS = {"skud": "math=i8", "skud, invariant": "math=i8 batch_invariant=true"}
PHASES = ("prompt", "generation")

Reader = Callable[[list[int], bool], Any]
"""Takes tokens, and whether they begin a text. Gives the last one's logits."""


def save_for_llama_cpp(model: Any, bits: int, path: str) -> None:
    """Only its speed counts, so the order of the features that it rotates is left as it is."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    numbers = {
        "context_length": CONTEXT,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "block_count": config.num_hidden_layers,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "vocab_size": config.vocab_size,
    }
    for key, number in numbers.items():
        writer.add_uint32(f"llama.{key}", number)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("none")
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        form = gguf.GGMLQuantizationType[f"Q{bits}_0" if weight.dim() == 2 else "F32"]
        writer.add_tensor(
            names[name.removesuffix(".weight")] + ".weight",
            gguf.quantize(weight.detach().numpy(), form),
            raw_dtype=form,
        )
    for finish in (
        writer.write_header_to_file,
        writer.write_kv_data_to_file,
        writer.write_tensors_to_file,
        writer.close,
    ):
        finish()


def llama_cpp_reader(path: str) -> Reader:
    llama_cpp._logger.set_verbose(False)
    llama_cpp.llama_backend_init()
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx = CONTEXT
    settings.n_threads = settings.n_threads_batch = torch.get_num_threads()
    weights = llama_cpp.llama_model_load_from_file(path.encode(), llama_cpp.llama_model_default_params())
    context = llama_cpp.llama_init_from_model(weights, settings)

    def read(tokens: list[int], is_first: bool) -> Any:
        if is_first:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(array, len(tokens))) != 0:
            raise RuntimeError("llama.cpp refused the tokens")
        return llama_cpp.llama_get_logits_ith(context, -1)

    return read


def skud_reader(model: Any, contract: str) -> Reader:
    cache = transformers.StaticCache(model.config, max_cache_len=CONTEXT)
    model(torch.tensor([[0]]), past_key_values=cache)

    def forward(tokens: torch.Tensor) -> Any:
        return model(tokens, past_key_values=cache, logits_to_keep=1).logits

    # Dynamo would try the other entrant's guards too, if the two had one code object.
    forward.__code__ = forward.__code__.replace(co_name=contract)
    compiled = torch.compile(
        forward, backend="skud", dynamic=False, options={"freezing": True, "skud.contract": contract}
    )

    def read(tokens: list[int], is_first: bool) -> Any:
        if is_first:
            cache.reset()
        return compiled(torch.tensor([tokens]))

    return read


def turn(read: Reader, text: list[int]) -> tuple[dict[str, float], Any]:
    """Tokens a second in each phase, and the last logits."""
    time.sleep(0.1)  # The last entrant's threads fall asleep.
    reading = seconds([lambda: read(text[:PROMPT], True)])
    began = time.perf_counter()
    for token in text[PROMPT:]:
        logits = read([token], False)
    return {"prompt": PROMPT / reading, "generation": STEPS / (time.perf_counter() - began)}, logits


def race(name: str, bits: int, folder: str) -> dict[str, Any]:
    torch.manual_seed(0)
    torch.compiler.reset()
    keys = (
        "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads vocab_size"
    )
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**dict(zip(keys.split(), SHAPES[name], strict=True)))
    ).eval()
    save_for_llama_cpp(model, bits, path := f"{folder}/{name}-{bits}.gguf")
    weights = sum(layer.weight.numel() for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    quantize_(
        model, IntxWeightOnlyConfig(weight_dtype=getattr(torch, f"int{bits}"), granularity=PerGroup(32))
    )
    text = torch.randint(1000, [PROMPT + STEPS]).tolist()
    want = model(torch.tensor([text]), logits_to_keep=1).logits

    readers, is_right = {"llama.cpp": llama_cpp_reader(path)}, True
    for entrant, contract in CONTRACTS.items():
        readers[entrant] = skud_reader(model, contract)
        turn(readers[entrant], text)
        skud.wait()
        is_right &= bool(torch.dist(turn(readers[entrant], text)[1], want) < 0.06 * want.norm())
    skud.ops.sum(memory := numpy.ones(1 << 27, "f4"))  # NumPy asks for huge pages, as skud's constants do.
    skud.wait()
    turns, rates = [], []
    for _ in range(9):
        turns.append({entrant: turn(read, text)[0] for entrant, read in readers.items()})
        rates.append(memory.nbytes / min(seconds([lambda: skud.ops.sum(memory)]) for _ in range(4)))
    speeds = {
        (who, phase): statistics.median(one[who][phase] for one in turns)
        for who in readers
        for phase in PHASES
    }
    share = speeds["skud", "generation"] * weights * (bits / 8 + 4 / 32) / statistics.median(rates)
    cells = [", ".join(f"{speeds[who, phase]:.0f}" for phase in PHASES) for who in readers]
    print(f"| {name}, {bits} bits | {' | '.join(cells)} | {share:.0%} |", flush=True)
    return {"right": is_right, "speeds": speeds}


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="only the models whose names have this text")
    only = parser.parse_args().only
    print(describe_hardware(), end="\n\n")
    print(f"| tokens a second: prompt, generation | llama.cpp | {' | '.join(CONTRACTS)} | of the limit |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        rows = [race(name, bits, folder) for name in SHAPES if only in name for bits in (4, 8)]

    def ratios(ours: str, other: str, phase: str) -> list[float]:
        return [row["speeds"][ours, phase] / row["speeds"][other, phase] for row in rows]

    figures: list[tuple[str, float, float]] = [
        ("models that are right", sum(row["right"] for row in rows), len(rows))
    ]
    for phase, target in zip(PHASES, (1.3, 1.25), strict=True):
        leads = ratios("skud", "llama.cpp", phase)
        figures += [
            (f"{phase}: speed over llama.cpp, geometric mean", statistics.geometric_mean(leads), target),
            (f"{phase}: worst", min(leads), 1),
            (
                f"{phase}: speed under batch_invariant",
                statistics.geometric_mean(ratios("skud, invariant", "skud", phase)),
                0.9,
            ),
        ]
    print()
    return 0 if print_figures(figures) else 1


if __name__ == "__main__":
    sys.exit(main())
