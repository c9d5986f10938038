"""PyTorch's own ways to skip compiling, in a new process with empty caches."""

import pytest

MODEL = """
    import pathlib, torch, warnings
    from torch import nn
    from torch._dynamo.utils import counters
    warnings.filterwarnings("error", "skud is using")
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    layers = nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(2), nn.Linear(49, 24)
    model, x = nn.Sequential(*layers).eval(), torch.randn(3, 8, 9, 9)
    file = pathlib.Path("{folder}/saved")

    def forward(model, x):
        return model(x).flip(0)

    def check(function):
        with torch.profiler.profile() as profile:
            torch.testing.assert_close(function(model, x), forward(model, x), rtol=1e-4, atol=1e-4)
        assert "skud::conv2d" in [event.name for event in profile.events()]
"""


@pytest.fixture
def run(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")

    def run(code, **settings):
        cache = tmp_path_factory.mktemp("cache")
        return shared.run(MODEL.format(folder=folder) + code, TORCHINDUCTOR_CACHE_DIR=str(cache), **settings)

    return run


def test_cache_artifacts_spare_the_passes(run):
    run("""
    check(torch.compile(forward, backend="skud"))
    file.write_bytes(torch.compiler.save_cache_artifacts()[0])
    """)
    code = """
    torch.compiler.load_cache_artifacts(file.read_bytes())
    check(torch.compile(forward, backend="skud"))
    print(counters["aot_autograd"]["autograd_cache_hit"], counters["inductor"]["fxgraph_cache_miss"])
    """
    assert run(code) == "1 0"


@pytest.mark.parametrize("freezing", [False, True])
def test_aot_compile_needs_no_tracing_and_no_compiler(run, freezing):
    run(f"""
    torch._dynamo.config.enable_aot_compile = True
    options = {{"freezing": {freezing}, "fallback_by_default": True}}
    for _ in range(2):  # No cache may give the second the first's weights.
        model[0].weight.data = torch.randn(16, 8, 3, 3, generator=torch.Generator().manual_seed(_))
        compiled = torch.compile(forward, backend="skud", fullgraph=True, options=options)
        compiled = compiled.aot_compile(((model, x), {{}}))
        check(compiled)
    compiled.save_compiled_function(file)
    """)
    code = """
    model[0].weight.data = torch.randn(16, 8, 3, 3, generator=torch.Generator().manual_seed(1))
    with file.open("rb") as saved:
        loaded = torch.compiler.load_compiled_function(saved, f_globals=globals())
    check(loaded)
    before = loaded(model, x)
    model[4].weight.mul_(2)
    print(torch.equal(loaded(model, x), before), counters["stats"]["calls_captured"])
    """
    assert run(code, CXX="/nonexistent") == f"{freezing} 0"
