"""Gets a shared pass to the start of a cut by the container's own times, for what no index leads there."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection

import numpy as np

from mediaio._demux.packet_inspector import Inspector, has
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_choice import default_stream
from mediaio._index.frame_clock import FrameClock, Rounding, Timing
from mediaio._index.timeline import TOLERANCE, float32_error
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import Packet, times_of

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


def reach_of(reader: PacketReader, batch: Packets) -> float:
    """The same for the latest end of any of its packets."""
    streams, pts, _, durations, _ = times_of(batch)
    known = (streams < len(reader.headers)) & (pts != bits.NO_TIME)
    ticks = np.array([float(header.time_base) for header in reader.headers])[streams[known]]
    return float(((pts + durations)[known] * ticks).max(initial=-math.inf)) - float(reader.start or 0)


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


class Lookout:
    """Follows one stream's clock through a shared pass, for copies that begin in the middle of it.

    For video, it keeps all the packets that a copy from the last entry point needs.
    """

    def __init__(self, reader: PacketReader, stream: int) -> None:
        self._reader, self._stream = reader, stream
        self._timing, self._codec = Timing.of(reader, stream), reader.codecs[stream]
        is_video = reader.headers[stream].media_type == "video"
        self._inspector = Inspector(self._codec, reader.name) if is_video else None
        self._clock, self._rounding = FrameClock(self._timing), Rounding(self._timing)
        self.kept: deque[Packets] = deque()
        self.entry: float | None = None
        """The last entry point's time, unless it is the first."""
        self.shift = 0.0
        """How far the container's clock is ahead there."""
        self._count, self._seconds = 0, -math.inf
        self._latest: float | None = None
        self._unnoted: tuple[Packets, float, float] | None = None

    def add(self, batch: Packets) -> None:
        """A batch of one packet. If it is an entry point, that counts only from the next on."""
        self._note_entry()
        self.kept.append(batch)
        if batch.stream(0) != self._stream:
            return
        packet, clock, tick = Packet.of(batch, 0), self._clock, self._timing.tick
        self._count += 1
        clock.expect(self._count, math.nan if packet.dts is None else packet.dts, entry=packet.key)
        for ticks in clock.add(self._count, packet.duration):
            self._rounding.add(0.0 if self._latest is None else (ticks - self._latest) * tick)
            self._latest = ticks
        stated = seconds_of(self._reader, batch)
        seconds = clock.guess if math.isnan(stated) else stated + clock.shift * tick
        self._seconds = -math.inf if packet.discard else seconds
        # A bare stream's clock starts again with whichever packet is copied first.
        shift = -seconds if packet.dts is None and packet.pts is None else -clock.shift * tick
        if self._inspector is None:
            self.kept, self.shift = deque([batch]), shift
        elif has(self._inspector.inspect(batch), bits.ENTRY)[0] and self._count > 1:
            self._unnoted = batch, seconds, shift

    def _note_entry(self) -> None:
        if self._unnoted is not None and self._inspector is not None:
            (batch, entry, self.shift), self._unnoted = self._unnoted, None
            bits.prime(self._codec.name, self._inspector.sections[-1], batch)
            self.entry, time = entry, entry + self.shift
            self.kept = deque(
                one for one in self.kept if one is batch or _reaches(self._reader, one, self._stream, time)
            )

    def is_past(self, time: float) -> bool:
        return self._seconds > time + float(float32_error(time)) + TOLERANCE + self._rounding.slack

    def end(self) -> None:
        self._note_entry()


def _reaches(reader: PacketReader, batch: Packets, video: int, time: float) -> bool:
    """Whether another stream's packet may be needed from a time on. One far ahead is from before a restart."""
    if (stream := batch.stream(0)) == video or stream >= len(reader.headers):
        return False
    begin, length = seconds_of(reader, batch), Packet.of(batch, 0).duration * reader.headers[stream].time_base
    return not (begin + length < time - PRE_ROLL or begin > time + _LONGEST_SUBTITLE)
