"""On a GPU, an op leaves PyTorch's kernel only once skud's has beaten it in a race.

The race is run as the graph is compiled. It is a tuned function's, so the fleet runs it once.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from skud import _daemon, _plans
from skud._errors import Error
from skud._launches import problem_text
from skud._tensors import describe
from skud.autotuning import words
from skud.autotuning.conversation import Choices
from skud.autotuning.machine import machine_of
from skud.autotuning.space import Listed
from skud.autotuning.subject import Call, Options, Subject
from skud.inductor.invariance import is_invariant
from skud.inductor.kernel import Kernel
from skud.inductor.nodes import Declined
from skud.inductor.sites import kernel_op
from skud.inductor.statement import operand_of

_SIDES = Listed.of([{"side": "pytorch"}, {"side": "skud"}])
_TUNING_TIMEOUT_S = 120.0

_choices = Choices()

Entrant = Callable[[], Callable[[], Any]]
"""Makes its operands, and gives what runs on them."""


def is_on_gpu(node: Node) -> bool:
    return bool(getattr(node.meta.get("val"), "is_cuda", False))


def is_raced(node: Node) -> bool:
    """Under batch_invariant, PyTorch's kernel is no choice."""
    return is_on_gpu(node) and not is_invariant(node)


def check_may_race(rows: Any, most_rows: int, tensors: list[torch.Tensor]) -> None:
    """Raises Declined where a race would show nothing, or could not be won."""
    if any(map(free_symbols, tensors)):
        raise Declined("on a GPU, a race against PyTorch's kernel needs constant shapes")
    if int(rows) > most_rows or tensors[0].dtype not in (torch.float16, torch.bfloat16):
        raise Declined(f"on a GPU, skud's kernel is for up to {most_rows} rows of f16 or bf16")
    if torch.are_deterministic_algorithms_enabled():
        raise Declined("determinism is on, and a race would choose the bits")


def example_of(x: Any) -> Any:
    """A real tensor for a fake one. As a mask it hides nothing. All else is given as it is."""
    if not isinstance(x, torch._subclasses.FakeTensor):
        return x
    stated = operand_of(x)
    offset = stated.address // x.element_size()
    span = 1 + sum((n - 1) * stride for n, stride in zip(stated.shape, stated.strides, strict=True))
    flat = torch.ones(offset + span, dtype=x.dtype, device=x.device)
    flat = flat.uniform_(-1, 1) if x.is_floating_point() else flat
    return flat.as_strided(stated.shape, stated.strides, offset)


def _tuned(kernel: Kernel, problem: str, operands: list[Any]) -> Callable[[], Any]:
    given = [*map(example_of, operands)]
    _plans.await_winner(problem, describe(given[0]).gpu, _TUNING_TIMEOUT_S)
    return functools.partial(kernel_op(kernel, may_stand_in=False), *given, out=kernel.new_outputs(given))


def check_wins(kernel: Kernel, operands: list[Any], rival_name: str, rival: Entrant) -> None:
    """Raises Declined unless it does. The operands are fake tensors, and constants."""
    stated = [operand_of(x) if torch.is_tensor(x) else x.operand for x in operands]
    constants = [i for i, x in enumerate(operands) if not torch.is_tensor(x)]
    problem = problem_text(kernel.op, stated, kernel.attributes | {"const": constants or None})
    entrants = {
        "pytorch": functools.cache(rival),
        "skud": functools.cache(lambda: _tuned(kernel, problem, operands)),
    }

    def prepare(settings: dict[str, str], _: object) -> contextlib.nullcontext[Callable[[], None]]:
        """The daemon has verified skud's kernel, so no result is compared."""
        run = entrants[settings["side"]]()

        def launch() -> None:
            run()

        return contextlib.nullcontext(launch)

    name = f"skud.backend.{kernel.op} problem={words.word_of(problem)} rival={words.word_of(rival_name)}"
    machine = machine_of(operands)
    try:
        release = _daemon.ask("Ping", {}, _TUNING_TIMEOUT_S)["release"]
        environment = {"kernels": words.digest(release), "compiler": f"torch {torch.__version__}"}
        subject = Subject(
            name, environment, _SIDES, Options(), Call((), {}), machine, prepare, can_try=machine.can_try()
        )
        with torch.no_grad(), torch.utils._python_dispatch._disable_current_modes():
            winner = _SIDES.find(_choices.choose(subject).name)["side"]
    except Error as error:
        raise Declined(f"it could not be raced against PyTorch's kernel: {error}") from None
    if winner != "skud":
        raise Declined("no race has shown skud to be ahead of PyTorch's kernel")
