"""skud.autotune over real Triton kernels. test_triton.py runs it, as Triton reads its mode on import."""

import os
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from conftest import scratch_daemon

import skud

DEVICE = "cpu" if triton.knobs.runtime.interpret else "cuda"
RIGHT, OFF, SKIPS, OVERRUNS, REFUSED, SLOW, CRASHES = range(7)


@pytest.fixture(scope="module", autouse=True)
def daemon(shared):
    with scratch_daemon() as own:
        own.start()
        os.environ["SKUD_ADDRESS"] = own.address
        yield own


def configs(*ways):
    return [triton.Config({"BLOCK": 64, "WAY": way}, num_warps=2) for way in ways]


def grid_for(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


def outcomes_of(kernel, n):
    (plan,) = (
        one
        for one in skud.list(category="function")
        if kernel.base_fn.__name__ in one.problem and f" n={n}" in one.problem
    )
    return {
        int(trial.variant.split("WAY=")[1][0]): trial.outcome for trial in skud.explain(plan.problem).trials
    }


@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr, WAY: tl.constexpr):
    tl.static_assert(WAY != 4)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < n, other=1.0) * (2.02 if WAY == 1 else 2.0)
    if WAY == 5:
        for _ in range(300):
            values = tl.where(values == values, values + 0.0 * tl.sin(values), 0.0)
    if WAY == 6:
        out += 1 << 44
    tl.store(out + i, values, i < n - (1 if WAY == 2 else -1 if WAY == 3 else 0))


def test_planted_configurations_lose():
    def reference(x, out, n):
        out[:] = 2 * x

    kernel = skud.autotune(configs(SLOW, OFF, SKIPS, OVERRUNS, REFUSED, RIGHT), ["n"], reference=reference)(
        scale
    )
    x = torch.rand(100, device=DEVICE)
    out = 2 * x
    kernel[grid_for(100)](x, out, 100)
    assert torch.equal(out, 2 * x) and kernel.best_config.kwargs["WAY"] == RIGHT
    want = {
        SLOW: "timed",
        OFF: "wrong",
        SKIPS: "wrong",
        OVERRUNS: "wrong",
        REFUSED: "unbuilt",
        RIGHT: "timed",
    }
    assert outcomes_of(kernel, 100) == want
    assert (
        [*kernel.cache.values()]
        == [kernel.best_config]
        == [min(kernel.configs_timings, key=kernel.configs_timings.get)]
    )


def test_a_reference_may_return_what_the_kernel_writes():
    kernel = skud.autotune(configs(OFF, RIGHT), ["n"], reference=lambda x, out, n: 2 * x)(scale)
    x = torch.rand(90, device=DEVICE)
    kernel[grid_for(90)](x, torch.empty_like(x), 90)
    assert outcomes_of(kernel, 90) == {OFF: "wrong", RIGHT: "timed"}


def test_in_place_the_data_sees_one_call_and_the_majority_is_right():
    kernel = skud.autotune(configs(OFF, SLOW, RIGHT), key=["n"], restore_value=["x"])(scale)
    x = torch.ones(80, device=DEVICE)
    kernel[grid_for(80)](x=x, out=x, n=80)
    assert (x == 2).all() and outcomes_of(kernel, 80)[OFF] == "wrong"


def test_a_table_of_pointers_leads_to_copies_that_are_checked():
    @skud.autotune(configs(OFF, SLOW, RIGHT), ["n"])
    @triton.jit
    def grouped(table, n, BLOCK: tl.constexpr, WAY: tl.constexpr):
        x = tl.load(table + tl.program_id(1)).to(tl.pointer_type(tl.float32))
        scale(x, x, n, BLOCK, WAY)

    whole = torch.ones(2, 40, device=DEVICE)
    tensors = [whole[1], torch.ones(40, device=DEVICE)]
    grouped[1, 2](torch.tensor([one.data_ptr() for one in tensors], device=DEVICE), 40)
    assert all((one == 2).all() for one in tensors) and (whole[0] == 1).all()
    assert outcomes_of(grouped, 40) == {OFF: "wrong", SLOW: "timed", RIGHT: "timed"}


def test_hooks_pruning_and_heuristics_act_as_under_triton():
    def made_with(autotune):
        log = []

        @triton.heuristics({"EVEN": lambda named: named["n"] % 2 == 0})
        @autotune(
            [
                triton.Config({"BLOCK": b}, pre_hook=lambda named: log.append("config"))
                for b in (16, 32, 64, 128)
            ],
            ["n"],
            {
                "early_config_prune": lambda given, named, **_: given[1:],
                "perf_model": lambda **named: named["BLOCK"],
                "top_k": 2,
            },
            pre_hook=lambda named, reset_only=False: log.append("reset" if reset_only else "pre")
            or named["out"].zero_(),
            post_hook=lambda named, exception: log.append("post"),
            do_bench=lambda run, quantiles: run() or log.append("bench") or [1.0] * 3,
        )
        @triton.heuristics({"HALF": lambda named: named["BLOCK"] // 2})
        @triton.jit
        def total(x, out, n, EVEN: tl.constexpr, BLOCK: tl.constexpr, HALF: tl.constexpr):
            tl.static_assert(2 * HALF == BLOCK)
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.atomic_add(out, tl.sum(tl.load(x + i, i < n, other=0.0)) + (1 if EVEN else 0) * 0.0)

        out = torch.full((1,), 5.0, device=DEVICE)
        for _ in range(2):
            total[grid_for(100)](torch.ones(100, device=DEVICE), out, 100)
        tried = sorted(config.kwargs["BLOCK"] for config in total.fn.configs_timings)
        return (
            out.item(),
            tried,
            log[-3:],
            "bench" in log,
            log.count("pre") == log.count("post") > 0,
            [*total.fn.cache],
        )

    assert made_with(skud.autotune) == made_with(triton.autotune)


def test_reset_to_zero_holds_in_trials_and_once_after():
    @skud.autotune(space={"BLOCK": [16, 32], "num_warps": [1, 2]}, key=["n"], reset_to_zero=["out"])
    @triton.jit
    def count(out, n, BLOCK: tl.constexpr):
        tl.atomic_add(out, tl.sum((tl.program_id(0) * BLOCK + tl.arange(0, BLOCK) < n).to(tl.int32)))

    out = torch.full((1,), 7, dtype=torch.int32, device=DEVICE)
    count[grid_for(50)](out, 50)
    assert out.item() == 50 and count.best_config.num_warps in (1, 2) and len(count.configs_timings) == 4


def test_a_crash_is_met_twice_and_then_passed_over():
    program = f"import sys; sys.path[:0] = {sys.path}; import triton_kernels as k; k.run_beside_a_crash()"
    statuses = [subprocess.call([sys.executable, "-c", program]) for _ in range(3)]
    assert [status == 0 for status in statuses] == [False, False, True]


def run_beside_a_crash():
    x = torch.ones(70, device=DEVICE)
    skud.autotune(configs(RIGHT, CRASHES), ["n"])(scale)[grid_for(70)](x, x, 70)
    assert (x == 2).all()


def test_under_torch_compile_it_is_right_and_what_was_rejected_is_withheld():
    kernel = skud.autotune(configs(OFF, RIGHT, SLOW), ["n"])(scale)

    def doubled(x):
        out = torch.empty_like(x)
        kernel[grid_for(60)](x + 1, out, 60)
        return out - 2

    x = torch.rand(60, device=DEVICE)
    doubled(x)
    torch.testing.assert_close(torch.compile(doubled)(x), 2 * x)
    seen = []
    torch.compile(torch.neg, backend=lambda graph, _: seen.extend(kernel.configs) or graph)(x)
    assert seen == kernel.configs[1:]


@pytest.mark.skipif(DEVICE == "cpu", reason="There is no GPU.")
def test_a_capture_gets_the_default_and_tunes_nothing():
    kernel = skud.autotune(configs(RIGHT, SLOW), ["n"])(scale)
    x, graph = torch.ones(50, device=DEVICE), torch.cuda.CUDAGraph()
    scale[grid_for(50)](x, x, 50, **kernel.configs[0].all_kwargs())
    with torch.cuda.graph(graph):
        kernel[grid_for(50)](x, x, 50)
    graph.replay()
    assert (x == 4).all() and not kernel.cache


def test_a_library_is_tuned_unedited():
    skud.patch_triton()
    pytest.importorskip("fla")
    from fla.ops.utils.cumsum import chunk_local_cumsum_scalar
    from fla.ops.utils.logsumexp import logsumexp_fwd
    from fla.ops.utils.softmax import softmax_fwd

    x = torch.randn(1, 40, 2, device=DEVICE)
    torch.testing.assert_close(softmax_fwd(x), x.softmax(-1))
    torch.testing.assert_close(logsumexp_fwd(x), x.logsumexp(-1))
    torch.testing.assert_close(chunk_local_cumsum_scalar(x, 64), x.cumsum(1))
    assert len([one for one in skud.list(category="function") if one.problem.startswith("fla.")]) == 3
