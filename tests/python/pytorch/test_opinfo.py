"""PyTorch's own samples of the ops that the backend takes, through skud and through its stand-in.

SKUD_OPINFO_SAMPLES says how many of each op, spread evenly over all that it has.
"""

import os

import pytest
import torch
from compiling import compiled, on_each_device
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db

from skud.inductor import sites

pytestmark = pytest.mark.filterwarnings("error:skud is using")

SAMPLES = int(os.environ.get("SKUD_OPINFO_SAMPLES", 3))
IN_F32 = """add sub rsub mul div pow maximum clamp where eq lt addcmul lerp neg abs reciprocal rsqrt exp log
    sin tanh erf floor round sigmoid sum mean amax amin var var_mean std softmax log_softmax
    mm bmm addmm matmul nn.functional.linear nn.functional.gelu nn.functional.silu
    nn.functional.layer_norm nn.functional.rms_norm nn.functional.leaky_relu
    nn.functional.conv1d nn.functional.conv2d"""
CASES = [(name, torch.float32) for name in IN_F32.split()]
CASES += [(name, torch.bfloat16) for name in "add mul where ge mean softmax bmm".split()]
CASES += [(name, torch.float64) for name in "div var nn.functional.linear".split()]


@on_each_device
@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_agrees_with_eager(monkeypatch, device, name, dtype):
    op = next(op for op in op_db if op.name == name)
    samples = [s for s in op.sample_inputs(device, dtype) if s.input.numel() > 1]
    samples = samples[:: -max(1, len(samples) // SAMPLES)][:SAMPLES]

    def every_sample():
        return [op.op(sample.input, *sample.args, **sample.kwargs) for sample in samples]

    tolerance = {torch.bfloat16: 0.02, torch.float32: 1e-4, torch.float64: 1e-10}[dtype]
    want = every_sample()
    run, report = compiled(every_sample, dynamic=False)
    assert_close(run(), want, rtol=tolerance, atol=tolerance, equal_nan=True)
    # PyTorch's samples of addmm are all empty, scaled or with a matrix to add, which must be declined.
    assert bool(report.taken) == (name != "addmm") or (device == "cuda" and "conv" in name), str(report)

    monkeypatch.setattr(sites, "_op_of", lambda _, stand_in, problems: stand_in)
    monkeypatch.setattr(sites, "site", sites.site.__wrapped__)
    torch._inductor.codecache.PyCodeCache.cache_clear()
    assert_close(
        compiled(every_sample, dynamic=False)[0](), want, rtol=tolerance, atol=tolerance, equal_nan=True
    )
