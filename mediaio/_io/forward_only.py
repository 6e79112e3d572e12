"""Reads by position from something that only goes forward."""

from __future__ import annotations

import errno
import threading
from collections.abc import Callable

from mediaio._errors import LimitError, NotSeekableError
from mediaio._io.source import SEEK_REMEDY, Source, failure, failures, read_pieces
from mediaio._io.waiting import BackgroundCall, Waiter
from mediaio._runtime.fork import PerProcess
from mediaio_ext.io.bytestream import MemoryBytes

HEAD_SIZE = 1 << 20
"""This much of the start is kept, so that the source can be examined and then opened, even more than once."""

_SKIP_SIZE = 1 << 18
# So much stays readable behind the latest read, for the signs of a cut at a container's end.
_TAIL_SIZE = 1 << 17

Read = Callable[[int], bytes]


def in_memory(source: Source, most: int) -> Source:
    """All of a source that can't seek, as one that can, if it has at most so many bytes."""
    data = bytearray()
    for piece in read_pieces(source, HEAD_SIZE):
        data += piece
        if len(data) > most:
            raise LimitError(f"{source.name} can't seek, and is too large to hold in memory. {SEEK_REMEDY}")
    content = MemoryBytes(failures(source.name), memoryview(data))
    whole = Source(source.name, content, url=source.url, portable=source.portable, used_options=source.used_options)
    whole.opening = source.opening
    return whole


class Sequential:
    """Serves `read(offset, size)` from `read(size)`. `restart`, if there is one, gives a new `read` from byte 0."""

    def __init__(self, name: str, read: Read, restart: Callable[[], Read] | None = None) -> None:
        self._name = name
        self._read = read
        self._restart = restart
        self._head = bytearray()
        self._last = bytearray()  # What the latest reads gave; it ends at _position.
        self._position = 0
        self._ended = False
        self._connected = PerProcess(bool)  # whether `_read` can be used
        self._connected.set(True)
        self._lock = PerProcess(threading.Lock)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock.get():
            if offset < len(self._head):
                return bytes(self._head[offset : offset + size])
            if offset < self._position - len(self._last):
                self._start_again()
            while offset >= self._position:
                if self._ended:
                    return b""
                if not self._connected.get():
                    self._start_again()
                self._advance(min(offset + size - self._position, _SKIP_SIZE))
            start = offset - self._position + len(self._last)
            return bytes(self._last[start : start + size])

    def _advance(self, size: int) -> None:
        try:
            data = self._read(size)
        except BaseException:
            if self._restart is not None:
                self._connected.set(False)
            raise
        if self._position == len(self._head) < HEAD_SIZE:
            self._head += data
        del self._last[:-_TAIL_SIZE]
        self._last += data
        self._position, self._ended = self._position + len(data), not data

    def _start_again(self) -> None:
        if self._restart is not None:
            self._read = self._restart()
            self._last, self._position, self._ended = bytearray(), 0, False
            self._connected.set(True)
        elif self._connected.get():
            raise failure(self._name, errno.ESPIPE)
        else:
            raise NotSeekableError(
                f"{self._name} can't seek, so a forked process would take bytes that its parent needs. "
                "Open it in the process that reads it."
            )


class Patient:
    """`read(size)` on another thread. If a wait is given up, the next one takes it over, so no bytes are lost."""

    def __init__(self, read: Read, waiter: Waiter) -> None:
        self._read = read
        self._waiter = waiter
        self._job: BackgroundCall[bytes] | None = None

    def read(self, size: int) -> bytes:
        job = self._job = self._job or BackgroundCall(lambda: self._read(size))
        self._waiter.until(job.done.wait)
        self._job = None
        return job.result()
