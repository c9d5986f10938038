"""skud.autotune over plain functions, in one process."""

import json
import os
import pickle
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from conftest import scratch_daemon

import skud
from skud import _daemon
from skud._programs import FOLDER
from skud.autotuning import conversation, source


@pytest.fixture(scope="module", autouse=True)
def daemon(shared):
    with scratch_daemon() as own, pytest.MonkeyPatch.context() as patch:
        own.start()
        patch.setenv("SKUD_ADDRESS", own.address)
        patch.setattr(_daemon, "_client", None)
        yield own


def skuctl(*words):
    return subprocess.run([FOLDER / "skuctl", *words], capture_output=True, text=True)


def outcomes_of(name):
    (plan,) = (one for one in skud.list(category="function") if name in one.problem)
    return {trial.variant.partition("=")[2]: trial.outcome for trial in skud.explain(plan.problem).trials}


def pause_unless(is_fast):
    if not is_fast:
        time.sleep(0.01)


def test_the_fastest_right_one_wins_and_the_data_sees_one_call():
    @skud.autotune(space={"way": ["slow", "off", "raises", "fast", "slower"]}, key=["x"])
    def bump(x, log, *, way):
        if way == "raises":
            raise MemoryError("too big")
        pause_unless(way in ("fast", "off"))
        x += 1.01 if way == "off" else 1
        log.append(1)
        return x[:3].sum()

    x, log = np.zeros(1000, "f4")[::-2], []
    assert bump(x, log) == 3 and bump.best_config == {"way": "fast"}
    assert (x == 1).all() and not x.base[::2].any() and log == [1]
    assert outcomes_of("bump") == dict(
        slow="timed", off="wrong", raises="unbuilt", fast="timed", slower="timed"
    )


def test_a_reference_overrules_the_majority():
    @skud.autotune(space={"power": [3, 4, 2]}, reference=lambda x: x * x)
    def square(x, power):
        return x ** (2 if power == 2 else 3)

    assert square(np.float32(3)) == 9 and outcomes_of("square") == {"3": "wrong", "4": "wrong", "2": "timed"}
    with pytest.raises(skud.Error, match="every configuration was rejected.*unlike the reference"):
        skud.autotune(space={"power": [3, 4]}, reference=np.square)(lambda x, power: x**power)(
            np.full(3, 2.0)
        )


@pytest.mark.parametrize(("tolerance", "winner"), [(None, 0), (0.1, 0.01)])
def test_a_tolerance_says_how_near_is_right(tolerance, winner):
    @skud.autotune(space={"slack": [0, 0.01]}, reference=np.exp, tolerance=tolerance)
    def rough(x, slack):
        pause_unless(slack)
        return np.exp(x) * (1 + slack)

    rough(np.ones(9, "f4"))
    assert rough.best_config == {"slack": winner}


def test_an_output_that_is_already_right_hides_no_skipped_element():
    @skud.autotune(space={"skip": [1, 0]}, reference=lambda x, out: np.copyto(out, 2 * x))
    def double(x, out, skip):
        pause_unless(skip)
        out[: len(x) - skip] = 2 * x[: len(x) - skip]

    x = np.arange(9.0)
    double(x, 2 * x)
    assert double.best_config == {"skip": 0}


def test_a_write_past_the_end_is_wrong_and_harmless():
    @skud.autotune(space={"past": [1, 0]})
    def ones(out, past):
        np.lib.stride_tricks.as_strided(out, (len(out) + past,))[:] = 1

    whole = np.zeros(10)
    ones(whole[:9])
    assert whole.sum() == 9 and outcomes_of("ones") == {"1": "wrong", "0": "timed"}


def test_trials_keep_aliases_and_leave_random_numbers_alone():
    @skud.autotune(space={"way": [1, 2, 3]})
    def noisy(a, b, generator, way):
        assert np.shares_memory(a, b["view"])
        return np.random.rand() + generator.random()

    np.random.seed(1)
    want = np.random.rand() + np.random.default_rng(2).random()
    np.random.seed(1)
    a = np.zeros(8)
    assert noisy(a, {"view": a[2:]}, np.random.default_rng(2)) == want
    assert set(outcomes_of("noisy").values()) == {"timed"}


def test_keys_round_tensors_and_keep_values_and_a_known_one_needs_no_daemon(monkeypatch):
    @skud.autotune([{"w": 1}, {"w": 2}, {"w": 3}], key=["x", "n", "edge"], restrictions=["w != 1"])
    def keyed(x, n, edge="wrap round", *, w):
        assert w != 1

    for shape, n in [((600, 3), 7), ((1000, 4), np.int64(7)), ((1000, 4), np.int64(8))]:
        keyed(np.zeros(shape, "f4"), n=n)
    problems = sorted(
        one.problem.split()[1:3] for one in skud.list(category="function") if "keyed" in one.problem
    )
    assert problems == [["x=f32:1024x4", "n=7"], ["x=f32:1024x4", "n=8"]]
    monkeypatch.setattr(_daemon, "with_client", pytest.fail)
    keyed(np.zeros((999, 3), "f4"), 7)


def test_a_large_space_is_searched_by_the_daemon():
    @skud.autotune(space={"a": range(200), "b": range(200)}, restrictions=["a > b + 100"], trials=12)
    def large(a, b):
        assert a > b + 100

    large()
    assert list(outcomes_of("large").values()) == ["timed"] * 12


def test_the_functions_own_error_reaches_the_caller():
    tuned = skud.autotune(space={"way": [1, 2]})(lambda x, way: 1 / x)
    with pytest.warns(RuntimeWarning, match="cannot tune"), pytest.raises(ZeroDivisionError):
        tuned(0)


def test_results_that_cannot_be_compared_leave_the_default_running():
    class Touchy:
        def __eq__(self, other):
            raise ValueError("ambiguous")

    with pytest.warns(RuntimeWarning, match="cannot be kept or compared.*ambiguous"):
        assert isinstance(skud.autotune(space={"way": [1, 2]})(lambda way: Touchy())(), Touchy)


def test_ctrl_c_condemns_nothing():
    @skud.autotune(space={"way": [1, 2]})
    def interrupted(way):
        raise KeyboardInterrupt

    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            interrupted()
    assert json.loads(skuctl("status", "--json").stdout)["condemnations"] == []


@skud.autotune(space={"step": [1, 2]})
def countdown(n, step):
    return 0 if n <= 0 else countdown(n - step)


def test_it_recurses_pickles_and_binds_as_a_function_does():
    class Counter:
        count = 0

        @skud.autotune(space={"way": [1, 2]})
        def tick(self, way):
            self.count += 1

    counter = Counter()
    counter.tick()
    assert counter.count == 1 and countdown(5) == 0 and pickle.loads(pickle.dumps(countdown)) is countdown


def test_a_forked_child_tunes():
    skud.list()
    tuned = skud.autotune(space={"fast": [False, True]})(lambda fast: pause_unless(fast))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        if (child := os.fork()) == 0:
            try:
                tuned()
            finally:
                os._exit(0 if tuned.best_config == {"fast": True} else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"w": [1, 2]}, "key": ["y"]}, "the key names 'y'"),
        ({"space": {"w": [1, 2]}, "restrictions": ["W > 1"]}, "it may use w"),
        ({"space": {"w": [1, 2]}, "restrictions": ["w >"]}, "is no expression"),
        ({"space": {"w": [1, 2]}, "restrictions": ["w > 2"]}, "there are 0"),
        ({"space": {"w": "ab"}}, "a list was expected"),
        ({"space": {"w": [1]}, "tolerance": -1}, "tolerance cannot be -1"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(skud.BadProblem, match=message):
        skud.autotune(**arguments)(lambda x, w: x)


PROGRAM = """
import sys, time, numpy as np, skud

def helper(x):
    return x + {0}

calls = []

@skud.autotune(space={{"way": ["slow", "fast", "off", "slower"]}}, key=["x"])
def work(x, way):
    calls.append(way)
    time.sleep(0 if way == "fast" else 0.01)
    return helper(x) + (way == "off")

work(np.zeros(100))
print(work.best_config["way"], "tuned" if len(calls) > 1 else "known")
if sys.argv[1:]:
    skud.save(sys.argv[1])
"""


def test_decisions_are_pinned_exported_saved_frozen_and_forgotten(own, tmp_path):
    def run(step=1, *args, **settings):
        (tmp_path / "program.py").write_text(PROGRAM.format(step))
        command = [sys.executable, tmp_path / "program.py", *args]
        done = subprocess.run(command, env=own.environment | settings, capture_output=True, text=True)
        return done.stdout.strip() or done.stderr

    def ctl(*words):
        return skuctl("--address", own.address, *words)

    problem = ["main.work", "x=f64:99"]
    own.start()
    assert [run(), run(1, tmp_path / "saved.skud")] == ["fast tuned", "fast known"]
    assert "was rejected" in ctl("pin", *problem, "--variant", "way=off").stderr
    assert ctl("pin", *problem, "--variant", "way=slow").returncode == 0
    assert "config/way=slow is pinned" in ctl("explain", *problem).stdout
    assert [run(), run(2), run(2)] == ["slow known", "slow tuned", "slow known"]  # A callee has changed.
    assert "forgot 1 pin" in ctl("forget", "--pinned", *problem).stdout
    assert ctl("export", tmp_path / "plans").returncode == 0
    assert "forgot 2" in ctl("forget", *problem).stdout and "is not tuned" in ctl("explain", *problem).stderr

    with scratch_daemon() as frozen, scratch_daemon() as shipped:
        frozen.start("--frozen")
        assert "NotTuned: the daemon is frozen" in run(SKUD_ADDRESS=frozen.address)
        assert "2 added" in skuctl("--address", frozen.address, "import", tmp_path / "plans").stdout
        assert run(SKUD_ADDRESS=frozen.address) == "fast known"
        assert "before its source" in run(3, SKUD_ADDRESS=frozen.address)
        shipped.start("--plans", tmp_path / "saved.skud")
        assert run(SKUD_ADDRESS=shipped.address) == "fast known"


CALLERS = {
    "global": "def work(way): return globals()[f'by_{way}']()\ndef by_tiles(): return STEP",
    "method": "class Blur:\n def by_tiles(self): return STEP\n"
    " def work(self): return self.by_tiles()\nwork = Blur.work",
    "getattr": "class Blur:\n @staticmethod\n def by_tiles(): return STEP\nblur = Blur()\n"
    "def work(way): return getattr(blur, 'by_' + way)()",
}


@pytest.mark.parametrize("caller", CALLERS)
def test_the_digest_follows_methods_and_callees_whose_names_are_made(caller):
    def digest(step):
        script = {"__name__": "script"}
        exec(CALLERS[caller].replace("STEP", step), script)
        return source.describe(script["work"])[0]

    assert digest("1") == digest("1") != digest("2")


def test_the_digest_is_the_same_on_a_rank_whose_variable_holds_no_object():
    def digest(writer):
        script = {"__name__": "script"}
        text = f"class Log:\n def add(self): pass\nlog = {writer}\ndef work(): log and log.add()"
        exec(text, script)
        return source.describe(script["work"])[0]

    assert digest("Log()") == digest("None")


def test_with_no_daemon_it_races_here_and_warns_once(monkeypatch, tmp_path):
    monkeypatch.setenv("SKUD_ADDRESS", f"unix:{tmp_path}/none")
    monkeypatch.setattr(_daemon, "_client", None)
    monkeypatch.setattr(conversation, "_quiet_until", 0)

    @skud.autotune(space={"way": ["off", "slow", "fast"]}, key=["n"])
    def alone(n, way):
        pause_unless(way != "slow")
        return n + (way == "off")

    with pytest.warns(RuntimeWarning, match="for this process alone") as caught:
        assert [alone(1), alone(2)] == [1, 2]
    assert alone.best_config == {"way": "fast"} and len(caught) == 1
