"""The caller's file objects. Whatever they raise comes back unchanged."""

from __future__ import annotations

import contextlib
import errno
import gc
import io
import os
import pickle
import stat
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from mediaio._errors import ArgumentTypeError
from mediaio._io.archive_members import member_range
from mediaio._io.block_cache import BlockCache, CachedSource
from mediaio._io.forward_only import Patient, Sequential
from mediaio._io.local_sources import absolute, open_buffer, open_descriptor, printable
from mediaio._io.redaction import redact
from mediaio._io.source import Source, SourceFile, failure, failures
from mediaio._io.waiting import Waiter, lock_for
from mediaio._runtime.fork import PerProcess
from mediaio_ext.io.bytestream import CallbackBytes, FileBytes

_MOST_WRAPPED = 32


def open_object(file: Any, timeout: float | None) -> Source:
    """An object with `read`. If it can seek, the media starts at its byte 0; if not, at its next byte."""
    name = _name(file)
    if isinstance(file, io.TextIOBase):
        raise _not_binary(name)
    # Only exact types are read behind their backs: a subclass may give other bytes than its descriptor does.
    if type(file) is io.BytesIO:
        data = file.getvalue()  # Shares the memory until someone writes to it.
        return open_buffer(memoryview(data), "BytesIO", lambda: data)
    plain = _unwrapped(file)
    if isinstance(plain, io.IOBase) and not plain.readable() and type(getattr(plain, "raw", plain)) is io.FileIO:
        raise ArgumentTypeError(f'{name} is not open for reading. Open it with mode "rb".')
    if _is_real_file(plain):
        return _open_real_file(plain, name, timeout)
    if (member := member_range(file)) is not None and _is_real_file(archive := _unwrapped(member.archive)):
        # Read by position, since all members share the archive's, and so do forked processes.
        content = _open_real_file(archive, name, timeout).content
        assert isinstance(content, FileBytes)
        content.narrow(member.start, member.size)
        if member.decompress is None:
            return Source(name, content)
        file = member.decompress(SourceFile(Source(name, content)))

    waiter = Waiter(name, timeout)
    reader = _ObjectReader(file, waiter)
    size = waiter.call(reader.measure)
    if size is not None:
        cache = BlockCache(reader.read_at, size, waiter=waiter)
        return CachedSource(name, cache, timeout, portable=reader.picklable, release=waiter.close)
    read = Sequential(name, Patient(reader.read_on, waiter).read).read
    return Source(name, CallbackBytes(failures(name, timeout), read, None, False), remote=True, release=waiter.close)


def _name(file: object) -> str:
    name = getattr(file, "name", None)
    return redact(printable(name)) if isinstance(name, str) and name else f"<{type(file).__name__} object>"


def _not_binary(name: str) -> ArgumentTypeError:
    return ArgumentTypeError(f'{name} gives text, not bytes. Open it with mode "rb", or pass sys.stdin.buffer.')


def _unwrapped(file: Any) -> Any:
    tempfile = sys.modules.get("tempfile")
    return file.file if tempfile is not None and type(file) is tempfile._TemporaryFileWrapper else file


def _is_real_file(file: Any) -> bool:
    return type(file.raw if type(file) in (io.BufferedReader, io.BufferedRandom) else file) is io.FileIO


def _open_real_file(file: Any, name: str, timeout: float | None) -> Source:
    descriptor = file.fileno()
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode):
        if file.writable():
            file.flush()
        return open_descriptor(os.dup(descriptor), name, _path_of(file, status), timeout)
    head = b""
    if isinstance(file, io.BufferedReader):
        # Take what is in its buffer. Asking for that would block if there is nothing.
        blocking = os.get_blocking(descriptor)
        os.set_blocking(descriptor, False)
        try:
            head = file.read(len(file.peek(1)))
        finally:
            os.set_blocking(descriptor, blocking)
    return open_descriptor(os.dup(descriptor), name, None, timeout, head)


def _path_of(file: Any, status: os.stat_result) -> str | None:
    """The file's name, if that still leads to it."""
    if isinstance(file.name, int):
        return None
    try:
        path = absolute(os.fsdecode(file.name))
        return path if os.path.samestat(os.stat(path), status) else None
    except OSError:
        return None


def _locks_for(file: object) -> list[threading.Lock]:
    """For the object and the seekable ones that it wraps, whose position other wrappers may move. In a fixed order."""
    found = [file]
    for wrapper in found:
        for held in gc.get_referents(wrapper):
            for inner in [*held.values()] if type(held) is dict else [held]:
                if hasattr(type(inner), "seek") and len(found) < _MOST_WRAPPED and id(inner) not in map(id, found):
                    found.append(inner)
    return [lock_for(each) for each in sorted(found, key=id)]


class _ObjectReader:
    def __init__(self, file: Any, waiter: Waiter) -> None:
        self._file = file
        self._waiter = waiter
        self._locks = PerProcess(lambda: _locks_for(file))

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        """A seek and the read after it must not be split by another reader that has the same position."""
        with contextlib.ExitStack() as stack:
            for lock in self._locks.get():
                stack.enter_context(lock)
            yield

    def measure(self) -> int | None:
        """The size, or None if it can't seek. Objects say that in many ways, and some only by raising."""
        with self._alone():
            try:
                if hasattr(self._file, "seekable") and not self._file.seekable():
                    return None
                end = self._file.seek(0, os.SEEK_END)
                return int(self._file.tell() if end is None else end)
            except Exception:
                return None

    def read_on(self, size: int) -> bytes:
        with self._alone():
            return self._read(size)

    def _read(self, size: int) -> bytes:
        while (data := self._file.read(size)) is None:  # A non-blocking object has nothing yet.
            if self._waiter.closed:
                return b""
            time.sleep(0.002)
        if isinstance(data, str):
            raise _not_binary(self._waiter.name)
        self._waiter.touch()
        return data if type(data) is bytes else bytes(memoryview(data))

    def read_at(self, offset: int, size: int) -> bytes:
        parts: list[bytes] = []
        with self._alone():
            if not self._waiter.closed:
                self._file.seek(offset)
            while size > 0 and not self._waiter.closed:
                parts.append(self._read(size)[:size])
                if not parts[-1]:
                    raise failure(self._waiter.name, errno.ESTALE)
                size -= len(parts[-1])
        if size > 0:
            raise failure(self._waiter.name, errno.EBADF)
        return b"".join(parts)

    def picklable(self) -> object:
        try:
            pickle.dumps(self._file)
        except Exception as error:
            raise ArgumentTypeError(
                f"{self._waiter.name} can't be pickled ({error}). "
                "Pass a path, a URL or bytes, or open the reader in the process that uses it."
            ) from error
        return self._file
