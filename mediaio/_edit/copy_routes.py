"""Streams whose packets go into the destination as they are."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from mediaio._audio.audio_run import TRUNCATED
from mediaio._demux.container_opening import open_container
from mediaio._demux.packet_inspector import has
from mediaio._demux.packet_reader import PacketReader
from mediaio._edit.frame_writer import subdivided
from mediaio._edit.packet_times import ClockedTimes, indexed_times
from mediaio._edit.route import Cut, Route
from mediaio._edit.timed_seek import PRE_ROLL, TIMED_CONTAINERS
from mediaio._errors import ArgumentError
from mediaio._index.frame_clock import USUAL_RATE, Timing
from mediaio._index.video_track import VideoTrack
from mediaio._io.ffmpeg_errors import translated
from mediaio._types import Ints
from mediaio._write.containers import MP4_FAMILY, has_even_rate
from mediaio._write.output_file import OutputTrack
from mediaio._write.video_plan import fine_time_base
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.audio_headers import SampleCounter
from mediaio_ext.demux.container import TS_DISCONT
from mediaio_ext.demux.packet_table import RunPackets
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet
from mediaio_ext.encode.subtitles import SubtitleConverter

# The longest of the encoders' delays, in seconds.
_PRIMING = 0.12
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


class _Copy(Route):
    """Base class of the stream copies. Its packets' times are in `_tick` seconds, counted from the cut's start."""

    def _begin(self, time_base: Fraction, step: Fraction) -> None:
        reader, cut, given = self._cut.reader, self._cut, self.header.time_base
        self._tick = float(time_base)
        self._stop = math.inf if cut.stop == math.inf else math.ceil((cut.stop - cut.start) / time_base - 1e-4)
        self._suspect: Packets | None = None
        self._edit_lists = self.track.output.container.name in MP4_FAMILY
        timing = Timing(given, float((reader.start or 0) / given), float(step / given))
        zero = None if reader.start is None and not cut.start else cut.zero
        self._times = ClockedTimes(timing, time_base, zero, spliced=bool(reader.container.format_flags & TS_DISCONT))

    def feed(self, batch: Packets) -> None:
        # One that lacks bytes is held back, because at the end of a truncated file it is left out.
        held, self._suspect = self._suspect, batch if Packet.of(batch, 0).corrupt else None
        for whole in filter(None, (held, None if self._suspect else batch)):
            hidden = self.header.codec == "vp8" and has(bits.describe(whole, "vp8", 0), bits.HIDDEN)[0]
            for packet in self._times.add(Packet.of(whole, 0), has_frame=not hidden):
                self._take(packet, packet.pts or 0)

    def feed_many(self, batch: Packets, positions: Ints, rows: Ints) -> None:
        if rows[4].all() and self._suspect is None and (times := self._times.add_regular(rows[1:4])) is not None:
            self._take_many(batch, positions, times)
        else:
            super().feed_many(batch, positions, rows)

    def _take_many(self, batch: Packets, positions: Ints, times: Ints, *, plain: bool = True) -> None:
        """Away from the cuts, packets need no decision each, and go to the muxer together."""
        end = int((times[0] + times[2]).max())
        inside = plain and self.track.packets and times[0].min() > 0 and end < self._stop
        if inside and self.track.output.started and (final := self._placed(times)) is not None:
            self.position = max(self.position, self._cut.start + end * self._tick)
            self.track.output.write_many(self.track, batch, positions, final)
            return
        for position, (pts, dts, duration) in zip(positions.tolist(), times.T.tolist(), strict=True):
            if not self.done:
                packet = Packet.of(batch, position)
                packet.pts, packet.dts, packet.duration = pts, dts, duration
                self._take(packet, pts)

    def _placed(self, times: Ints) -> Ints | None:
        """What `_take` would make of these times, or None if it has to see each."""
        raise NotImplementedError

    def finish(self) -> None:
        for packet in () if self.done else self._times.end():
            self._take(packet, packet.pts or 0)

    def _take(self, packet: Packet, pts: int) -> None:
        raise NotImplementedError

    def _write(self, packet: Packet, pts: int) -> None:
        if pts < 0 and not self._edit_lists:  # The muxer moves every stream by as much.
            self.start = min(self.start, self._cut.start + pts * self._tick)
        self.position = max(self.position, self._cut.start + (pts + packet.duration) * self._tick)
        self.track.write(packet)


class VideoCopy(_Copy):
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


class AudioCopy(_Copy):
    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut) -> None:
        super().__init__(header, track, cut)
        codec, time_base = cut.reader.codecs[header.index], Fraction(1, header.sample_rate)
        self._begin(time_base, Fraction(1024, header.sample_rate))
        track.stream.set_codec(codec, time_base)
        track.ready()
        # Matroska and FLV round times to milliseconds, which in an MP4 would be gaps and overlaps.
        self._slack = 2 * math.ceil(header.time_base / time_base)
        self._counter = SampleCounter(codec) if header.time_base > time_base and self._edit_lists else None
        self._samples = 0
        self._next: int | None = None
        self._moved = 0

    def feed(self, batch: Packets) -> None:
        if self._counter is not None:
            self._samples = int(self._counter.count(batch)["samples"][0])
        super().feed(batch)

    def _take_many(self, batch: Packets, positions: Ints, times: Ints, *, plain: bool = True) -> None:
        if (times[0, -1] + times[2, -1]) * self._tick > -PRE_ROLL:
            super()._take_many(batch, positions, times)

    def _take(self, packet: Packet, pts: int) -> None:
        if self._samples > 0:
            if abs(self._samples - packet.duration) <= self._slack:  # The last packet may be cut short.
                packet.duration = self._samples
            pts = self._next if self._next is not None and abs(pts - self._next) <= self._slack else pts
        self._next = end = pts + packet.duration
        if pts >= self._stop:
            self.done = True
        elif self._is_wanted(pts, end):
            if self._cut.alone and self._cut.start and not self._edit_lists and not self.track.packets:
                self._moved, self.start = pts, self._cut.start + pts * self._tick
            if self._edit_lists and end > self._stop:
                packet.duration = int(self._stop) - pts
            packet.pts = packet.dts = pts - self._moved
            self._write(packet, pts)

    def _placed(self, times: Ints) -> Ints | None:
        pts, _, durations = times
        if self._counter is not None:
            counted = (self._next or 0) + self._samples * np.arange(len(pts))
            if max(abs(pts - counted).max(), abs(durations - self._samples).max()) > self._slack:
                return None
            pts, durations = counted, np.full(len(pts), self._samples)
        self._next = int(pts[-1] + durations[-1])
        return np.stack([pts - self._moved, pts - self._moved, durations])

    def _is_wanted(self, pts: int, end: int) -> bool:
        if self._edit_lists:
            return end * self._tick > -PRE_ROLL
        if not self._cut.start:
            return pts * self._tick >= -_PRIMING
        return end > 0 if self._cut.alone else pts >= 0


class SubtitleCopy(Route):
    """Copies a subtitle stream. With an `encoder`, the text is brought to another format."""

    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut, encoder: str | None) -> None:
        super().__init__(header, track, cut)
        codec, time_base = cut.reader.codecs[header.index], header.time_base
        self._errors = translated(f"{cut.reader.name}: its subtitles in stream {header.index}")
        with self._errors:
            self._converter = SubtitleConverter(codec, time_base, encoder) if encoder else None
            track.stream.set_codec(self._converter.codec() if self._converter else codec, time_base)
        track.ready()
        self._zero = round(cut.zero / time_base)
        self._stop = round(min(cut.stop - cut.start, 1e9) / time_base)
        self._last = 0

    def feed(self, batch: Packets) -> None:
        packet: Packet | None = Packet.of(batch, 0)
        assert packet is not None
        if packet.pts is None:
            return
        begin = packet.pts - self._zero
        end = min(begin + max(packet.duration, 0), self._stop)
        self.done = begin >= self._stop
        if self.done or (begin < 0 and end <= 0):
            return
        if self._converter is not None:
            with self._errors:
                packet = self._converter.convert(packet)
        if packet is not None:
            packet.pts = packet.dts = self._last = max(begin, self._last)
            packet.duration = max(end - self._last, 0)
            self.track.write(packet)


class StillCopy(Route):
    """Cover art, which is one packet, or an attachment, which is all header."""

    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut) -> None:
        super().__init__(header, track, cut)
        track.stream.set_codec(cut.reader.codecs[header.index], Fraction(1, 1000))
        track.ready()
        self.done = not header.attached_picture

    def feed(self, batch: Packets) -> None:
        packet = Packet.of(batch, 0)
        packet.pts = packet.dts = packet.duration = 0
        self.track.write(packet)
        self.done = True
