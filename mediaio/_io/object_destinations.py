"""Objects with `write`, and the paths that can't be renamed into place: pipes and devices."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import select
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from mediaio._errors import ArgumentTypeError, DestinationError
from mediaio._io.destination import Destination, failure
from mediaio._io.file_destinations import system_errors
from mediaio_ext.io.bytestream import CallbackBytes, CallbackGuard
from mediaio_ext.io.outlet import Outlet


def file_name_of(file: object) -> str:
    name = getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else ""


def _start_if_seekable(file: Any) -> int | None:
    # Both of these claim to seek, and then write at the end all the same, or refuse to go back.
    gzip = sys.modules.get("gzip")
    if "a" in str(getattr(file, "mode", "")) or (gzip is not None and isinstance(file, gzip.GzipFile)):
        return None
    try:
        if hasattr(file, "seekable") and not file.seekable():
            return None
        start = int(file.tell() if hasattr(file, "tell") else file.seek(0, os.SEEK_CUR))
        file.seek(start)
    except (AttributeError, OSError, TypeError, ValueError, NotImplementedError):
        return None
    return start


class FileObject(Destination):
    """A caller's file object as a destination.

    Written from its current position, and left open at the end of what was written.
    """

    def __init__(self, file: Any) -> None:
        super().__init__(file_name_of(file) or f"<{type(file).__name__}>")
        if isinstance(file, io.TextIOBase):
            raise ArgumentTypeError(f"{self.name} takes text. Open it with 'wb', or pass its `buffer`.")
        self._file = file
        self._start = 0
        self._position = self._size = 0
        self._twin: int | None = None

    def open(self, guard: CallbackGuard, options: Mapping[str, Any]) -> tuple[Outlet | None, dict[str, Any]]:
        start, written = _start_if_seekable(self._file), None
        self._start = start or 0
        if start is not None and (self._readable() or self._open_twin()):
            self.rereadable = True
            written = CallbackBytes(lambda number: failure(self.name, number), self._read, None, True)
        return Outlet(guard, self._write, start is not None, written), dict(options)

    def _readable(self) -> bool:
        return hasattr(self._file, "read") and (not hasattr(self._file, "readable") or bool(self._file.readable()))

    def _open_twin(self) -> bool:
        """A file opened with "wb" can still be read through its name."""
        if isinstance(self._file, io.BufferedWriter | io.FileIO):
            with contextlib.suppress(OSError):
                name = file_name_of(self._file)
                if os.path.samestat(os.stat(name), os.fstat(self._file.fileno())):
                    self._twin = os.open(name, os.O_RDONLY)
        return self._twin is not None

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            public = DestinationError(f"{self.name} could not be written ({type(error).__name__}: {error}).")
            public.errno = getattr(error, "errno", None)
            raise public from error

    def _go_to(self, offset: int) -> None:
        if offset != self._position:
            self._file.seek(self._start + offset)
            self._position = offset

    def _write(self, offset: int, data: bytes) -> None:
        with self._calling():
            self._go_to(offset)
            while data:
                count = self._file.write(data)
                if count is None and isinstance(self._file, io.RawIOBase):  # It does not block, and is full.
                    select.select([], [self._file], [])
                    continue
                count = count if type(count) is int else len(data)
                if count <= 0:
                    raise OSError(errno.EIO, "`write` took no bytes")
                self._position += min(count, len(data))
                data = data[count:]
            self._size = max(self._size, self._position)

    def _read(self, offset: int, size: int) -> bytes:
        size = max(0, min(size, self._size - offset))
        with self._calling():
            if self._twin is not None:
                self._file.flush()
                return os.pread(self._twin, size, self._start + offset)
            self._go_to(offset)
            data = bytes(self._file.read(size))
            self._position += len(data)
            return data

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            with self._calling():
                self._file.flush()

    def commit(self) -> None:
        with self._calling():
            self._go_to(self._size)
        self.flush()
        self.discard()

    def keep_partial(self) -> str | None:
        self.commit()
        return None

    def discard(self) -> None:
        twin, self._twin = self._twin, None
        if twin is not None:
            os.close(twin)


class SpecialFile(FileObject):
    """A named pipe or a device, such as /dev/stdout."""

    def __init__(self, path: str) -> None:
        super().__init__(None)
        self.name = path

    def open(self, guard: CallbackGuard, options: Mapping[str, Any]) -> tuple[Outlet | None, dict[str, Any]]:
        with system_errors(self.name):
            self._file = open(self.name, "wb", buffering=0)  # noqa: SIM115 (`discard` closes it)
        return Outlet(guard, self._write, False, None), dict(options)

    def discard(self) -> None:
        if self._file is not None:
            with contextlib.suppress(OSError):
                self._file.close()
