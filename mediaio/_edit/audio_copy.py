"""An audio stream whose packets go into the destination as they are."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from mediaio._audio.mp4_padding import packets_end, stated_end
from mediaio._edit.audio_sieve import AudioSieve
from mediaio._edit.copy_routes import TimedCopy
from mediaio._edit.route import Cut, Route
from mediaio._edit.timed_seek import PRE_ROLL
from mediaio._types import Ints
from mediaio._write.output_file import OutputTrack
from mediaio_ext.demux.audio_frames import reframed
from mediaio_ext.demux.audio_headers import SampleCounter, declare_trims
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet

# The longest of the encoders' delays, in seconds.
_PRIMING = 0.12


class AudioCopy(TimedCopy):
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
        self._sieve = AudioSieve(cut.reader, header, cut.problems)
        self._stated_end = stated_end(cut.reader, header)

    def feed(self, batch: Packets) -> None:
        if (frames := self._sieve.sift(batch)) is None:
            return
        if self._counter is not None:
            self._samples = int(self._counter.count(frames)["samples"][0])
        if self._stated_end is not None:
            frames = self._with_own_duration(frames)
        super().feed(frames)

    def _with_own_duration(self, batch: Packets) -> Packets:
        """libavformat ends an MP4's last packet with the media header, which the copy would declare as padding.

        It shortens the packet, or from FFmpeg 9 on marks the rest to be trimmed.
        """
        packet, stated = Packet.of(batch, 0), self._stated_end or 0
        if packet.dts is not None and self._reaches_stated_end(packet.dts, packet.duration):
            end = packets_end(self.cut.reader, self.header) or 0
            if end > stated and packet.dts + packet.duration in (stated, end):
                batch = reframed(batch, 0, 0, packet.size, 0, end - packet.dts)
                declare_trims(batch, *np.zeros((2, 1), np.int64))
        return batch

    def _reaches_stated_end(self, dts: int, duration: int) -> bool:
        return self._stated_end is not None and dts < self._stated_end <= dts + duration

    def feed_many(self, batch: Packets, positions: Ints, rows: Ints) -> None:
        if len(positions) > 1 and self._reaches_stated_end(rows[2, -1], rows[3, -1]):
            self.feed_many(batch, positions[:-1], rows[:, :-1])
            positions, rows = positions[-1:], rows[:, -1:]
        if len(positions) > 1 and self._sieve.passes_all(batch, positions, rows):
            super().feed_many(batch, positions, rows)
            self._sieve.passed(rows)
        else:
            Route.feed_many(self, batch, positions, rows)

    def finish(self) -> None:
        if not self.done:
            self._sieve.finish()
        super().finish()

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
            if self.cut.alone and self.cut.start and not self._edit_lists and not self.track.packets:
                self._moved, self.start = pts, self.cut.start + pts * self._tick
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
        if not self.cut.start:
            return pts * self._tick >= -_PRIMING
        return end > 0 if self.cut.alone else pts >= 0
