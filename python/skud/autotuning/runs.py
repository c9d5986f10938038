"""Runs of one call's configurations, which leave all that is the caller's as it was."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from skud.autotuning import agreement, wholes
from skud.autotuning.agreement import Written
from skud.autotuning.block import Block
from skud.autotuning.copies import Copies
from skud.autotuning.logs import Place
from skud.autotuning.reach import Route
from skud.autotuning.subject import Call, Subject, Unsafe
from skud.autotuning.tensors import snapshot
from skud.autotuning.variables import Total, Variables
from skud.autotuning.watch import Watch

REFERENCE = ""
"""In place of a configuration's name."""


class RunFailed(Exception):
    """Its cause is the function's own exception."""


@dataclass(frozen=True)
class Result:
    returned: Any
    arguments: Any
    blocks: dict[Block, Written]
    totals: dict[Place, Total]


class Runs:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._machine = subject, subject.machine
        self.restore_randomness = self._machine.random_state()
        self.written: set[Block] = set()
        self._changes_wholes = False
        self.copies = Copies(subject.call, subject.takes_pointers)
        try:
            self.copies.call()
            self._watch = Watch(self.copies)
            self.variables = Variables(self.copies.reach, self.copies.clones, self.copies.has_rivals)
        except BaseException:
            self.copies.clones.close()
            raise
        self.copies.clones.around_filling = self._accepting
        self._misses = self._count_misses()
        self.empty_caches = [one for one in self.copies.reach.caches if not one.cache_info().currsize]

    def _count_misses(self) -> int:
        return sum(one.cache_info().misses for one in self.copies.reach.caches)

    def has_filled_a_cache(self) -> bool:
        return self._count_misses() != self._misses

    @contextlib.contextmanager
    def _accepting(self) -> Iterator[None]:
        with self._watch.accepting(), self.variables.accepting():
            yield

    @contextlib.contextmanager
    def _prepare(self, name: str, call: Call) -> Iterator[Callable[[], Any]]:
        """The context variables that a launch sets are its own."""
        subject = self._subject
        if name == REFERENCE and subject.reference:
            yield functools.partial(contextvars.copy_context().run, subject.reference, call)
        else:
            with subject.prepare(subject.space.find(name), call) as launch:
                yield functools.partial(contextvars.copy_context().run, launch)

    @contextlib.contextmanager
    def _isolated(self, name: str, totals: dict[Place, Total] | None = None) -> Iterator[None]:
        settings = name and self._subject.space.find(name)
        values = list(settings.values()) if isinstance(settings, dict) else []
        try:
            with self._watch.verified(), self.variables.restored(name, values, totals):
                try:
                    with self.copies.clones.running():
                        yield
                except Exception as error:
                    raise RunFailed from error
        except Unsafe:
            # A trial may have written a result that it was first to ask for.
            for cache in self.empty_caches:
                if self.copies.reach.is_reached(cache, Route.SHARED):
                    cache.cache_clear()
            raise

    def once(self, name: str) -> Result:
        copies, blocks, totals = self.copies, {}, dict[Place, Total]()
        for block in copies.blocks:
            block.reset()
        copies.clones.renew_wholes()
        copies.clones.renew_results()
        call = copies.call()
        self.restore_randomness()
        with self._isolated(name, totals), self._prepare(name, call) as launch:
            returned = launch()
            self._machine.finish(returned)
            for block in copies.blocks:
                start = block.start
                blocks[block] = Written(snapshot(block.now) if block.has_changed() else start, start)
            if self._subject.takes_pointers and returned is None and self._subject.reference:
                returned = copies.written()
            returned = snapshot(returned)
        self.written.update(block for block, one in blocks.items() if one.has_changed)
        for node in copies.reach.wholes:
            now, before = copies.clones.copy_of(node.value), copies.clones.wholes[id(node.value)]
            if not agreement.compare(now, before, 0, 0)[0]:
                totals[id(node.value), None] = Total(
                    node.name, snapshot(now), is_of_a_library=not wholes.is_data(now)
                )
                self._changes_wholes = True
        arguments = None if self._subject.takes_pointers else (call.args, call.kwargs)
        return Result(returned, arguments, blocks, totals)

    def time_us(self, name: str) -> float:
        clones = self.copies.clones
        has_streams = any(wholes.is_stream(node.value) for node in self.copies.reach.wholes)

        @contextlib.contextmanager
        def launches() -> Iterator[Callable[[], Any]]:
            for block in self.written:
                block.restore()
            self.variables.rewind()
            if has_streams:
                clones.renew_wholes()
            with self._prepare(name, self.copies.call()) as launch:
                yield launch

        def whole_run() -> None:
            with launches() as launch:
                launch()

        with self._isolated(name):
            if self.variables.setups.are_rebuilt or clones.has_copied_a_result or self._changes_wholes:
                whole_run()
            own = self._subject.benchmark
            return own(whole_run) if own else self._machine.sample_us(launches)

    def close(self) -> None:
        self.copies.clones.close()
        self.variables.publish()
