"""The caller's totals, counts and lists see one call of a tuned function. Its setups and logs are kept."""

import argparse
import array
import collections
import contextlib
import contextvars
import dataclasses
import functools
import gc
import pickle
import threading
import time
import types

import numpy as np
import pytest
from test_autotune import daemon, pause_unless  # noqa: F401
from test_autotune_reach import WAYS, beside_a_thread, step_of

import skud

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

STEP = 0
LOSS = 0.0


@dataclasses.dataclass
class Meter:
    loss: float = 0.0
    steps: int = 0


def global_total():
    global LOSS
    LOSS = 0.0

    def add(value):
        global LOSS
        LOSS += value

    return add, lambda: LOSS


def closed_total():
    total = 0

    def add(value):
        nonlocal total
        total += int(value)

    return add, lambda: total


def keyed_total(totals):
    def add(value):
        totals["loss"] += value

    return add, lambda: totals["loss"]


def attribute_total(meter):
    def add(value):
        meter.loss += value

    return add, lambda: meter.loss


def new_attribute():
    meter = types.SimpleNamespace()
    return lambda value: setattr(meter, "loss", getattr(meter, "loss", 0) + value), lambda: meter.loss


def history(values):
    return lambda value: values.append(value), lambda: sum(values)


def seen_values():
    seen = set()
    return lambda value: seen.add(value), lambda: sum(seen)


def class_method_total():
    totals = {"loss": 0.0}

    class Meter:
        def add(self, value):
            totals["loss"] += value

    return lambda value: Meter().add(value), lambda: totals["loss"]


class Record(dict):
    def __init__(self, **values):
        super().__init__(values)
        self.__dict__ = self


class History(list):
    def __init__(self):
        self.total = 0.0

    def append(self, value):
        self.total += value


class Handle:
    freed = 0

    def __new__(cls):
        return super().__new__(cls)

    def __init__(self):
        self.loss = 0.0

    def __del__(self):
        Handle.freed += 1


def test_no_copy_of_an_object_is_finalised():
    gc.collect()
    named, given, freed = Handle(), Handle(), Handle.freed

    @skud.autotune(space=WAYS)
    def adding(handles, way):
        named.loss += 1
        handles[0].loss += step_of(way)
        return named

    with pytest.warns(RuntimeWarning, match="differ only in loss"):
        adding([given])
    gc.collect()
    assert named.loss == given.loss == 1 and Handle.freed == freed and adding.best_config == {"way": "fast"}


def test_the_copy_of_a_cached_object_that_is_never_finalised_keeps_no_tensor():
    def copies():
        gc.collect()
        return [one for one in gc.get_objects() if type(one) is Handle and hasattr(one, "table")]

    @functools.cache
    def handle_of(way):
        handle = Handle()
        handle.table = np.zeros(4)
        return handle

    skud.autotune(space=WAYS)(lambda way: handle_of(way).table.sum() + step_of(way))()
    assert len(copies()) == len(WAYS["way"])


TOTALS = {
    "record": lambda: attribute_total(Record(loss=0.0)),
    "subclass": lambda: ((values := History()).append, lambda: values.total),
    "handle": lambda: attribute_total(Handle()),
    "method": class_method_total,
    "bound": lambda: ((values := []).append, lambda: sum(values)),
    "namespace": lambda: attribute_total(argparse.Namespace(loss=0.0)),
    "global": global_total,
    "closure": closed_total,
    "dict": lambda: keyed_total({"loss": 0.0}),
    "defaultdict": lambda: keyed_total(collections.defaultdict(float)),
    "counter": lambda: keyed_total(collections.Counter()),
    "attribute": new_attribute,
    "list": lambda: history([]),
    "deque": lambda: history(collections.deque([0.0], maxlen=3)),
}


@pytest.mark.parametrize("is_alone", [True, False])
@pytest.mark.parametrize("kind", TOTALS)
def test_a_total_of_plain_numbers_sees_one_right_call(kind, is_alone):
    add, read = TOTALS[kind]()

    @skud.autotune(space=WAYS, key=["case"])
    def accumulating(case, x, way):
        add(float(x.sum()) * step_of(way))

    with contextlib.nullcontext() if is_alone else beside_a_thread(lambda: None):
        accumulating(f"{kind}{is_alone}", np.full(4, 2.0))
    assert read() == 8 and accumulating.best_config == {"way": "fast"}


def test_sets_buffers_flags_and_a_class_see_one_call():
    class Meter:
        loss = 0.0

    (see, seen), values, state = seen_values(), array.array("d"), {"highest": 0.0, "overflowed": False}

    @skud.autotune(space=WAYS)
    def metered(x, way):
        result = x.max() * step_of(way)
        see(float(result))
        values.append(result)
        Meter.loss += float(result)
        state.update(highest=max(state["highest"], result), overflowed=state["overflowed"] or result > 3)
        return result

    assert metered(np.full(4, 2.0)) == seen() == sum(values) == Meter.loss == 2
    assert state == {"highest": 2, "overflowed": False} and metered.best_config == {"way": "fast"}


def test_counts_that_follow_the_data_see_one_call():
    histogram, hits, meter, correct, found = collections.Counter(), [], Meter(), 0, 0

    @skud.autotune(space=WAYS)
    def scoring(x, way):
        nonlocal correct, found
        best = int(x.argmax())
        histogram[best] += 1
        correct += int(best == 2)
        if best:
            found += 1
        hits.append(int(best == 2))
        meter.steps += 1
        meter.loss += 0.5
        scoring.total += 0.5

    scoring.total = 0.0
    scoring(np.arange(3.0))
    assert (histogram, hits, meter, correct, found, scoring.total) == ({2: 1}, [1], Meter(0.5, 1), 1, 1, 0.5)


def test_a_total_that_looks_like_a_setting_at_first_sees_one_call():
    totals = {"items": 0}

    @skud.autotune(space={"block": [64, 32]})
    def counting(x, block):
        totals["items"] += x.size

    counting(np.ones(64))
    assert totals == {"items": 64}


def test_plain_counts_see_one_call_and_the_result_may_depend_on_one():
    calls, marks, local, context = [0], [], threading.local(), contextvars.ContextVar("count", default=0)
    local.count = 0

    @skud.autotune(space=WAYS)
    def stepping(way):
        global STEP
        STEP += 1
        calls[0] += 1
        local.count += 1
        context.set(context.get() + 1)
        marks.append(None)
        return STEP * step_of(way)

    assert [stepping(), stepping()] == [1, 2] and stepping.best_config == {"way": "fast"}
    assert calls[0] == len(marks) == local.count == context.get() == 2


def test_a_short_list_is_popped_once():
    todo, cursor, rows = [1.0, 2.0], 0, [3.0]

    @skud.autotune(space=WAYS)
    def popping(way):
        nonlocal cursor
        cursor += 1
        return todo.pop() * rows[cursor - 1] * step_of(way)

    assert popping() == 6 and todo == [1] and popping.best_config == {"way": "fast"}


def test_logs_of_configurations_show_every_trial():
    log, runs, seen, times = [], collections.Counter(), set(), {way: [] for way in WAYS["way"]}

    @skud.autotune(space=WAYS)
    def logging(way):
        log.append(f"trying {way}")
        runs[way] += 1
        seen.add(way)
        times[way].append(time.perf_counter())
        return step_of(way)

    assert logging() == 1 and logging.best_config == {"way": "fast"} and log[-1] == "trying fast"
    assert (
        runs
        == collections.Counter(line.split()[1] for line in log)
        == {way: len(times[way]) for way in times}
    )
    assert seen == set(WAYS["way"]) and runs["slow"] > 1


def test_data_is_no_log_for_equalling_a_setting_or_standing_beside_one():
    ones, sizes, history, memo = [], [], [], {}

    @skud.autotune(space={"block": [4, 8, 2], "unroll": [1]})
    def recording(x, block, unroll):
        pause_unless(block == 2)
        ones.append(1)
        sizes.append(len(x))
        history.append((block, float(x.sum())))
        return memo.setdefault(len(x), 7 if block == 4 else 9)

    assert recording(np.full(4, 0.5)) == 9
    assert (ones, sizes, history, memo) == ([1], [4], [(2, 2.0)], {4: 9})


def test_a_list_of_small_integers_is_judged_and_is_no_log():
    batches, log = [], []

    @skud.autotune(space={"block": [1, 2, 4], "unroll": [1, 2]})
    def ranking(x, block, unroll):
        pause_unless(block == 2 or (block, unroll) == (4, 2))
        batches.append(np.argsort(-x if block == 2 else x).tolist())
        log.append((block, time.perf_counter()))

    ranking(np.arange(6.0))
    assert batches == [list(range(6))] and ranking.best_config == {"block": 4, "unroll": 2}
    assert {block for block, _ in log} == {1, 2, 4}


@pytest.mark.parametrize("kind", [float, int])
def test_a_time_judges_no_configuration_and_the_total_beside_it_does(kind):
    spent = {"seconds": 0.0, "total": kind()}

    @skud.autotune(space={"way": ["off", "slow", "fast"]}, key=["case"])
    def timing(case, way):
        began = time.perf_counter()
        spent["total"] += kind(step_of(way))
        spent["seconds"] += round(time.perf_counter() - began, 3)  # Two quick runs agree on it.
        return 1

    with pytest.warns(RuntimeWarning, match="differ only in spent"):
        timing(kind.__name__)
    assert timing.best_config == {"way": "fast"} and spent["total"] == 1


def test_a_reference_judges_the_totals_that_it_adds_to():
    totals = {"loss": 0.0, "tiles": 0, "references": 0}

    def right():
        totals["loss"] += 1.0
        totals["references"] += 1
        return 1

    @skud.autotune(space={"way": ["off", "slow", "fast"]}, reference=right)
    def tiled(way):
        totals["loss"] += step_of(way)
        totals["tiles"] += len(way) + (way == "slow")
        return 1

    tiled()
    assert tiled.best_config == {"way": "fast"} and totals == {"loss": 1, "tiles": 4, "references": 0}


def test_what_another_thread_adds_to_the_same_total_is_kept():
    totals, lock, added = {"all": 0.0}, threading.Lock(), []

    class Load:
        level = 1.0

    def add(value):
        with lock:
            totals["all"] += value

    def load():
        added.append(add(0.5))
        Load.level += 0.5

    @skud.autotune(space=WAYS)
    def clashing(way):
        add(100.0 * step_of(way) * (Load.level > 0))

    with beside_a_thread(load):
        clashing()
    assert added and totals["all"] == 100 + len(added) / 2 == 99 + Load.level
    assert clashing.best_config == {"way": "fast"}


def test_a_variable_of_a_class_that_other_threads_may_update_is_not_tried():
    class Meter:
        steps = 0

        @skud.autotune(space=WAYS)
        def step(self, way):
            type(self).steps += 1

    with beside_a_thread(lambda: None), pytest.warns(RuntimeWarning, match="it may update steps"):
        Meter().step()
    assert Meter.steps == 1


def test_an_interrupted_trial_leaves_no_change():
    class Meter:
        steps, values = 0, []

        @skud.autotune(space=WAYS)
        def step(self, way):
            Meter.steps += 1
            self.values.append(0.5)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Meter().step()
    assert (Meter.steps, vars(Meter)["values"]) == (0, [])


def test_kernels_are_built_once_and_none_is_left_bound_to_a_copy():
    total, kernels, bound, built = np.zeros(4), {}, {}, []

    @skud.autotune(space=WAYS)
    def building(way):
        if way not in kernels:
            built.append(way)
            kernels[way] = functools.partial(step_of, way)
        return kernels[way]()

    @skud.autotune(space=WAYS)
    def binding(way):
        bound.setdefault(way, total.__iadd__)(step_of(way))

    building()
    binding()
    assert sorted(built) == sorted(kernels) == sorted(WAYS["way"]) and building.best_config == {"way": "fast"}
    assert total.tolist() == [1] * 4


def test_a_total_that_is_made_on_demand_sees_one_call_and_a_table_is_no_obstacle():
    totals, tables = {}, {}

    @skud.autotune(space=WAYS)
    def summing(way):
        totals.setdefault("all", np.zeros(4))[:] += 1
        if way == "fast":
            tables.setdefault("twiddles", np.ones(4))
        return step_of(way)

    assert summing() == 1 and totals["all"].tolist() == [1] * 4 and summing.best_config == {"way": "fast"}


def test_what_is_made_on_demand_and_then_changed_sees_one_call():
    made = {}

    def counter():
        count = 0

        def add(step):
            nonlocal count
            count += step
            return count

        return add

    @skud.autotune(space=WAYS)
    def lazy(way):
        made.setdefault("count", counter())(1)
        made.setdefault("stats", {"kernel": abs, "hits": 0})["hits"] += 1
        next(made.setdefault("tickets", iter(range(10**6))))
        return step_of(way)

    assert lazy() == made["count"](0) == made["stats"]["hits"] == next(made["tickets"]) == 1
    assert lazy.best_config == {"way": "fast"}


def test_a_list_behind_a_librarys_wrapper_sees_one_right_call():
    values = []
    each = np.vectorize(lambda value: values.append(float(value)), otypes=[object])
    tuned = skud.autotune(space=WAYS)(lambda way: [None, each([step_of(way)])][0])
    tuned()
    assert values == [1] and tuned.best_config == {"way": "fast"}


@pytest.mark.parametrize("first", ["slow", "raises"])
@pytest.mark.parametrize("is_used", [True, False])
def test_a_setup_that_goes_with_a_number_is_not_parted_from_it(first, is_used):
    kernel, scale = None, 0

    @skud.autotune(space={"way": list(dict.fromkeys([first, *WAYS["way"]]))}, key=["case"])
    def lazy(case, way):
        nonlocal kernel, scale
        if kernel is None:
            kernel, scale = abs, 3
        assert way != "raises"
        return kernel((scale if is_used else 3) * step_of(way))

    assert lazy(is_used) == scale == 3 and lazy.best_config == {"way": "fast"}


@pytest.mark.parametrize("guard", ["flag", "cache"])
def test_a_library_is_not_set_up_twice(guard, tmp_path):
    is_ready, scale = False, None

    def set_up():
        nonlocal is_ready, scale
        if not is_ready:
            (tmp_path / "once").mkdir()
            is_ready, scale = True, 3

    guarded = functools.cache(set_up) if guard == "cache" else set_up

    @skud.autotune(space=WAYS, key=["case"])
    def using(case, way):
        guarded()
        return scale * step_of(way)

    assert using(guard) == 3 and using.best_config == {"way": "fast"}


def test_a_pool_of_processes_can_be_given_a_helper():
    log = []

    @skud.autotune(space=WAYS)
    def mapping(way):
        log.append(way)
        return pickle.loads(pickle.dumps(step_of))(way)

    assert mapping() == 1 and mapping.best_config == {"way": "fast"}
