"""Tuning, and what the package tells of it."""

import signal

import pytest
from conftest import eventually

import skud


def test_tunes_explains_and_lists(own):
    own.start()
    own.run(r"""
        import contextlib, io, skud
        workload = "\ufeff# A workload.\r\nneg f32:64\r\n\r\nabs f32:64  # Another."
        with contextlib.redirect_stderr(io.StringIO()) as bar:
            plans = skud.tune(workload, device="cpu", progress=True)
        assert "2/2" in bar.getvalue()
        assert [(p.problem, p.source) for p in plans] == [("neg f32:64", "tuned"), ("abs f32:64", "tuned")]
        assert skud.plan("neg f32:60", device="cpu").source == "cache"
        assert [plan.problem for plan in skud.list(op="abs")] == ["abs f32:64"]
        explanation = skud.explain("neg f32:64", device="cpu")
        assert explanation.trials[0].time_us > 0 and f"* {explanation.plan.variant} " in str(explanation)
    """)


def test_names_the_line_of_a_bad_problem():
    with pytest.raises(skud.BadProblem, match="line 2.*did you mean neg"):
        skud.tune(["neg f32:4", "nge f32:4"])


SWAP = """
    import numpy, skud, time
    from skud import _plans
    def source():
        assert skud.ops.neg(numpy.ones(99)).sum() == -99
        (held,) = _plans._held.values()
        return held.loaded.facts["source"]
    assert source() == "PLAN_SOURCE_DEFAULT"
"""


def test_wait_puts_the_winner_in_use(own):
    own.start()
    assert (
        own.run(SWAP + "    skud.wait(); print(source(), skud.workload())")
        == "PLAN_SOURCE_CACHE ['neg f64:99']"
    )


def test_the_winner_comes_by_itself(own):
    own.start()
    own.run(SWAP + "    while source() == 'PLAN_SOURCE_DEFAULT': time.sleep(0.05)")


def test_ctrl_c_ends_a_wait(own):
    own.start()
    client = own.python("""
        import signal, skud
        signal.signal(signal.SIGINT, signal.default_int_handler)
        skud.list()
        print(flush=True)
        input()
        try:
            print(flush=True)
            skud.tune("neg f32:8")
        except KeyboardInterrupt:
            print("interrupted")
    """)
    client.stdout.readline()
    own.process.send_signal(signal.SIGSTOP)
    print(file=client.stdin, flush=True)
    client.stdout.readline()
    client.send_signal(signal.SIGINT)
    eventually(lambda: client.poll() is not None)
    assert client.stdout.read() == "interrupted\n"
