"""A Matroska file's audio packets from our own walk of its blocks, which passes over those of the other tracks."""

from __future__ import annotations

import numpy as np

from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._index.matroska_blocks import walkable_track
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.matroska_track import PARSED_SOUND, MatroskaSound

# libavformat frames some others anew, such as MP3.
_CODECS = (*PARSED_SOUND, "aac", "alac", "pcm_")


def blocks_after(stream: StreamPackets, known: PacketMap) -> MatroskaSound | None:
    """A walk that stands after the packets that libavformat has given. None unless it has found the very same."""
    if not stream.codec.name.startswith(_CODECS) or (found := walkable_track(stream)) is None:
        return None
    (own, numbers), source, tick = found, stream.source, round(stream.header.time_base * 10**9)
    walk = MatroskaSound(source.content, source.remote, stream.codec, own.number, numbers, own.frame_nanoseconds, tick)
    assert known.checksums is not None
    first = 0
    while first < len(known.times):
        rows = bits.describe(walk.read(len(known.times) - first), "", 0)
        times, checksums = (column[first : first + len(rows)] for column in (known.times, known.checksums))
        if not len(rows) or not np.array_equal(rows["checksum"], checksums) or times[0] == bits.NO_TIME:
            return None
        if not first:  # FFmpeg's versions differ in how they round the codec's delay.
            walk.delay = delay = int(rows["pts"][0] - times[0])
            rows["pts"] -= delay
        if not np.array_equal(rows["pts"], times):
            return None
        first += len(rows)
    return walk
