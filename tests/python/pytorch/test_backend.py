"""torch.compile(backend="skud")."""

import copy

import pytest
import torch
from compiling import check, compiled, on_each_device, taken
from torch import nn
from torch._inductor import custom_graph_pass
from torch.nn import functional as F
from torch.testing import assert_close

import skud
from skud._errors import Error
from skud._launches import launch_of
from skud.inductor import report as reporting
from skud.inductor import sites

pytestmark = pytest.mark.filterwarnings("error:skud is using")


def random(*shape, **options):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape))).to(**options)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.up, self.down, self.norm = nn.Linear(24, 40), nn.Linear(40, 24), nn.LayerNorm(24)

    def forward(self, x):
        h = x + self.down(F.gelu(self.up(x), approximate="tanh"))
        scores = torch.softmax(self.norm(h) @ h.transpose(1, 2) * 0.2, -1)
        return h, scores @ h


@on_each_device
@pytest.mark.parametrize(
    ("activation", "epilogue"),
    [
        (F.relu, "epilogue=bias_relu"),
        (F.silu, "epilogue=bias_silu"),
        (lambda x: F.gelu(x, approximate="tanh"), "epilogue=bias_gelu"),
        (lambda x: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))), "epilogue=bias_gelu"),
        (lambda x: 0.5 * x * (1 + torch.tanh(0.79 * (x + 0.044715 * x**3))), "then"),
        (F.gelu, "then"),
        (F.relu6, "then"),
        (lambda x: (x, F.relu(x)), "epilogue=bias"),
    ],
)
def test_an_activation_has_an_epilogues_name_only_if_it_is_that_one(device, activation, epilogue):
    operands = random(2, 9, 24, device=device), random(40, 24, device=device), random(40, device=device)
    report = check(lambda *operands: activation(F.linear(*operands)), *operands, rtol=1e-4, atol=1e-4)
    (problem,) = (p for p in report.taken if p.startswith("gemm"))
    assert ("epilogue=bias" if device == "cuda" and epilogue == "then" else epilogue) in problem.replace(
        "then=", "then "
    ).split()


@on_each_device
@torch.no_grad()
def test_takes_a_whole_block(device):
    report = check(Block().to(device), random(2, 20, 24, device=device), rtol=1e-4, atol=1e-4)
    assert taken(report) == ["fused"] * 2 + ["gemm"] * 4


@on_each_device
def test_trains(device):
    ours = Block().to(device)
    theirs = copy.deepcopy(ours)
    run, report = compiled(ours)
    for model, forward in [(ours, run), (theirs, theirs)]:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            forward(random(2, 20, 24, device=device))[1].square().mean().backward()
            optimizer.step()
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-5)
    assert taken(report).count("gemm") > 8


@on_each_device
@torch.no_grad()
def test_one_graph_serves_changing_lengths(device):
    model = Block().to(device)
    run, report = compiled(model, dynamic=True)
    for length in (5, 8, 33):
        x = random(3, length, 24, device=device)
        assert_close(run(x), model(x), rtol=1e-4, atol=1e-4)
    assert taken(report).count("gemm") == 4


@on_each_device
def test_keeps_mutations_in_order(device):
    def step(x, cache, w):
        before = torch.softmax(cache * 2, -1)
        cache[1:3] = x @ w
        x.mul_(2)
        after = (cache @ w).exp()
        after[0] = 1
        return before, after, x.sum(-1)

    operands = [random(rows, 8, device=device) for rows in (2, 4, 8)]
    assert "gemm" in taken(check(step, *operands, rtol=1e-4, atol=1e-4))


def test_an_output_that_inductor_drops_is_still_written():
    def function(x):
        y = x.exp()
        return y.sum(-1), y.new_ones(2) + torch.empty_like(y).zero_()[0, :2], y[:0]

    assert taken(check(function, random(4, 8))) == ["fused"]


def test_leaves_subgraphs_and_says_why_it_leaves_the_rest():
    def function(x, index):
        branch = torch.cond(x.sum() > 0, lambda x: x.exp() @ x, lambda x: x.sin() @ x, (x,))
        return branch, x[index] * 2, (x.T + x).tanh(), index + 1, x.amax((0, 1))

    report = check(function, random(8, 8), torch.tensor([1, 0]))
    assert taken(report) == []
    for words in ["with the index before it", "does not compute in floats", "does not fold exactly one dim"]:
        assert words in str(report)


@torch.no_grad()
def test_follows_autocast_and_determinism():
    model, x = Block(), random(2, 20, 24)
    with torch.autocast("cpu"):
        assert "gemm bf16" in str(check(model, x, rtol=0.05, atol=0.1))
    torch.use_deterministic_algorithms(True)
    try:
        report = skud.explain(model, x)
    finally:
        torch.use_deterministic_algorithms(False)
    assert report.taken and all("bit_stable=true" in problem.split() for problem in report.taken)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@torch.no_grad()
def test_follows_tf32_and_runs_in_cuda_graphs():
    model, x = Block().cuda(), random(2, 20, 24, device="cuda")
    run = torch.compile(model, backend="skud", mode="reduce-overhead")
    for _ in range(4):
        assert_close(run(x), model(x), rtol=1e-4, atol=1e-4)
    assert "math=tf32" not in str(skud.explain(model, x))
    torch.set_float32_matmul_precision("high")
    try:
        assert "math=tf32" in str(skud.explain(model, x))
    finally:
        torch.set_float32_matmul_precision("highest")


def test_keeps_the_users_own_pass():
    seen = []
    run, report = compiled(torch.mm, {"post_grad_custom_post_pass": seen.append})
    run(random(20, 20), random(20, 20))
    assert len(seen) == 1 and taken(report) == ["gemm"]


@pytest.mark.skipif(
    not hasattr(custom_graph_pass, "CustomInferenceAwareGraphPass"), reason="this PyTorch has no such pass"
)
def test_keeps_a_pass_that_asks_whether_it_is_inference():
    seen = []

    class Aware(custom_graph_pass.CustomInferenceAwareGraphPass):
        def __call__(self, graph, is_inference):
            seen.append(is_inference)

        def uuid(self):
            return None

    run, report = compiled(torch.mm, {"post_grad_custom_post_pass": Aware()})
    run(random(20, 20), random(20, 20))
    assert seen == [True] and taken(report) == ["gemm"]


@pytest.mark.parametrize("version", ["2.9.1", "3.0.0"])
def test_an_untested_pytorch_gets_plain_inductor_and_one_warning(shared, version):
    code = f"""
    import torch._inductor.compile_fx, torch.torch_version
    torch.__version__ = torch.torch_version.TorchVersion("{version}")
    print(warnings_of(24), warnings_of(1), len(sys.modules["skud"].workload()))
    """
    assert shared.run(MODEL + code) == "1 0 0"


def test_a_launch_that_fails_falls_back_too(monkeypatch):
    def spoilt(*args, **kwargs):
        launch, outputs = launch_of(*args, **kwargs)
        launch.plan = 0
        return launch, outputs

    monkeypatch.setattr(sites, "launch_of", spoilt)
    monkeypatch.setattr(reporting, "_warned_in", 0)
    sites.site.cache_clear()
    with pytest.warns(RuntimeWarning, match="plan is null"):
        check(torch.mm, random(22, 22), random(22, 22))
    sites.site.cache_clear()


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_a_refusal_falls_back_to_pytorch_and_warns_once(monkeypatch, device, dtype):
    def refuse(*args, **kwargs):
        raise Error("no")

    monkeypatch.setattr(sites, "launch_of", refuse)
    monkeypatch.setattr(sites._plans, "_get", refuse)
    monkeypatch.setattr(reporting, "_warned_in", 0)
    sites.site.cache_clear()
    tolerance = 1e-4 if dtype == torch.float32 else 0.1
    with pytest.warns(RuntimeWarning, match="PyTorch's own kernels") as warned:
        check(
            Block().to(device, dtype),
            random(2, 21, 24, device=device, dtype=dtype),
            rtol=tolerance,
            atol=tolerance,
        )
    sites.site.cache_clear()
    assert sum("skud" in str(warning.message) for warning in warned) == 1


MODEL = """
    import os, sys, torch, warnings
    def model(x):
        return torch.softmax(x @ x.T, -1)
    run = torch.compile(model, backend="skud", dynamic=True)
    def warnings_of(rows):
        x = torch.rand(rows, 20)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(2):
                torch.testing.assert_close(run(x), model(x))
        return sum("skud" in str(warning.message) for warning in caught)
"""


def test_runs_with_no_daemon_and_no_import(own):
    assert own.run(MODEL + "    print(warnings_of(24))") == "1"


def test_runs_from_the_cache_after_a_fork_and_after_the_daemon_dies(own):
    own.start("--frozen", "--serve-defaults")
    assert own.run(MODEL + "    print(warnings_of(24))") == "0"
    code = f"""
    print(warnings_of(24), len(sys.modules["skud"].workload()), flush=True)
    print(torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"], flush=True)
    if os.fork() == 0:
        print(warnings_of(24), warnings_of(23), flush=True)
        os._exit(0)
    os.wait()
    os.kill({own.process.pid}, 9)
    print(warnings_of(24), warnings_of(25), warnings_of(26))
    """
    assert own.run(MODEL + code).splitlines() == ["0 2", "1", "0 0", "0 1 0"]
