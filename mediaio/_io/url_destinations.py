"""Uploads over HTTP and through fsspec, which get the finished file."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
from collections.abc import Mapping
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from mediaio._errors import ArgumentError, DestinationError, MediaError
from mediaio._io.destination import Destination, failure
from mediaio._io.file_destinations import descriptor_outlet, system_errors
from mediaio._io.redaction import name_of, redact
from mediaio_ext.io.bytestream import CallbackGuard
from mediaio_ext.io.outlet import Outlet


class _Upload(Destination):
    """A remote destination.

    Gathered in a local file, so that it has its index, and so that a failure leaves the remote one as it was.
    """

    rereadable = True

    def __init__(self, url: str) -> None:
        super().__init__(name_of(url))
        self._address = url
        self._file: BinaryIO | None = None

    def open(self, guard: CallbackGuard, options: Mapping[str, Any]) -> tuple[Outlet | None, dict[str, Any]]:
        rest = dict(options)
        self._prepare(rest)
        with system_errors(f"the temporary file for {self.name}"):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`discard` closes it)
        return descriptor_outlet(guard, self._file.fileno(), f"the temporary file for {self.name}"), rest

    def _prepare(self, options: dict[str, Any]) -> None:
        """Take the options that are meant for the upload out of `options`."""
        raise NotImplementedError

    def _send(self, file: BinaryIO) -> None:
        raise NotImplementedError

    def commit(self) -> None:
        assert self._file is not None
        self._guarded(self._send, self._file)
        self.discard()

    def _guarded(self, call: Any, *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except MediaError:
            raise
        except (PermissionError, TimeoutError) as error:
            public = failure(self.name, errno.EACCES if isinstance(error, PermissionError) else errno.ETIMEDOUT)
        except Exception as error:
            detail = redact(f"{type(error).__name__}: {error}")
            parts = urlsplit(self._address)
            for secret in filter(None, (parts.password, parts.query)):
                detail = detail.replace(secret, "...")
            public = DestinationError(f"{self.name} could not be written ({detail}).")
        # Raised out here so that the original, which may hold credentials, is not chained to it.
        raise public

    def keep_partial(self) -> str | None:
        assert self._file is not None
        with system_errors(f"the partial file for {self.name}"):
            descriptor, path = tempfile.mkstemp(f".partial{os.path.splitext(self.name)[1][:8]}", "mediaio-")
            with open(descriptor, "wb") as partial:
                self._file.seek(0)
                shutil.copyfileobj(self._file, partial)
        self.discard()
        return path

    def discard(self) -> None:
        if self._file is not None:
            self._file.close()


class HttpUpload(_Upload):
    def __init__(self, url: str, timeout: float | None) -> None:
        super().__init__(url)
        self._timeout = timeout

    def _prepare(self, options: dict[str, Any]) -> None:
        from mediaio._io.http_client import OPTIONS, HttpClient

        self._method = options.pop("method", "PUT")
        if self._method not in ("PUT", "POST"):
            raise ArgumentError(f"{self.name}: the method must be 'PUT' or 'POST', not {self._method!r}")
        self._client = HttpClient(self._address, self._timeout, {key: options.pop(key, None) for key in OPTIONS})

    def _send(self, file: BinaryIO) -> None:
        status = self._client.upload(self._address, self._method, file, os.fstat(file.fileno()).st_size)
        if status in (401, 403):
            raise failure(self.name, errno.EACCES)
        if not 200 <= status < 300:
            raise DestinationError(
                f"{self.name}: the server answered {self._method} with status {status}. Check the URL; "
                "container_options={'method': 'POST'} changes the method."
            )


class StoreUpload(_Upload):
    def __init__(self, url: str, overwrite: bool) -> None:
        super().__init__(url)
        self._overwrite = overwrite

    def _prepare(self, options: dict[str, Any]) -> None:
        try:
            import fsspec
        except ImportError:
            raise DestinationError(f"{self.name} needs fsspec. Run: pip install 'mediaio[fsspec]'") from None
        scheme, settings = self._address.partition("://")[0], options.pop("storage_options", None) or {}
        if scheme not in fsspec.available_protocols() and scheme not in fsspec.registry:
            raise ArgumentError(f"{self.name}: neither this FFmpeg nor fsspec can write {scheme}:// URLs.")
        self._filesystem, self._path = self._guarded(lambda: fsspec.core.url_to_fs(self._address, **settings))
        self._guarded(self._check_free)

    def _check_free(self) -> None:
        self._filesystem.invalidate_cache(self._path)
        if not self._overwrite and self._filesystem.exists(self._path):
            raise failure(self.name, errno.EEXIST)

    def _send(self, file: BinaryIO) -> None:
        self._check_free()
        with self._filesystem.open(self._path, "wb") as remote:
            shutil.copyfileobj(file, remote, 1 << 20)
