"""Where a loader's threads wait until the router chooses a core or an engine."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mediaio._loader.clip_routing import ClipRequest, ClipRouter


class Stopped(BaseException):
    """The iteration has ended. It is no Exception, so that it never counts as a source's failure."""


class ClipQueue:
    def __init__(self, router: ClipRouter) -> None:
        self._router = router
        # Reentrant, since the garbage collector may stop a loader while the lock is held.
        self._lock = threading.RLock()
        self._asleep: dict[ClipRequest, threading.Event] = {}
        self._shut = False

    @contextmanager
    def admit(self, request: ClipRequest) -> Iterator[ClipRequest]:
        woken = threading.Event()
        with self._lock:
            self._asleep[request] = woken
            self._router.submit(request)
            self._wake()
        woken.wait()
        if self._shut:
            raise Stopped
        succeeded = False
        try:
            yield request
            succeeded = True
        finally:
            with self._lock:
                self._router.finish(request, time.monotonic(), measure=succeeded)
                self._wake()

    def _wake(self) -> None:
        for request in tuple(self._asleep) if self._shut else self._router.grant(time.monotonic()):
            if (woken := self._asleep.pop(request, None)) is not None:
                woken.set()

    def shut(self) -> None:
        with self._lock:
            self._shut = True
            self._wake()
