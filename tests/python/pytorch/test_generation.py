"""The backend on language models: quantised weights, caches of keys, and batch invariance."""

import copy

import pytest
import torch
import transformers
from compiling import compiled, taken
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed
from torch.nn import functional as F
from torch.testing import assert_close
from torchao import quantization as ao

from skud import _plans
from skud._errors import BadIndex, Error
from skud.inductor import frozen_graph, sites
from skud.inductor import report as reporting

pytestmark = pytest.mark.filterwarnings("error:skud is using")

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
FROZEN = {"freezing": True}
INVARIANT = {"skud.contract": "batch_invariant=true math=i8"}


@pytest.fixture(autouse=True)
def for_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def grouped(bits=4, **how):
    return ao.IntxWeightOnlyConfig(
        weight_dtype=getattr(torch, f"int{bits}"), granularity=ao.PerGroup(32), **how
    )


def llama(**how):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(
        num_hidden_layers=2, vocab_size=200, initializer_range=0.1, **sizes, **how
    )
    return transformers.LlamaForCausalLM(config).eval()


def static_cache(model, batch=1):
    cache = transformers.StaticCache(model.config, max_cache_len=160)
    model(torch.zeros(batch, 1, dtype=torch.long), past_key_values=cache)
    cache.reset()
    return cache


def held_bytes():
    return sum(constant.nbytes for constant in frozen_graph._known.values())


@pytest.mark.parametrize("options", [{}, FROZEN], ids=["plain", "frozen"])
@pytest.mark.parametrize(
    ("config", "dtype", "bits"),
    [
        (grouped(), torch.float32, 4),
        (grouped(mapping_type=ao.MappingType.ASYMMETRIC), torch.float32, 4),
        (grouped(8), torch.bfloat16, 8),
        (ao.Int8WeightOnlyConfig(), torch.bfloat16, 8),
        (ao.Int8DynamicActivationInt8WeightConfig(), torch.float32, 8),
    ],
    ids=["int4", "asymmetric", "int8", "by_rows", "dynamic"],
)
def test_takes_what_torchao_leaves(config, dtype, bits, options):
    model, x = nn.Linear(128, 48, dtype=dtype), torch.randn(2, 5, 128, dtype=dtype)
    ao.quantize_(model, config)
    run, report = compiled(model, options)
    before = held_bytes()
    assert_close(run(x), model(x), **CLOSE if dtype == torch.float32 else {"rtol": 0.02, "atol": 0.02})
    assert "quantized_linear" in taken(report) or torch.cpu._is_amx_tile_supported(), str(report)
    assert "gemm" not in taken(report)
    assert not options or held_bytes() - before <= 48 * 128 * (bits / 8 + 8 / 32)


@pytest.mark.parametrize(("added", "removed"), [(128, 128), (128, 127), (129, 128)])
def test_takes_a_shifted_integer_product_only_if_the_shift_cancels(added, removed):
    def multiply(x, codes):
        weight = codes.t()
        product = torch._int_mm((x.to(torch.int32) + added).to(torch.uint8), weight)
        return (product - weight.sum(0, keepdim=True, dtype=torch.int32) * removed).float()

    x, codes = (torch.randint(-128, 128, (rows, 64), dtype=torch.int8) for rows in (5, 48))
    run, report = compiled(multiply, {})
    assert torch.equal(run(x, codes), multiply(x, codes))
    is_taken = added == removed and not torch.cpu._is_amx_tile_supported()
    assert ("quantized_linear" in taken(report)) == is_taken, str(report)


def test_takes_pytorchs_packed_nibbles():
    class Packed(nn.Module):
        def __init__(self):
            super().__init__()
            codes = torch.randint(16, (80, 64), dtype=torch.int32)
            self.register_buffer("codes", torch._convert_weight_to_int4pack_for_cpu(codes, 1))
            self.register_buffer("factors", torch.randn(2, 80, 2))

        def forward(self, x):
            return torch._weight_int4pack_mm_for_cpu(x, self.codes, 32, self.factors)

    model, x = Packed(), torch.randn(3, 64)
    run, report = compiled(model, FROZEN)
    assert_close(run(x), model(x), **CLOSE)
    assert taken(report) == ["quantized_linear"]


def test_without_freezing_changed_codes_are_seen():
    model, x = nn.Linear(64, 16), torch.randn(1, 64)
    ao.quantize_(model, grouped())
    run, _ = compiled(model)
    run(x)
    model.weight.qdata.clamp_(max=2)
    assert_close(run(x), model(x), **CLOSE)


@pytest.mark.parametrize("quantizes_embedding", [False, True])
def test_an_embedding_that_is_tied_to_the_output_stays_right(quantizes_embedding):
    model, tokens = llama(tie_word_embeddings=True), torch.randint(200, (2, 7))
    ao.quantize_(model, grouped())
    if quantizes_embedding:
        model.model.embed_tokens.weight = model.lm_head.weight
    want = model(tokens, use_cache=False).logits
    run, report = compiled(model, FROZEN)
    assert_close(run(tokens, use_cache=False).logits, want, **CLOSE)
    assert taken(report).count("quantized_linear") == 2 * 5 + 1  # One makes q, k and v.


def test_a_token_over_a_static_cache_is_one_launch(monkeypatch):
    model, tokens = llama(), torch.randint(200, (1, 12))
    ao.quantize_(model, grouped())
    ours, theirs = static_cache(model), static_cache(model)
    run, report = compiled(model, FROZEN, dynamic=False)
    launches = []
    make_launch = sites._Sequence.make_launch
    monkeypatch.setattr(
        sites._Sequence, "make_launch", lambda *args: launches.append(args[0]) or make_launch(*args)
    )
    for part in tokens.split([9, 1, 1, 1], 1):
        assert_close(
            run(part, past_key_values=ours).logits, model(part, past_key_values=theirs).logits, **CLOSE
        )
    assert_close(ours.layers[1].keys, theirs.layers[1].keys, **CLOSE)
    assert taken(report).count("index_copy") == 2 * 2 * 2
    assert len(set(launches)) == 2  # The prompt's, and the tokens'.


def update_and_attend(q, k, v, keys, values, places):
    keys[:, :, places], values[:, :, places] = k, v
    return F.scaled_dot_product_attention(q, keys, values)


def test_a_place_in_a_static_cache_may_count_from_the_end_but_not_pass_it():
    ours = [torch.randn(1, 2, length, 8) for length in (2, 2, 2, 6, 6)] + [torch.tensor([-1, 2])]
    theirs = copy.deepcopy(ours)
    run, report = compiled(update_and_attend)
    assert_close((run(*ours), ours), (update_and_attend(*theirs), theirs), **CLOSE)
    assert "index_copy" in taken(report)
    with pytest.raises(BadIndex):
        run(*ours[:5], torch.tensor([0, 6]))
    assert_close(ours, theirs)


def test_a_cache_grows_with_no_copy_and_no_new_plan():
    model, tokens = llama(), torch.randint(200, (2, 140))
    ours, theirs = (model(tokens[:, :100]).past_key_values for _ in range(2))
    run, report = compiled(model, FROZEN, dynamic=True)
    places, problems = [], []
    for token in tokens[:, 100:].split(1, 1):
        got = run(token.clone(), past_key_values=ours).logits
        assert_close(got, model(token, past_key_values=theirs).logits, **CLOSE)
        places.append(torch._C._data_address(ours.layers[0].keys))
        problems.append(len(_plans.workload()))
    assert_close(ours.layers[1].values, theirs.layers[1].values, **CLOSE)
    assert "concat" in taken(report)
    # It moves once, past 128 keys.
    assert (len(set(places)), len(set(problems))) == (2, 2)


def grow_and_attend(q, k, v, keys, values):
    keys, values = torch.cat([keys, k], 2), torch.cat([values, v], 2)
    return F.scaled_dot_product_attention(q, keys, values), keys, values


def test_a_grown_cache_behaves_as_a_new_tensor():
    run, _ = compiled(grow_and_attend, dynamic=True)

    def step(*cache):
        new = [torch.randn(2, 3, 1, 8) for _ in range(3)]
        want = grow_and_attend(*new, *cache)
        got = run(*new, *cache)
        assert_close(got, want, **CLOSE)
        return got[1:], want[1:]

    past, was = step(torch.randn(2, 3, 5, 8), torch.randn(2, 3, 5, 8))
    first, first_was = step(*past)
    second, second_was = step(*past)
    step(*(x[:, :, :4] for x in second))
    assert_close((past, first, second), (was, first_was, second_was))
    third, third_was = step(*first)
    first[0].zero_()
    third[1].zero_()
    assert_close((third[0], first[1]), (third_was[0], first_was[1]))


def test_pytorch_stands_in_for_a_whole_token(monkeypatch):
    def refuse(*_, **__):
        raise Error("no")

    monkeypatch.setattr(_plans, "_get", refuse)
    monkeypatch.setattr(reporting, "_warned_in", 0)
    model, token = llama(), torch.tensor([[5]])
    ao.quantize_(model, grouped(mapping_type=ao.MappingType.ASYMMETRIC))
    ours, theirs = (model(torch.tensor([[1, 2, 3]])).past_key_values for _ in range(2))
    with pytest.warns(RuntimeWarning, match="own kernels"):
        got = compiled(model, FROZEN)[0](token, past_key_values=ours).logits
    assert_close(got, model(token, past_key_values=theirs).logits, **CLOSE)
    with pytest.raises(Error):
        compiled(torch.softmax, INVARIANT)[0](torch.ones(3, 4), 1)


@pytest.mark.parametrize(("dtype", "bits"), [(torch.float32, 4), (torch.bfloat16, None)])
def test_logits_have_the_same_bits_however_they_are_computed(dtype, bits):
    model, tokens = llama().to(dtype), torch.randint(200, (3, 110))
    if bits:
        ao.quantize_(model, grouped(bits))
    run, _ = compiled(model, FROZEN | INVARIANT, dynamic=False)
    alone = run(tokens[:1], use_cache=False).logits[0]
    assert torch.dist(alone, model(tokens[:1]).logits[0]) < 0.05 * alone.norm()

    padded = F.pad(tokens, (13, 0))
    mask = F.pad(torch.ones_like(tokens), (13, 0))
    places = (mask.cumsum(1) - 1).clamp(min=0)
    assert torch.equal(
        run(padded, attention_mask=mask, position_ids=places, use_cache=False).logits[0, 13:], alone
    )

    cache, threads = static_cache(model), torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        stepped = [run(token.clone(), past_key_values=cache).logits[0] for token in tokens[:1].split(1, 1)]
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(torch.cat(stepped), alone)


@pytest.mark.parametrize(("function", "name"), [(lambda x: x.cumsum(1), "cumsum"), (torch.atan, "atan")])
def test_an_op_whose_bits_cannot_be_kept_is_refused_by_name(function, name):
    with pytest.raises(BackendCompilerFailed, match=f"batch_invariant=true cannot be kept for {name}"):
        compiled(function, INVARIANT)[0](torch.ones(4, 40))
