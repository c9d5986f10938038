"""Users' own kernels, from Python."""

import numpy as np
import pytest

import skud

TOML = """
name = "shift"
operands = ["f32[M,N]", "f32"]
outputs = ["f32[M,N]"]
reference = "reference.cc"
[cpu]
source = "shift.cc"
parameters = { UNUSED = [1, 2, 3] }
tasks = "M"
"""
BODY = "for (long i = {0} * n; i < {1} * n; ++i) y[i] = x[i] {2} *by;"


def write(folder, sign="+"):
    head = 'extern "C" void {}(const float* x, const float* by, float* y, long m, long n{}) {{ {} }}'
    (folder / "reference.cc").write_text(head.format("reference", "", BODY.format(0, "m", sign)))
    (folder / "shift.cc").write_text(head.format("shift", ", long a, long b", BODY.format("a", "b", sign)))
    (folder / "shift.toml").write_text(TOML)
    return folder / "shift.toml"


def test_defines_calls_replaces_and_removes(tmp_path):
    x = np.arange(12, dtype="f4").reshape(3, 4)
    assert not hasattr(skud.ops, "shift")
    assert skud.definitions() == [] and skud.define(write(tmp_path)) in skud.definitions()
    np.testing.assert_array_equal(skud.ops.shift(x, 1.5), x + 1.5)
    np.testing.assert_array_equal(skud.ops.shift(x.T, 2, out=np.empty((4, 3), "f4")), x.T + 2)
    skud.define(str(write(tmp_path, "-")))
    np.testing.assert_array_equal(skud.ops.shift(x, 1.5), x - 1.5)
    with pytest.raises(skud.BadProblem, match=r"must be f32\[M,N\]"):
        skud.ops.shift(x[0], 1.5)
    skud.undefine("shift")
    with pytest.raises(skud.BadProblem, match="unknown op"):
        skud.ops.shift(x, 1.5)


def test_defines_from_strings_for_several_elements():
    head = 'extern "C" void {}(const T* x, const T* by, T* y, long m, long n{}) {{ {} }}'
    keys = {
        "name": "offset",
        "operands": ["T[M,N]", "T"],
        "outputs": ["T[M,N]"],
        "elements": ["f16", "f64", "i32"],
        "reference": head.format("reference", "", BODY.format(0, "m", "+")),
        "cpu": {
            "source": head.format("offset", ", long a, long b", BODY.format("a", "b", "+")),
            "parameters": {"UNUSED": range(1, 3)},
            "tasks": "M",
        },
    }
    skud.define(**keys)
    for dtype in ("f2", "f8", "i4"):
        x = np.arange(12, dtype=dtype).reshape(3, 4)
        np.testing.assert_array_equal(skud.ops.offset(x, 3), x + 3, strict=True)
    with pytest.raises(skud.BadProblem, match="T must be f16 or f64 or i32"):
        skud.ops.offset(x.astype("f4"), 3)
    with pytest.raises(skud.BadProblem, match="must be T with T=i32"):
        skud.ops.offset(x, np.ones((), "f8"))
    with pytest.raises(skud.BadProblem, match="elements: it must list what T may be"):
        skud.define(**keys | {"elements": None})
    skud.undefine("offset")


def test_names_the_line_of_a_mistake(tmp_path):
    write(tmp_path).write_text(TOML.replace('"M"', '"M +"'))
    with pytest.raises(skud.BadProblem, match="shift.toml:9: cpu.tasks"):
        skud.define(tmp_path / "shift.toml")


def test_shows_the_progress_of_a_search(own, tmp_path):
    own.start()
    own.run(f"""
        import contextlib, io, skud
        skud.define("{write(tmp_path)}")
        with contextlib.redirect_stderr(io.StringIO()) as bar:
            (plan,) = skud.tune("shift f32:9x9 f32", device="cpu", trials=2, progress=True)
        assert "trial 0/2" in bar.getvalue() and plan.source == "tuned"
        assert len(skud.explain(plan.problem, device="cpu").trials) == 2
    """)


def test_a_number_takes_the_declared_element(tmp_path):
    write(tmp_path).write_text(TOML.replace('["f32[M,N]", "f32"]', '["i8[M, N] from -9 to 9", "f32"]'))
    for name in ("reference.cc", "shift.cc"):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace("float* x", "signed char* x"))
    skud.define(tmp_path / "shift.toml")
    np.testing.assert_array_equal(skud.ops.shift(np.ones((1, 2), "i1"), 0.5), [[1.5, 1.5]])
    with pytest.raises(IndexError, match="out of range -9 to 9"):
        skud.ops.shift(np.full((1, 2), 50, "i1"), 0.5)
    skud.undefine("shift")


def test_another_process_does_not_change_this_ones_op(shared, tmp_path):
    x = np.ones((2, 2), "f4")
    skud.define(write(tmp_path))
    assert skud.ops.shift(x, 1)[0, 0] == 2
    theirs = f"import numpy, skud; skud.define('{write(tmp_path, '-')}')"
    assert shared.run(theirs + "; print(skud.ops.shift(numpy.ones((2, 2), 'f4'), 1)[0, 0])") == "0.0"
    skud.wait()
    assert skud.ops.shift(x, 1)[0, 0] == skud.ops.shift(x[:1], 1)[0, 0] == 2
    skud.undefine("shift")
