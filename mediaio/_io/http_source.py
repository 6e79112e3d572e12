"""A file on a web server, read in ranges if the server allows it and from start to end if not."""

from __future__ import annotations

import errno
import http.client
import re
import ssl
import time
from collections.abc import Callable
from typing import TypeVar

from mediaio._errors import MediaError, SourceError, SourceNotFoundError, SourcePermissionError
from mediaio._io.block_cache import BLOCK_SIZE, BlockCache
from mediaio._io.forward_only import Patient, Read, Sequential
from mediaio._io.http_client import OPTIONS, HttpClient, Reply
from mediaio._io.redaction import name_of, redact
from mediaio._io.source import Source, failure, failures
from mediaio._io.waiting import Waiter
from mediaio_ext.io.bytestream import CallbackBytes

T = TypeVar("T")

_CONTENT_RANGE = re.compile(r"bytes[ =](\d+)-(\d+)/(\d+)")
_BUSY = (408, 429, 500, 502, 503, 504)
_PAUSES = (0.0, 0.1, 0.4)  # Seconds before each further attempt, while no byte arrives.


def open_http(url: str, client: HttpClient, *, owned: bool) -> Source:
    """Open `url` with one request. If the client is `owned`, closing the source closes it."""
    waiter = Waiter(name_of(url), client.timeout)

    def release() -> None:
        waiter.close()
        if owned:
            client.close()

    file = _WebFile(url, client, waiter)
    try:
        read, seekable = waiter.call(file.open)
    except BaseException:
        release()
        raise
    return Source(
        waiter.name,
        CallbackBytes(failures(waiter.name, client.timeout), read, file.size, seekable),
        remote=True,
        url=file.location,
        portable=lambda: url,
        stamp=None if file.version is None else (file.size, file.version),
        release=release,
        used_options=OPTIONS,
    )


class _Busy(http.client.HTTPException):
    """A status that asks for another try."""


class _WebFile:
    def __init__(self, url: str, client: HttpClient, waiter: Waiter) -> None:
        self._url = url
        self._client = client
        self._waiter = waiter
        self._name = waiter.name
        self.location = url
        self.size: int | None = None
        self.version: str | None = None

    def open(self) -> tuple[Callable[[int, int], bytes | memoryview], bool]:
        """A function that reads by position, and whether it can do so in any order."""
        reply = self._persist(lambda: self._get({"range": f"bytes=0-{BLOCK_SIZE - 1}"}))
        span = _span(reply)
        if reply.status == 416:  # There is no byte 0.
            reply.discard()
            self.size = 0
            return BlockCache(self._fetch, 0).read, True
        if reply.status == 206 and span is None:  # The size is not known, so there is no end to seek from.
            reply.close()
            reply = self._persist(lambda: self._get({}))
        self.size, self.version = _identity(reply)
        # Some servers answer 200 when the range covers the whole file.
        whole = self.size is not None and self.size <= BLOCK_SIZE and reply.headers["Accept-Ranges"] == "bytes"
        if self.size is not None and (span is not None or whole):
            return BlockCache(self._fetch, self.size, self._range(0, min(self.size, BLOCK_SIZE), reply)).read, True
        return Sequential(self._name, self._body(reply), self._restart).read, False

    def _fetch(self, offset: int, size: int) -> bytes:
        return self._waiter.call(lambda: self._range(offset, size))

    def _range(self, offset: int, size: int, first: Reply | None = None) -> bytes:
        """All of a range, asking again for the rest whenever a response ends early."""
        data = bytearray()
        waiting = [] if first is None else [first]

        def attempt() -> None:
            start = offset + len(data)
            reply = waiting.pop() if waiting else self._get({"range": f"bytes={start}-{offset + size - 1}"})
            try:
                self._verify(reply, start)
                while len(data) < size and (part := reply.read(size - len(data))):
                    data.extend(part)
                    self._waiter.touch()
                if len(data) == size:
                    reply.discard()
            except (ConnectionError, ssl.SSLError, http.client.HTTPException):
                if offset + len(data) == start:
                    raise
            finally:
                reply.close()
            if offset + len(data) == start:
                raise http.client.IncompleteRead(b"", size - len(data))

        while len(data) < size:
            self._persist(attempt)
        return bytes(data)

    def _verify(self, reply: Reply, start: int) -> None:
        if reply.status == 416 or _identity(reply) != (self.size, self.version):
            raise failure(self._name, errno.ESTALE)
        span = _span(reply)
        if (0 if span is None else span[0]) != start:
            raise SourceError(f"{self._name}: the server sent other bytes than were asked for. Download the file.")

    def _restart(self) -> Read:
        reply = self._waiter.call(lambda: self._persist(lambda: self._get({})))
        self._verify(reply, 0)
        return self._body(reply)

    def _body(self, reply: Reply) -> Read:
        def read(size: int) -> bytes:
            # Without Range, the only way to resume is to download everything again.
            return self._persist(lambda: reply.read(max(size, 4 * BLOCK_SIZE)), pauses=())

        return Patient(read, self._waiter).read

    def _get(self, headers: dict[str, str]) -> Reply:
        reply = self._client.get(self.location, headers)
        if 400 <= reply.status < 500 and reply.status != 416 and self.location != self._url:
            reply.discard()  # Where a redirect leads is often signed for a short time.
            reply = self._client.get(self._url, headers)
        self._waiter.touch()
        if reply.status in (200, 206, 416):
            if reply.headers.get("Content-Encoding", "identity").lower() in ("gzip", "br", "deflate", "zstd"):
                reply.close()
                raise SourceError(f"{self._name}: the server compresses it, though asked not to. Download the file.")
            self.location = reply.url
            return reply
        reply.discard()
        answer = f"the server answered {reply.status} {http.client.responses.get(reply.status, '')}".rstrip()
        if reply.status in _BUSY:
            raise _Busy(answer)
        if reply.status in (404, 410):
            raise SourceNotFoundError(f"{self._name}: {answer}. Check the URL.")
        if reply.status in (401, 403, 407):
            raise SourcePermissionError(
                f'{self._name}: {answer}. Check the credentials in the URL or in options["headers"].'
            )
        raise SourceError(f"{self._name}: {answer}.")

    def _persist(self, attempt: Callable[[], T], pauses: tuple[float, ...] = _PAUSES) -> T:
        """Try again after what may be a passing failure, and turn the last one into a public error."""
        problem: MediaError
        for pause in (*pauses, None):
            try:
                return attempt()
            except MediaError:
                raise
            except (OSError, http.client.HTTPException) as error:
                problem = self._public(error)
                final = isinstance(error, TimeoutError | ssl.SSLCertVerificationError)
            if final or pause is None or self._waiter.closed:
                break
            time.sleep(pause)
        # Raised out here so that the original, which may quote the URL, is not chained to it.
        raise problem

    def _public(self, error: Exception) -> MediaError:
        if self._waiter.closed:
            return failure(self._name, errno.EBADF)
        if isinstance(error, TimeoutError):
            return failure(self._name, errno.ETIMEDOUT, self._client.timeout)
        if isinstance(error, ssl.SSLCertVerificationError):
            return SourceError(
                f"{self._name}: the server's certificate is not trusted ({error.verify_message}). "
                'To trust another authority, pass options={"ca_file": path} or set SSL_CERT_FILE.'
            )
        if isinstance(error, http.client.IncompleteRead):
            return SourceError(f"{self._name}: the connection was dropped before the end of the file. Try again.")
        detail = redact(str(error)) or type(error).__name__
        return SourceError(f"{self._name} could not be fetched: {detail}. Check the URL and the network.")


def _span(reply: Reply) -> tuple[int, int] | None:
    """Where a partial response starts, and the size of the whole file."""
    match = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", "").strip()) if reply.status == 206 else None
    return (int(match[1]), int(match[3])) if match else None


def _identity(reply: Reply) -> tuple[int | None, str | None]:
    span = _span(reply)
    size = span[1] if span is not None else reply.length if reply.status == 200 else None
    return size, reply.headers.get("ETag", "").removeprefix("W/") or reply.headers["Last-Modified"]
