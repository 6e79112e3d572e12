"""Whether a stream is joined from recordings that each have their own clock, which leads a search by time astray."""

from __future__ import annotations

from contextlib import closing

import numpy as np

from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS
from mediaio._demux.stream_packets import StreamPackets
from mediaio._index.frame_clock import LONGEST_SLIP, Timing
from mediaio._types import Ints
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.container import NO_BYTE_SEEK, TS_DISCONT
from mediaio_ext.demux.packets import Packets, sample_table

_PLACES, _PACKETS, _LOOK = 8, 3, 64 << 10


def clock_may_restart(stream: StreamPackets) -> bool:
    """It looks at a few places, so it can miss a recording that lies between two of them."""
    reader, size = stream.reader, stream.source.size or 0
    flags = reader.container.format_flags
    if reader.kind in ("hls", "concat") or (flags & TS_DISCONT and flags & NO_BYTE_SEEK):
        return not _ends_as_stated(stream)
    if not flags & TS_DISCONT:
        return False
    places = [size * number // _PLACES for number in range(_PLACES)]
    places.append(max(size - _LOOK, (places[-1] + size) // 2))
    with closing(stream.source.expect((place, min(place + _LOOK, size)) for place in places)):
        found = [_times(stream, _PACKETS) for place in places if reader.seek_byte(place)]
    earliest = [times.min() for times in found if len(times)]
    return len(earliest) < 2 or bool((np.diff(earliest) < 0).any())


def cues_rise(stream: StreamPackets, first_time: int, first_position: int) -> bool:
    """Whether the container lists its keyframes from the first packet on, and their times show one clock throughout."""
    if stream.reader.container.format_flags & TS_DISCONT or not stream.seek(first_time):  # which reads the cues
        return False
    positions = sample_table(stream.reader.container, stream.stream)[0]  # in the order of their times
    steps, size = np.diff(positions), stream.source.size or 0
    # Without cues, libavformat lists only the keyframes that it has come across.
    return bool(len(steps) and steps.min() >= 0 and positions[0] <= first_position and positions[-1] > size // 2)


def _times(stream: StreamPackets, count: int) -> Ints:
    """Those of the next packets that have any; decode times, where there are."""
    stream.read_on(batch := Packets(count), BATCH_BYTES)
    rows = bits.describe(batch, "", 0)
    times = np.where(rows["dts"] == bits.NO_TIME, rows["pts"], rows["dts"])
    return np.asarray(times[times != bits.NO_TIME])


def _ends_as_stated(stream: StreamPackets) -> bool:
    """A playlist adds up the lengths of its segments, whatever their own clocks say."""
    timing, duration = Timing.of(stream.reader, stream.stream), stream.reader.duration
    if not duration or timing.origin is None:
        return False
    end, last = timing.origin + duration / timing.tick, -np.inf
    slip = LONGEST_SLIP / timing.tick
    if stream.seek(int(end - slip)):
        while len(times := _times(stream, BATCH_PACKETS)):
            last = max(last, times.max())
    return bool(abs(last - end) < slip / 2)
