"""Gets a shared pass to the start of a cut by the container's own times, for what no index leads there."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection

from mediaio._demux.packet_inspector import Inspector, has
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_choice import default_stream
from mediaio._index.frame_clock import FrameClock, Rounding, Timing
from mediaio._index.timeline import TOLERANCE, float32_error
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import Packet

# The others' clocks may restart, or their seeks land anywhere.
TIMED_CONTAINERS = ("mov", "matroska", "flv", "nut")
PRE_ROLL = 1.0
"""Seconds of sound that a decoder may need to warm up."""
# A subtitle that appeared longer ago than this is taken to be off the screen.
_LONGEST_SUBTITLE = 60.0
_STEPS_BACK = (0, 1, 4, 16, 64)


def seconds_of(reader: PacketReader, batch: Packets) -> float:
    """The first packet's time by the container's clock, from the start of the file; NaN if it has none."""
    packet = Packet.of(batch, 0)
    if packet.pts is None or packet.stream >= len(reader.headers):
        return math.nan
    return packet.pts * float(reader.headers[packet.stream].time_base) - float(reader.start or 0)


def seek_before(reader: PacketReader, streams: Collection[int], time: float) -> None:
    """For copies of sound and subtitles. A seek lands wherever it likes, so it is tried again further back."""
    headers, start = [reader.headers[stream] for stream in streams], reader.start
    if reader.kind not in TIMED_CONTAINERS or start is None or not headers:
        return
    sound = {header.index for header in headers if header.media_type == "audio"}
    margin = _LONGEST_SUBTITLE if any(header.media_type == "subtitle" for header in headers) else 2 * PRE_ROLL
    guide = default_stream(reader.headers, "video") or headers[0]  # The container's own index is of its keyframes.
    for back in _STEPS_BACK:
        if (earlier := min(time, 1e9) - margin - back) <= 0:
            break
        ticks, waiting, landed = math.floor((earlier + start) / guide.time_base), set(sound), -math.inf
        if not reader.seek(guide.index, ticks):
            continue
        while waiting and landed <= time - PRE_ROLL and (batch := reader.read()) is not None:
            landed = seconds_of(reader, batch)
            waiting.discard(batch.stream(0))
        if landed <= time - PRE_ROLL and reader.seek(guide.index, ticks):
            return
    reader.rewind()


def read_up_to(reader: PacketReader, video: int, time: float) -> tuple[deque[Packets], float | None, float]:
    """For a copy of video that can't seek: go on to a time, and keep what follows the last entry point before it.

    Returns those packets; that entry point's time, unless it is the first; and how far the container's clock is ahead.
    """
    timing, codec = Timing.of(reader, video), reader.codecs[video]
    inspector, clock = Inspector(codec, reader.name), FrameClock(timing)
    kept: deque[Packets] = deque()
    entry, shift, count = None, 0.0, 0
    rounding, latest, reach = Rounding(timing), None, time + float(float32_error(time)) + TOLERANCE
    while (batch := reader.read()) is not None:
        kept.append(batch)
        if batch.stream(0) != video:
            continue
        rows, packet, count = inspector.inspect(batch), Packet.of(batch, 0), count + 1
        clock.expect(count, math.nan if packet.dts is None else packet.dts, entry=packet.key)
        for ticks in clock.add(count, packet.duration):
            rounding.add(0.0 if latest is None else (ticks - latest) * timing.tick)
            latest = ticks
        stated = seconds_of(reader, batch)
        seconds = clock.guess if math.isnan(stated) else stated + clock.shift * timing.tick
        if seconds > reach + rounding.slack and not packet.discard:
            break
        if count > 1 and has(rows, bits.ENTRY)[0]:
            bits.prime(codec.name, inspector.sections[-1], batch)
            # A bare stream's clock starts again with whichever packet is copied first.
            bare = packet.dts is None and packet.pts is None
            entry, shift = seconds, -seconds if bare else -clock.shift * timing.tick
            kept = deque(other for other in kept if other is batch or _reaches(reader, other, video, entry + shift))
    return kept, entry, shift


def _reaches(reader: PacketReader, batch: Packets, video: int, time: float) -> bool:
    """Whether another stream's packet may be needed from a time on. One far ahead is from before a restart."""
    if (stream := batch.stream(0)) == video or stream >= len(reader.headers):
        return False
    begin, length = seconds_of(reader, batch), Packet.of(batch, 0).duration * reader.headers[stream].time_base
    return not (begin + length < time - PRE_ROLL or begin > time + _LONGEST_SUBTITLE)
