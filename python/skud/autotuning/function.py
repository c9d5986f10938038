"""`skud.autotune` over any callable, which gets its parameters as keywords."""

import contextlib
import functools
import inspect
import json
import math
import platform
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from skud._errors import BadProblem
from skud._library import Json
from skud.autotuning import source, words
from skud.autotuning.conversation import Choices
from skud.autotuning.machine import Cpu, machine_of, uses_a_gpu
from skud.autotuning.reach import Reach
from skud.autotuning.space import Listed, Restriction, Settings, Space, space_of
from skud.autotuning.subject import Call, Options, Subject, Unsafe
from skud.autotuning.tensors import tensors_in
from skud.autotuning.words import facts_of

MOST_CALLS = 1 << 14
"""So many kinds of call are answered without working out their keys."""

Place = tuple[int, str, Any]
"""An argument's position, its name and its default."""


def _places(function: Callable[..., Any], names: list[str]) -> list[Place]:
    if not names:
        return []
    parameters = inspect.signature(function).parameters
    takes_any = any(one.kind == one.VAR_KEYWORD for one in parameters.values())
    places = []
    for name in names:
        one = parameters.get(name)
        if (one is None and not takes_any) or (one and one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD)):
            raise BadProblem(f"the key names {name!r}, which is not among {', '.join(parameters)}")
        position = list(parameters).index(name) if one and one.kind != one.KEYWORD_ONLY else sys.maxsize
        places.append((position, name, one.default if one and one.default is not one.empty else None))
    return places


def environment_of(function: Any, configurations: Json, options: Options, runner: str) -> Json:
    """A winner holds for one source, one space and one standard of being right."""
    digest, versions = source.describe(function)
    versions.pop("skud", None)
    standard = options.reference and source.describe(options.reference)[0], options.tolerance
    names = [runner, *(f"{name} {version}" for name, version in sorted(versions.items()))]
    return {
        "kernels": words.digest(json.dumps([digest, configurations, standard])),
        "compiler": ", ".join(names).encode("ascii", "replace").decode()[:256],
    }


def _environment_of(function: Any, space: Space, options: Options) -> Json:
    runner = f"{platform.python_implementation()} {sys.version_info.major}.{sys.version_info.minor}"
    return environment_of(function, space.request(), options, runner)


def outside_any_compiler(call: Callable[..., Any]) -> Callable[..., Any]:
    """So that torch.compile traces neither a tuning nor Triton's interpreter."""
    return sys.modules["torch"].compiler.disable(call) if "torch._dynamo" in sys.modules else call


def _prepare(settings: Settings, call: Call) -> contextlib.nullcontext[Callable[[], Any]]:
    return contextlib.nullcontext(lambda: call.function(*call.args, **call.kwargs, **settings))


class TunedFunction:
    best_config: Settings | None = None
    """That of the last call."""

    def __init__(
        self,
        function: Callable[..., Any],
        configs: Sequence[Settings] | None,
        space: Mapping[str, Iterable[Any]] | None,
        restrictions: Sequence[Restriction],
        key: list[str],
        options: Options,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, options
        self._space = space_of(configs, space, restrictions)
        self._places = _places(function, key)
        self._choices = Choices()
        self._known: dict[tuple[Any, ...], Settings] = {}
        # The trials of a caller have a copy of this object, in which `_function` is a copy too.
        self._environment = functools.cache(
            functools.partial(_environment_of, function, self._space, options)
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        count = len(args)
        facts: tuple[Any, ...] = ()
        for position, name, default in self._places:
            value = args[position] if position < count else kwargs.get(name, default)
            facts += (value if type(value) is int else facts_of(value),)
        settings = self._known.get(facts)
        if settings is None:
            settings = outside_any_compiler(self._choose)(facts, args, kwargs)
        self.best_config = settings
        function = self._function  # Merging keywords costs as much as a call.
        return function(*args, **kwargs, **settings) if kwargs else function(*args, **settings)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return str(self.__dict__["__qualname__"])

    def _subject(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Subject:
        key = [
            words.key_word(name, args[position] if position < len(args) else kwargs.get(name, default))
            for position, name, default in self._places
        ]
        tensors = tensors_in((args, kwargs))
        machine = machine_of([*args, *kwargs.values(), *tensors])
        if type(machine) is Cpu and uses_a_gpu() and not tensors:
            with contextlib.suppress(Unsafe):  # Its trials say so.
                reach = Reach([self._function, None], ())
                machine = machine_of([*reach.data, *(node.value for node in reach.wholes)])
        reference = self._options.reference
        return Subject(
            " ".join([words.name_of(source.plain_function(self._function)), *key]),
            self._environment(),
            self._space,
            self._options,
            Call(args, kwargs, self._function, reference),
            machine,
            _prepare,
            reference and (lambda call: call.reference(*call.args, **call.kwargs)),
            can_try=machine.can_try(),
        )

    def _choose(self, facts: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Settings:
        settings: Settings
        if isinstance(self._space, Listed) and len(self._space.by_name) == 1 and not self._options.reference:
            (settings,) = self._space.by_name.values()
        else:
            choice = self._choices.choose(self._subject(args, kwargs))
            settings = self._space.find(choice.name)
            if choice.due < math.inf:
                return settings
        if len(self._known) >= MOST_CALLS:
            self._known.clear()
        self._known[facts] = settings
        return settings
