"""Python's values as JSON. docs/pytorch.md has the encoding.

What JSON lacks is an object with one key, a tag that starts with "$". Decoding makes only the types that are listed
here, and calls nothing that the data names.
"""

import base64
import json
import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._arrays import DTYPES, Array, dtype_of

# An Extension encodes a framework's own types. It returns a tag and plain data, or None for a type that it does not know.
Extension = Callable[[Any], tuple[str, Any] | None]

Decoders = Mapping[str, Callable[[Any], Any]]


def encode(value: Any, extension: Extension) -> bytes:
    """Raises TypeError for a value that would not come back as it is."""
    return json.dumps(_plain(value, extension), allow_nan=False, separators=(",", ":")).encode()


def _plain(value: Any, extension: Extension) -> Any:
    kind = type(value)  # A subclass, such as an enum or a named tuple, would come back as its base.
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [_plain(item, extension) for item in value]
    if isinstance(value, dict) and all(type(key) is str and not key.startswith("$") for key in value):
        return {key: _plain(item, extension) for key, item in value.items()}
    tagged = _tagged(value) or extension(value)
    if tagged is None:
        raise TypeError(
            f"it holds a {kind.__module__}.{kind.__qualname__}, which is not data: save numbers, strings, lists and dicts "
            "in its place, or give it the methods state_dict and load_state_dict"
        )
    tag, content = tagged
    content = _plain(content, extension)
    # The ranks' copies are compared as text, and each process has its own order for a set.
    return {tag: sorted(content, key=json.dumps) if isinstance(value, set | frozenset) else content}


def _tagged(value: Any) -> tuple[str, Any] | None:
    kind = type(value)
    if kind is float:
        return "$float", repr(value)
    if kind is complex:
        return "$complex", [value.real, value.imag]
    if kind in (tuple, set, frozenset):
        return "$" + kind.__name__, list(value)
    if kind in (bytes, bytearray):
        return "$" + kind.__name__, base64.b64encode(value).decode()
    if kind is deque:
        return "$deque", [list(value), value.maxlen]
    if isinstance(value, dict):
        return "$dict", [list(pair) for pair in value.items()]
    if kind is np.ndarray or isinstance(value, np.number | np.bool_):
        array = np.asarray(value)
        return "$array" if kind is np.ndarray else "$scalar", [dtype_of(array), list(array.shape), array.tobytes()]
    return None


def _array(content: list[Any]) -> Array:
    dtype, shape, data = content
    return np.frombuffer(data, DTYPES[dtype]).reshape(shape).copy()


_DECODERS: Decoders = {
    "$float": float,
    "$complex": lambda parts: complex(*parts),
    "$tuple": tuple,
    "$set": set,
    "$frozenset": frozenset,
    "$bytes": base64.b64decode,
    "$bytearray": lambda text: bytearray(base64.b64decode(text)),
    "$deque": lambda content: deque(*content),
    "$dict": dict,
    "$array": _array,
    "$scalar": lambda content: _array(content)[()],
}


def decode(text: bytes | str, extra: Decoders) -> Any:
    """A tag that has no decoder stays as it is, in a dict."""
    decoders = {**_DECODERS, **extra}

    def untag(members: dict[str, Any]) -> Any:
        tag = next(iter(members), "")
        return decoders[tag](members[tag]) if len(members) == 1 and tag in decoders else members

    return json.loads(text, object_hook=untag)
