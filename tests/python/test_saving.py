import json
import os
import signal
import subprocess

import pytest

from skud._programs import FOLDER

PROGRAM = """
    import numpy, os, skud
    x = numpy.arange(1, 41, dtype="f4")
    assert skud.fused("x * x + 1", x=x[{start}:][:30])[0] == ({start} + 1) ** 2 + 1
"""


@pytest.fixture
def saved(own):
    """And the settings of a program that is served from it."""
    own.start()
    own.run(PROGRAM.format(start=0) + f"    skud.save('{own.folder}/model.skud')")
    own.stop()
    settings = {
        "SKUD_ADDRESS": "",
        "SKUD_PLANS": os.path.relpath(own.folder / "model.skud"),
        "SKUD_CXX": "/none",
    }
    yield settings
    status = subprocess.run(
        [FOLDER / "skuctl", "status", "--json"], env=own.environment | settings, capture_output=True
    )
    if status.returncode == 0:
        os.kill(json.loads(status.stdout)["pid"], signal.SIGTERM)


def test_the_packages_daemon_serves_only_the_file_that_is_named(own, saved):
    kernels = sorted(own.folder.glob("skud/skud.db.kernels/*"))
    for kernel in kernels:
        kernel.unlink()
    code = """
    os.chdir("/")
    try:
        skud.fused("x * x + 1", x=numpy.ones(900, "f4"))
    except skud.NotTuned as error:
        print(error)
    """
    assert "its sizes (1x32, where this has 1x1024)" in own.run(PROGRAM.format(start=3) + code, **saved)
    assert kernels and not list(own.folder.glob("skud/skud.db.kernels/*"))


def test_a_file_that_cannot_be_served_is_an_error_with_its_cause(own, saved):
    code = """
    import skud
    try:
        skud.plan("neg f32:4")
    except skud.Error as error:
        print(error)
    """
    own.start()
    assert "serves no file" in own.run(code, **saved | {"SKUD_ADDRESS": own.address})
    assert "No such file" in own.run(code, **saved | {"SKUD_PLANS": "absent.skud"})
    with (own.folder / "model.skud").open("ab") as file:
        file.write(b"\n")
    assert "does not match its digest" in own.run(code, **saved)


def test_a_save_that_fails_leaves_the_old_file(own):
    own.start("--frozen")
    (old := own.folder / "model.skud").write_text("old")
    code = f"""
    import skud
    for _ in range(2):
        try:
            skud.save('{old}')
        except skud.Error as error:
            print(error)
        skud._plans._seen["neg f32:4", -1] = 0, "cpu"
    """
    first, second = own.run(code).splitlines()
    assert "has run nothing" in first and "is frozen" in second
    assert old.read_text() == "old" and not list(own.folder.glob(".model*"))


def test_a_save_that_would_leave_problems_out_is_refused(own):
    own.start()
    code = """
    import numpy, pytest, skud
    skud._plans._MOST_PROBLEMS = 2
    for length in (4, 5, 6):
        skud.ops.neg(numpy.ones(length))
    with pytest.raises(skud.BadProblem, match="too many to save"):
        skud.save("{folder}/model.skud")
    """
    own.run(code.format(folder=own.folder))
    assert not list(own.folder.glob("*model*"))


def test_wait_shows_progress_and_then_asks_no_more(own):
    own.start()
    code = """
    import contextlib, io, math, numpy, skud
    skud.ops.neg(numpy.ones(4))
    for expected in (True, False):
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            skud.wait(progress=True)
        assert ("tuning: 100%" in shown.getvalue()) == expected, shown.getvalue()
    print([held.due for held in skud._plans._held.values()])
    """
    assert own.run(code) == "[inf]"
