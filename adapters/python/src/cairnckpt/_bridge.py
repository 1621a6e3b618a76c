"""Calls to the shared library. bridge/main.go describes its side."""

import ctypes
import itertools
import json
import logging
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from .errors import ForkedError, _from_failure

# Python runs signal handlers only between polls, so this is how long Ctrl-C may take.
_POLL_MILLISECONDS = 50

_encode = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode

_log = logging.getLogger("cairnckpt")


class Buffer(NamedTuple):
    """Memory that the library reads or writes in place. It stays valid for as long as its owner lives."""

    address: int
    size: int
    owner: object


class _Library:
    def __init__(self) -> None:
        dll = ctypes.CDLL(str(Path(__file__).with_name("libcairn.so")))  # Its calls release the GIL.
        call = [ctypes.c_size_t, ctypes.c_int64]
        dll.cairnNew.restype = ctypes.c_size_t
        dll.cairnStart.argtypes = [*call, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t]
        dll.cairnPoll.argtypes, dll.cairnPoll.restype = [*call, ctypes.c_int], ctypes.c_void_p
        dll.cairnCancel.argtypes = call
        dll.cairnFree.argtypes = [ctypes.c_void_p]
        self.numbers = itertools.count(1)
        self._dll, self._engine, self._pid = dll, dll.cairnNew(), os.getpid()
        # The memory that each call or object may be using, by its number. It is let go only when that is known to have ended.
        self.in_use: dict[int, object] = {}

    def forked(self) -> bool:
        return os.getpid() != self._pid

    def call(self, method: str, args: dict[str, Any], buffers: Sequence[Buffer] = (), on: int = 0, new: int = 0) -> Any:
        if self.forked():  # The child has none of Go's threads, so it would hang.
            raise ForkedError(
                "cairnckpt cannot be used in a process that was forked after its parent had used it: "
                'make the call in the parent, or start this process with the "spawn" method'
            )
        text = (_encode({"Method": method, "Object": on, "New": new}) + _encode(args)).encode()
        words = [word for buffer in buffers for word in buffer[:2]]
        number = next(self.numbers)
        self.in_use[number] = buffers
        try:
            self._dll.cairnStart(self._engine, number, text, (ctypes.c_size_t * len(words))(*words), len(buffers))
            reply = self._outcome(number)
        except BaseException:
            # Until the call has ended it may use the buffers. A second Ctrl-C ends this wait too, and they are then never freed.
            self._dll.cairnCancel(self._engine, number)
            self._outcome(number)
            raise
        if reply["Failure"]:
            raise _from_failure(reply["Failure"])
        return reply.get("Result")

    def _outcome(self, number: int) -> Any:
        while True:
            text = self._dll.cairnPoll(self._engine, number, _POLL_MILLISECONDS)
            reply = json.loads(ctypes.string_at(text))
            self._dll.cairnFree(text)
            for record in reply["Log"] or ():
                _pass_on(record)
            if not reply["Running"]:
                self.in_use.pop(number, None)
                return reply


def _pass_on(record: dict[str, Any]) -> None:
    level, message = logging.getLevelNamesMapping()[record.pop("level")], record.pop("msg")
    del record["time"]
    _log.log(level, "cairn: %s (%s)", message, ", ".join(f"{key}: {value}" for key, value in record.items()))


def log_level() -> str:
    """Returns the least level that is worth sending, as the library spells it."""
    return "DEBUG" if _log.isEnabledFor(logging.DEBUG) else "INFO"


_loaded: dict[str, _Library] = {}


def _library() -> _Library:
    """Loads the library at its first use, so that a process which has only imported the package can still fork."""
    return _loaded.get("library") or _loaded.setdefault("library", _Library())  # Of threads that race, all get the first's.


def call(method: str, args: dict[str, Any], buffers: Sequence[Buffer] = (), new: int = 0) -> Any:
    return _library().call(method, args, buffers, new=new)


def share_environment() -> None:
    """Gives the library os.environ as it is now. Otherwise it would see only what the process started with."""
    block = ctypes.create_string_buffer(b"\0".join(name + b"=" + value for name, value in os.environb.items()))
    call("environment", {}, [Buffer(ctypes.addressof(block), len(block), block)])


class Handle:
    """Names an object in the library, which a call is yet to make. It is released with the handle, if not before."""

    def __init__(self) -> None:
        self._library = _library()
        self.number = next(self._library.numbers)
        self.lent: set[object] = set()  # what owns the memory that the object uses between calls
        self._library.in_use[self.number] = self.lent
        self._finalizer = weakref.finalize(self, self._release, self._library, self.number)

    @staticmethod
    def _release(library: _Library, number: int) -> None:
        if not library.forked():  # What a child has inherited is still the parent's.
            library.call("release", {"Object": number})
            del library.in_use[number]

    def release(self) -> None:
        self._finalizer()
        self.lent = set()

    def forked(self) -> bool:
        return self._library.forked()

    def call(self, method: str, args: dict[str, Any] | None = None, buffers: Sequence[Buffer] = (), new: int = 0) -> Any:
        return self._library.call(method, args or {}, buffers, self.number, new)

    def __reduce__(self) -> Any:
        raise TypeError("cairnckpt's objects belong to one process, and cannot be pickled or copied: pass the store's URL")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
