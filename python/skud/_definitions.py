"""Ops that users define."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skud import _daemon, _plans
from skud._errors import BadProblem


@dataclass(frozen=True)
class Definition:
    """An op of your own, which `skud.ops` has under its name."""

    name: str
    sha256: str
    """Of its files."""
    usage: str
    """Such as "f32[H,W] f32[K] -> f32[H,W-K+1]"."""


def _toml_of(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml_of(name)} = {_toml_of(one)}" for name, one in value.items()) + "}"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return "[" + ", ".join(map(_toml_of, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _files_of(keys: dict[str, Any]) -> dict[str, str]:
    """The TOML file, and then the sources that were given as text."""
    sources = {}

    def as_file(path: str, text: Any) -> str:
        if not isinstance(text, str):
            raise BadProblem(f"the definition needs the text of {path}")
        sources[path] = text
        return path

    keys = keys | {"reference": as_file("reference.cc", keys.get("reference"))}
    for device, path in (("cpu", "kernel.cc"), ("cuda", "kernel.cu")):
        if isinstance(table := keys.get(device), Mapping):
            keys[device] = {**table, "source": as_file(path, table.get("source"))}
    lines = [f"{name} = {_toml_of(value)}\n" for name, value in keys.items() if value is not None]
    return {"definition.toml": "".join(lines), **sources}


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def define(path: str | os.PathLike[str] | None = None, **keys: Any) -> Definition:
    """Adds an op to the daemon, in place of any of that name.

    Give the path of a TOML file, or else its keys, with the code itself as `reference` and as each `source`.
    Raises `BadProblem` with the line and key of a mistake, or `Denied` unless the daemon is yours.
    """
    if (path is None) == (not keys):
        raise TypeError("define takes a TOML file's path, or else its keys")
    if path is None:
        files = [{"path": _encoded(name), "text": _encoded(text)} for name, text in _files_of(keys).items()]
        name = _daemon.ask("Define", {"files": files})["definition"]["name"]
    else:
        name = _daemon.with_client(lambda client: client.define(os.fsencode(path)))
    (defined,) = (one for one in definitions() if one.name == name)
    _plans.forget(name)
    return defined


def undefine(name: str) -> None:
    """Removes an op that was defined. Its decisions stay."""
    _daemon.ask("Undefine", {"name": name})
    _plans.forget(name.lower())


def definitions() -> list[Definition]:
    """The ops that are defined on the daemon."""
    listed = _daemon.ask("ListDefinitions", {})["definitions"]
    return [Definition(one["name"], one["sha256"], one["usage"]) for one in listed]
