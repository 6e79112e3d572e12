"""HLS playlists, and what any playlist is allowed to open.

FFmpeg's HLS demuxer skips a segment that it fails to fetch, does not verify certificates, logs URLs with their
credentials and may have been built without TLS. So it is shown playlists in which every address is replaced by an
alias, and asks for each alias here, where the real address is checked and opened like any other source.
"""

from __future__ import annotations

import dataclasses
import itertools
import os
import posixpath
import re
import weakref
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote_to_bytes

from mediaio._errors import FormatError, LimitError, SourcePermissionError
from mediaio._io.redaction import name_of
from mediaio._io.source import HLS_SIGNATURE, LARGEST_PLAYLIST, Source, failures
from mediaio._io.source_opening import open_source, scheme_of
from mediaio_ext.io.bytestream import ByteSource, CallbackBytes, MemoryBytes, decrypt

if TYPE_CHECKING:
    from mediaio._io.http_client import HttpClient

SIGNATURE = HLS_SIGNATURE
_LARGEST_ENCRYPTED_SEGMENT = 512 << 20
_URI_ATTRIBUTE = re.compile(r'(?<=[:,])URI="([^"]*)"')
_AFTER_PATH = re.compile(r"(?:[?#]|::(?![0-9a-fA-F:.]*\])).*")  # A query, a fragment or an fsspec chain, but not IPv6.
_ALIAS = re.compile(r"(?:file:|http://playlist\.invalid)/\d+(?:\.\w+)?")
_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,8}$")


def allowed_schemes(source: Source, options: Mapping[str, str]) -> list[str]:
    """What a playlist may open: things of its own kind, unless the caller says otherwise."""
    if "protocol_whitelist" in options:
        return [scheme.strip() for scheme in options["protocol_whitelist"].split(",")]
    scheme = "file" if source.path is not None else scheme_of(source.url or "")
    if scheme in ("http", "https"):
        return ["http", "https"]
    return [] if scheme is None else [scheme]


def refusal(name: str, what: str, schemes: str) -> SourcePermissionError:
    """The error for a playlist that reaches further than it may."""
    return SourcePermissionError(
        f"{name} refers to {what}, which it may not open. "
        f'If you trust it, pass options={{"protocol_whitelist": "{schemes}"}}.'
    )


class Hls:
    """Opens what one playlist, and the playlists that it names, refer to."""

    def __init__(self, source: Source, allowed: list[str]) -> None:
        self._source = source
        self._allowed = allowed
        self._opening = dataclasses.replace(source.opening, container=None)
        self._numbers = itertools.count()
        self._listed: dict[str, deque[dict[str, str]]] = {}  # each playlist's latest versions: aliases by address
        self._aliases: dict[str, str] = {}
        self._addresses: dict[str, str] = {}
        self._client: HttpClient | None = source.http_client
        self._opened: weakref.WeakSet[Source] = weakref.WeakSet()
        self._address = _address_of(source) or _file_url(os.path.join(os.getcwd(), "playlist.m3u8"))
        self.url = self._alias(self._address)
        """The name under which the demuxer knows the playlist, and reloads a live one."""
        source.close_with(self.close)

    def playlist(self) -> ByteSource:
        """The source's own text, with aliases."""
        return self._rewrite(self._source, self._address, self._address)

    def open(self, url: str, settings: Mapping[str, str]) -> ByteSource | None:
        """The bytes behind an alias. None for a data: URL, which holds its own bytes."""
        if url.startswith("data:"):
            return None
        alias = url.removeprefix("crypto+").removeprefix("crypto:")
        if alias not in self._addresses:
            raise FormatError(f"{self._source.name} has a line that is not valid in an HLS playlist.")
        address = self._addresses[alias]
        source = self._open(address)
        if alias != url:
            return _decrypted(source, settings)
        if "offset" not in settings and source.content.read(0, len(SIGNATURE)) == SIGNATURE:
            return self._rewrite(source, address, _address_of(source) or address)
        end = int(settings["end_offset"]) if "end_offset" in settings else source.size
        if source.size is not None and end is not None and end > source.size:
            raise FormatError(f"{source.name} is shorter than {self._source.name} says.")
        # The callback keeps the source alive, and within reach of close(), while the demuxer has it open.
        return CallbackBytes(failures(source.name), lambda at, size: source.content.read(at, size), end, True)

    def without_aliases(self, message: str) -> str:
        """One of FFmpeg's messages, with the real names."""
        return _ALIAS.sub(lambda match: name_of(self._addresses.get(match[0], match[0])), message)

    def close(self) -> None:
        """End the reads in progress."""
        for source in list(self._opened):
            source.close()

    def _open(self, address: str) -> Source:
        scheme = scheme_of(address)
        if scheme is None:
            raise FormatError(f"{self._source.name} refers to {name_of(address)}, which is not a file or a URL.")
        needed = {scheme}
        # In fsspec's URLs, what follows "::" is opened too, and may be of any kind.
        chain = address.partition("::")[2]
        if scheme not in ("file", "http", "https") and chain not in ("", self._address.partition("::")[2]):
            needed |= {scheme_of(link) or "file" for link in chain.split("::")}
        if missing := sorted(needed.difference(self._allowed)):
            raise refusal(self._source.name, name_of(address), ",".join([*self._allowed, *missing]))
        if scheme in ("http", "https"):
            from mediaio._io.http_client import HttpClient
            from mediaio._io.http_source import open_http

            # The caller's credentials are for the host that the caller named, not for one that it redirected to.
            home = str(self._source.portable()) if self._source.url else ""
            self._client = self._client or HttpClient(home, self._opening.timeout, self._opening.options or {})
            source = open_http(address, self._client)
        else:
            source = open_source(address, self._opening)
        self._opened.add(source)
        return source

    def _rewrite(self, source: Source, playlist: str, base: str) -> ByteSource:
        def alias(reference: str) -> str:
            if reference.startswith("data:"):
                return reference
            address = _resolve(base, reference)
            return listed.setdefault(address, self._alias(address))

        lines, listed = [], {self._address: self.url}
        for raw in _read_whole(source, 0, None, LARGEST_PLAYLIST).splitlines():
            line = os.fsdecode(raw).strip()
            if line.startswith("#"):
                lines.append(_URI_ATTRIBUTE.sub(lambda match: f'URI="{alias(match[1])}"', line))
            elif line:
                lines.append(alias(line))
        # A live playlist names new segments for ever. The demuxer goes by its last version, or by the one before.
        self._listed.setdefault(playlist, deque(maxlen=2)).append(listed)
        self._aliases = {k: v for versions in self._listed.values() for each in versions for k, v in each.items()}
        self._addresses = {name: address for address, name in self._aliases.items()}
        return MemoryBytes(failures(source.name), os.fsencode("\n".join(lines) + "\n"))

    def _alias(self, address: str) -> str:
        if address not in self._aliases:
            # The demuxer checks extensions, and more strictly for files, so an alias keeps both of these.
            extension = _EXTENSION.search(_AFTER_PATH.sub("", address))
            root = "file:/" if scheme_of(address) == "file" else "http://playlist.invalid/"
            self._aliases[address] = f"{root}{next(self._numbers)}{extension[0] if extension else ''}"
            self._addresses[self._aliases[address]] = address
        return self._aliases[address]


def _file_url(path: str) -> str:
    return "file://" + quote(os.fsencode(path))


def _address_of(source: Source) -> str | None:
    return source.url if source.path is None else _file_url(source.path)


def _resolve(base: str, reference: str) -> str:
    scheme = scheme_of(base)
    if scheme_of(reference) is not None:
        head, _, rest = reference.partition("://")
        return f"{head.lower()}://{rest}"
    if scheme in ("http", "https"):
        from mediaio._io.http_client import join

        return join(base, reference)
    if scheme == "file":
        # On disk, a reference is a file name as it stands.
        folder = os.path.dirname(os.fsdecode(unquote_to_bytes(base.removeprefix("file://"))))
        return _file_url(os.path.join(folder, reference.removeprefix("file:")))
    first, chain, rest = base.partition("::")  # fsspec's way to name a file inside another
    root, _, path = first.partition("://")
    folder = path.partition("/")[0] if reference.startswith("/") else posixpath.dirname(path)
    path = posixpath.normpath(posixpath.join(folder, reference.lstrip("/")))
    return f"{root}://{path}{chain}{rest}"


def _read_whole(source: Source, start: int, end: int | None, limit: int) -> bytes:
    data = bytearray()
    wanted = limit + 1 if end is None else end - start
    while part := source.content.read(start + len(data), min(1 << 20, wanted - len(data))):
        data += part
        if len(data) > limit:
            raise LimitError(f"{source.name} is over {limit >> 20} MiB, which is too large for its part in a playlist.")
    return bytes(data)


def _decrypted(source: Source, settings: Mapping[str, str]) -> ByteSource:
    start = int(settings.get("offset", 0))
    end = int(settings["end_offset"]) if "end_offset" in settings else None
    cipher = _read_whole(source, start, end, _LARGEST_ENCRYPTED_SEGMENT)
    plain = b"" if len(cipher) % 16 else decrypt(cipher, bytes.fromhex(settings["key"]), bytes.fromhex(settings["iv"]))
    padding = plain[-1] if plain else 0
    if not 1 <= padding <= 16 or not plain.endswith(bytes([padding]) * padding):
        raise FormatError(f"{source.name} could not be decrypted: it is damaged, or the playlist's key is wrong.")
    view = memoryview(plain)[:-padding]
    return CallbackBytes(failures(source.name), lambda at, _: view[at - start :], start + len(view), True)
