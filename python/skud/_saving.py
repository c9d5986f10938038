"""Writing one program's plans, with their kernels, to a file."""

import base64
import os
import secrets
import warnings
from pathlib import Path

from skud import _daemon, _plans
from skud._errors import BadProblem
from skud.autotuning import conversation


def save(path: str | os.PathLike[str]) -> None:
    """Waits for the winners of all that this process has run, and writes them with their kernels.

    With `SKUD_PLANS=path`, a program is served from that file alone, and needs no compiler for skud.
    """
    items = [item | {"label": item["problem"][:100]} for item in _plans.placed_workload()]
    functions = list(conversation.decided.values())
    if not items and not functions:
        raise BadProblem("this process has run nothing on skud; call the model before you save its plans")
    target = Path(path).resolve()
    pending = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with pending.open("xb") as file:
            _plans.wait()
            for message in _daemon.stream("Save", {"items": items, "functions": functions}):
                file.write(base64.b64decode(message["part"]))
                if message["note"]:
                    label = items[message["done"] - 1]["label"]
                    warnings.warn(f"{label}: {message['note']}", RuntimeWarning, stacklevel=2)
            file.flush()
            os.fsync(file.fileno())
        pending.replace(target)
    finally:
        pending.unlink(missing_ok=True)
