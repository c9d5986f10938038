"""The caller's tensors see one call of a tuned function, however the function reaches them."""

import collections
import contextlib
import ctypes
import dataclasses
import functools
import hashlib
import io
import itertools
import mmap
import multiprocessing
import queue
import struct
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from test_autotune import daemon, outcomes_of, pause_unless  # noqa: F401

import skud

pytestmark = pytest.mark.filterwarnings("error:skud cannot tune")

WAYS = {"way": ["slow", "off", "fast"]}
TOTAL = np.zeros(4)


def step_of(way):
    """The wrong way is as quick as the right one."""
    pause_unless(way != "slow")
    return 2 if way == "off" else 1


def at(address, count=4, element=ctypes.c_double):
    return np.ctypeslib.as_array((element * count).from_address(int(address)))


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


def add_to_total(step):
    TOTAL[:] += step


@dataclasses.dataclass(slots=True)
class Account:
    total: np.ndarray

    def add(self, step):
        self.total += step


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


def through_a_class():
    class Base:
        total = TOTAL

        @classmethod
        def add(cls, step):
            cls.total += step

    class Ledger(Base):
        @property
        def adder(self):
            return super().add

    ledger = Ledger()
    return lambda step: ledger.adder(step)


def through_a_method_in_a_pool():
    class Ledger:
        def add(self, step):
            add_to_total(step)

    def add(step):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: Ledger().add(step)).result()

    return add


@contextlib.contextmanager
def adding(step):
    yield
    add_to_total(step)


def through_a_decorator(step):
    with adding(step):
        pass


def through_a_cached_closure(step):
    adder_of(step)()


@functools.cache
def adder_of(step):
    return lambda: add_to_total(step)


def through_a_name_that_is_made():
    class Ledger:
        def __init__(self):
            self.held_total = TOTAL

        def add_now(self, kind, step):
            getattr(self, f"held_{kind}")[:] += step

    ledger, when = Ledger(), "now"
    return lambda step: getattr(ledger, "add_" + when)("total", step)


def through_the_globals():
    script = {"__name__": "script", "TOTAL": TOTAL}
    exec(
        "def add_now(step): TOTAL[:] += step\ndef add(step, when='now'): globals()[f'add_{when}'](step)",
        script,
    )
    return script["add"]


ROUTES = {
    "getattr": through_a_name_that_is_made,
    "globals": through_the_globals,
    "class": through_a_class,
    "pool": through_a_method_in_a_pool,
    "decorator": lambda: through_a_decorator,
    "cached": lambda: through_a_cached_closure,
    "builtin": lambda: TOTAL.__iadd__,
    "tuned": lambda: skud.autotune(space={"inner": [5, 6]})(lambda step, inner: add_to_total(step)),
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


def test_an_address_as_an_argument_leads_to_a_copy():
    tensors = [np.zeros(4)]

    @skud.autotune(space=WAYS)
    def bare(address, way):
        at(address)[:] += step_of(way)

    bare(tensors[0].ctypes.data)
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


@pytest.mark.parametrize("element", ["i8", "u1"])
def test_stale_addresses_in_an_output_do_not_stop_the_tuning(element):
    live = np.zeros(4)
    out = np.array([id(object()), id(step_of), live.ctypes.data, 0]).view(element)

    @skud.autotune(space=WAYS, key=["element"])
    def filling(out, element, way):
        out[:] = step_of(way)

    filling(out, element)
    assert set(out) == {1} and filling.best_config == {"way": "fast"}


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


@pytest.mark.parametrize("count", [4, 1 << 20])  # malloc takes them from different places.
@pytest.mark.parametrize("as_argument", [False, True])
def test_an_address_of_other_memory_is_refused(count, as_argument):
    libc = ctypes.CDLL(None)
    libc.calloc.restype = ctypes.c_void_p
    address = libc.calloc(count, 8)
    add = (lambda case, address, way: at(address).__iadd__(1)) if as_argument else None
    tuned = skud.autotune(space=WAYS, key=["case"])(add or (lambda case, way: at(address).__iadd__(1)))
    with pytest.warns(RuntimeWarning, match="the address of memory that is no tensor's"):
        tuned(count, *[address] * as_argument)
    assert at(address).tolist() == [1] * 4
    libc.free(ctypes.c_void_p(address))


HOLDINGS = {
    "bare": lambda address: address + 24,
    "table": lambda address: np.array([address + 24]),
    "packed": lambda address: np.array([address]).view("u1"),
}


@pytest.mark.parametrize("holding", HOLDINGS)
def test_a_pointer_into_a_block_of_malloc_is_refused(holding):
    libc = ctypes.CDLL(None)
    libc.calloc.restype = ctypes.c_void_p
    address = libc.calloc(64, 8)

    @skud.autotune(space=WAYS, key=["case"])
    def raw(case, held, way):
        at(held if case == "bare" else held.view("i8")[0])[:] += 1

    with pytest.warns(RuntimeWarning, match="memory that is no tensor's"):
        raw(holding, HOLDINGS[holding](address))
    assert at(address, 64).sum() == 4
    libc.free(ctypes.c_void_p(address))


PACKINGS = {
    "bytes": lambda address: struct.pack("<iQ", 4, address),
    "tensor": lambda address: np.frombuffer(struct.pack("<iQ", 4, address), "u1"),
    "ctypes": ctypes.c_void_p,
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_tensor_behind_packed_bytes_may_be_read_and_is_put_back_if_written(packing):
    total = np.ones(1 << 16)
    packed = PACKINGS[packing](total.ctypes.data)

    def unpacked():
        return at(int.from_bytes(bytes(packed)[-8:], "little"))

    reading = skud.autotune(space=WAYS, key=["case"])(lambda case, way: unpacked().sum() * step_of(way))
    assert reading(packing) == 4 and reading.best_config == {"way": "fast"}
    with pytest.warns(RuntimeWarning, match="it changes a tensor whose address it has in bytes"):
        skud.autotune(space=WAYS, key=["case"])(lambda case, way: unpacked().__iadd__(1))(packing)
    assert total[:5].tolist() == [2, 2, 2, 2, 1]


def test_a_module_that_the_function_imports_sees_one_right_call(monkeypatch, tmp_path):
    (tmp_path / "savings.py").write_text("import numpy\ntotal = numpy.zeros(4)\npaid = []\n")
    monkeypatch.syspath_prepend(tmp_path)

    @skud.autotune(space=WAYS)
    def importing(way):
        import savings
        from savings import paid

        savings.total += step_of(way)
        paid.append(0.5)

    importing()
    savings = sys.modules.pop("savings")
    assert savings.total.tolist() == [1] * 4 and savings.paid == [0.5]
    assert importing.best_config == {"way": "fast"}


def test_other_threads_keep_the_real_members_of_a_class_and_it_ends_as_it_began():
    class Ledger:
        balance, lock = np.zeros(4), threading.Lock()

        def add(self, step):
            with self.lock:
                self.balance[:] += step

        @skud.autotune(space=WAYS)
        def credit(self, way):
            self.add(step_of(way))

    members, added = dict(vars(Ledger)), []
    with beside_a_thread(lambda: added.append(Ledger().add(1))):
        Ledger().credit()
    assert added and Ledger.balance.tolist() == [len(added) + 1] * 4
    assert Ledger.credit.best_config == {"way": "fast"}
    assert all(one is members[name] for name, one in vars(Ledger).items() if name[0] != "_")


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_tensor_behind_an_opaque_wrapper_sees_one_call(is_alone):
    balance = np.zeros(4)

    @functools.singledispatch
    def add(step):
        balance[:] += step

    @skud.autotune(space=WAYS, key=["case"])
    def credit(case, way):
        add(1)
        time.sleep(0.05)

    threads = contextlib.nullcontext() if is_alone else beside_a_thread(lambda: None)
    with threads, pytest.warns(RuntimeWarning, match="it (changes|may update) balance"):
        credit(is_alone)
    assert balance.tolist() == [1] * 4


def test_a_generator_behind_an_opaque_wrapper_is_drawn_from_once():
    generator = np.random.default_rng(3)
    draw = np.vectorize(lambda scale: generator.random() * scale, otypes=[float])
    with pytest.warns(RuntimeWarning, match="it reaches generator through a wrapper"):
        assert skud.autotune(space=WAYS)(lambda way: draw(1))() == np.random.default_rng(3).random()


def test_data_in_a_librarys_object_that_has_no_copy_sees_one_call_beside_a_thread():
    local = threading.local()
    totals = local.totals = {"loss": 0.0}

    @skud.autotune(space=WAYS)
    def adding(way):
        local.totals["loss"] += 0.5
        time.sleep(0.05)

    with beside_a_thread(lambda: None), pytest.warns(RuntimeWarning, match="it may update totals"):
        adding()
    assert totals == {"loss": 0.5}


def test_a_buffer_in_a_librarys_object_that_has_no_copy_sees_one_call():
    local = threading.local()
    local.buffers = [bytearray()]
    with pytest.warns(RuntimeWarning, match="it reaches buffers through a wrapper"):
        skud.autotune(space=WAYS)(lambda way: local.buffers[0].append(7))()
    assert local.buffers == [bytearray([7])]


@pytest.mark.parametrize("size", [4, None])
@pytest.mark.parametrize("is_warm", [False, True])
def test_tensors_that_only_caches_hold_see_one_right_call(size, is_warm):
    @functools.lru_cache(size)
    def locked_total(count):
        return threading.Lock(), np.zeros(count)

    class Ledger:
        @functools.lru_cache(size)  # noqa: B019
        def total_of(self, name):
            return np.zeros(4)

        @skud.autotune(space=WAYS, key=["case"])
        def credit(self, case, way):
            locked_total(4)[1][:] += step_of(way)
            for name in ("all", way):
                self.total_of(name)[:] = 1
            return locked_total(4)[1][0], self.total_of(way)[0]

    ledger = Ledger()
    if is_warm:
        locked_total(4), ledger.total_of("all")
    ledger.credit(f"{size}{is_warm}")
    totals = locked_total(4)[1], *map(ledger.total_of, ("all", "fast", "slow"))
    assert [one[0] for one in totals] == [1, 1, 1, 0] and Ledger.credit.best_config == {"way": "fast"}


@pytest.mark.filterwarnings("ignore:.*differ only in")
def test_a_cached_total_is_judged_beside_another_result():
    total_of = functools.cache(np.zeros)

    @skud.autotune(space={"way": ["off", "slow", "slower"]})
    def summing(way):
        pause_unless(way == "off")
        total_of(4)[:] += 2 if way == "off" else 1
        return 1

    assert summing() == 1 and total_of(4).tolist() == [1] * 4


def test_a_cached_workspace_judges_no_configuration():
    workspace_of = functools.cache(np.zeros)

    @skud.autotune(space=WAYS)
    def staged(way):
        workspace_of(8)[: len(way)] = 1
        return step_of(way)

    assert staged() == 1 and staged.best_config == {"way": "fast"} and workspace_of(8).sum() == 4


def test_scratch_memory_that_differs_is_named():
    scratch = np.zeros(8)

    @skud.autotune(space={"rows": [2, 4]})
    def tiled(rows):
        scratch[:rows] = 1
        return 1

    with pytest.warns(RuntimeWarning, match="differ only in scratch.*give a reference"):
        tiled()
    assert tiled.best_config == {"rows": 2}


BUFFERS = {
    "masked": lambda: np.ma.zeros(4),
    "objects": lambda: np.zeros(4, object),
    "ctypes": lambda: (ctypes.c_double * 4)(),
    "memoryview": lambda: memoryview(bytearray(32)).cast("d"),
    "mmap": lambda: mmap.mmap(-1, 4),
    "synchronized": lambda: multiprocessing.Array("d", 4),
    "userlist": lambda: collections.UserList([0]),
}


@pytest.mark.parametrize("as_argument", [False, True])
@pytest.mark.parametrize("kind", BUFFERS)
def test_a_librarys_container_sees_one_right_call(kind, as_argument):
    values = BUFFERS[kind]()

    def closing(case, way):
        values[0] += step_of(way)

    def given(case, values, way):
        values[0] += step_of(way)

    tuned = skud.autotune(space=WAYS, key=["case"])(given if as_argument else closing)
    tuned(kind, *[values] * as_argument)
    assert values[0] == 1 and tuned.best_config == {"way": "fast"}


LIBRARY = """
__version__ = "1"

class Mean:
    def __init__(self): self.seen = []
    def fit(self, x): self.seen.append(x)

class Table:
    writes = 0
    def __setitem__(self, key, value): self.writes += 1
    def __del__(self): pass
"""


@pytest.fixture
def library(monkeypatch):
    module = types.ModuleType("estimators")
    exec(LIBRARY, vars(module))
    monkeypatch.setitem(sys.modules, "estimators", module)
    return module


def test_streams_in_memory_and_an_object_of_a_library_see_one_call(library):
    source, sink, digest, tickets, mean = (
        io.BytesIO(b"abcd"),
        io.BytesIO(),
        hashlib.sha1(),
        itertools.count(3),
        library.Mean(),
    )

    @skud.autotune(space=WAYS)
    def copying(way):
        data = source.read(2)
        assert data == b"ab"
        sink.write(data * step_of(way))
        digest.update(data)
        mean.fit(next(tickets))

    copying()
    assert (source.tell(), sink.getvalue(), next(tickets), mean.seen) == (2, b"ab", 4, [3])
    assert digest.digest() == hashlib.sha1(b"ab").digest() and copying.best_config == {"way": "fast"}


def test_a_librarys_container_that_cannot_be_copied_is_refused(library):
    table = library.Table()
    with pytest.warns(RuntimeWarning, match="trials may write table"):
        skud.autotune(space=WAYS)(lambda way: table.__setitem__(0, 1))()
    assert table.writes == 1


def test_a_file_that_it_is_given_is_written_once(tmp_path):
    with (
        pytest.warns(RuntimeWarning, match="the file that it is given"),
        (tmp_path / "out").open("w") as file,
    ):
        skud.autotune(space=WAYS)(lambda file, way: file.write("once"))(file)
    assert (tmp_path / "out").read_text() == "once"
