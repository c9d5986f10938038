"""Ops that users define."""

import os
from dataclasses import dataclass

from skud import _daemon, _plans


@dataclass(frozen=True)
class Definition:
    """An op of your own, which `skud.ops` has under its name."""

    name: str
    sha256: str
    """Of its files."""
    usage: str
    """Such as "f32[H,W] f32[K] -> f32[H,W-K+1]"."""


def define(path: str | os.PathLike[str]) -> Definition:
    """Adds the op of a TOML file to the daemon, in place of any of that name.

    Raises `BadProblem` with the line and key of a mistake, or `Denied` unless the daemon is yours.
    """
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
