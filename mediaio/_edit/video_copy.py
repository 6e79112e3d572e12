"""A video stream whose packets go into the destination as they are."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from mediaio._audio.audio_run import TRUNCATED
from mediaio._demux.container_opening import open_container
from mediaio._demux.packet_reader import PacketReader
from mediaio._edit.copy_routes import TimedCopy
from mediaio._edit.frame_writer import subdivided
from mediaio._edit.packet_times import indexed_times
from mediaio._edit.route import Cut
from mediaio._edit.timed_seek import TIMED_CONTAINERS
from mediaio._errors import ArgumentError
from mediaio._index.frame_clock import USUAL_RATE
from mediaio._index.video_track import VideoTrack
from mediaio._types import Ints
from mediaio._write.containers import has_even_rate
from mediaio._write.output_file import OutputTrack
from mediaio._write.video_plan import fine_time_base
from mediaio_ext.demux.packet_table import RunPackets
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet

_ANY_DELAY = 0.01
# Their times are no good for seeking, but each packet has one.
_TIMED_STREAMS = ("mpegts", "hls", "ivf", "ogg")


def has_display_times(reader: PacketReader, stream: int) -> bool:
    """Whether every packet of a video stream says when it is shown. The source must be able to seek."""
    if reader.kind != "matroska":
        return reader.kind in _TIMED_STREAMS + TIMED_CONTAINERS
    # Matroska gives frames before 0 no time, and all the others come that much later than it says.
    (first := Packets(1)).demux(open_container(reader.source), stream, 1)
    return not first or Packet.of(first, 0).pts is not None


class VideoCopy(TimedCopy):
    """Copies a video stream.

    With an `indexed` track, it reads its own packets from the entry point `first` on. Otherwise any `first` but 0 says
    that the shared pass begins at a later entry point.
    """

    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut, indexed: VideoTrack | None, first: int):
        super().__init__(header, track, cut)
        fps, codec, container = header.frame_rate or USUAL_RATE, cut.reader.codecs[header.index], track.output.container
        retimed = indexed is not None and not has_display_times(cut.reader, header.index)
        time_base = fine_time_base(fps) if retimed else subdivided(header.time_base)
        if has_even_rate(container):
            time_base = 1 / (2 * fps)  # AVI has a slot for each tick, and a field may have a packet of its own.
        self._begin(time_base, 1 / fps)
        if indexed is not None:
            index, tick = indexed.index, float(header.time_base) if cut.reader.is_mp4 else None
            codec, self.independent = codec.with_extradata(index.sections[index.section_of(first)].extradata), True
            self._batches: Iterator[None] = self._read(
                indexed, first, indexed_times(index, first, time_base, cut.start, tick)
            )
        track.stream.set_codec(codec, time_base, fps)
        if header.sample_aspect_ratio:
            track.stream.set_aspect_ratio(header.sample_aspect_ratio)
        track.ready()
        self._midway = first > 0
        self._entry: int | None = None
        self._limit = self._stop
        self._beyond: list[Packet] = []
        self._hidden = math.inf
        self._shown = False
        self._opening: list[Packet] | None = [] if track.output.takes_edits and not cut.alone else None
        self._first = math.inf
        self._lift = 0

    def _read(self, indexed: VideoTrack, first: int, times: Ints) -> Iterator[None]:
        index, layout, at = indexed.index, indexed.index.layout, first
        keys, hidden = np.zeros((2, len(layout.leading)), np.uint8)
        keys[layout.entry_packets[not layout.clean_start :]] = True
        if self._cut.reader.is_mp4:
            hidden[:], hidden[layout.second_fields] = layout.frame_of < 0, False
        while at < len(keys):
            if at == first > 0:  # It is to bring along what a decoder would have learnt from those before it.
                batch = RunPackets(indexed.table(index), at).read(at + 1)
            else:
                batch = indexed.stream.fetch(index.packets, layout.entry_packets, at, len(keys))
            part, at = slice(at, at + len(batch)), at + len(batch)
            batch.flag(keys[part], hidden[part])
            own = times[:, part.start - first : part.stop - first]
            self._take_many(batch, np.arange(len(batch)), own, plain=not hidden[part].any())
            yield
        if index.truncated and not self.done:
            self._cut.problems.add(TRUNCATED)

    def step(self) -> None:
        if next(self._batches, True) is not None:
            self.done = True

    def close(self) -> None:
        self._batches = iter(())  # It refers to this object.

    def _take(self, packet: Packet, pts: int) -> None:
        """A frame before the stop may be predicted from later ones. Those are kept, with all that lie between."""
        if self._entry is None:
            self._entry = pts
        if pts < self._entry and (self._midway or packet.discard):
            return  # It refers to what came before the keyframe.
        if self._midway and pts <= 0:  # Players enter an edit at the last keyframe, and some files flag every frame.
            packet.key = pts == self._entry
        if self._hidden < self._stop and pts >= self._hidden and not packet.discard:
            raise ArgumentError(
                f"{self._cut.reader.name}: its edit list leaves out frames at {self.position:.3f} s, which a copy "
                "would show; leave out codec='copy'"
            )
        if (packet.dts or 0) >= max(self._limit, self._following()) and not packet.discard:
            self.done = True
        elif packet.discard and pts >= 0:
            self._hidden = min(self._hidden, pts)
            self._beyond.append(packet)
        elif pts >= self._limit:
            self._beyond.append(packet)
        else:
            self._shown |= pts >= 0
            for needed in self._beyond:
                self._limit = max(self._limit, (needed.pts or 0) + 1)
                self._write(needed, needed.pts or 0)
            self._beyond.clear()
            self._write(packet, pts)

    def _write(self, packet: Packet, pts: int) -> None:
        """Packets are held until it is known when the first frame after the cut appears."""
        if self._opening is None:
            packet.pts, packet.dts = pts + self._lift, (packet.dts or 0) + self._lift
            super()._write(packet, pts)
            return
        self._opening.append(packet)
        self._first = min(self._first, pts) if pts >= 0 else self._first
        if (packet.dts or 0) >= self._first:
            self._release_opening()

    def _placed(self, times: Ints) -> Ints | None:
        if self._opening is not None or self._beyond or self._hidden < math.inf or times[0].min() < (self._entry or 0):
            return None
        self._shown = True
        return np.stack([times[0] + self._lift, times[1] + self._lift, times[2]])

    def _release_opening(self) -> None:
        """FFmpeg plays an edit that starts between two frames from the second, and so ahead of the sound."""
        opening, self._opening = self._opening or [], None
        if opening and (entry := opening[0].pts or 0) < 0 < self._first < math.inf:
            self._lift = math.ceil(_ANY_DELAY / self._tick) - entry
            self.track.edit.skip, self.track.edit.delay = (self._first - entry) * self._tick, self._first * self._tick
        for packet in opening:
            self._write(packet, packet.pts or 0)

    def _following(self) -> float:
        """When the first frame that is left out appears. No later packet's does so before its own decode time."""
        return min((packet.pts or 0 for packet in self._beyond), default=math.inf)

    def finish(self) -> None:
        super().finish()
        self._release_opening()
        if self._beyond:
            self.position = self._cut.start + self._following() * self._tick
        end = min(self._stop, self._hidden) * self._tick
        if not self._shown:
            self.position = -math.inf
        elif self.position > self._cut.start + end and self.track.output.takes_edits:
            self.track.edit.end, self.position = end, self._cut.start + end
