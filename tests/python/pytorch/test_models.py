"""The backend on what models are made of: convolution, attention, epilogues and frozen weights."""

import copy
import gc
import weakref

import pytest
import torch
from compiling import check, compiled, taken
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from skud._errors import Error
from skud.inductor import frozen_graph, sites
from skud.inductor import report as reporting

pytestmark = pytest.mark.filterwarnings("error:skud is using")

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
FROZEN = {"freezing": True}


@pytest.fixture(autouse=True)
def for_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.depthwise = (
            nn.Conv2d(3, 16, 3, 2, 1, bias=False),
            nn.Conv2d(16, 16, 3, 1, 1, groups=16),
        )
        self.wide, self.norm, self.head = nn.Conv2d(16, 16, 3, 1, 1), nn.BatchNorm2d(16), nn.Linear(16, 10)
        self.norm.weight.copy_(torch.arange(16.0) - 2)  # One is zero, and two are negative.
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)
        self.eval()

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.norm(self.stem(x))), 3, 2, 1)
        x = F.relu6(self.depthwise(x)) + self.wide(x)
        return x, self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = nn.Linear(32, 32), nn.Linear(32, 16, bias=False), nn.Linear(32, 16)
        self.norm, self.out = nn.RMSNorm(32, eps=1e-5), nn.Linear(32, 32)

    def forward(self, x):
        batch, length, _ = x.shape
        h = self.norm(x)
        q, k, v = (f(h).view(batch, length, -1, 8).transpose(1, 2) for f in (self.q, self.k, self.v))
        k, v = (t[:, :, None].expand(batch, 2, 2, length, 8).reshape(batch, 4, length, 8) for t in (k, v))
        h = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + F.gelu(self.out(h.transpose(1, 2).reshape(batch, length, 32)))


@pytest.mark.parametrize("options", [{}, FROZEN, FROZEN | {"skud.contract": "winograd=true"}], ids=str)
def test_takes_a_whole_convolutional_model_and_keeps_eagers_strides(options):
    model, x = Images(), torch.randn(2, 3, 20, 28)
    run, report = compiled(model, options)
    assert_close(run(x), model(x), check_stride=True, **CLOSE)
    assert [op for op in taken(report) if op != "fused"] == [
        "avg_pool2d",
        *["conv2d"] * 3,
        "gemm",
        "max_pool2d",
    ]
    assert not report.left, str(report)
    if options:
        assert "fused" not in taken(report) and "mul" not in str(report)  # The norm is folded.
        assert all("const=1" in problem for problem in report.taken if "pool" not in problem)
        assert ("winograd=true" in str(report)) == ("skud.contract" in options)


def test_a_narrow_batch_norm_is_not_folded_into_the_weights():
    model, x = Images().bfloat16(), torch.randn(2, 3, 20, 28).bfloat16()
    exact = copy.deepcopy(model).double()(x.double())[0]
    assert (compiled(model, FROZEN)[0](x)[0] - exact).norm() <= 1.2 * (model(x)[0] - exact).norm()


@pytest.mark.parametrize("options", [{}, FROZEN], ids=str)
def test_one_launch_runs_a_decoder_of_any_length(monkeypatch, options):
    launches, make_launch = [], sites._Sequence.make_launch
    monkeypatch.setattr(
        sites._Sequence, "make_launch", lambda *args: launches.append(1) or make_launch(*args)
    )
    sites.site.cache_clear()
    model = Decoder()
    run, report = compiled(model, options, dynamic=True)
    for length in (5, 37):
        x = torch.randn(3, length, 32)
        assert_close(run(x), model(x), **CLOSE)
    assert taken(report) == ["attention", "fused"] + ["gemm"] * (2 if options else 4), str(report)
    assert not report.left and len(launches) == 2


def test_a_changed_weight_is_seen_unless_it_is_frozen():
    model, x = Images(), torch.randn(1, 3, 12, 12)
    run = torch.compile(model, backend="skud")
    run(x)
    model.wide.weight.data.mul_(2)
    model.head.weight.data = model.head.weight + 1
    assert_close(run(x), model(x), **CLOSE)


def test_frozen_models_of_one_class_keep_their_own_weights_through_inductors_cache():
    x = torch.randn(2, 6, 32)
    for model in (Decoder(), Decoder()):
        torch.compiler.reset()
        assert_close(torch.compile(model, backend="skud", options=FROZEN)(x), model(x), **CLOSE)
    assert not torch._inductor.config.freezing


def test_graphs_for_two_shapes_hold_each_weight_once():
    model = nn.Sequential(nn.Linear(48, 160), nn.ReLU(), nn.Linear(160, 48))
    before = set(frozen_graph._known.values())
    run = compiled(model, FROZEN, dynamic=False)[0]
    for rows in (1, 9):
        x = torch.randn(rows, 48)
        assert_close(run(x), model(x), **CLOSE)
    assert [one.nbytes for one in set(frozen_graph._known.values()) - before] == [48 * 160 * 4] * 2


def test_discarded_parameters_are_freed():
    model, x = Images(), torch.randn(2, 3, 12, 12)
    want = model(x)
    storages = [weakref.ref(layer.weight.untyped_storage()) for layer in (model.stem, model.wide, model.head)]
    run = compiled(model, FROZEN | {"freezing_discard_parameters": True})[0]
    for _ in range(2):
        assert_close(run(x), want, **CLOSE)
    gc.collect()
    assert [storage() for storage in storages] == [None] * 3


@pytest.mark.parametrize("model", [Images, Decoder])
def test_a_frozen_model_falls_back_to_pytorch(monkeypatch, model):
    def refuse(*args, **kwargs):
        raise Error("no")

    monkeypatch.setattr(sites._plans, "_get", refuse)
    monkeypatch.setattr(sites, "launch_of", refuse)
    monkeypatch.setattr(reporting, "_warned_in", 0)
    x = torch.randn(2, 3, 12, 16) if model is Images else torch.randn(2, 6, 32)
    model = model()
    with pytest.warns(RuntimeWarning, match="PyTorch's own kernels"):
        assert_close(compiled(model, FROZEN)[0](x), model(x), **CLOSE)


def test_pools_that_treat_edges_otherwise_are_left():
    def function(x, w):
        y = F.conv2d(x, w)
        rounded_up = F.max_pool2d(y, 2, ceil_mode=True), F.avg_pool2d(y, 2, ceil_mode=True)
        return *rounded_up, F.avg_pool2d(y, 3, 1, 1, count_include_pad=False), F.avg_pool2d(y, 3, 1, 1)

    assert taken(check(function, torch.randn(1, 8, 9, 9), torch.randn(8, 8, 3, 3), **CLOSE)) == [
        "avg_pool2d",
        "conv2d",
    ]


def test_an_op_that_reads_by_strides_sees_eagers():
    def function(x, w):
        return F.conv2d(x, w).as_strided((5, 7), (3, 2)) * 2

    check(function, torch.randn(1, 8, 9, 9), torch.randn(8, 8, 3, 3), **CLOSE)


@pytest.mark.parametrize("dtype", [torch.bool, torch.float32])
def test_attention_takes_a_mask_and_grouped_heads(dtype):
    def function(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask, scale=0.3, enable_gqa=True)

    mask = torch.rand(9, 30) > 0.5
    mask[0] = False
    mask = mask if dtype == torch.bool else torch.randn(9, 30).masked_fill(~mask, -torch.inf)
    operands = torch.randn(2, 4, 9, 16), torch.randn(2, 2, 30, 16), torch.randn(2, 2, 30, 16)
    assert taken(check(function, *operands, mask, **CLOSE)) == ["attention"]


@torch.enable_grad()
def test_training_leaves_convolution_and_attention_to_pytorch():
    with torch.no_grad():
        models = Images(), Decoder()
    for model, x in zip(models, (torch.randn(2, 3, 12, 12), torch.randn(2, 6, 32)), strict=True):
        run, report = compiled(model)
        weights = list(model.parameters())
        slopes = [torch.autograd.grad(forward(x)[1].square().sum(), weights) for forward in (run, model)]
        assert_close(*slopes, rtol=1e-3, atol=1e-3)
        assert set(taken(report)) <= {"gemm", "fused"}


def test_a_norm_is_one_chain_when_its_eps_is_a_tensor():
    def norm(x, w, eps):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * w

    run, report = compiled(norm, dynamic=True)
    for rows, eps in ((5, 1e-5), (7, 0.5)):
        x, w = torch.randn(rows, 24), torch.randn(24)
        assert_close(run(x, w, eps), norm(x, w, eps))
    assert taken(report) == ["fused"] and "rsqrt(" in next(iter(report.taken)), str(report)


@pytest.mark.parametrize(
    ("contract", "words"), [("winograd=maybe", "neither true nor"), ("fast=true", "no term")]
)
def test_a_bad_contract_is_an_error(contract, words):
    torch.compiler.reset()
    with pytest.raises(Exception, match=words):
        torch.compile(torch.mm, backend="skud", options={"skud.contract": contract})(
            torch.eye(4), torch.eye(4)
        )
