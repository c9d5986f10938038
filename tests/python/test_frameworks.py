"""Stand-ins for frameworks that do as JAX and CuPy do."""

import mmap
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skud import ops

X = np.arange(12, dtype="f4").reshape(3, 4)


class Frozen:
    """It is immutable, though its DLPack capsule does not say so. Its framework has no 64-bit integers."""

    at = None
    device = "cpu"

    def __init__(self, array):
        self.array = np.array(array, "i4" if array.dtype == "i8" else None)

    def __array_namespace__(self):
        return FROZEN

    def __dlpack__(self, **options):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


FROZEN = types.ModuleType("frozen")
FROZEN.from_dlpack = lambda tensor: Frozen(np.from_dlpack(tensor))


def test_an_immutable_array_is_read_and_made_but_never_written():
    x = Frozen(X)
    result = ops.neg(x)
    assert isinstance(result, Frozen)
    assert_array_equal(result.array, -X)
    assert ops.sum(Frozen(np.ones(1 << 20, "f4"))).array == 1 << 20
    for write in [lambda: ops.neg(X, out=x), lambda: ops.fill(x, value=1)]:
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert_array_equal(x.array, X)


def test_a_result_of_another_element_is_an_error():
    with pytest.raises(TypeError, match="frozen makes int32 of int64; enable its 64-bit types"):
        ops.argmax(Frozen(X), dim=1)


def test_what_a_framework_allocates_is_checked(monkeypatch):
    monkeypatch.setattr(np, "empty", lambda shape, dtype: np.zeros(shape, "i4"))
    with pytest.raises(TypeError, match="does not have the element, shape or device"):
        ops.argmin(X, dim=0)


def test_a_refused_buffer_leads_on_to_dlpack():
    class Refusing(Frozen, mmap.mmap):
        def __new__(cls, array):
            closed = super().__new__(cls, -1, 1)
            closed.close()
            return closed

    assert_array_equal(ops.neg(Refusing(X)).array, -X)
