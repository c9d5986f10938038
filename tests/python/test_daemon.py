"""The user's own daemon, which the package starts."""

import os
from pathlib import Path

from conftest import eventually

START = """
    import os, signal, numpy, skud
    from skud import _daemon
    _daemon.OWN_ADDRESS, _daemon.IDLE_S = os.environ.pop("SKUD_ADDRESS"), 1
    def pid():
        return _daemon.ask("GetStatus", {})["pid"]
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_many_processes_start_one_daemon_which_goes_after_the_last(own):
    code = START + "    print(pid(), flush=True); input(); print(pid(), skud.ops.neg(numpy.ones(3)).sum())"
    clients = [own.python(code) for _ in range(6)]
    (pid,) = {client.stdout.readline().strip() for client in clients}
    assert {client.communicate("\n")[0] for client in clients} == {f"{pid} -3.0\n"}
    eventually(lambda: not is_running(pid))
    assert "stopping" in (own.folder / "skud/skud.log").read_text()

    own.start("--frozen")  # It finished the tuning that it was left with.
    assert own.run("import skud; print(skud.plan('neg f64:3', device='cpu').source)") == "cache"


def test_it_is_started_again_if_it_dies(own):
    code = "    old = pid(); os.kill(old, signal.SIGKILL); new = pid(); assert old != new; print(new)"
    pid = own.run(START + code)
    eventually(lambda: not is_running(pid))


def test_it_is_told_where_pip_put_cuda(own):
    folder = own.folder / "site/nvidia/cu13/lib"
    folder.mkdir(parents=True)
    code = f"""
    import sys
    sys.path.append("{own.folder}/site")
    assert "{folder}" in open(f"/proc/{{pid()}}/environ").read().partition("SKUD_CUDA_PATH=")[2]
    print(pid())
    """
    pid = own.run(START + code)
    eventually(lambda: not is_running(pid))


def test_says_why_it_would_not_start(own):
    code = """
    try:
        pid()
    except ConnectionError as error:
        print(error)
    """
    assert "would not start: skud: " in own.run(START + code, SKUD_FLEET="nonsense")


def test_none_is_started_for_a_stated_address(own):
    code = """
    import skud
    try:
        skud.list()
    except skud.NoDaemon as error:
        print(error)
    """
    assert own.run(code).startswith(f"no daemon answers at {own.address}")
    assert not list(own.folder.iterdir())


def test_a_forked_child_keeps_its_plans_and_gets_more(own):
    own.start("--frozen", "--serve-defaults")
    code = f"""
    import os, numpy, skud
    x = numpy.ones(3)
    skud.ops.neg(x)
    if os.fork() == 0:
        print(skud.ops.sum(x), skud.plan("abs f64:3", device="cpu").source)
        skud.wait()
        os.kill({own.process.pid}, 9)
        print(skud.ops.neg(x).sum(), flush=True)
        os._exit(0)
    os.wait()
    print(skud.ops.neg(x).sum())
    """
    assert own.run(code).splitlines() == ["3.0 default", "-3.0", "-3.0"]


def test_it_takes_nothing_that_is_its_first_clients_alone(own):
    (own.folder / "tmp").mkdir()
    code = f"""
    cores = len(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(pid())
    os.rmdir("{own.folder}/tmp")
    assert skud.ops.neg(numpy.ones(3)).sum() == -3
    assert len(os.sched_getaffinity(pid())) >= cores
    """
    pid = own.run(START + code, TMPDIR=f"{own.folder}/tmp", PATH="/absent")
    eventually(lambda: not is_running(pid))


def test_one_that_has_no_compiler_is_replaced_by_a_client_that_has(own):
    own.environment = own.environment | {"PATH": "/absent"}
    own.start("--on-demand")
    code = "    assert skud.ops.neg(numpy.ones(3)).sum() == -3; print(pid())"
    pid = own.run(START + code, PATH=os.environ["PATH"])
    assert own.process.wait() == 0
    eventually(lambda: not is_running(pid))


def test_each_state_folder_has_a_daemon_and_is_private(own):
    code = START.replace('os.environ.pop("SKUD_ADDRESS")', "None") + "    print(pid())"
    folders = [own.folder / name for name in "aba"]
    clients = [
        own.python(
            code.replace("pid())", "pid(), flush=True); input()"), XDG_STATE_HOME=str(f), SKUD_ADDRESS=""
        )
        for f in folders
    ]
    pids = [client.stdout.readline().strip() for client in clients]
    for client in clients:
        client.communicate("\n")
    assert pids[0] == pids[2] != pids[1]
    assert all(path.stat().st_mode & 0o77 == 0 for path in (folders[0] / "skud", folders[0] / "skud/skud.db"))
    eventually(lambda: not any(map(is_running, pids)))


def test_ctrl_c_ends_the_wait_of_a_first_call(own):
    own.start()
    code = f"""
    import os, signal, threading, numpy, skud
    skud.list()
    os.kill({own.process.pid}, signal.SIGSTOP)
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        skud.ops.neg(numpy.ones(3))
    except KeyboardInterrupt:
        print("interrupted")
    """
    client = own.python(code)
    assert client.communicate(timeout=60)[0] == "interrupted\n"
