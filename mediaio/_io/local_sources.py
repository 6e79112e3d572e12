"""Files, pipes and buffers."""

from __future__ import annotations

import errno
import os
import re
import select
import stat
import threading
from collections.abc import Callable

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.forward_only import Sequential
from mediaio._io.source import Source, SourceOptions, failure, failures
from mediaio._io.waiting import Waiter
from mediaio._runtime.fork import PerProcess
from mediaio_ext.io.bytestream import CallbackBytes, FileBytes, MemoryBytes

_OWN_DESCRIPTOR = re.compile(r"/dev/stdin|/(?:dev|proc/self)/fd/(\d{1,9})")


def printable(path: str) -> str:
    """A file name that can be printed even if it is not valid in any encoding."""
    return path.encode(errors="backslashreplace").decode() or '""'


def absolute(path: str) -> str:
    """Unlike `os.path.abspath`, this leaves ".." alone, which after a symbolic link is not the textual parent."""
    return path if path[:1] == "/" else os.path.join(os.getcwd(), path)


def open_path(path: str, timeout: float | None) -> Source:
    """A file, a FIFO or a device, by its name."""
    name = printable(path)
    own = _OWN_DESCRIPTOR.fullmatch(path)
    try:
        full = None if own else absolute(path)
        # Without O_NONBLOCK, opening a FIFO would wait for a writer. Our own descriptors can't all be opened by name.
        descriptor = os.dup(int(own[1] or 0)) if own else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise failure(name, errno.ENOENT if error.errno == errno.EBADF else error.errno or errno.EIO) from None
    except ValueError as error:
        raise ArgumentError(f"{path[:80]!r} can't be a file name ({error}). Pass a file's content as bytes.") from None
    source = open_descriptor(descriptor, name, full, timeout)
    source.path = full if source.seekable else None
    return source


def open_descriptor(descriptor: int, name: str, path: str | None, timeout: float | None, head: bytes = b"") -> Source:
    """Takes over `descriptor`. `path` opens it again; `head` is what was already read from it, if it is a pipe."""
    status = os.fstat(descriptor)
    if stat.S_ISDIR(status.st_mode):
        os.close(descriptor)
        raise failure(name, errno.EISDIR)
    if stat.S_ISREG(status.st_mode):
        content = FileBytes(failures(name, timeout), descriptor, status.st_size, status.st_mtime_ns % (1 << 63))
        return file_source(name, content, path)
    pipe = _Pipe(descriptor, Waiter(name, timeout), head)
    piped = CallbackBytes(failures(name, timeout), Sequential(name, pipe.read).read, None, False)
    return Source(name, piped, remote=True, release=pipe.close)


def file_source(name: str, content: FileBytes, path: str | None) -> Source:
    """A regular file that is open. `path` opens it again."""
    portable = None if path is None else lambda: path
    return Source(name, content, portable=portable, stamp=(content.size, content.modified))


class UnopenedFile:
    """A file that native code is to open, by `content`."""

    __slots__ = ("_name", "_path", "content")

    def __init__(self, text: str, timeout: float | None) -> None:
        self._name, self._path = printable(text), absolute(text)
        # Our own descriptors can't all be opened by name, so they are left to `open_path`.
        own = text[:5] in ("/dev/", "/proc") and _OWN_DESCRIPTOR.fullmatch(text)
        self.content = FileBytes.unopened(failures(self._name, timeout), "" if own else text)

    def source(self, opening: SourceOptions) -> Source | None:
        """None if it has not been opened."""
        if self.content.size < 0:
            return None
        source = file_source(self._name, self.content, self._path)
        source.path, source.opening = self._path, opening
        return source


def open_buffer(view: memoryview, kind: str, portable: Callable[[], object]) -> Source:
    """Memory that is read in place."""
    name = f"<{kind} of {view.nbytes} bytes>"
    if not view.c_contiguous:
        raise ArgumentTypeError(f"{name} is not contiguous in memory. Pass bytes(source).")
    return Source(name, MemoryBytes(failures(name), view), portable=portable)


class _Pipe:
    def __init__(self, descriptor: int, waiter: Waiter, head: bytes) -> None:
        self._descriptor = descriptor
        self._waiter = waiter
        self._head = head
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        # Held during a read: once closed, the descriptor's number may belong to another file.
        self._lock = PerProcess(threading.RLock)

    def read(self, size: int) -> bytes:
        if self._head:
            head, self._head = self._head, b""
            return head
        with self._lock.get():
            while True:
                self._waiter.until(lambda seconds: self._poll.poll(seconds * 1000))
                try:
                    return os.read(self._descriptor, size)
                except BlockingIOError:
                    continue
                except OSError as error:
                    raise failure(self._waiter.name, error.errno or errno.EIO) from None

    def close(self) -> None:
        self._waiter.close()
        with self._lock.get():
            descriptor, self._descriptor = self._descriptor, -1
            if descriptor >= 0:
                os.close(descriptor)

    __del__ = close
