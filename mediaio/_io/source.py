"""Base class of the sources: bytes that can be read by position."""

from __future__ import annotations

import errno
import functools
import os
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from mediaio._errors import (
    ArgumentTypeError,
    ClosedError,
    MediaError,
    NotSeekableError,
    SourceError,
    SourceIsDirectoryError,
    SourceNotFoundError,
    SourcePermissionError,
    SourceTimeoutError,
)
from mediaio._io.redaction import without_login
from mediaio_ext.io.bytestream import ByteSource

SEEK_REMEDY = "Pass a path, bytes, a file object that can seek, or a URL whose server accepts Range requests."
SOURCE_OPTIONS = frozenset({"headers", "ca_file", "storage_options"})
"""Meant for some kinds of source, and accepted with all, so that one set of options can serve a mixed list."""
HLS_SIGNATURE = b"#EXTM3U"
LARGEST_PLAYLIST = 64 << 20

RemoteStamp: TypeAlias = tuple[int, str | None]
"""A remote file's size, and its ETag or whatever else changes with its content."""


@dataclass(frozen=True)
class SourceOptions:
    """How a source is opened. The fields are named as the readers' arguments are."""

    container: str | None = None
    options: Mapping[str, Any] | None = None
    timeout: float | None = 30.0
    index_cache: str | bool | None = None


class Expectation:
    """Byte ranges that a source has been told of. This base is for sources that gain nothing by that."""

    def close(self) -> None:
        """They have been read, or are no longer needed."""


class Source:
    """An opened source. It is read by position, so it can serve several containers and survives a fork."""

    def __init__(
        self,
        name: str,
        content: ByteSource,
        *,
        remote: bool = False,
        path: str | None = None,
        url: str | None = None,
        demuxer: str | None = None,
        portable: Callable[[], object] | None = None,
        stamp: Hashable = None,
        release: Callable[[], None] | None = None,
        used_options: Iterable[str] = (),
    ) -> None:
        self.name = name
        """For messages: it holds no credentials."""
        self.opening = SourceOptions()
        """What it was opened with, which holds for its container too."""
        self.content = content
        self.seekable = content.seekable
        self.size = content.size if content.size >= 0 else None
        self.remote = remote
        """Whether a read may block for long."""
        self.path = path
        """The absolute path of a file that was given by name, beside which a playlist's files are looked for."""
        self.url = url
        """The URL after redirects, credentials included, or the name that `demuxer` opens."""
        self.demuxer = demuxer
        """Set where there are no bytes to read, because this demuxer opens `url` itself."""
        self.used_options = frozenset(used_options)
        """The caller's options that were meant for the source and not for the demuxer."""
        self.http_client: Any = None
        """The HttpClient that opened it, whose credentials and cookies serve what a playlist names too."""
        self._portable = portable
        self._stamp = stamp
        self._release = release
        self._dependents: list[weakref.WeakMethod[Callable[[], None]]] = []

    def close(self) -> None:
        """End blocked reads and free what mediaio opened. The caller's own object stays open."""
        release, self._release, self._portable = self._release, None, None
        self.content.close()
        if release is not None:
            release()
        for dependent in self._dependents:
            if (close := dependent()) is not None:
                close()

    def expect(self, ranges: Iterable[tuple[int, int]], *, gradual: bool = False) -> Expectation:
        """Say which (start, stop) byte ranges will be read, so that a remote source fetches them side by side.

        With `gradual`, the reader may stop at any time, and read-ahead grows with what it has read.
        """
        return Expectation()

    def read_once(self, offset: int, size: int) -> bytes:
        """Bytes within the source. A remote one fetches exactly these, and does not cache them."""
        return self.content.read(offset, size)

    def close_with(self, method: Callable[[], None]) -> None:
        """Have `close` call a bound method too, if its object is still alive by then."""
        self._dependents = [*(other for other in self._dependents if other()), weakref.WeakMethod(method)]

    def portable(self) -> object:
        """What to pickle so that another process can open the same source."""
        if self.content.closed:
            raise failure(self.name, errno.EBADF)
        if self._portable is None:
            raise ArgumentTypeError(
                f"{self.name} can't be pickled, because another process could not open it again. "
                "Pass a path, a URL or bytes, or open the reader in the process that uses it."
            )
        return self._portable()

    def stamp(self) -> Hashable:
        """Plain data that tells the content, as it was on opening, from a later version. None if unknown."""
        return self._stamp

    def identity(self) -> tuple[str, Hashable] | None:
        """Its path or URL, and its stamp: the same in every process while the content is. None if it lacks either.

        The URL keeps its query, which may choose the content but may also hold a signature. So store only a hash.
        """
        if self._stamp is None or self._portable is None:
            return None
        place = self._portable()
        address = place if isinstance(place, str) else getattr(place, "shard", None)
        return None if address is None else (without_login(address), self._stamp)


class SourceFile:
    """A seekable source as the file object that `tarfile` and `zipfile` read."""

    def __init__(self, source: Source) -> None:
        self._content, self._position = source.content, 0

    def read(self, size: int) -> bytes:
        data = self._content.read(self._position, size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._content.size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True


def read_pieces(source: Source, size: int) -> Iterator[bytes]:
    """All its bytes, from the start."""
    at = 0
    while piece := source.content.read(at, size):
        at += len(piece)
        yield piece


def failure(name: str, number: int, timeout: float | None = None) -> MediaError:
    """The error for an errno, from the system or from mediaio_ext."""
    error: SourceError
    match number:
        case errno.EBADF:
            return ClosedError(f"{name} is closed.")
        case errno.ESPIPE:
            return NotSeekableError(f"{name} can't seek, and reading it needs to go back. {SEEK_REMEDY}")
        case errno.ETIMEDOUT if timeout is not None:
            return SourceTimeoutError(f"{name} sent nothing for {timeout:g} s. If it is only slow, raise `timeout`.")
        case errno.ESTALE:
            return SourceError(f"{name} changed while it was being read. Open it again.")
        case errno.ECANCELED:
            return SourceError(f"{name} can't go on from where an earlier read failed. Seek, or open it again.")
        case errno.ENOENT | errno.ENOTDIR:
            error = SourceNotFoundError(f"{name}: no such file. Check the name.")
        case errno.EISDIR:
            error = SourceIsDirectoryError(
                f"{name} is a directory. Name a file in it, or read numbered pictures with a pattern "
                'such as "%04d.png" and container="image2".'
            )
        case errno.EACCES | errno.EPERM:
            error = SourcePermissionError(f"{name}: permission denied. Check who may read it.")
        case _:
            error = SourceError(f"{name} could not be read: {os.strerror(number)}.")
    error.errno = number
    return error


def may_pass(error: BaseException) -> bool:
    """Whether an error says more about the moment than about the source, and so is not worth remembering."""
    lasting = FileNotFoundError | IsADirectoryError | PermissionError
    return isinstance(error, OSError | MemoryError) and not isinstance(error, lasting)


def failures(name: str, timeout: float | None = None) -> Callable[[int], MediaError]:
    """`failure` for one source, as mediaio_ext takes it."""
    return functools.partial(failure, name, timeout=timeout)
