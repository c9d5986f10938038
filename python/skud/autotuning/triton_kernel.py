"""`skud.autotune` over a Triton kernel: Triton's own `Autotuner`, with another way of choosing."""

import contextlib
import copy
import functools
import inspect
import math
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner, Config

from skud import _daemon
from skud._errors import BadProblem, Error
from skud._library import Json
from skud._native import launch_facts
from skud.autotuning import source, words
from skud.autotuning.conversation import Choice, Choices
from skud.autotuning.function import MOST_CALLS, environment_of, outside_any_compiler
from skud.autotuning.machine import Cpu, TorchGpu
from skud.autotuning.space import MOST_LISTED, Listed, Restriction, Settings, legal, points_of, values_of
from skud.autotuning.subject import Call, Options, Subject
from skud.autotuning.words import facts_of

_LAUNCH_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")


def _settings_of(config: Config) -> Settings:
    return dict(config.all_kwargs())


def _config_of(settings: Any) -> Config:
    if not isinstance(settings, Mapping):
        return settings
    own = {name: value for name, value in settings.items() if name not in _LAUNCH_OPTIONS}
    return Config(own, **{name: settings[name] for name in settings if name not in own})


def _compiler() -> str:
    if triton.knobs.runtime.interpret:
        return f"Triton {triton.__version__} interpreted"
    from triton.compiler.compiler import make_backend

    # The backend's hash has the version of its assembler.
    backend = make_backend(triton.runtime.driver.active.get_current_target())
    return f"Triton {triton.__version__}, assembler {words.digest(backend.hash())[:8]}"


class _Tuner:
    """What skud keeps for one Autotuner."""

    def __init__(self, kernel: Autotuner, options: Options) -> None:
        self._kernel, self._options = kernel, options
        names = list(kernel.arg_names)
        self.places = [(names.index(name), name) for name in kernel.keys if name in names]
        self.known: dict[tuple[Any, ...], tuple[Config, Settings]] = {}
        self.is_interpreted = triton.knobs.runtime.interpret
        self._choices = Choices()
        self._name = words.name_of(source.plain_function(kernel.base_fn))

    @functools.cached_property
    def _all(self) -> Listed:
        return Listed.of(vars(self._kernel)["configs"], _settings_of)

    @functools.cached_property
    def _environment(self) -> Json:
        return environment_of(self._kernel.base_fn, self._all.request(), self._options, _compiler())

    @contextlib.contextmanager
    def _prepare(self, config: Config, call: Call) -> Iterator[Callable[[], None]]:
        """Trials run on copies, so `restore_value` has nothing to do."""
        kernel, args, kwargs = self._kernel, call.args, call.kwargs
        settings = _settings_of(config)
        named = dict(zip(kernel.arg_names, args, strict=False)) | kwargs | settings

        def launch() -> None:
            if config.pre_hook:
                config.pre_hook(named)
            kernel.fn.run(*args, **kwargs, **settings)

        if kernel.user_defined_pre_hook:
            kernel.pre_hook(named)
        else:
            kernel.pre_hook(named, reset_only=True)
        failure = None
        try:
            yield launch
        except Exception as error:
            failure = error
            raise
        finally:
            if kernel.user_defined_post_hook:
                kernel.post_hook(named, exception=failure)

    def _run_reference(self, call: Call) -> Any:
        """It gets the kernel's arguments, but of the keywords only those that it names."""
        reference, args, kwargs = call.reference, call.args, call.kwargs
        wanted = inspect.signature(reference).parameters
        takes_any = any(one.kind == one.VAR_KEYWORD for one in wanted.values())
        named = dict(zip(self._kernel.arg_names, args, strict=False)) | kwargs
        for name in self._kernel.reset_to_zero:
            if named.get(name) is not None:
                named[name].zero_()
        given = {name for name in kwargs if name in wanted or (takes_any and name in self._kernel.arg_names)}
        return reference(*args, **{name: kwargs[name] for name in given})

    def _subject(self, legal: Listed, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Subject:
        kernel = self._kernel
        named = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        problem = [self._name]
        for name in (name for name in kernel.arg_names if name in named):
            if name in kernel.keys:
                problem.append(words.key_word(name, named[name]))
            elif hasattr(named[name], "dtype"):
                problem.append(f"{name}={words.element_of(named[name])}")
        if legal.by_name.keys() != self._all.by_name.keys():  # Pruning may depend on more than the key.
            problem.append(f"pruned={zlib.crc32(repr(sorted(legal.by_name)).encode()) | 1 << 32}")
        machine = (
            Cpu() if self.is_interpreted else TorchGpu(triton.runtime.driver.active.get_current_device())
        )

        def benchmark(run: Callable[[], Any]) -> float:
            times_ms = kernel.do_bench(run, quantiles=(0.5, 0.2, 0.8))
            return 1e3 * float(times_ms[0] if isinstance(times_ms, Sequence) else times_ms)

        is_own = getattr(kernel._do_bench, "__module__", Autotuner.__module__) != Autotuner.__module__
        return Subject(
            " ".join(problem),
            self._environment,
            legal,
            self._options,
            Call(args, kwargs, reference=self._options.reference),
            machine,
            self._prepare,
            self._run_reference if self._options.reference else None,
            takes_pointers=True,
            can_try=machine.can_try() and not kwargs.get("warmup"),
            benchmark=benchmark if is_own or (kernel.use_cuda_graph and not self.is_interpreted) else None,
        )

    def _pruned(self, named: Settings, kwargs: dict[str, Any]) -> Listed:
        own = copy.copy(self._kernel)  # Another thread may be pruning too.
        own.nargs = named
        pruned = own.prune_configs(kwargs)
        for config in pruned:
            if conflicts := kwargs.keys() & config.kwargs.keys():
                raise ValueError(f"Conflicting meta-parameters: {', '.join(conflicts)} are tuned")
        return Listed.of(pruned, _settings_of)

    def _report(self, key: tuple[Any, ...], legal: Listed, choice: Choice, seconds: float) -> None:
        """As Triton does after it has tuned."""
        kernel = self._kernel
        kernel.bench_time = seconds
        kernel.configs_timings = {
            legal.find(name): [time_us / 1e3] * 3
            for name, time_us in choice.times_us.items()
            if name in legal.by_name
        }
        if triton.knobs.autotuning.print and choice.is_tuned_here:
            print(f"skud tuned {self._name} for {key} in {seconds:.2f}s; it chose {kernel.cache[key]};")
        if listener := getattr(triton.knobs.autotuning, "listener", None):
            jitted = kernel.fn
            while not inspect.isfunction(jitted.fn):
                jitted = jitted.fn
            listener(
                fn=jitted,
                key=key,
                best_config=kernel.cache[key],
                configs_timings=kernel.configs_timings,
                duration=seconds if choice.is_tuned_here else None,
                cache_hit=not choice.is_tuned_here,
            )

    def choose(
        self, facts: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Config, Settings]:
        kernel = self._kernel
        positional = dict(zip(kernel.arg_names, args, strict=False))
        named = {name: value for name, value in (positional | kwargs).items() if name in kernel.arg_names}
        # Triton's own key, under which a library may have put a configuration.
        values = (named[name] for name in kernel.keys if name in named)
        key = (
            *(facts_of(one) if words.is_tensor(one) or isinstance(one, list) else one for one in values),
            *(str(one.dtype) for one in named.values() if hasattr(one, "dtype")),
        )
        is_checked = self._options.reference is not None
        if len(kernel.configs) == 1 and not is_checked:
            config = kernel.configs[0]
        elif (config := kernel.cache.get(key)) is None:
            legal = self._pruned(positional, kwargs)
            if len(legal.by_name) == 1 and not is_checked:
                (config,) = legal.by_name.values()
                kernel.cache[key] = config
            else:
                start = time.monotonic()
                choice = self._choices.choose(self._subject(legal, args, kwargs))
                config = legal.find(choice.name)
                if choice.due < math.inf:
                    return config, _settings_of(config)
                kernel.cache[key] = config
                kernel.pre_hook(positional | kwargs | _settings_of(config), reset_only=True)
                self._report(key, legal, choice, time.monotonic() - start)
        if len(self.known) >= MOST_CALLS:
            self.known.clear()
        entry = self.known[facts] = config, _settings_of(config)
        return entry

    def never_rejected(self) -> list[Config]:
        """Those that no race of any key has found wrong, and that have ended no process; or else all."""
        configs = vars(self._kernel)["configs"]
        rejected = set()
        with contextlib.suppress(Error):
            for page in _daemon.stream("List", {"filter": {"op": self._name}, "with_races": True}, 5):
                for plan, race in zip(page["plans"], page["races"], strict=True):
                    if plan["environment"]["kernels"] == self._environment["kernels"]:
                        rejected |= {
                            trial["variant"].partition("/")[2]
                            for trial in race["trials"]
                            if trial["outcome"] in ("OUTCOME_WRONG", "OUTCOME_FAULTED", "OUTCOME_HUNG")
                        }
        return [config for name, config in self._all.by_name.items() if name not in rejected] or configs


def _tuner_of(kernel: Autotuner) -> _Tuner:
    tuner: _Tuner = vars(kernel).get("_skud") or vars(kernel).setdefault("_skud", _Tuner(kernel, Options()))
    return tuner


def _run(self: Autotuner, *args: Any, **kwargs: Any) -> Any:
    tuner = self.__dict__.get("_skud") or _tuner_of(self)
    facts = launch_facts(args, kwargs, tuner.places, facts_of)
    config, settings = tuner.known.get(facts) or outside_any_compiler(tuner.choose)(facts, args, kwargs)
    self.best_config = config
    if config.pre_hook is not None:
        config.pre_hook(dict(zip(self.arg_names, args, strict=False)) | kwargs | settings)
    launch = outside_any_compiler(self.fn.run) if tuner.is_interpreted else self.fn.run
    return launch(*args, **kwargs, **settings)


def _get_configs(self: Autotuner) -> Any:
    """torch.compile reads them, and has Inductor tune among them with no checks."""
    guards = sys.modules.get("torch._guards")
    if guards is None or guards.TracingContext.try_get() is None or len(vars(self)["configs"]) < 2:
        return vars(self)["configs"]
    return _tuner_of(self).never_rejected()


def _set_configs(self: Autotuner, configs: Any) -> None:
    vars(self)["configs"] = configs
    if tuner := vars(self).get("_skud"):
        vars(self)["_skud"] = _Tuner(self, tuner._options)


class TunedKernel(Autotuner):
    run = _run
    configs = property(_get_configs, _set_configs)


def patch() -> None:
    """In the class itself, so that it holds for subclasses, and for names that were imported earlier."""
    Autotuner.run = TunedKernel.run
    Autotuner.configs = TunedKernel.configs


def tuned_kernel(
    function: Any,
    configs: Sequence[Any] | None,
    space: Mapping[str, Iterable[Any]] | None,
    restrictions: Sequence[Restriction],
    key: list[str],
    options: Options,
    triton_args: tuple[Any, ...],
    triton_options: dict[str, Any],
) -> TunedKernel:
    if space is not None:
        values = values_of(space)
        if math.prod(map(len, values.values())) > 64 * MOST_LISTED:
            raise BadProblem(f"a Triton kernel's space has up to {64 * MOST_LISTED} choices")
        configs = list(points_of(values))
    allowed = legal(map(_config_of, configs or ()), restrictions, _settings_of)
    if configs and not allowed:
        raise BadProblem("no configuration meets the restrictions")
    stated = inspect.signature(triton.autotune).bind(allowed, key, *triton_args, **triton_options)
    stated.apply_defaults()
    kernel = TunedKernel(function, function.arg_names, **stated.arguments)
    kernel._skud = _Tuner(kernel, options)
    return kernel
