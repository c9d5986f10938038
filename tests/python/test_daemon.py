"""The user's own daemon, which the package starts."""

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


def test_a_forked_child_is_told_what_to_do_and_the_parent_goes_on(shared):
    code = """
    import os, numpy, skud
    skud.ops.neg(numpy.ones(3))
    if os.fork() == 0:
        try:
            skud.ops.neg(numpy.ones(3))
        except skud.Error as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    print(skud.ops.abs(-numpy.ones(3)).sum())
    """
    child, parent = shared.run(code).splitlines()
    assert "spawn" in child
    assert parent == "3.0"
