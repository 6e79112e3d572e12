"""A reader's audio filter. It may remember anything, so it always runs from the start of the stream."""

from __future__ import annotations

import math
import re
from fractions import Fraction

import numpy as np

from mediaio._audio.audio_clock import AudioClock
from mediaio._audio.audio_run import AudioRun
from mediaio._audio.audio_track import AudioTrack
from mediaio._audio.resampling import Resampler
from mediaio._errors import FilterError
from mediaio._filters.running_graph import FRAME_SAMPLES, AudioFormat, Graph, audio_frame, samples_of
from mediaio_ext.convert.frame import Frame, default_layout
from mediaio_ext.decode.audio_block import AudioBlock

_MOST_SECONDS = 10
# Filters round times, so a smaller step than this is no gap.
_ROUNDING = Fraction(1, 1000)
# These fill gaps or cut them out, and their output's times say so. Of the others, some close gaps only because they
# number their output afresh, as loudnorm does, so they keep the track's clock.
_MOVES_GAPS = re.compile(r"\batrim\b|\baresample\b.*\b(async|min_comp|first_pts)\b", re.DOTALL)
# A graph that gives more than this many times its input, and so many seconds besides, is taken to have no end.
_MOST_GROWTH, _LONGEST_TAIL = 10, 600


def output_clock(track: AudioTrack, description: str | None) -> AudioClock:
    """The clock for what a graph makes of a track. The `packets` of a new one count samples."""
    if not _MOVES_GAPS.search(description or ""):
        return track.clock
    clock = AudioClock(track.clock.time(0), 0.0, _ROUNDING)
    clock.horizon = min(clock.horizon, 0.0)  # The filter may fill in the time before a late start.
    return clock


class FilteredRun:
    """An `AudioRun` from the first sample, through a graph. `double` keeps more than float32's precision.

    The graph is given the samples' times, and a `clock` that is not the track's learns which gaps are left.
    """

    sample = 0

    def __init__(self, run: AudioRun, track: AudioTrack, clock: AudioClock, description: str, *, double: bool) -> None:
        self._run, self._track, self._clock, self._description = run, track, clock, description
        rate, channels, mask = track.format.sample_rate, track.format.data.shape[1], track.format.layout
        # The graph is built for one format, and the stream's may change.
        self._resampler = Resampler(rate, channels, np.float64 if double else np.float32)
        layout, kind = hex(mask) if mask else default_layout(channels), "dbl" if double else "flt"
        self._input = AudioFormat(rate, channels, layout, kind, Fraction(1, rate))
        self._graph = Graph.simple(description, self._input, [("aformat", f"sample_fmts={kind}")], track.name)
        output = self._graph.outputs[0]
        assert isinstance(output, AudioFormat)
        self._waiting = np.empty((0, channels), self._resampler.dtype)
        self.format = AudioBlock(
            np.empty((0, output.channels)), output.sample_rate, mask if output.channels == channels else 0
        )
        self._taken = self._given = self._end = 0
        self._closed = self.ended = self._has_jumped = False

    def pull(self, seconds: float) -> list[AudioBlock]:
        parts, wanted = [], self._given + min(seconds, _MOST_SECONDS) * self.format.sample_rate
        while self._given <= wanted and not self.ended:
            if (frame := self._graph.pull()) is not None:
                parts.append(samples_of(frame))
                self._time(frame)
                self._given += frame.samples
            elif self._graph.finished or self._closed:
                self.ended = True
                self._clock.finish()
            elif self._run.ended or self._can_push():
                self._push()
            elif parts:
                break
            else:
                self._decode(seconds)
        if (
            self._given / self.format.sample_rate
            > _MOST_GROWTH * max(self._taken, self._end) / self._input.sample_rate + _LONGEST_TAIL
        ):
            raise FilterError(
                f"{self._track.name}: the filter graph {self._description!r} goes on far beyond the end of the audio; "
                "give it a length, as in apad=whole_dur=30"
            )
        return [self.format._replace(data=np.concatenate(parts))] if parts else []

    def _decode(self, seconds: float) -> None:
        parts = [self._waiting, *map(self._resampler.convert, self._run.pull(seconds))]
        self._waiting = np.concatenate([*parts, self._resampler.flush()] if self._run.ended else parts)

    def _can_push(self) -> bool:
        """Whether a frame is waiting, and has its final times."""
        is_timed = (self._taken + FRAME_SAMPLES) / self._input.sample_rate <= self._track.clock.decided
        return len(self._waiting) >= FRAME_SAMPLES and is_timed

    def _push(self) -> None:
        clock, rate, first = self._track.clock, self._input.sample_rate, self._taken
        jumps = clock.jumps((first + 0.5) / rate, (first + FRAME_SAMPLES) / rate)
        count = math.ceil(jumps[0] * rate - 0.5) - first if jumps else FRAME_SAMPLES
        samples, self._waiting = self._waiting[:count], self._waiting[count:]
        if len(samples):
            pts = round(clock.time((first + 0.5) / rate) * rate - 0.5)
            pts = self._end if first and abs(pts - self._end) <= 1 else pts
            self._has_jumped |= first > 0 and pts != self._end
            self._graph.push(audio_frame(samples, self._input, pts))
            self._taken, self._end = first + len(samples), pts + len(samples)
        else:
            self._graph.end(self._end)
            self._closed = True

    def _time(self, frame: Frame) -> None:
        """Tell the clock of a frame that has come out, unless an earlier run has."""
        clock, rate = self._clock, self.format.sample_rate
        if clock is self._track.clock or self._given < clock.packets:
            return
        stamp = math.nan if frame.pts is None else float(frame.pts * self._graph.outputs[0].time_base)
        if not self._given and frame.pts is not None:
            first = clock.time(0)  # What atrim leaves starts there too.
            clock.begin(max(stamp, 0.0) if stamp < first - _ROUNDING else first)
        elapsed = self._given / rate
        if not (self._has_jumped and self._given) and frame.pts is not None:
            # Until the track has a gap, jumps are only the filter's own, as aselect makes, and the sound plays on.
            clock.follow(stamp, elapsed)
        clock.add(np.array([stamp]), np.array([elapsed]), frame.samples - 1)
