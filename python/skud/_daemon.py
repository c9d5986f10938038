"""This process's connection, and starting the user's own daemon when there is none."""

import math
import os
import queue
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from skud import _programs
from skud._errors import NoDaemon
from skud._library import Client, Json

T = TypeVar("T")

OWN_ADDRESS: str | None = None
"""Where the user's own daemon listens. None is libskud's default."""

IDLE_S = 300.0
_START_S = 30.0
_MOST_STARTS = 8
_MOST_LOG_BYTES = 1 << 20

_lock = threading.Lock()
_client: Client | None = None
_started: subprocess.Popen[bytes] | None = None


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_after_fork)


def _log_path() -> Path:
    """Beside the database, if that folder can be written."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "skud")
    path = folder / "skud.log"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as log:
            if log.tell() > _MOST_LOG_BYTES:
                log.truncate(0)
    except OSError:
        return Path(os.devnull)
    return path


def _spawn(log_path: Path) -> subprocess.Popen[bytes]:
    command = [str(_programs.FOLDER / "skud"), "--exit-when-idle", str(IDLE_S)]
    command += ["--listen", OWN_ADDRESS] if OWN_ADDRESS else []
    with log_path.open("ab") as log:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=_programs.daemon_environment(),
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
            if starts == _MOST_STARTS:
                break
            try:
                _started = _spawn(log_path)
            except OSError as error:
                raise NoDaemon(f"cannot start skud: {error}") from error
            starts += 1
        try:
            return Client(OWN_ADDRESS, patience_s=0.5)
        except NoDaemon:
            continue  # The one that holds the address may be starting, or on its way out.
    last = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
    raise NoDaemon(f"skud would not start: {last or 'it gave no reason'} (see {log_path})")


def _connect() -> Client:
    if os.environ.get("SKUD_ADDRESS"):
        return Client(None, patience_s=2)
    try:
        return Client(OWN_ADDRESS, patience_s=0.1)
    except NoDaemon:
        return _start()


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
