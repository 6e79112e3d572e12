"""A file on a web server, read in ranges if the server allows it and from start to end if not."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import re
from typing import Any

from mediaio._errors import LimitError, SourceError, SourceNotFoundError, SourcePermissionError
from mediaio._io.block_cache import BlockCache, CachedSource
from mediaio._io.fetch_ahead import BLOCK_SIZE
from mediaio._io.forward_only import Patient, Read, Sequential
from mediaio._io.http_client import DROPPED, OPTIONS, HttpClient, Reply
from mediaio._io.redaction import name_of
from mediaio._io.retrying import FEW_TRIES, Setback, persist
from mediaio._io.source import HLS_SIGNATURE, LARGEST_PLAYLIST, RemoteStamp, Source, failure, failures
from mediaio._io.waiting import Waiter
from mediaio_ext.io.bytestream import CallbackBytes

_CONTENT_RANGE = re.compile(r"bytes[ =](\d+)-(\d+)/(\d+)")
_END_OF_LIST = b"#EXT-X-ENDLIST"
_FIRST_BLOCK = {"range": f"bytes=0-{BLOCK_SIZE - 1}"}


class _Location:
    """Where a URL has last led."""

    def __init__(self, url: str) -> None:
        self.url = url


@functools.lru_cache(4096)
def _shared_location(url: str, stamp: RemoteStamp) -> _Location:
    """A shard is opened for each of its samples, and hubs limit how often they are asked where a file is."""
    return _Location(url)


def open_http(url: str, client: HttpClient, known: RemoteStamp | None = None, alias: str | None = None) -> Source:
    """Open `url` with one request, or with none if an earlier opening has made its stamp `known`.

    `alias` is the URL that the caller gave, if that is of another kind.
    """
    waiter = Waiter(name_of(alias or url), client.timeout)
    file = _WebFile(url, client, waiter, known)
    try:
        reader = file.ranges() if known else waiter.call(file.open)
    except BaseException:
        waiter.close()
        raise
    details: dict[str, Any] = {
        "url": alias or file.location.url,
        "portable": lambda: alias or url,
        "stamp": None if file.version is None else (file.size, file.version),
        "release": waiter.close,
        "used_options": OPTIONS,
    }
    source: Source
    if isinstance(reader, BlockCache):
        source = CachedSource(waiter.name, reader, client.timeout, **details)
    else:
        content = CallbackBytes(failures(waiter.name, client.timeout), reader.read, file.size, False)
        source = Source(waiter.name, content, remote=True, **details)
    source.http_client = client
    return source


class _WebFile:
    def __init__(self, url: str, client: HttpClient, waiter: Waiter, known: RemoteStamp | None) -> None:
        self._url, self._client, self._waiter, self._name = url, client, waiter, waiter.name
        self.location = _Location(url) if known is None else _shared_location(url, known)
        self.size: int | None = known[0] if known else None
        self.version: str | None = known[1] if known else None
        self._compares_versions = known is None or self.version is not None

    def open(self) -> BlockCache | Sequential:
        reply = self._ask(_FIRST_BLOCK)
        offers_ranges = reply.headers.get("Accept-Ranges") == "bytes" and not reply.compressed
        if reply.status == 200 and offers_ranges and (reply.length is None or reply.length > BLOCK_SIZE):
            reply.close()  # A CDN sends all of a file that it has yet to cache.
            reply = self._ask(_FIRST_BLOCK)
        if reply.status == 416:  # There is no byte 0.
            reply.discard()
            self.size = 0
            return self.ranges()
        if reply.compressed:
            return self._held(whole := self._download(reply), seekable=not _is_live(whole))
        span = _span(reply)
        if reply.status == 206 and span is None:  # The size is not known, so there is no end to seek from.
            reply.close()
            reply = self._ask({})
        self.size, self.version = _identity(reply)
        # Some servers answer 200 when the range covers the whole file.
        if self.size is None or (span is None and not (offers_ranges and self.size <= BLOCK_SIZE)):
            return self._without_ranges(reply)
        head = self._range(0, min(self.size, BLOCK_SIZE), reply)
        if head.startswith(HLS_SIGNATURE) and len(head) < self.size:
            return self._held(self._download(), seekable=True)  # A live one would change between two ranges.
        return self.ranges(head)

    def _without_ranges(self, reply: Reply) -> BlockCache | Sequential:
        head = b""
        while len(head) < len(HLS_SIGNATURE) and (part := self._read_on(reply, len(HLS_SIGNATURE) - len(head))):
            head += part
        if head != HLS_SIGNATURE:
            return Sequential(self._name, self._body(reply, head), self._restart)
        whole = self._download(reply, head)
        return self._held(whole, seekable=_END_OF_LIST in whole)

    def _held(self, whole: bytes, *, seekable: bool) -> BlockCache | Sequential:
        """A playlist that can seek is indexed, which for a live one would never end."""
        self.size = len(whole)
        if seekable:
            return BlockCache(lambda offset, size: whole[offset : offset + size], len(whole))
        return Sequential(self._name, io.BytesIO(whole).read, lambda: io.BytesIO(whole).read)

    def ranges(self, first_block: bytes = b"") -> BlockCache:
        return BlockCache(self._range, self.size or 0, first_block, waiter=self._waiter, parallel=True)

    def _download(self, first: Reply | None = None, head: bytes = b"") -> bytes:
        """All of the file, from one response. `head` has been read from the `first`."""
        if first is not None and first.status != 200:  # A range of what is compressed is of no use.
            first.close()
            first = None
        waiting = [] if first is None else [first]

        def attempt() -> bytes:
            data = bytearray(head if waiting else b"")
            with contextlib.closing(waiting.pop() if waiting else self._get({})) as reply:
                self.version = _identity(reply)[1]
                while part := reply.read(16 * BLOCK_SIZE):
                    data += part
                    if len(data) > LARGEST_PLAYLIST:
                        raise LimitError(
                            f"{self._name} is over {LARGEST_PLAYLIST >> 20} MiB, which is too large for a playlist or "
                            "for a file that the server compresses. Download the file."
                        )
            return bytes(data)

        return persist(attempt, self._waiter)

    def _range(self, offset: int, size: int, first: Reply | None = None) -> bytes:
        """All of a range, asking again for the rest whenever a response ends early."""
        parts: list[bytes] = []
        waiting = [] if first is None else [first]
        stop = offset + size

        def attempt(start: int) -> int:
            at = start
            reply = waiting.pop() if waiting else self._get({"range": f"bytes={start}-{stop - 1}"})
            with contextlib.closing(reply):
                self._verify(reply, start)
                try:
                    while at < stop and (part := reply.read(stop - at)):
                        parts.append(part)
                        at += len(part)
                    reply.discard()
                except Setback:
                    if at == start:
                        raise
            if at == start:
                raise Setback(DROPPED)
            return at

        while offset < stop:
            offset = persist(functools.partial(attempt, offset), self._waiter)
        return b"".join(parts)

    def _verify(self, reply: Reply, start: int) -> None:
        size, version = _identity(reply)
        if reply.compressed:
            raise SourceError(f"{self._name}: the server compresses it, though asked not to. Download the file.")
        # A whole file may come without its length, where its ranges have told it.
        resized = size != self.size and not (size is None and reply.status == 200)
        if reply.status == 416 or resized or (self._compares_versions and version != self.version):
            raise failure(self._name, errno.ESTALE)
        span = _span(reply)
        if (0 if span is None else span[0]) != start:
            raise Setback("the server sent other bytes than were asked for", tries=FEW_TRIES)

    def _restart(self) -> Read:
        def attempt() -> Reply:
            self._verify(reply := self._get({}), 0)
            return reply

        return self._body(self._waiter.call(lambda: persist(attempt, self._waiter)))

    def _body(self, reply: Reply, head: bytes = b"") -> Read:
        waiting = [head] if head else []
        patient = Patient(lambda size: self._read_on(reply, max(size, 4 * BLOCK_SIZE)), self._waiter)
        return lambda size: waiting.pop() if waiting else patient.read(size)

    def _read_on(self, reply: Reply, size: int) -> bytes:
        try:
            return reply.read(size)
        except Setback as setback:  # Without Range, the only way to resume is to download everything again.
            raise setback.error(self._name) from None

    def _ask(self, headers: dict[str, str]) -> Reply:
        return persist(lambda: self._get(headers), self._waiter)

    def _get(self, headers: dict[str, str]) -> Reply:
        location = self.location.url
        reply = self._client.get(location, headers, self._waiter)
        if 400 <= reply.status < 500 and reply.status != 416 and location != self._url:
            reply.discard()  # Where a redirect leads is often signed for a short time.
            reply = self._client.get(self._url, headers, self._waiter)
        if reply.status in (200, 206, 416):
            self._waiter.touch()
            self.location.url = reply.url
            return reply
        reply.discard()
        if reply.status in (404, 410):
            raise SourceNotFoundError(f"{self._name}: {reply.answer}. Check the URL.")
        if reply.status in (401, 403, 407):
            raise SourcePermissionError(
                f'{self._name}: {reply.answer}. Check the credentials in the URL or in options["headers"].'
            )
        raise SourceError(f"{self._name}: {reply.answer}.")


def _is_live(data: bytes) -> bool:
    return data.startswith(HLS_SIGNATURE) and b"#EXTINF" in data and _END_OF_LIST not in data


def _span(reply: Reply) -> tuple[int, int] | None:
    """Where a partial response starts, and the size of the whole file."""
    match = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", "").strip()) if reply.status == 206 else None
    return (int(match[1]), int(match[3])) if match else None


def _identity(reply: Reply) -> tuple[int | None, str | None]:
    span = _span(reply)
    size = span[1] if span is not None else reply.length if reply.status == 200 else None
    return size, reply.headers.get("ETag", "").removeprefix("W/") or reply.headers.get("Last-Modified")
