"""What the backend does on a GPU, where it takes an op only if it wins a race.

Without a GPU, the CPU's tensors are treated as a GPU's.
"""

import itertools
import os
import time

import pytest
import torch
from compiling import compiled, taken
from conftest import scratch_daemon
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import skud
from skud.inductor import races, sites
from skud.inductor.program import Program

pytestmark = pytest.mark.filterwarnings("error:skud is using")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HALF = {"dtype": torch.bfloat16, "device": DEVICE}
CLOSE = {"rtol": 0.03, "atol": 0.03}
FROZEN = {"freezing": True}
ROWS = itertools.count(1)  # Each race has a key of its own.


@pytest.fixture(scope="module", autouse=True)
def daemon(shared):
    with scratch_daemon() as own:
        own.start("--tuning-budget", "0.2")
        os.environ["SKUD_ADDRESS"] = own.address
        yield


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setattr(races, "is_on_gpu", lambda node: True)
        monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
        monkeypatch.setattr(
            sites,
            "_site_of",
            lambda text, constants: sites.over_constants(Program.from_text(text), constants),
        )
    with torch.no_grad():
        yield
    sites.site.cache_clear()


@pytest.fixture(params=["skud", "pytorch"])
def winner(request, monkeypatch):
    """The other side is made slow."""

    def slowed(make):
        def made(*args):
            run = make(*args)
            return lambda: (time.sleep(0.05), run())

        return made

    check_wins = races.check_wins
    if request.param == "skud":
        monkeypatch.setattr(races, "check_wins", lambda *args: check_wins(*args[:-1], slowed(args[-1])))
    else:
        monkeypatch.setattr(races, "_tuned", slowed(races._tuned))
    return request.param


def attend(q, k, v, mask=None, **how):
    return F.scaled_dot_product_attention(
        q, k.repeat_interleave(2, 1), v.repeat_interleave(2, 1), mask, **how
    )


def heads(queries, batch=1):
    return [torch.randn(batch, 4, queries, 64, **HALF), *torch.randn(2, batch, 2, 96, 64, **HALF)]


def test_attention_goes_to_the_winner_and_is_raced_once(winner, monkeypatch):
    queries = next(ROWS)
    operands = [*heads(queries), torch.rand(1, 1, queries, 96, device=DEVICE) < 0.7]
    for _ in range(2):
        run, report = compiled(attend)
        state = torch.get_rng_state()
        assert_close(run(*operands), attend(*operands), **CLOSE)
        assert torch.equal(state, torch.get_rng_state())
        assert ("attention" in taken(report)) == (winner == "skud"), str(report)
        # As another process would, it must now ask the daemon, and can run nothing.
        monkeypatch.setattr(races, "_choices", races.Choices())
        monkeypatch.setattr(races, "example_of", None)


def test_a_kernel_that_cannot_be_had_loses(monkeypatch):
    def refuse(*_):
        raise skud.NotTuned("frozen")

    monkeypatch.setattr(races._plans, "await_winner", refuse)
    operands = heads(next(ROWS))
    run, report = compiled(attend)
    assert_close(run(*operands), attend(*operands), **CLOSE)
    assert "no race has shown" in str(report)


@pytest.mark.parametrize(
    ("queries", "how", "options", "reason"),
    [
        (40, {}, {}, "up to 64 rows"),
        (2, {}, {"dynamic": True}, "constant"),
        (2, {"is_causal": True}, {}, "align a causal mask"),
    ],
)
def test_attention_that_no_race_can_judge_stays(queries, how, options, reason):
    run, report = compiled(attend, **options)
    run(*heads(queries, batch=3), **how)
    assert reason in str(report) and "attention" not in taken(report)


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        codes = torch.randint(16, (80, 640), dtype=torch.int32, device=DEVICE)
        if DEVICE == "cpu":
            self.register_buffer("codes", torch._convert_weight_to_int4pack_for_cpu(codes, 1))
        else:
            pairs = (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8)
            self.register_buffer("codes", torch._convert_weight_to_int4pack(pairs, 8))
        self.register_buffer("factors", torch.randn(5, 80, 2, **HALF) / 200)

    def forward(self, x):
        multiply = torch._weight_int4pack_mm if x.is_cuda else torch._weight_int4pack_mm_for_cpu
        return multiply(x, self.codes, 128, self.factors).relu()


def by_rows():
    ao = pytest.importorskip("torchao.quantization")
    model = nn.Sequential(nn.Linear(640, 48, **HALF), nn.ReLU())
    ao.quantize_(model, ao.Int8WeightOnlyConfig())
    return model


@pytest.mark.parametrize("make", [Packed, by_rows])
def test_a_frozen_quantised_product_goes_to_the_winner(make, winner):
    model, x = make(), torch.randn(next(ROWS), 640, **HALF)
    run, report = compiled(model, FROZEN)
    assert_close(run(x), model(x), **CLOSE)
    assert ("quantized_linear" in taken(report)) == (winner == "skud"), str(report)


def test_only_batch_invariance_takes_a_weight_that_is_not_frozen(monkeypatch):
    monkeypatch.setattr(races, "check_wins", None)
    model, x = by_rows(), torch.randn(3, 640, **HALF)
    for options in ({}, {"skud.contract": "batch_invariant=true"}):
        run, report = compiled(model, options)
        assert_close(run(x), model(x), **CLOSE)
        assert ("quantized_linear" in taken(report)) == bool(options)
