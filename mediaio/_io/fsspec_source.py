"""Object stores and everything else that fsspec reaches."""

from __future__ import annotations

import contextlib
import errno
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from mediaio._errors import (
    ArgumentError,
    ArgumentTypeError,
    MediaError,
    SourceError,
    SourceNotFoundError,
    SourcePermissionError,
    SourceTimeoutError,
)
from mediaio._io.block_cache import BlockCache
from mediaio._io.redaction import name_of, redact
from mediaio._io.source import Source, failure, failures
from mediaio._io.waiting import Waiter, lock_for
from mediaio._runtime.fork import PerProcess
from mediaio_ext.io.bytestream import CallbackBytes

T = TypeVar("T")

# What the file systems of S3, Google Cloud Storage, Azure and disks call the things that change with the content.
_VERSION_FIELDS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "updated", "created")


def open_filesystem(url: str, timeout: float | None, options: Mapping[str, Any]) -> Source:
    """Open a URL through fsspec, with `options["storage_options"]` as the file system's arguments."""
    name = name_of(url)
    storage_options = options.get("storage_options") or {}
    if not isinstance(storage_options, Mapping):
        raise ArgumentTypeError(f"storage_options must be a dict, not {type(storage_options).__name__}.")
    try:
        import fsspec
    except ImportError:
        raise SourceError(f"{name} needs fsspec. Run: pip install 'mediaio[fsspec]'") from None
    scheme = url.partition("://")[0]
    if scheme not in fsspec.available_protocols() and scheme not in fsspec.registry:
        raise ArgumentError(f"{name}: neither this FFmpeg nor fsspec knows {scheme}:// URLs.")

    waiter = Waiter(name, timeout)
    file = _RemoteFile(url, waiter, lambda: fsspec.core.url_to_fs(url, **storage_options))
    size, version = file.stamp
    return Source(
        name,
        CallbackBytes(failures(name, timeout), BlockCache(file.fetch, size).read, size, True),
        remote=True,
        url=url,
        portable=lambda: url,
        stamp=None if version is None else file.stamp,
        release=waiter.close,
        used_options=["storage_options"],
    )


class _RemoteFile:
    def __init__(self, url: str, waiter: Waiter, locate: Callable[[], tuple[Any, str]]) -> None:
        self._waiter = waiter
        self._secrets = re.findall(r"://[^/:@]*:([^@]+)@", url) + re.findall(r"\?(.+)", url)
        self._location = PerProcess(locate)
        self.stamp = self._call(self._examine)

    def fetch(self, offset: int, size: int) -> bytes:
        return self._call(lambda: self._fetch(offset, size))

    def _examine(self) -> tuple[int, str | None]:
        filesystem, path = self._location.get()
        filesystem.invalidate_cache(path)  # A cached listing would describe an older version.
        info = filesystem.info(path)
        if info["type"] == "directory":
            raise failure(self._waiter.name, errno.EISDIR)
        if info.get("size") is None:
            raise SourceError(f"{self._waiter.name} has no known size. Pass the file object from fsspec.open instead.")
        return int(info["size"]), next((str(info[key]) for key in _VERSION_FIELDS if info.get(key)), None)

    def _fetch(self, offset: int, size: int) -> bytes:
        filesystem, path = self._location.get()
        # Archives, FTP and SSH share one handle or connection among all their files.
        lock = contextlib.nullcontext() if filesystem.async_impl else lock_for(filesystem)
        with lock:
            data = bytes(filesystem.cat_file(path, start=offset, end=offset + size))
            self._waiter.touch()
            # fsspec has no conditional read, so ask afterwards whether these bytes were of the same version.
            if len(data) != size or self._examine() != self.stamp:
                raise failure(self._waiter.name, errno.ESTALE)
        return data

    def _call(self, call: Callable[[], T]) -> T:
        try:
            return self._waiter.call(call)
        except MediaError:
            raise
        except Exception as error:
            public = self._public(error)
        # Raised out here so that the original, which may hold credentials, is not chained to it.
        raise public

    def _public(self, error: Exception) -> SourceError:
        name, detail = self._waiter.name, redact(f"{type(error).__name__}: {error}")
        for secret in self._secrets:
            detail = detail.replace(secret, "...")
        if isinstance(error, FileNotFoundError):
            return SourceNotFoundError(f"{name}: no such file. Check the URL.")
        if isinstance(error, PermissionError):
            return SourcePermissionError(f"{name}: access was refused ({detail}). Check the storage_options given.")
        kind = SourceTimeoutError if isinstance(error, TimeoutError) else SourceError
        return kind(f"{name} could not be read through fsspec ({detail}).")
