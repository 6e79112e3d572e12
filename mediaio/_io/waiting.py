"""Waiting for something that may never answer, in a way that a timeout, `close()` and Ctrl-C can all end."""

from __future__ import annotations

import contextlib
import contextvars
import errno
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from mediaio._errors import MediaError, SourceTimeoutError
from mediaio._io.source import failure
from mediaio._runtime.fork import PerProcess

T = TypeVar("T")

SLICE = 0.05
"""Seconds between looks at the clock and the closed flag."""


_locks: PerProcess[weakref.WeakValueDictionary[int, threading.Lock]] = PerProcess(weakref.WeakValueDictionary)
_locks_guard = PerProcess(threading.Lock)
_abandoned: contextvars.ContextVar[Callable[[], bool]] = contextvars.ContextVar("abandoned", default=bool)


@contextlib.contextmanager
def until_abandoned(abandoned: Callable[[], bool]) -> Iterator[None]:
    """Inside, waits end once `abandoned()` is true. A source that is still being opened has no `close` to call."""
    before = _abandoned.set(abandoned)
    try:
        yield
    finally:
        _abandoned.reset(before)


def lock_for(shared: object) -> threading.Lock:
    """The same lock for everyone in this process who uses `shared`, for as long as one of them keeps it."""
    with _locks_guard.get():
        return _locks.get().setdefault(id(shared), threading.Lock())


class BackgroundCall(Generic[T]):
    """A call on a thread of its own, which can be abandoned. Nothing else gets a caller out of foreign code."""

    def __init__(self, call: Callable[[], T]) -> None:
        self.done = threading.Event()
        self._error: BaseException | None = None
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._run, call), name="mediaio-source", daemon=True).start()

    def _run(self, call: Callable[[], T]) -> None:
        try:
            self._value = call()
        except BaseException as error:
            self._error = error
        finally:
            self.done.set()

    def result(self) -> T:
        """What the finished call returned or raised."""
        try:
            if self._error is not None:
                raise self._error
            return self._value
        finally:
            self._error = None  # Its traceback refers to this job.


class Waiter:
    """The timeout and the closed flag of one source."""

    def __init__(self, name: str, timeout: float | None) -> None:
        self.name = name
        self.timeout = timeout
        self.closed = False
        self.setback = ""
        """Why a request is being tried again, if one is."""
        self._active_at = 0.0
        self._wakers: PerProcess[set[Callable[[], None]]] = PerProcess(set)

    def close(self) -> None:
        self.closed = True
        for wake in [*self._wakers.get()]:
            wake()

    @contextlib.contextmanager
    def woken_by(self, wake: Callable[[], None]) -> Iterator[None]:
        """Around a blocking call on another thread, which `close` is to end by calling `wake`."""
        self._wakers.get().add(wake)
        try:
            self._check_open()
            yield
        finally:
            self._wakers.get().discard(wake)

    def _check_open(self) -> None:
        if self.closed:
            raise failure(self.name, errno.EBADF)

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self.closed and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, SLICE))
        self._check_open()

    def timed_out(self) -> MediaError:
        if not self.setback:
            return failure(self.name, errno.ETIMEDOUT, self.timeout)
        return SourceTimeoutError(
            f"{self.name} sent nothing for {self.timeout:g} s: {self.setback}. Try again later, or raise `timeout`."
        )

    def touch(self) -> None:
        """Note that data has arrived, which starts the timeout again."""
        self._active_at, self.setback = time.monotonic(), ""

    def until(self, ready: Callable[[float], object]) -> None:
        """Return once `ready(seconds)`, which may block for that long, is true."""
        started, abandoned = time.monotonic(), _abandoned.get()
        while not (self.closed or abandoned()):
            if ready(SLICE):
                return
            if self.timeout is not None and time.monotonic() - max(started, self._active_at) > self.timeout:
                raise self.timed_out()
        raise failure(self.name, errno.EBADF)

    def call(self, call: Callable[[], T]) -> T:
        """`call()`, left to finish alone if the wait for it ends first."""
        job = BackgroundCall(call)
        self.until(job.done.wait)
        return job.result()
