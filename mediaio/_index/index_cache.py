"""Keeps indexes in a folder, one file for each stream of each source.

An entry is a prefix, a header in JSON, and the bytes of the arrays that the header names. The header and each array,
or each page of one, have a CRC. It is renamed into place, so any number of processes may share one folder.
"""

from __future__ import annotations

import hashlib
import json
import os
import struct
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mediaio._errors import ArgumentTypeError, warn
from mediaio._io.destination import failure
from mediaio._io.file_destinations import File
from mediaio._io.source import HLS_SIGNATURE, SOURCE_OPTIONS, Source
from mediaio_ext.decode.software import LIBRARY_VERSION
from mediaio_ext.io.bytestream import ByteSource, CallbackGuard

VERSION = 1
"""Raise it when the layout changes, or what an index says of the same file. Other versions' entries are made again."""
VARIABLE = "MEDIAIO_INDEX_CACHE"

_MAGIC = b"mediaio\0"
_PREFIX = struct.Struct("<8sIII")  # the magic, the version, and the header's length and CRC
_DTYPES = ("<i8", "<u4", "<f8", "|b1")
_ENDS = 4096
# Their packets are in other files, which may change while they do not.
_LISTS = HLS_SIGNATURE, b"ffconcat", b"<"

_unwritable: set[str] = set()


class DamagedEntry(Exception):
    """An entry's bytes are not those that were written."""


@dataclass(frozen=True)
class Pages:
    """An array whose items along the first axis are read, and checked, only when they are needed."""

    array: NDArray[Any]


PageReader = Callable[[int], NDArray[Any]]
"""What `Pages` come back as. It raises DamagedEntry if the entry has been spoilt or removed."""


def checked_folder(index_cache: object) -> str | bool | None:
    """The argument `index_cache`, such that it means the same after a change of directory."""
    if index_cache is None or index_cache is False:
        return index_cache
    if not isinstance(index_cache, str | bytes | os.PathLike) or "\0" in (folder := os.fsdecode(index_cache)):
        raise ArgumentTypeError(f"index_cache must be a folder's path, None or False, not {index_cache!r}")
    return bool(folder) and os.path.abspath(os.path.expanduser(folder))


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:40]


def _fingerprint(source: Source, key: str, head: bytes) -> str:
    """A file that is copied into place may keep its size and its time, so its ends count too."""
    tail = b"" if source.remote else source.content.read(max((source.size or 0) - _ENDS, 0), _ENDS)
    # Another FFmpeg may cut the same bytes into other packets.
    return _digest(key, source.size, source.stamp(), zlib.crc32(head + tail), LIBRARY_VERSION)


def _replace(path: str, pieces: Iterable[bytes]) -> None:
    file, at = File(path, overwrite=True), 0
    try:
        outlet, _ = file.open(CallbackGuard(ByteSource(partial(failure, path))), {})
        assert outlet is not None
        for piece in pieces:
            outlet.overwrite(at, piece)
            at += len(piece)
        file.commit()
    except BaseException:
        file.discard()
        raise


class CacheEntry:
    """The place of one stream's index. A state is builtins, bytes and arrays; its lists come back as tuples."""

    def __init__(self, path: str, fingerprint: str) -> None:
        self.path, self._fingerprint = path, fingerprint

    @classmethod
    def of(cls, source: Source, stream: object) -> Self | None:
        """None without a cache, or if nothing would tell that the source has changed."""
        given = source.opening.index_cache
        folder = os.environ.get(VARIABLE) if given is None else given
        if not folder or not source.seekable or source.demuxer is not None or (identity := source.identity()) is None:
            return None
        head, opening = source.content.read(0, _ENDS), source.opening
        if head.startswith(_LISTS) or opening.container in ("concat", "hls", "dash"):
            return None
        options = sorted(
            (key, str(value)) for key, value in (opening.options or {}).items() if key not in SOURCE_OPTIONS
        )
        place, member = source.path and os.path.realpath(source.path), getattr(source.portable(), "name", None)
        # A URL's query and the options may hold secrets, so nothing but hashes is stored.
        key = _digest(place or identity[0], member, stream, opening.container, options)
        return cls(os.path.join(os.path.expanduser(str(folder)), f"{key}.index"), _fingerprint(source, key, head))

    def load(self) -> dict[str, Any] | None:
        """None unless it is whole and for this source."""
        with suppress(DamagedEntry, LookupError, OverflowError, RecursionError, TypeError, ValueError):
            magic, version, length, crc = _PREFIX.unpack(self._read(0, _PREFIX.size).tobytes())
            if (magic, version) == (_MAGIC, VERSION):
                decode = partial(self._decode, _PREFIX.size + length)
                header = self._read(_PREFIX.size, length, crc).tobytes()
                fingerprint, _, state = header.partition(b"\n")
                return json.loads(state, object_hook=decode) if fingerprint.decode() == self._fingerprint else None
        return None

    def _read(self, at: int, size: int, crc: int | None = None) -> NDArray[np.uint8]:
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                if at + size > os.fstat(descriptor).st_size:
                    raise DamagedEntry
                count = os.preadv(descriptor, [(data := np.empty(size, np.uint8)).data], at)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise DamagedEntry from error
        if count < size or (crc is not None and zlib.crc32(data.data) != crc):
            raise DamagedEntry
        return data

    def _decode(self, start: int, fields: dict[str, Any]) -> object:
        if "$bytes" in fields:
            return bytes.fromhex(fields["$bytes"])
        if "$array" not in fields:
            return {name: tuple(value) if type(value) is list else value for name, value in fields.items()}
        dtype, shape, at, size, crcs, paged = fields["$array"]

        def read(page: int) -> NDArray[Any]:
            return self._read(start + at + page * size, size, crcs[page]).view(_DTYPES[dtype]).reshape(shape)

        return read if paged else read(0)

    def store(self, state: dict[str, Any]) -> None:
        """Warns, once for a folder, if it can't."""
        arrays: list[NDArray[np.uint8]] = []
        folder, size = os.path.dirname(self.path), 0

        def encode(value: Any) -> object:
            nonlocal size
            if isinstance(value, bytes | np.generic):
                return {"$bytes": value.hex()} if isinstance(value, bytes) else value.item()
            pages = np.ascontiguousarray(value.array if (paged := isinstance(value, Pages)) else value[None])
            arrays.append(data := pages.reshape(len(pages), pages[0].size).view(np.uint8))
            at, size, crcs = size, size + data.size, [zlib.crc32(page.data) for page in data]
            return {"$array": (_DTYPES.index(pages.dtype.str), pages.shape[1:], at, data.shape[1], crcs, paged)}

        header = f"{self._fingerprint}\n{json.dumps(state, default=encode, separators=(',', ':'))}".encode()
        prefix = _PREFIX.pack(_MAGIC, VERSION, len(header), zlib.crc32(header))
        try:
            os.makedirs(folder, exist_ok=True)
            _replace(self.path, chain([prefix + header], (data.tobytes() for data in arrays)))
        except OSError as error:
            if folder not in _unwritable:
                _unwritable.add(folder)
                reason = os.strerror(error.errno) if error.errno else error
                warn(f"the index cache {folder} can't be written ({reason}), so indexes will be made again each time")
