"""What skud raises. Each is also the built-in exception that a caller would expect."""


class Error(RuntimeError):
    """The daemon or the library refused, or failed."""


class BadProblem(Error, ValueError):
    """The operands or attributes make no problem that skud takes."""


class BadIndex(Error, IndexError):
    """An index is out of range: in this call on the CPU, or in an earlier one on the same GPU."""


class NotTuned(Error, LookupError):
    """The key is not tuned, and the daemon is frozen or the call said `on_miss="fail"`."""


class NoDaemon(Error, ConnectionError):
    """No daemon answers."""


class Timeout(Error, TimeoutError):
    """The daemon did not answer in time. Any tuning that the call began goes on."""


class Denied(Error, PermissionError):
    """The daemon and this process may not do that for each other."""


_BY_CODE = {3: BadProblem, 4: Timeout, 5: NotTuned, 7: Denied, 11: BadIndex, 14: NoDaemon}


def from_status(code: int, message: str) -> Error:
    return _BY_CODE.get(code, Error)(message)
