"""Object stores and everything else that fsspec reaches."""

from __future__ import annotations

import contextlib
import errno
import re
import socket
import threading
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
from mediaio._io.block_cache import BlockCache, CachedSource
from mediaio._io.redaction import name_of, redact
from mediaio._io.retrying import host_named, persist
from mediaio._io.source import RemoteStamp, Source, failure
from mediaio._io.waiting import Waiter, lock_for
from mediaio._runtime.fork import PerProcess

T = TypeVar("T")

# What the file systems of S3, Google Cloud Storage, Azure and disks call the things that change with the content.
_VERSION_FIELDS = ("ETag", "etag", "generation", "LastModified", "last_modified", "mtime", "updated", "created")

_hubs: PerProcess[dict[str, Any]] = PerProcess(dict)
_hubs_lock = PerProcess(threading.Lock)


def open_filesystem(url: str, timeout: float | None, options: Mapping[str, Any], known: RemoteStamp | None) -> Source:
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
    file = _RemoteFile(url, waiter, storage_options, known)
    try:
        found = waiter.call(lambda: file.persist(lambda: _on_hub(url, storage_options))) if scheme == "hf" else None
        if found is not None:
            from mediaio._io.http_client import HttpClient
            from mediaio._io.http_source import open_http

            return open_http(found[0], HttpClient(found[0], timeout, {**options, "headers": found[1]}), known, url)
        stamp, parallel = waiter.call(lambda: file.persist(file.examine))
    except BaseException:
        waiter.close()
        raise
    return CachedSource(
        name,
        BlockCache(file.fetch, stamp[0], waiter=waiter, parallel=parallel),
        timeout,
        url=url,
        portable=lambda: url,
        stamp=None if stamp[1] is None else stamp,
        release=waiter.close,
        used_options=["storage_options"],
    )


def _on_hub(url: str, storage_options: Mapping[str, Any]) -> tuple[str, dict[str, str]] | None:
    """The HTTP URL of a file in a Hugging Face repository, and the headers for it.

    HfFileSystem lists a file's whole folder to open it, and searches that list for each range, while the Hub allows
    few API requests. Finding the URL takes one for each repository.
    """
    import fsspec

    kind = fsspec.get_filesystem_class("hf")
    if "::" in url or not hasattr(kind, "resolve_path"):
        return None
    import huggingface_hub

    with _hubs_lock.get():
        # fsspec would make an instance for each thread, and each would ask again.
        if (key := fsspec.utils.tokenize(**storage_options)) not in _hubs.get():
            _hubs.get()[key] = kind(**storage_options, skip_instance_cache=True)
        hub = _hubs.get()[key]
    with lock_for(hub):
        try:
            path = hub.resolve_path(url)
        except FileNotFoundError:
            hub.invalidate_cache()  # It would remember that for ever.
            raise
    if not getattr(path, "path_in_repo", ""):
        return None
    address = huggingface_hub.hf_hub_url(
        path.repo_id, path.path_in_repo, repo_type=path.repo_type, revision=path.revision, endpoint=hub.endpoint
    )
    return address, huggingface_hub.utils.build_hf_headers(token=hub.token, library_name="mediaio")


class _RemoteFile:
    def __init__(self, url: str, waiter: Waiter, settings: Mapping[str, Any], known: RemoteStamp | None) -> None:
        self._url, self._waiter, self._settings, self._stamp = url, waiter, settings, known
        self._known = known is not None
        self._secrets = re.findall(r"://[^/:@]*:([^@]+)@", url) + re.findall(r"\?(.+)", url)
        self._host = "/".join(url.rpartition("::")[2].split("/")[:3])
        self._opened: PerProcess[tuple[Any, Callable[[int, int], bytes]]] = PerProcess(self._open)

    def examine(self) -> tuple[RemoteStamp, bool]:
        """Its stamp, and whether several of its ranges can be fetched at once."""
        filesystem, _ = self._opened.get()
        assert self._stamp is not None
        return self._stamp, bool(filesystem.async_impl)

    def _open(self) -> tuple[Any, Callable[[int, int], bytes]]:
        """The file system, and a function that gives the bytes between two offsets. It takes one look-up at most."""
        import fsspec

        filesystem, path = fsspec.core.url_to_fs(self._url, **self._settings)
        sized = {"size": self._stamp[0]} if self._known and self._stamp else {}

        def cat(start: int, end: int) -> Any:
            return filesystem.cat_file(path, start=start, end=end)

        if sized and filesystem.async_impl:  # s3fs's files look themselves up even if they are told their size.
            return filesystem, cat
        with _turn_on(filesystem):
            if not sized:
                filesystem.invalidate_cache(path)  # A cached listing would describe an older version.
            try:
                file = filesystem.open(path, "rb", cache_type="none", **sized)
            except (KeyError, ValueError, FileNotFoundError, IsADirectoryError):
                if filesystem.info(path)["type"] != "directory":
                    raise
                raise failure(self._waiter.name, errno.EISDIR) from None
            if not (buffered := isinstance(file, fsspec.spec.AbstractBufferedFile)):
                file.close()
            if not sized:
                self._note(file.details if buffered else filesystem.info(path))
        # `cat_file` opens a buffered file anew, with a look-up and megabytes of read-ahead. `_fetch_range` is what
        # each file system writes for one: it has no position, and on S3 and Google's store it keeps to one version.
        return filesystem, file._fetch_range if buffered else cat

    def _note(self, info: Mapping[str, Any]) -> None:
        if info.get("type") == "directory":
            raise failure(self._waiter.name, errno.EISDIR)
        if info.get("size") is None:
            raise SourceError(f"{self._waiter.name} has no known size. Pass the file object from fsspec.open instead.")
        stamp = int(info["size"]), next((str(info[key]) for key in _VERSION_FIELDS if info.get(key)), None)
        if self._stamp not in (None, stamp):  # A forked child opens it again.
            raise failure(self._waiter.name, errno.ESTALE)
        self._stamp = stamp

    def fetch(self, offset: int, size: int) -> bytes:
        def attempt() -> bytes:
            filesystem, read = self._opened.get()
            with _turn_on(filesystem):
                return bytes(read(offset, offset + size))

        if len(data := self.persist(attempt)) != size:
            raise failure(self._waiter.name, errno.ESTALE)
        return data

    def persist(self, call: Callable[[], T]) -> T:
        """`call()`, tried again after what may pass, and with public errors."""

        def attempt() -> T:
            host = host_named(self._host)
            sent_at = host.admit()
            try:
                result = call()
            except MediaError:
                raise
            except Exception as error:
                public, status, unreachable = self._public(error), _status(error), _network_error(error)
                reason = f"it could not be read through fsspec ({self._detail(error)})"
            else:
                host.answered()
                self._waiter.touch()
                return result
            # Raised out here so that the original, which may hold credentials, is not chained to it.
            if status is not None:
                host.judge(status, reason, sent_at, self._waiter)
            raise public if unreachable is None else host.unreachable(reason, unreachable)

        return persist(attempt, self._waiter)

    def _detail(self, error: Exception) -> str:
        detail = redact(f"{type(error).__name__}: {error}")
        for secret in self._secrets:
            detail = detail.replace(secret, "...")
        return detail

    def _public(self, error: Exception) -> MediaError:
        name, detail = self._waiter.name, self._detail(error)
        if type(error).__name__ == "FileExpired":  # s3fs's
            return failure(name, errno.ESTALE)
        if isinstance(error, FileNotFoundError):
            return SourceNotFoundError(f"{name}: no such file. Check the URL.")
        if isinstance(error, PermissionError):
            return SourcePermissionError(f"{name}: access was refused ({detail}). Check the storage_options given.")
        kind = SourceTimeoutError if isinstance(error, TimeoutError) else SourceError
        return kind(f"{name} could not be read through fsspec ({detail}).")


def _turn_on(filesystem: Any) -> contextlib.AbstractContextManager[object]:
    """Archives, FTP and SSH share one handle or connection among all their files."""
    return contextlib.nullcontext() if filesystem.async_impl else lock_for(filesystem)


def _network_error(error: BaseException | None) -> OSError | None:
    """The system's error, which botocore, aiohttp and requests each wrap in their own."""
    while error is not None and not isinstance(error, FileNotFoundError | PermissionError):
        if isinstance(error, ConnectionError | socket.gaierror):
            return error
        error = error.__cause__ or error.__context__
    return None


def _status(error: BaseException) -> int | None:
    """The HTTP status behind a file system's error."""
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if isinstance(response, dict):  # botocore's
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
    found = (getattr(response, "status_code", None), getattr(error, "status", None), getattr(error, "code", None))
    return next((status for status in found if isinstance(status, int)), None)
