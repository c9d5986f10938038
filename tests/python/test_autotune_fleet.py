"""skud.autotune among several processes and nodes."""

import json
import subprocess

import postgres
import pytest
from conftest import eventually, scratch_daemon

from skud._programs import FOLDER

# It prints each configuration that it runs, and last its answer.
RANK = """
import os, signal, sys, time, skud

@skud.autotune(space={"way": os.environ["WAYS"].split()}, key=["n"],
               timeout=float(os.environ.get("LIMIT", 60)), wait=float(os.environ.get("WAIT", 600)))
def work(n, way):
    print(way, flush=True)
    if way == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep({"fast": 0, "hang": 1000}.get(way, 0.01))

print("ready", flush=True)
work(int(sys.stdin.readline()))
"""


@pytest.fixture
def nodes():
    with postgres.server() as url, scratch_daemon() as one, scratch_daemon() as other:
        for node in (one, other):
            node.start("--fleet", url)
        eventually(
            lambda: all(status_of(node)["fleet"]["state"] == "FLEET_STATE_UP" for node in (one, other))
        )
        yield one, other


def status_of(node):
    return json.loads(subprocess.check_output([FOLDER / "skuctl", "status", "--json"], env=node.environment))


def begin(nodes, n=1, **settings):
    ranks = [node.python(RANK, **settings) for node in nodes]
    assert all(rank.stdout.readline() == "ready\n" for rank in ranks)
    for rank in ranks:
        print(n, file=rank.stdin, flush=True)
    return ranks


def runs_of(ranks):
    return [rank.communicate()[0].split() for rank in ranks]


def test_eight_processes_on_two_nodes_tune_once(nodes):
    runs = runs_of(begin(nodes * 4, WAYS="slow fast slower"))
    assert sorted(len(own) > 1 for own in runs) == [False] * 7 + [True]
    assert {own[-1] for own in runs} == {"fast"}
    assert sum(int(status_of(node)["tunings_finished"]) for node in nodes) == 1


def test_a_crash_costs_two_processes_and_no_more_at_any_size(nodes):
    runs = runs_of(begin(nodes * 4, WAYS="slow crash fast"))
    assert sorted(own[-1] for own in runs) == ["crash"] * 2 + ["fast"] * 6
    for n, node in enumerate(nodes, 2):
        (own,) = runs_of(begin([node], n, WAYS="slow crash fast"))
        assert "slow" in own and own[-1] == "fast"
        assert [one["variant"] for one in status_of(node)["condemnations"]] == ["config/way=crash"]


def test_one_crash_on_each_node_makes_two(nodes):
    lasts = [runs_of(begin([node], WAYS="crash fast"))[0][-1] for node in (*nodes, nodes[0])]
    assert lasts == ["crash", "crash", "fast"]


def test_another_takes_over_from_a_process_that_hangs(own):
    own.start()
    ranks = begin([own] * 3, WAYS="hang fast", LIMIT="3")
    try:
        assert sorted(rank.stdout.readline().strip() for rank in ranks) == ["fast", "hang", "hang"]
        assert status_of(own)["condemned"]["hung"] == "1"
    finally:
        for rank in ranks:
            rank.kill()
            rank.communicate()


def test_past_its_deadline_a_waiter_runs_the_default(own):
    own.start()
    (stuck,) = begin([own], WAYS="slow hang")
    try:
        assert "hang\n" in iter(stuck.stdout.readline, "")
        assert runs_of(begin([own], WAYS="slow hang", WAIT="0.2")) == [["slow"]]
    finally:
        stuck.kill()
        stuck.communicate()


NOISY = """
import collections, os, time, warnings, numpy as np, skud

warnings.simplefilter("error")
calls = collections.Counter()
# Each trial finds the variables as they were, so the noise follows a file's offset.
files = {way: os.memfd_create(way) for way in ("usual", "other")}

@skud.autotune(space={"way": ["usual", "other"]})
def work(tensors, way):
    calls[way] += 1
    is_odd = os.lseek(files[way], 1, os.SEEK_CUR) % 2
    time.sleep((0.002 if way == os.environ["FAST"] else 0.05) * (1 + 3 * is_odd))

work([np.zeros(1) for _ in range(int(os.environ["TENSORS"]))])
print(work.best_config["way"], calls.total() > 1, skud.list(category="function")[0].provisional)
"""


def test_a_caller_that_cannot_race_a_provisional_winner_again_runs_it(own):
    own.start("--retry-delay", "0.001")
    runs = [own.run(NOISY, FAST="other", TENSORS=count) for count in ("1", "5000", "1", "1")]
    assert runs == ["other True True", "other False True", "other True False", "other False False"]
