"""What shows a user the gain: the profiler, explain and compare."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import skud
from skud import _library


@pytest.fixture(autouse=True)
def inference():
    torch.compiler.reset()
    with torch.no_grad():
        yield


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.LayerNorm(32)) for _ in range(2)
        )
        self.head = nn.Linear(32, 20)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return self.head(x.flip(0))


def events_of(call):
    with torch.profiler.profile(record_shapes=True) as profile:
        result = call()
    return result, [event for event in profile.events() if event.name.startswith("skud::")]


def test_each_launch_is_an_event_while_the_profiler_is_on():
    model, x = Model(), torch.randn(6, 32)
    compiled = torch.compile(model, backend="skud")
    want = compiled(x), skud.ops.neg(x)
    got, events = events_of(lambda: (compiled(x), skud.ops.neg(x)))
    assert_close(got, want, rtol=0, atol=0)
    assert [event.name[6:] for event in events] == ["gemm", "fused"] * 2 + ["gemm", "neg"]
    assert events[-1].kwinputs["problem"].startswith("neg f32:6x32")


def with_compiled_forward(model, **how):
    model.forward = torch.compile(model.forward, **how)
    return model


@pytest.mark.parametrize(
    "compile", [torch.compile, with_compiled_forward, lambda m, **how: m.compile(**how) or m]
)
def test_explain_looks_into_a_compiled_model_and_keeps_its_options(compile):
    model, x = compile(Model(), backend="skud", options={"freezing": True}), torch.randn(6, 32)
    want = model(x)
    report = skud.explain(model, x)
    assert sum(count for problem, count in report.taken.items() if "const=1" in problem) == 3
    assert "in layers.*.0\n" in str(report) and "in head\n" in str(report)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(model(x), want)


def test_explain_blames_gradients_only_when_they_are_recorded():
    model, x = nn.Sequential(nn.Conv2d(8, 16, 3)).eval(), torch.randn(1, 8, 9, 9)
    assert not skud.explain(model, x).left
    with torch.enable_grad():
        assert "convolution: gradients are recorded" in str(skud.explain(model, x))


def test_compare_gives_a_table_and_a_page(tmp_path):
    comparison = skud.compare(torch.compile(Model(), backend="skud"), torch.randn(6, 32))
    for entrant, whole in comparison.milliseconds.items():
        assert sum(comparison.by_op[entrant].values()) == pytest.approx(whole)
        assert 0 < comparison.by_op[entrant]["matrix products"] < whole
    assert "fused chains" in comparison.by_op["skud"] and "layer_norm" in comparison.by_op["eager"]
    assert 0 < comparison.largest_difference["skud"] < 1e-5
    assert str(comparison).split()[:4] == ["ms", "eager", "Inductor", "skud"]
    comparison.by_op["eager"]["<script>"] = 1e3
    comparison.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<svg" in page and "&lt;script&gt;" in page and "<script>" not in page


@pytest.mark.parametrize("options", [{}, {"freezing": True}], ids=str)
def test_a_new_length_costs_one_round_trip(monkeypatch, options):
    model, trips = Model(), []
    compiled = torch.compile(model, backend="skud", dynamic=True, options=options)
    compiled(torch.randn(9, 32))
    for name in ("load", "load_all"):
        real = getattr(_library.Client, name)
        monkeypatch.setattr(_library.Client, name, lambda *args, real=real: trips.append(args) or real(*args))
    x = torch.randn(13 + len(options), 32)
    assert_close(compiled(x), model(x))
    assert len(trips) == 1 and len(trips[0][1]) == 3
