"""Turning signals into a request to stop."""

import functools
import os
import signal
import threading
from collections.abc import Callable, Collection
from types import FrameType
from typing import Any


class Catcher:
    """Calls a function when one of some signals comes, from its making until it is closed.

    Python runs a handler only when the main thread is back in the interpreter, and it may be stuck in a collective with a
    rank that has gone. So a thread also listens on the interpreter's wake-up pipe, which hears of a signal at once.
    """

    def __init__(self, signals: Collection[int], notify: Callable[[], None]) -> None:
        if threading.current_thread() is not threading.main_thread():
            raise ValueError(
                "only the main thread can catch signals: make the Checkpointer there, or give the Schedule signals=()"
            )
        self.signals = set(signals)
        self.caught = False
        self._notify = notify
        self._before: dict[int, Any] = {}
        self._open = True
        reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        threading.Thread(target=self._listen, args=(reader,), name="cairn-signals", daemon=True).start()
        _catchers().append(self)
        _swap_wake_up(-1, self._writer)
        try:
            for number in self.signals:
                self._before[number] = signal.signal(number, self._handle)
        except BaseException:
            self.close()
            raise

    def _handle(self, number: int, frame: FrameType | None) -> None:
        before = self._before.get(number)
        if self._open:
            self._catch()
        elif before == signal.SIG_DFL:  # It was closed by a thread that could not put that back.
            signal.signal(number, before)
            signal.raise_signal(number)
        if callable(before) and not (self._open and before is signal.default_int_handler):
            before(number, frame)

    def _listen(self, reader: int) -> None:
        while numbers := os.read(reader, 64):
            if self._open and self.signals.intersection(numbers):
                self._catch()
        os.close(reader)

    def _catch(self) -> None:
        self.caught = True
        self._notify()

    def close(self) -> None:
        """Puts back the earlier handlers, unless the program has since set others."""
        self._open = False
        if self not in _catchers() or threading.current_thread() is not threading.main_thread():
            return
        _catchers().remove(self)
        for number, before in self._before.items():
            if signal.getsignal(number) == self._handle:
                signal.signal(number, signal.SIG_DFL if before is None else before)
        _swap_wake_up(self._writer, -1)
        os.close(self._writer)


def _swap_wake_up(old: int, new: int) -> None:
    """Changes the wake-up pipe, unless it is somebody else's, such as asyncio's. There is only one."""
    found = signal.set_wakeup_fd(new, warn_on_full_buffer=False)
    if found != old:
        signal.set_wakeup_fd(found)


@functools.cache
def _catchers() -> list[Catcher]:
    """Returns those that are open, and sees to it that a forked child has none.

    A pool ends its workers with SIGTERM. With the parent's handlers they would live on, and with its pipe they would stop its
    job. The signals are blocked during the fork, since one may come before the child has run any Python.
    """
    catchers: list[Catcher] = []
    forking = threading.local()

    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, {number for c in catchers for number in c.signals})

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def leave() -> None:
        for catcher in catchers[::-1]:
            catcher.close()
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=leave)
    return catchers
