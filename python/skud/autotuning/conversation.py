"""Deciding one key: the daemon asks for steps, and this thread takes them."""

import math
import queue
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from skud import _daemon, _plans
from skud._errors import Error, NoDaemon
from skud._library import Json
from skud.autotuning import local_race
from skud.autotuning.subject import CannotTry, Subject, Unsafe
from skud.autotuning.threads import OWN_THREAD
from skud.autotuning.trials import DeviceLost, Trials

_USUAL_TRIALS = 100
_GRACE_S = 60.0
_MOST_CHOICES = 65536


@dataclass(frozen=True)
class Choice:
    name: str
    due: float = math.inf
    """When to ask again, if it only stands in for a winner."""
    times_us: dict[str, float] = field(default_factory=dict)
    """Of each configuration that was tried. It is infinite for one that was rejected."""
    is_tuned_here: bool = False


decided: dict[str, Json] = {}
"""The plans that the daemon has given this process, by key."""

_trying = threading.local()
_quiet_until = 0.0
_has_warned = False


def _request(subject: Subject) -> Json:
    options = subject.options
    function = {
        "problem": subject.problem,
        "environment": subject.environment,
        "trials": options.trials,
        "seconds": options.seconds,
        "wait_s": max(options.wait, 1e-3),
        "step_s": options.timeout,
        "cannot_try": not subject.can_try,
    }
    return {"function": function | subject.space.request() | subject.machine.request()}


def _converse(subject: Subject, step: Callable[[str, str], Json]) -> Json:
    """Gives the last response. Another thread makes the call, so that Ctrl-C can end a wait."""
    responses: queue.SimpleQueue[Json | Exception] = queue.SimpleQueue()
    reports: queue.SimpleQueue[Json] = queue.SimpleQueue()
    request = _request(subject)

    def reply(response: Json) -> Json | None:
        responses.put(response)
        return None if response["step"] == "STEP_USE" else {"report": reports.get()}

    def call() -> None:
        try:
            _daemon.with_client(lambda client: client.autotune(request, reply))
            raise NoDaemon("the daemon gave no answer")
        except Exception as error:
            responses.put(error)

    caller = threading.Thread(target=call, name=OWN_THREAD, daemon=True)
    caller.start()
    last: Json = {}  # It gives the tuning up, so that no configuration is blamed for this process's end.
    try:
        while not isinstance(response := responses.get(timeout=subject.options.wait + _GRACE_S), Exception):
            if response["step"] == "STEP_USE":
                return response
            reports.put(step(response["step"], response["configuration"]))
        raise response
    except queue.Empty:
        raise NoDaemon("the daemon has stopped answering") from None
    except DeviceLost as lost:
        last = {"outcome": "OUTCOME_FAULTED", "detail": str(lost)}
        raise
    finally:
        reports.put(last)
        caller.join(2)


class _Tuning:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._trials: Trials | None = None
        self._outcomes: dict[str, str] = {}

    def _step(self, step: str, name: str) -> Json:
        trials = self._trials = self._trials or Trials(self._subject)
        vars(_trying)[self._subject.problem] = name
        self._outcomes[name] = "OUTCOME_UNSPECIFIED"
        try:
            report = trials.check(name) if step == "STEP_CHECK" else trials.time(name)
        finally:
            del vars(_trying)[self._subject.problem]
            trials.restore_randomness()
        self._outcomes[name] = report["outcome"]
        return report

    def _ask(self) -> Choice:
        answer = _converse(self._subject, self._step)
        plan = answer["plan"]
        if plan["source"] == "PLAN_SOURCE_DEFAULT":
            return Choice(answer["configuration"], time.monotonic() + _plans.QUIET_S * self._subject.can_try)
        if len(decided) < _MOST_CHOICES:
            decided[plan["key"]] = plan
        if plan["note"]:
            warnings.warn(f"{plan['problem']}: {plan['note']}", RuntimeWarning, stacklevel=1)
        times_us = {
            trial["variant"].partition("/")[2]: trial["time_us"] or math.inf for trial in answer["trials"]
        }
        return Choice(answer["configuration"], times_us=times_us, is_tuned_here=bool(self._outcomes))

    def _ask_or_race(self) -> Choice:
        global _quiet_until, _has_warned
        subject = self._subject
        try:
            if time.monotonic() >= _quiet_until:
                return self._ask()
        except NoDaemon as error:
            _quiet_until = time.monotonic() + _plans.QUIET_S
            if not _has_warned:
                _has_warned = True
                warnings.warn(f"skud is tuning functions for this process alone: {error}", RuntimeWarning, 1)
        names = subject.space.sample(subject.options.trials or _USUAL_TRIALS)
        if not subject.can_try:
            return Choice(names[0], due=0)
        return Choice(local_race.race(names, self._step), is_tuned_here=True)

    def choose(self) -> Choice:
        quiet_s = _plans.QUIET_S
        try:
            try:
                return self._ask_or_race()
            finally:
                if self._trials:
                    self._trials.close()
        except DeviceLost as lost:
            raise lost.__cause__ or lost from None
        except CannotTry as error:
            why = str(error)
            quiet_s = math.inf if isinstance(error, Unsafe) else quiet_s
        except Error as error:
            # The arguments may be to blame. If so, the caller should get the function's own exception.
            if set(self._outcomes.values()) != {"OUTCOME_UNBUILT"}:
                raise
            why = str(error)
        # The race may have been a second one, in which case there is a winner.
        choice = _Tuning(replace(self._subject, can_try=False))._ask_or_race()
        if choice.due == math.inf:
            return choice
        warnings.warn(f"skud cannot tune {self._subject.problem}: {why}", RuntimeWarning, stacklevel=1)
        return Choice(choice.name, time.monotonic() + quiet_s)


class Choices:
    """Those of one function. Its problems have their extents rounded, so there is one for each key."""

    def __init__(self) -> None:
        self._made: dict[tuple[str, type], Choice] = {}

    def choose(self, subject: Subject) -> Choice:
        if name := vars(_trying).get(subject.problem):  # The function has called itself.
            return Choice(name, due=0)
        key = subject.problem, type(subject.machine)
        if (known := self._made.get(key)) and time.monotonic() < known.due:
            return replace(known, is_tuned_here=False)
        if len(self._made) >= _MOST_CHOICES:
            self._made.clear()
        choice = self._made[key] = _Tuning(subject).choose()
        return choice
