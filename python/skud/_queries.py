"""Asking the daemon about problems that are stated as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, overload

from tqdm.auto import tqdm

from skud import _daemon, _library
from skud._library import Json

if TYPE_CHECKING:
    from skud.inductor.comparison import Comparison
    from skud.inductor.report import Report


def _place(device: str) -> Json:
    """So that the keys are those that this process would run."""
    return {"device": _daemon.device_named(device), "threads": _library.cpu_threads()}


def _word(enumerator: str) -> str:
    return enumerator.rpartition("_")[2].lower()


@dataclass(frozen=True)
class Plan:
    """Which kernel serves a problem."""

    problem: str
    key: str
    variant: str
    source: str
    """default, tuned, cache, fleet or pinned."""
    provisional: bool
    time_us: float
    """Of the problem that its key was tuned on. It is 0 for a default."""
    bandwidth_share: float
    note: str
    sku: Json = field(repr=False)

    @staticmethod
    def of(message: Json) -> Plan:
        return Plan(**{f.name: message[f.name] for f in fields(Plan)} | {"source": _word(message["source"])})


@dataclass(frozen=True)
class Trial:
    """What became of one candidate."""

    variant: str
    outcome: str
    """timed, pruned, unbuilt, wrong, faulted or hung."""
    time_us: float
    spread: float
    error: float
    detail: str

    @staticmethod
    def of(message: Json) -> Trial:
        return Trial(
            **{f.name: message[f.name] for f in fields(Trial)} | {"outcome": _word(message["outcome"])}
        )


@dataclass(frozen=True)
class Explanation:
    """How a key was decided. Printed, it is a table."""

    plan: Plan
    trials: list[Trial]
    """The fastest first."""

    def __str__(self) -> str:
        width = max((len(trial.variant) for trial in self.trials), default=0)
        lines = [self.plan.problem]
        for trial in self.trials:
            mark = "*" if trial.variant == self.plan.variant else " "
            result = (
                f"{trial.time_us:10.2f} us"
                if trial.outcome == "timed"
                else f"{trial.outcome}: {trial.detail}"
            )
            lines.append(f"{mark} {trial.variant:{width}}  {result}")
        return "\n".join(lines)


def tune(
    problems: str | Iterable[str],
    *,
    device: str = "",
    force: bool = False,
    trials: int = 0,
    seconds: float = 0,
    progress: bool | None = None,
) -> list[Plan]:
    """Waits for the winners of a problem, of several, or of the lines of a workload.

    `device` is "cpu" or "cuda:N"; the default is the first GPU, or else the CPU.
    `force` measures again. `trials` and `seconds` bound the search of a kernel of your own.
    A progress bar is shown on a terminal, unless `progress` says otherwise.
    """
    lines = problems.splitlines() if isinstance(problems, str) else problems
    stripped = (line.partition("#")[0].lstrip("\ufeff").strip() for line in lines)
    items = [{"problem": text, "label": f"line {number}"} for number, text in enumerate(stripped, 1) if text]
    plans: dict[int, Plan] = {}
    with tqdm(
        total=len(items), desc="tuning", unit="problem", disable=None if progress is None else not progress
    ) as bar:
        request = _place(device) | {"items": items, "force": force, "trials": trials, "seconds": seconds}
        for message in _daemon.stream("Tune", request):
            if search := message.get("search"):
                bar.set_postfix_str(
                    "trial {trials}/{most_trials}, best {best_time_us:.1f} us".format(**search)
                )
                continue
            bar.set_postfix_str("", refresh=False)
            plans[message["done"]] = Plan.of(message["plan"])
            bar.update(len(plans) - bar.n)
    return [*plans.values()]


def plan(problem: str, *, device: str = "") -> Plan:
    """The plan as it is now. A miss gives a default, and queues the tuning."""
    return Plan.of(_daemon.ask("Plan", _place(device) | {"problem": problem})["plan"])


@overload
def explain(problem: str, /, *, device: str = "") -> Explanation: ...
@overload
def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report: ...
def explain(subject: str | Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation | Report:
    """For a problem, each candidate's time or why it was rejected, once it is tuned.

    For a model and its arguments, what the backend takes, what it leaves and why. It compiles the model and
    calls it once. A model that is already compiled keeps its options.
    """
    if isinstance(subject, str):
        return _explain_problem(subject, *args, **kwargs)
    from skud.inductor.inspection import explain_model

    return explain_model(subject, *args, **kwargs)


def compare(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Comparison:
    """Times a model's forward pass under eager, Inductor and skud, whole and by op.

    Printed, the result is a table. A notebook shows it with a chart, and `.save(path)` writes that page.
    A model that is already compiled keeps its options.
    """
    from skud.inductor.inspection import compare_model

    comparison: Comparison = compare_model(model, *args, **kwargs)
    return comparison


def _explain_problem(problem: str, *, device: str = "") -> Explanation:
    answer = _daemon.ask("Explain", _place(device) | {"problem": problem})
    trials = sorted(
        map(Trial.of, answer["trials"]), key=lambda trial: (trial.outcome != "timed", trial.time_us)
    )
    return Explanation(Plan.of(answer["plan"]), trials)


def decisions(
    *,
    category: str = "",
    op: str = "",
    element: str = "",
    arch: str = "",
    backend: str = "",
    pinned: bool = False,
) -> list[Plan]:
    """The daemon's stored decisions and pins that match all that is given."""
    wanted = {
        "category": category,
        "op": op,
        "element": element,
        "arch": arch,
        "backend": backend,
        "pinned": pinned,
    }
    return [Plan.of(plan) for page in _daemon.stream("List", {"filter": wanted}) for plan in page["plans"]]
