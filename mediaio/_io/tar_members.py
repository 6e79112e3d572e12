"""A member of a tar shard, as a source that is read in place."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mediaio._errors import SourceError
from mediaio._io.block_cache import CachedSource
from mediaio._io.fetch_ahead import BLOCK_SIZE
from mediaio._io.local_sources import printable
from mediaio._io.redaction import redact
from mediaio._io.source import RemoteStamp, Source
from mediaio._public import public
from mediaio_ext.io.bytestream import FileBytes

HEADER_SIZE = 512


@public
@dataclass(frozen=True, repr=False)
class TarMember:
    """A file inside a tar shard, which every reader takes as a source. `TarShards` makes them; they open nothing.

    Attributes:
        shard: The shard's absolute path, or its URL.
        name: The file's name within it.
        offset: Where its bytes begin.
        size: How many there are.
    """

    shard: str
    name: str
    offset: int
    size: int
    _checksum: int  # of its header, which tells whether it is still there
    _stamp: RemoteStamp | None
    _options: Mapping[str, Any] = field(compare=False)

    def __str__(self) -> str:
        return f"{redact(printable(self.shard))}/{printable(self.name)}"

    def __repr__(self) -> str:
        return f"<TarMember {self}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled readers hold these arguments, so a later release may only add to them."""
        return TarMember, (self.shard, self.name, self.offset, self.size, self._checksum, self._stamp, self._options)


def open_member(member: TarMember, shard: Source, timeout: float | None) -> Source:
    """Takes over the opened `shard`."""
    details: dict[str, Any] = {
        "portable": lambda: member,
        "stamp": shard.stamp() and (shard.stamp(), member.offset, member._checksum),
        "release": shard.close,
        "used_options": shard.used_options,
    }
    try:
        if isinstance(shard, CachedSource):
            head = _read_checked(shard, [member], member.offset + min(member.size, BLOCK_SIZE))[0]
            return CachedSource(str(member), shard.cache.part(member.offset, member.size, head), timeout, **details)
        _read_checked(shard, [member], member.offset)
        assert isinstance(shard.content, FileBytes)
        shard.content.narrow(member.offset, member.size)
        return Source(str(member), shard.content, **details)
    except BaseException:
        shard.close()
        raise


def read_members(shard: Source, members: list[TarMember]) -> dict[TarMember, bytes]:
    """The bytes of each. Neighbours are fetched together."""
    groups: list[list[TarMember]] = []
    for member in sorted(members, key=lambda member: member.offset):
        if not groups or member.offset > groups[-1][-1].offset + groups[-1][-1].size + BLOCK_SIZE:
            groups.append([])
        groups[-1].append(member)
    return {
        member: data
        for group in groups
        for member, data in zip(group, _read_checked(shard, group, group[-1].offset + group[-1].size), strict=True)
    }


def _read_checked(shard: Source, members: list[TarMember], stop: int) -> list[bytes]:
    """What the members, which are in order, hold before offset `stop`."""
    start = members[0].offset - HEADER_SIZE
    fits = shard.size is not None and members[-1].offset + members[-1].size <= shard.size
    data = shard.read_once(start, stop - start) if fits else b""
    parts = []
    for member in members:
        at = member.offset - start
        if not fits or zlib.crc32(data[at - HEADER_SIZE : at]) != member._checksum:
            raise SourceError(f"{shard.name} has changed since it was indexed. Make the TarShards again.")
        parts.append(data[at : at + member.size])
    return parts
