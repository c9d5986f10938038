import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


@pytest.mark.parametrize("device", ["interpreted", pytest.param("cuda", marks=NO_GPU)])
def test_triton_kernels(device):
    settings = os.environ | {"TRITON_INTERPRET": str(int(device == "interpreted"))}
    tests = Path(__file__).with_name("triton_kernels.py")
    assert subprocess.call([sys.executable, "-B", "-m", "pytest", "-q", tests], env=settings) == 0


def test_a_tuned_function_of_tensors_keeps_its_gradients_and_compiles(own):
    own.start()
    program = """
        import torch, skud

        @skud.autotune(space={"way": ["off", "mul", "add"]}, key=["x"])
        def twice(x, total, way):
            total[1:] += 1
            return x + x if way == "add" else x * (2.1 if way == "off" else 2)

        x, total = torch.ones(5, 3, dtype=torch.bfloat16).T.requires_grad_(), torch.zeros(3)
        torch.compile(lambda x: twice(x, total).sum(), backend="aot_eager")(x).backward()
        print(x.grad.unique().item(), total.tolist(), len(skud.list(category="function")))
    """
    assert own.run(program) == "2.0 [0.0, 1.0, 1.0] 1"


def test_a_global_model_sees_one_call_and_may_be_compiled_in_a_trial(own):
    own.start()
    program = """
        import torch, skud

        model, shift = torch.nn.Sequential(torch.nn.BatchNorm1d(3)), torch.ones(3)

        def shifted(x):
            return x + shift

        @skud.autotune(space={"backend": ["eager", "aot_eager"]})
        def step(x, backend):
            return model(torch.compile(shifted, backend=backend)(x))

        step(torch.ones(5, 3)).sum().backward()
        norm, (plan,) = model[0], skud.list(category="function")
        print(norm.num_batches_tracked.item(), f"{norm.running_mean[0]:.2f}", norm.bias.grad.tolist())
        print(*(trial.outcome for trial in skud.explain(plan.problem).trials))
    """
    assert own.run(program) == "1 0.20 [5.0, 5.0, 5.0]\ntimed timed"


def test_compiled_code_that_names_the_callers_state_sees_one_right_call(own):
    own.start()
    program = """
        import time, torch, skud

        losses, total = [], torch.zeros(3)

        class Shift(torch.nn.Module):
            def forward(self, x):
                total.add_(x)
                return x + total

        model = torch.compile(Shift(), backend="aot_eager")

        @torch.compile(backend="aot_eager")
        def added(x):
            return total.add_(x) * 1

        @skud.autotune(space={"way": ["slow", "off", "fast"]})
        @torch.no_grad()
        def step(x, way):
            time.sleep(0.05 * (way == "slow"))
            losses.append(float(model(x).sum() + added(x * (2 if way == "off" else 1)).sum()))

        step(torch.ones(3))
        print(step.best_config["way"], losses, total.tolist())
    """
    assert own.run(program) == "fast [12.0] [2.0, 2.0, 2.0]"


@NO_GPU
def test_a_function_with_no_tensor_as_an_argument_is_timed_to_the_end_of_its_cuda_work(own):
    own.start()
    program = """
        import time, torch, skud

        total = torch.zeros(4, device="cuda")

        def work(way):
            torch.cuda._sleep(20_000_000) if way == "queues" else time.sleep(0.001)

        @skud.autotune(space={"way": ["queues", "waits"]})
        def named(way):
            work(way)
            total.add_(1)

        @skud.autotune(space={"way": ["queues", "waits"]})
        def made(way):
            work(way)
            return torch.ones(4, device="cuda")

        named(), made()
        print(named.best_config["way"], made.best_config["way"], total.sum().item())
    """
    assert own.run(program) == "waits waits 4.0"
