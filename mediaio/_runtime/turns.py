"""Threads that open files at the same moment take turns.

Opening is mostly Python, with many short calls that let go of the GIL. Left alone, such threads interleave and all
finish last, while the decoders idle. In turn, the first has its file decoding before the second has been opened.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mediaio._runtime.fork import renew_in_child


class Turns:
    """A turn lasts no longer than the interpreter lets a thread keep the GIL, so a slow file holds up nobody."""

    def __init__(self) -> None:
        self._after_fork()
        renew_in_child(self)

    def _after_fork(self) -> None:
        self._queue = threading.Lock()
        self._over, self._deadline = threading.Event(), 0.0
        self._takers: set[threading.Event] = set()

    @property
    def taken(self) -> bool:
        """Whether any thread has a turn, or waits for one."""
        return bool(self._takers)

    @contextmanager
    def take(self) -> Iterator[None]:
        over = threading.Event()
        try:
            self._takers.add(over)
            with self._queue:
                self._over.wait(self._deadline - time.monotonic())
                self._over, self._deadline = over, time.monotonic() + sys.getswitchinterval()
            yield
        finally:
            self._takers.discard(over)
            over.set()


OPENING = Turns()
