"""What the copies of video and audio share, and the copies of subtitles and cover art."""

from __future__ import annotations

import math
from fractions import Fraction

from mediaio._demux.packet_inspector import has
from mediaio._demux.packet_reader import PacketReader
from mediaio._edit.packet_times import ClockedTimes
from mediaio._edit.route import Cut, Route
from mediaio._index.frame_clock import Timing
from mediaio._io.ffmpeg_errors import translated
from mediaio._types import Ints
from mediaio._write.containers import MP4_FAMILY
from mediaio._write.output_file import OutputTrack
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.container import TS_DISCONT
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet
from mediaio_ext.encode.subtitles import SubtitleConverter


class TimedCopy(Route):
    """Base class of the stream copies. Its packets' times are in `_tick` seconds, counted from the cut's start."""

    def _begin(self, time_base: Fraction, step: Fraction) -> None:
        reader, cut, given = self.cut.reader, self.cut, self.header.time_base
        self._tick = float(time_base)
        self._stop = math.inf if cut.stop == math.inf else math.ceil((cut.stop - cut.start) / time_base - 1e-4)
        self._suspect: Packets | None = None
        self._edit_lists = self.track.output.container.name in MP4_FAMILY
        timing = Timing(given, float((reader.start or 0) / given), float(step / given))
        zero = None if reader.start is None and not cut.start else cut.zero
        # Matroska has no decode times, and libavformat guesses them wrongly if probing has decoded no picture.
        undated = reader.kind == "matroska" and self.header.media_type == "video" and not self.header.pixel_format
        spliced = bool(reader.container.format_flags & TS_DISCONT)
        self._times = ClockedTimes(timing, time_base, zero, spliced=spliced, undated=undated)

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
            self.position = max(self.position, self.cut.start + end * self._tick)
            self.track.write_many(batch, positions, final)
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
            self.start = min(self.start, self.cut.start + pts * self._tick)
        self.position = max(self.position, self.cut.start + (pts + packet.duration) * self._tick)
        self._put(packet)

    def _put(self, packet: Packet) -> None:
        self.track.write(packet)


class SubtitleCopy(Route):
    """Copies a subtitle stream. With an `encoder`, the text is brought to another format."""

    def __init__(self, header: StreamHeader, track: OutputTrack, cut: Cut, encoder: str | None) -> None:
        super().__init__(header, track, cut)
        codec, time_base = cut.reader.codecs[header.index], header.time_base
        self._errors = _subtitle_errors(cut.reader, header)
        with self._errors:
            self._converter = SubtitleConverter(codec, time_base, encoder) if encoder else None
        self._zero = round(cut.zero / time_base)
        self._stop = round(min(cut.stop - cut.start, 1e9) / time_base)
        self._scale, self._offset = time_base / track.stream.time_base, round(cut.offset / track.stream.time_base)
        self._last = 0

    @staticmethod
    def describe(track: OutputTrack, reader: PacketReader, header: StreamHeader, encoder: str | None) -> None:
        """Make a track ready for such subtitles."""
        codec, time_base = reader.codecs[header.index], header.time_base
        with _subtitle_errors(reader, header):
            track.stream.set_codec(
                SubtitleConverter(codec, time_base, encoder).codec() if encoder else codec, time_base
            )
        track.ready()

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
            self._last = max(begin, self._last)
            packet.pts = packet.dts = round(self._last * self._scale) + self._offset
            packet.duration = round(max(end - self._last, 0) * self._scale)
            self.position = self.cut.start + float(self._last * self.header.time_base)
            self.track.write(packet)


def _subtitle_errors(reader: PacketReader, header: StreamHeader) -> translated:
    return translated(f"{reader.name}: its subtitles in stream {header.index}")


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
