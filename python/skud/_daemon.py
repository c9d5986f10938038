"""This process's connection, and starting the user's own daemon when there is none."""

import _thread
import contextlib
import math
import os
import queue
import shutil
import signal
import subprocess
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from skud import _programs
from skud._errors import Error, NoDaemon
from skud._library import Client, Json

T = TypeVar("T")

OWN_ADDRESS: str | None = None
"""Where the user's own daemon listens. None is libskud's default."""

IDLE_S = 300.0
_START_S = 30.0
_MOST_STARTS = 8
_BAD_REQUEST = 2  # The daemon's exit status, if trying again would not help.
_MOST_LOG_BYTES = 1 << 20

if os.environ.get("SKUD_PLANS"):  # The daemon runs in another folder, and this process may move too.
    os.environ["SKUD_PLANS"] = os.path.abspath(os.environ["SKUD_PLANS"])

_lock = threading.Lock()
_client: Client | None = None
_started: subprocess.Popen[bytes] | None = None


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


def _log_path() -> Path:
    """Beside the database, if that folder can be written."""
    stated = os.environ.get("XDG_STATE_HOME", "")
    folder = Path(stated if os.path.isabs(stated) else os.path.expanduser("~/.local/state"), "skud")
    path = folder / "skud.log"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("ab") as log:
            if log.tell() > _MOST_LOG_BYTES:
                log.truncate(0)
    except OSError:
        return Path(os.devnull)
    return path


def _spawn(log_path: Path) -> subprocess.Popen[bytes]:
    command = [str(_programs.FOLDER / "skud"), "--on-demand", "--exit-when-idle", str(IDLE_S)]
    command += ["--listen", OWN_ADDRESS] if OWN_ADDRESS else []
    with log_path.open("ab") as log:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=_programs.shared_environment(),
            start_new_session=True,
        )


def _start() -> Client:
    """Many processes may do this at once, since a daemon exits if another holds its address."""
    global _started
    log_path = _log_path()
    deadline = time.monotonic() + _START_S
    starts = 0
    while time.monotonic() < deadline:
        if _started is None or _started.poll() is not None:
            if starts == _MOST_STARTS or (starts and _started and _started.returncode == _BAD_REQUEST):
                break
            try:
                _started = _spawn(log_path)
            except OSError as error:
                raise NoDaemon(f"cannot start skud: {error}") from error
            starts += 1
        try:
            return Client(OWN_ADDRESS, timeout_s=0.5)
        except NoDaemon:
            continue  # The one that holds the address may be starting, or on its way out.
    last = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
    raise NoDaemon(f"skud would not start: {last or 'it gave no reason'} (see {log_path})")


def _status_of(client: Client) -> Json:
    """Empty if it does not answer at once."""
    status: Json = {}

    def receive(answer: Json) -> bool:
        status.update(answer)
        return True

    with contextlib.suppress(Error):
        client.call("GetStatus", {}, 2, receive)
    return status


def _stopped_for_want_of_a_compiler(client: Client) -> bool:
    """The process that started the daemon may have had none on its path, where this one has."""
    status = _status_of(client)
    ours = [f'cannot run "{name}"' for name in ("g++", "clang++") if shutil.which(name)]
    if not status.get("on_demand") or not any(text in "".join(status["warnings"]) for text in ours):
        return False
    deadline = time.monotonic() + _START_S
    with contextlib.suppress(OSError):
        os.kill(status["pid"], signal.SIGTERM)
    while _status_of(client).get("pid") == status["pid"] and time.monotonic() < deadline:
        time.sleep(0.05)
    return True


def _check_serves(client: Client, path: str) -> None:
    status = _status_of(client)
    if status and not status["saved_file"]:
        raise Error(f"SKUD_PLANS names {path}, but the daemon at {status['address']} serves no file")
    for difference in status.get("saved_differences", []):
        warnings.warn(difference, RuntimeWarning, stacklevel=1)


def _connect() -> Client:
    client = _find_or_start()
    if path := os.environ.get("SKUD_PLANS"):
        _check_serves(client, path)
    return client


def _find_or_start() -> Client:
    if os.environ.get("SKUD_ADDRESS"):
        return Client(None, timeout_s=2)
    with contextlib.suppress(NoDaemon):
        client = Client(OWN_ADDRESS, timeout_s=0.1)
        if not _stopped_for_want_of_a_compiler(client):
            return client
    return _start()


def device_named(name: str) -> str:
    """The user's own daemon sees every GPU, and so may count them otherwise than this process."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    ordinal = name.lower().removeprefix("cuda:") or "0"
    if os.environ.get("SKUD_ADDRESS") or visible is None or "MIG-" in visible or not ordinal.isdigit():
        return name
    gpus = [gpu for gpu in ask("ListDevices", {})["devices"] if gpu["uuid"]]
    for entry in visible.split(",")[int(ordinal) :][:1]:
        for gpu in gpus:
            if entry and (gpu["id"] == f"cuda:{entry}" or gpu["uuid"].startswith(entry)):
                return str(gpu["uuid"])
    return name or "cpu"


def with_client(use: Callable[[Client], T]) -> T:
    """If the user's own daemon has gone, it is started again, and `use` is called once more."""
    global _client
    with _lock:
        is_new = _client is None
        client = _client = _client or _connect()
    try:
        return use(client)
    except NoDaemon:
        if is_new or os.environ.get("SKUD_ADDRESS"):
            raise
    with _lock:
        if _client is client:
            _client = None
        client = _client = _client or _connect()
    return use(client)


def interruptibly(use: Callable[[Client], T]) -> T:
    """As `with_client`. The main thread has another make the call, so that Ctrl-C can end its wait."""
    if threading.current_thread() is not threading.main_thread():
        return with_client(use)
    results: queue.SimpleQueue[T | Exception] = queue.SimpleQueue()

    def call() -> None:
        try:
            results.put(with_client(use))
        except Exception as error:
            results.put(error)

    _thread.start_new_thread(call, ())  # A Thread's start would add a wait, which a new length pays for.
    if isinstance(result := results.get(), Exception):
        raise result
    return result


def stream(method: str, request: Json, timeout_s: float = math.inf) -> Iterator[Json]:
    """A call's messages. It is made on another thread, so that Ctrl-C can end the wait."""
    messages: queue.SimpleQueue[Json | Exception | None] = queue.SimpleQueue()
    is_wanted = True

    def receive(message: Json) -> bool:
        messages.put(message)
        return is_wanted

    def call() -> None:
        try:
            with_client(lambda client: client.call(method, request, timeout_s, receive))
            messages.put(None)
        except Exception as error:
            messages.put(error)

    threading.Thread(target=call, daemon=True).start()
    try:
        while (message := messages.get()) is not None:
            if isinstance(message, Exception):
                raise message
            yield message
    finally:
        is_wanted = False


def ask(method: str, request: Json, timeout_s: float = math.inf) -> Json:
    (answer,) = stream(method, request, timeout_s)
    return answer
