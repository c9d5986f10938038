"""The caller's data sees one call of a tuned function, however the function reaches it."""

import array
import collections
import contextlib
import ctypes
import dataclasses
import functools
import mmap
import queue
import sys
import threading
import time
import types

import numpy as np
import pytest
from test_autotune import daemon, outcomes_of, pause_unless  # noqa: F401

import skud

pytestmark = pytest.mark.filterwarnings("error:skud cannot tune")

WAYS = {"way": ["slow", "off", "fast"]}
TOTAL = np.zeros(4)
STEP = 0
LOSS = 0.0


def step_of(way):
    """The wrong way is as quick as the right one."""
    pause_unless(way != "slow")
    return 2 if way == "off" else 1


def at(address, count=4, element=ctypes.c_double):
    return np.ctypeslib.as_array((element * count).from_address(int(address)))


def add_to_total(step):
    TOTAL[:] += step


@dataclasses.dataclass(slots=True)
class Account:
    total: np.ndarray

    def add(self, step):
        self.total += step


@dataclasses.dataclass
class Meter:
    loss: float = 0.0
    steps: int = 0


def rebind_total(step):
    global TOTAL
    TOTAL = TOTAL + step


def through_a_module():
    module = types.ModuleType("ledger")
    module.total = TOTAL
    return lambda step: np.add(module.total, step, out=module.total)


def through_a_cycle():
    state = types.SimpleNamespace(parts={"all": [(TOTAL[:2], TOTAL[2:])]})
    state.parts["state"] = state
    return lambda step: [np.add(half, step, out=half) for half in state.parts["all"][0]]


ROUTES = {
    "global": lambda: add_to_total,
    "rebound": lambda: rebind_total,
    "module": through_a_module,
    "cycle": through_a_cycle,
    "method": lambda: Account(TOTAL).add,
    "partial": lambda: functools.partial(np.add, TOTAL, out=TOTAL),
    "default": lambda: lambda step, total=TOTAL: np.add(total, step, out=total),
    "address": lambda: functools.partial(lambda address, step: at(address).__iadd__(step), TOTAL.ctypes.data),
}


@pytest.mark.parametrize("as_argument", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_a_tensor_that_is_no_argument_sees_one_right_call(route, as_argument):
    TOTAL[:] = 0
    add = ROUTES[route]()

    def closing(case, way):
        add(step_of(way))

    def given(case, add, way):
        add(step_of(way))

    tuned = skud.autotune(space=WAYS, key=["case"])(given if as_argument else closing)
    tuned(route, *[add] * as_argument)
    assert TOTAL.tolist() == [1] * 4 and tuned.best_config == {"way": "fast"}


def test_a_reference_runs_on_copies_too_and_need_not_fill_scratch_memory():
    total, scratch = np.zeros(4), np.zeros(4)

    @skud.autotune(space={"way": ["off", "slow", "fast"]}, reference=lambda: total.__iadd__(1)[0])
    def staged(way):
        scratch[:] = len(way)
        return total.__iadd__(step_of(way))[0]

    assert staged() == 1 and total.tolist() == [1] * 4
    assert outcomes_of("staged") == dict(off="wrong", slow="timed", fast="timed")


def test_a_generator_of_its_own_is_drawn_from_once():
    generator = np.random.default_rng(3)
    tuned = skud.autotune(space=WAYS)(lambda way: generator.random() * step_of(way))
    assert [tuned(), tuned()] == np.random.default_rng(3).random(2).tolist()
    assert tuned.best_config == {"way": "fast"}


def test_another_threads_writes_are_not_lost():
    total, lock, stop, added = np.zeros(4), threading.Lock(), threading.Event(), []

    def add(step):
        with lock:
            total[:] += step

    def keep_adding():
        while not stop.wait(0.001):
            added.append(add(1))

    thread = threading.Thread(target=keep_adding)
    thread.start()
    try:
        skud.autotune(space={"step": [1, 1.0001, 1.0002]}, tolerance=1)(lambda step: add(int(step)))()
    finally:
        stop.set()
        thread.join()
    assert added and total.tolist() == [len(added) + 1] * 4


@pytest.mark.parametrize("count", [4, 1 << 23])  # malloc takes them from different places.
def test_tables_of_pointers_lead_to_copies(count):
    tensors = [np.zeros(count, "i1") for _ in range(2)]
    inner = [np.array([tensors[0].ctypes.data, 3, tensors[1].ctypes.data + 1, 2], "u8")]
    outer = np.array([inner[0].ctypes.data])
    outer.flags.writeable = False

    @skud.autotune(space=WAYS, key=["count"])
    def grouped(table, count, way):
        for address, length in at(table[0], 4, ctypes.c_int64).reshape(2, 2):
            at(address, length, ctypes.c_int8)[:] += step_of(way)

    grouped(outer, count)
    assert [one[:4].tolist() for one in tensors] == [[1, 1, 1, 0], [0, 1, 1, 0]]
    assert grouped.best_config == {"way": "fast"} and outer[0] == inner[0].ctypes.data


def test_an_address_as_an_argument_leads_to_a_copy_and_a_handle_stays():
    tensors, handle = [np.zeros(4)], object()

    @skud.autotune(space=WAYS)
    def bare(address, other, way):
        assert other == id(handle)
        at(address)[:] += step_of(way)

    bare(tensors[0].ctypes.data, id(handle))
    assert tensors[0].tolist() == [1] * 4 and bare.best_config == {"way": "fast"}


def test_indices_and_hashes_are_not_taken_for_pointers():
    near = np.zeros(100_000)
    hashes = np.random.default_rng(0).integers(1 << 62, size=1000)
    hashes[5] = near.ctypes.data
    for case, numbers in enumerate([hashes, np.arange(0, 1 << 31, 4099)]):
        want = int(numbers.sum())

        @skud.autotune(space=WAYS, key=["case"], reference=lambda case, numbers, want=str(want): int(want))
        def summed(case, numbers, way):
            return int(numbers.sum()) * step_of(way)

        assert summed(case, numbers) == want and summed.best_config == {"way": "fast"}


def test_a_table_that_leads_to_no_tensor_is_refused():
    memory = mmap.mmap(-1, 32)
    table = np.array([ctypes.addressof(ctypes.c_char.from_buffer(memory))])

    @skud.autotune(space=WAYS)
    def raw(table, way):
        at(table[0])[:] += 1

    with pytest.warns(RuntimeWarning, match="a table of pointers leads to memory that is no tensor's"):
        raw(table)
    raw(table)
    assert np.frombuffer(memory).tolist() == [2] * 4


def test_a_variable_that_the_result_depends_on_is_put_back_and_named():
    @skud.autotune(space=WAYS)
    def stepping(way):
        global STEP
        STEP += 1
        return STEP

    with pytest.warns(RuntimeWarning, match="it changes STEP"):
        assert [stepping(), stepping()] == [1, 2]


def test_a_tensor_of_a_module_that_the_function_imports_is_put_back_and_named(monkeypatch, tmp_path):
    (tmp_path / "savings.py").write_text("import numpy\ntotal = numpy.zeros(4)\n")
    monkeypatch.syspath_prepend(tmp_path)

    @skud.autotune(space=WAYS)
    def importing(way):
        import savings

        savings.total[:] += 1

    with pytest.warns(RuntimeWarning, match="it changes total"):
        importing()
    assert sys.modules.pop("savings").total.tolist() == [1] * 4


def test_a_total_that_is_made_on_demand_sees_one_call_and_a_cache_is_no_obstacle():
    totals, cache = {}, {}

    @skud.autotune(space=WAYS)
    def summing(way):
        totals.setdefault("all", np.zeros(4))[:] += 1

    @skud.autotune(space=WAYS)
    def caching(way):
        return cache.setdefault(way, np.ones(4)) * step_of(way)

    summing()
    assert totals["all"].tolist() == caching().tolist() == [1] * 4 and caching.best_config == {"way": "fast"}


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_tensor_of_a_class_is_named_and_put_back_unless_another_thread_may_have_written_it(is_alone):
    class Ledger:
        balance = np.zeros(4)

        @skud.autotune(space=WAYS)
        def credit(self, way):
            self.balance[:] += 1
            time.sleep(0.02)

    def keep_busy():
        while not is_alone and not stop.wait(0.001):
            pass
        waiting.set()
        stop.wait()

    stop, waiting = threading.Event(), threading.Event()
    with contextlib.ExitStack() as stack:
        thread = threading.Thread(target=keep_busy)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        if is_alone:
            waiting.wait()
            with pytest.warns(RuntimeWarning, match="it changes balance"):
                Ledger().credit()
            assert Ledger.balance.tolist() == [1] * 4
        else:
            with pytest.raises(skud.Error, match="it changes balance.*nothing was put back"):
                Ledger().credit()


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


def new_attribute():
    meter = types.SimpleNamespace()
    return lambda value: setattr(meter, "loss", getattr(meter, "loss", 0) + value), lambda: meter.loss


def history(values):
    return lambda value: values.append(value), lambda: sum(values)


def seen_values():
    seen = set()
    return lambda value: seen.add(value), lambda: sum(seen)


TOTALS = {
    "global": global_total,
    "closure": closed_total,
    "dict": lambda: keyed_total({"loss": 0.0}),
    "defaultdict": lambda: keyed_total(collections.defaultdict(float)),
    "counter": lambda: keyed_total(collections.Counter()),
    "attribute": new_attribute,
    "list": lambda: history([]),
    "deque": lambda: history(collections.deque([0.0], maxlen=3)),
}


@contextlib.contextmanager
def beside_a_thread(work):
    def repeat():
        while not stop.wait(0.001):
            work()

    stop, thread = threading.Event(), threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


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


def test_a_count_a_log_and_a_cache_of_kernels_show_trials_and_a_time_judges_none():
    calls, log, kernels, built, spent = [0], [], {}, [], {"seconds": 0.0, "tiles": 0}
    marks = []

    @skud.autotune(space=WAYS)
    def logging(way):
        began = time.perf_counter()
        calls[0] += 1
        marks.append(None)
        log.append(f"trying {way}")
        if way not in kernels:
            built.append(way)
            kernels[way] = functools.partial(step_of, way)
        result = kernels[way]()
        spent.update(seconds=spent["seconds"] + time.perf_counter() - began, tiles=spent["tiles"] + len(way))
        return result

    assert logging() == 1 and logging.best_config == {"way": "fast"}
    assert (
        calls[0] == len(marks) == len(log) > 4
        and sorted(built) == sorted(WAYS["way"])
        and spent["tiles"] == 4
    )


def test_a_time_that_two_runs_agree_on_judges_none():
    clock, spent = types.SimpleNamespace(monotonic=len), {"seconds": 0.0}

    @skud.autotune(space={"way": ["slow", "slower", "quick"]})
    def timing(way):
        pause_unless(way == "quick")
        spent["seconds"] += clock.monotonic(way) / 8
        return 1

    timing()
    assert timing.best_config == {"way": "quick"} and spent == {"seconds": 5 / 8}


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


def test_what_another_thread_adds_to_a_total_is_kept():
    totals, added = {"ours": 0.0, "theirs": 0.0}, []

    class Load:
        level = 1.0

    def add():
        totals["theirs"] += 0.5
        Load.level += 0.5
        added.append(0.5)

    @skud.autotune(space=WAYS)
    def reading(way):
        return step_of(way) * len(totals) * (Load.level > 0)

    @skud.autotune(space=WAYS)
    def writing(way):
        totals["ours"] += 2.5 * step_of(way)

    @skud.autotune(space=WAYS)
    def clashing(way):
        totals["theirs"] += 2.0
        time.sleep(0.05)

    with beside_a_thread(add):
        assert reading() == 2
        writing()
    assert totals == {"ours": 2.5, "theirs": sum(added)} and writing.best_config == {"way": "fast"}
    with beside_a_thread(add), pytest.raises(skud.Error, match="it changes totals.*nothing was put back"):
        clashing()


def test_a_tensor_that_only_a_cache_holds_sees_one_call():
    @functools.lru_cache(4)
    def buffer_of(count):
        return np.zeros(count)

    @skud.autotune(space=WAYS)
    def cached(way):
        buffer_of(4)[:] += step_of(way)
        return buffer_of(4).sum()

    assert cached() == 4 and buffer_of(4).tolist() == [1] * 4 and cached.best_config == {"way": "fast"}


def test_an_argument_that_holds_a_lock_sees_one_call():
    class Meter:
        def __init__(self):
            self.lock, self.loss, self.values = threading.Lock(), 0.0, np.zeros(4)

        @skud.autotune(space=WAYS)
        def add(self, value, way):
            with self.lock:
                self.loss += value * step_of(way)
                self.values += step_of(way)

    meter = Meter()
    meter.add(2.5)
    assert meter.loss == 2.5 and meter.values.tolist() == [1] * 4 and Meter.add.best_config == {"way": "fast"}


def test_an_iterator_that_cannot_be_copied_loses_no_item(tmp_path):
    (tmp_path / "numbers").write_text("1\n2\n")
    batches = (number for number in range(9))
    summed = skud.autotune(space=WAYS, key=["case"])(lambda case, items, way: sum(map(int, items)))
    with pytest.warns(RuntimeWarning, match="would use up batches"):
        assert skud.autotune(space=WAYS)(lambda way: next(batches))() == 0
    with pytest.warns(RuntimeWarning, match="would use up"):
        assert summed("generator", batches) == 36
    with pytest.warns(RuntimeWarning, match="would use up"), (tmp_path / "numbers").open() as file:
        assert summed("file", file) == 3
    waiting = queue.Queue()
    waiting.put(5)
    with pytest.warns(RuntimeWarning, match="would use up waiting"):
        assert skud.autotune(space=WAYS)(lambda way: waiting.get_nowait())() == 5
    assert summed("list", iter([1, 2])) == 3


def test_a_cached_result_that_cannot_be_copied_sees_one_call():
    @functools.cache
    def locked_total():
        return threading.Lock(), np.zeros(4)

    @skud.autotune(space=WAYS)
    def locking(way):
        locked_total()[1][:] += 1

    with pytest.warns(RuntimeWarning, match="cannot pickle"):
        locking()
    assert locked_total()[1].tolist() == [1] * 4
