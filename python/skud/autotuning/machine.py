"""The device that a function runs on: its name, its clock and its generators of random numbers."""

import contextlib
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from skud import _library
from skud._library import Json
from skud.autotuning.tensors import tensors_in

Launches = Callable[[], contextlib.AbstractContextManager[Callable[[], Any]]]
"""Each call makes one run ready. Only what it then gives is timed."""


class Cpu:
    _SAMPLE_S = 1e-3
    _MOST_RUNS = 32

    def request(self) -> Json:
        return {"threads": _library.cpu_threads()}

    def can_try(self) -> bool:
        return True

    def finish(self, result: Any = None) -> None:
        """Waits for its work. It raises if the device is lost."""
        if hasattr(result, "block_until_ready"):
            result.block_until_ready()
        elif uses_a_gpu() and type(machine := machine_of(tensors_in(result))) is not Cpu:
            machine.finish()

    def sample_us(self, launches: Launches) -> float:
        times: list[float] = []
        while sum(times) < self._SAMPLE_S and len(times) < self._MOST_RUNS:
            with launches() as launch:
                self.finish()
                start = time.perf_counter()
                self.finish(launch())
                times.append(time.perf_counter() - start)
        return 1e6 * statistics.median(times)

    def generators(self) -> Iterator[tuple[Callable[[], Any], Callable[[Any], Any]]]:
        yield random.getstate, random.setstate
        if numpy := sys.modules.get("numpy"):
            yield numpy.random.get_state, numpy.random.set_state
        if torch := sys.modules.get("torch"):
            yield torch.get_rng_state, torch.set_rng_state

    def random_state(self) -> Callable[[], None]:
        """Gives what puts the global generators back as they are now."""
        states = [(put, get()) for get, put in self.generators()]

        def restore() -> None:
            for put, state in states:
                put(state)

        return restore


class CupyGpu(Cpu):
    def __init__(self, device: Any) -> None:
        self._device, self._cuda = device, sys.modules["cupy"].cuda

    def request(self) -> Json:
        facts = self._cuda.runtime.getDeviceProperties(self._device.id)
        model = f"{facts['name'].decode()} ({facts['multiProcessorCount']} SMs)"
        return {"gpu_model": model, "compute_capability": 10 * facts["major"] + facts["minor"]}

    def can_try(self) -> bool:
        return not self._cuda.get_current_stream().is_capturing()

    def finish(self, result: Any = None) -> None:
        self._device.synchronize()


class TorchGpu(Cpu):
    # Writing this much empties the cache, and keeps the GPU busy while Python queues the launch.
    _FLUSH_BYTES = 256 << 20
    _RUNS = 8

    def __init__(self, index: int) -> None:
        self._index, self._torch = index, sys.modules["torch"]
        self._flush: Any = None

    def request(self) -> Json:
        facts = self._torch.cuda.get_device_properties(self._index)
        model = f"{facts.name} ({facts.multi_processor_count} SMs)"
        return {"gpu_model": model, "compute_capability": 10 * facts.major + facts.minor}

    def can_try(self) -> bool:
        return not self._torch.cuda.is_current_stream_capturing()

    def finish(self, result: Any = None) -> None:
        self._torch.cuda.synchronize(self._index)

    def sample_us(self, launches: Launches) -> float:
        torch, pairs = self._torch, []
        stream = torch.cuda.current_stream(self._index)
        if self._flush is None:
            self._flush = torch.empty(self._FLUSH_BYTES, dtype=torch.uint8, device=f"cuda:{self._index}")
        for _ in range(self._RUNS):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            with launches() as launch:
                self._flush.zero_()
                start.record(stream)
                launch()
                end.record(stream)
            pairs.append((start, end))
        self.finish()
        times = sorted(start.elapsed_time(end) for start, end in pairs)
        return 1e3 * statistics.fmean(times[self._RUNS // 4 : -self._RUNS // 4])

    def generators(self) -> Iterator[tuple[Callable[[], Any], Callable[[Any], Any]]]:
        yield from super().generators()
        generator = self._torch.cuda.default_generators[self._index]
        yield generator.get_state, generator.set_state


def uses_a_gpu() -> bool:
    torch = sys.modules.get("torch")
    return "cupy" in sys.modules or (torch is not None and torch.cuda.is_initialized())


def machine_of(values: Iterable[Any]) -> Cpu:
    for value in values:
        if getattr(value, "is_cuda", None) is True:
            return TorchGpu(value.device.index)
        if type(value).__module__.partition(".")[0] == "cupy" and hasattr(value, "device"):
            return CupyGpu(value.device)
    return Cpu()
