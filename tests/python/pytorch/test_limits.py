"""The backend at the limits of an element, and where a value is computed twice. Eager is right in each."""

import pytest
import torch
from compiling import check, compiled, on_each_device, taken
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error:skud is using")


def full(value, device, dtype=torch.float16):
    return torch.full((4, 64), value, dtype=dtype, device=device)


@on_each_device
@pytest.mark.parametrize("activation", [F.gelu, F.silu, torch.tanh, lambda x: x.softmax(-1)])
def test_a_maximum_of_what_is_recomputed_has_its_gradient(device, activation):
    def loss(x, w, b):
        return activation(F.linear(x, w, b) * 0.1).amax(1).sum()

    torch.manual_seed(0)
    operands = [
        torch.randn(shape, device=device, requires_grad=True) for shape in [(8, 128, 64), (256, 64), 256]
    ]
    run, report = compiled(loss)
    gradients = [torch.autograd.grad(function(*operands), operands) for function in (run, loss)]
    assert_close(*gradients, rtol=1e-3, atol=1e-4)
    assert "gemm" in taken(report)


@on_each_device
def test_a_tensor_of_rank_0_is_not_narrowed(device):
    assert taken(check(torch.mul, full(0.002, device), torch.tensor(131072.0, device=device))) == ["fused"]
    mask = torch.ones(70000, dtype=torch.bool, device=device)
    run, _ = compiled(lambda x, mask: x / mask.sum())
    assert_close(run(full(900, device), mask), full(0.012856, device))


@on_each_device
def test_a_number_that_changes_is_not_narrowed(device):
    run, _ = compiled(lambda x, scale: x * scale)
    for scale, product in [(131072.0, 262.25), (262144.0, 524.5), (524288.0, 1049)]:
        assert_close(run(full(0.002, device), scale), full(product, device), rtol=0, atol=0)


@on_each_device
def test_the_inner_steps_of_an_op_are_not_rounded(device):
    run, _ = compiled(lambda a, b: torch.lerp(a, b, 0.25))
    assert_close(run(full(36000, device), full(-36000, device)), full(18000, device))


@on_each_device
def test_a_variance_whose_differences_overflow_is_infinite(device):
    x = torch.ones(3, 24, device=device)
    x[:, 3], x[:, 9] = 2.8e38, -0.9e38
    run, report = compiled(lambda x: x.var(-1))
    assert run(x).isinf().all() and taken(report) == ["fused"]


@on_each_device
def test_the_mean_beside_a_variance_keeps_an_infinity(device):
    x = torch.tensor([[1.0, 2.0, torch.inf]] * 24, device=device)
    run, report = compiled(lambda x: x + torch.var_mean(x, -1, keepdim=True)[1])
    assert run(x).isposinf().all()
    assert taken(report) == ["fused"]


@pytest.mark.parametrize("length", [7, 24, 1001])
def test_equal_columns_have_equal_sums(length):
    torch.manual_seed(0)
    x = (1000 * torch.randn(30, length, 1)).repeat(1, 1, 19)
    run, report = compiled(lambda x: x - x.mean(1, keepdim=True))
    centred = run(x)
    assert (centred == centred[..., :1]).all()
    assert taken(report) == ["fused"]


def test_a_sum_on_the_cpu_rounds_its_number():
    assert taken(check(lambda x: x + 2.3, full(-2.3, "cpu", torch.bfloat16), rtol=0, atol=0)) == ["fused"]


@on_each_device
def test_an_epilogue_in_f64_has_the_exact_constants(device):
    def layer(x, w, b):
        y = F.linear(x, w, b)
        return 0.5 * y * (1 + torch.tanh(0.7978846 * (y + 0.044715 * y**3)))

    operands = [torch.randn(shape, dtype=torch.float64, device=device) for shape in [(20, 24), (40, 24), 40]]
    assert "bias_gelu" not in str(check(layer, *operands, rtol=1e-12, atol=1e-12))


def test_what_lies_between_pytorchs_convolutions_is_left_to_inductor():
    block = [nn.Conv2d(64, 64, 3), nn.BatchNorm2d(64), nn.ReLU6()]
    report = check(nn.Sequential(*block, *block).eval(), torch.randn(1, 64, 12, 12), rtol=1e-4, atol=1e-4)
    assert taken(report) == [] and "between convolutions" in str(report)
