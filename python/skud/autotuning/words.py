"""How functions, keys and parameters' values are spelt for the daemon. A word is the same in any process."""

import hashlib
import math
import numbers
import re
from typing import Any

_WORD = re.compile(r"[A-Za-z0-9_.+-]{1,40}")
_NOT_FINITE = re.compile(r"[+-]?(inf|infinity|nan)", re.IGNORECASE)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

_plain_types = {int, float, bool, str, type(None)}
_tensor_types: set[type] = set()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def name_of(function: Any) -> str:
    """Such as "images.blur". A script is "main", in its spawned children too."""
    module = getattr(function, "__module__", None) or "main"
    module = "main" if module in ("__main__", "__mp_main__") else module
    name = getattr(function, "__qualname__", type(function).__qualname__).replace("<locals>.", "")
    return re.sub(r"[^a-z0-9_.]", "_", f"{module}.{name}".lower())[-200:]


def is_tensor(value: Any) -> bool:
    kind = type(value)
    is_numpy_scalar = hasattr(kind, "item") and not hasattr(kind, "__len__")
    if hasattr(kind, "shape") and hasattr(kind, "dtype") and not is_numpy_scalar:
        _tensor_types.add(kind)
    return kind in _tensor_types


def element_of(tensor: Any) -> str:
    name = str(tensor.dtype).rpartition(".")[2]
    return word_of(re.sub(r"^(bf|f|u|i|c)(?:loat|int|nt|omplex)", r"\1", name))


def _extents_of(tensor: Any) -> str:
    return "x".join(str(1 << (n - 1).bit_length() if n else 0) for n in tensor.shape)


def _text_of(value: Any) -> str:
    if is_tensor(value):
        return f"{element_of(value)}-{_extents_of(value)}"
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return str(math.floor(value)) if value == math.floor(value) else repr(float(value))
    if isinstance(value, tuple | list):
        return "_".join(map(word_of, value))
    if isinstance(value, set | frozenset | dict):
        return "_".join(sorted(map(word_of, value.items() if isinstance(value, dict) else value)))
    return str(getattr(value, "__name__", "")) or _ADDRESS.sub("", str(value))


def word_of(value: Any) -> str:
    """It is a number or one word, as a configuration's value must be."""
    text = _text_of(value)
    if _WORD.fullmatch(text):
        return f"_{text}" if _NOT_FINITE.fullmatch(text) else text
    return f"{re.sub(r'[^A-Za-z0-9.]+', '_', text)[:24].strip('_')}-{digest(text)[:8]}"


def key_word(name: str, value: Any) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", name)
    if not is_tensor(value):
        return f"{name}={word_of(value)}"
    return f"{name}={element_of(value)}:{_extents_of(value)}".rstrip(":")


def facts_of(value: Any) -> Any:
    """Something hashable that settles its word, and is quick to find."""
    kind = type(value)
    if kind in _tensor_types:
        return value.shape, value.dtype, getattr(value, "is_cuda", None)
    if kind in _plain_types:
        return value
    if isinstance(value, tuple | list):
        return tuple(map(facts_of, value))
    return facts_of(value) if is_tensor(value) else word_of(value)
