"""Ranges of a track's samples, by number or by time, at the rate and in the format that the caller wants."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, pairwise

import numpy as np
from numpy.typing import DTypeLike

from mediaio._arrays.device import HOST
from mediaio._audio.audio_run import AudioRun
from mediaio._audio.audio_track import START, AudioEntry, AudioTrack
from mediaio._audio.filtered_run import FilteredRun, output_clock
from mediaio._audio.resampling import Audio, Resampler, copy
from mediaio._errors import DecodeError, LimitError

END = 1 << 56
"""A sample number beyond any stream's last."""

# Loops that take turns, such as two iterators or a few threads, each keep their decoder.
_MOST_CURSORS = 4
# Decoding so many seconds costs about as much as finding an entry.
_NEAR = 1.0
# Times that are equal on paper differ in their last bits. In samples.
_SLACK = 1e-4


class AudioCursor:
    """A decode in progress. It has given or dropped every sample before `position`."""

    def __init__(self, run: AudioRun | FilteredRun, resampler: Resampler, surplus: int, position: int) -> None:
        self._run, self._resampler, self._surplus = run, resampler, surplus
        self._ready: deque[Audio] = deque()  # some are yet to be scaled, which `copy` does on the way to the caller
        self.position = position

    @property
    def ended(self) -> bool:
        """Whether all has been decoded, if not yet taken."""
        return self._run.ended

    def advance(self, samples: int) -> bool:
        """Decode about so many more. False at the end."""
        if self._run.ended:
            return False
        for block in self._run.pull((samples + self._surplus) / self._resampler.sample_rate):
            if self._surplus:
                data, self._surplus = block.data[self._surplus :], max(self._surplus - len(block.data), 0)
                block = block._replace(data=data)
            if len(block.data):
                self._keep(block.data if self._resampler.only_scales(block) else self._resampler.convert(block))
        if self._run.ended:
            self._keep(self._resampler.flush())
        return True

    def _keep(self, data: Audio) -> None:
        if len(data):
            self._ready.append(data)

    def take(self, stop: int) -> Audio | None:
        """Some of the samples before `stop`, if any are decoded."""
        data = self.take_unscaled(stop)
        if data is None or data.dtype == self._resampler.dtype:
            return data
        copy(scaled := np.empty(data.shape, self._resampler.dtype), data)
        return scaled

    def take_unscaled(self, stop: int) -> Audio | None:
        """The same, perhaps in the decoder's dtype."""
        if not self._ready or stop <= self.position:
            return None
        data, count = self._ready.popleft(), stop - self.position
        if count < len(data):
            self._ready.appendleft(data[count:])
        self.position += min(count, len(data))
        return data[:count]

    def skip(self, stop: int) -> None:
        while self.position < stop and (self.take_unscaled(stop) is not None or self.advance(stop - self.position)):
            pass


class AudioRanges:
    """Decodes any range of an audio track, exact to the sample.

    Not thread-safe. After any error but that of `check`, or Starved, it can't be used again.

    None leaves a property as it is in the track, or as the filter makes it.
    """

    def __init__(
        self,
        track: AudioTrack,
        warn: Callable[[str], None],
        sample_rate: int | None = None,
        channels: int | None = None,
        dtype: DTypeLike | None = None,
        filter: str | None = None,
    ) -> None:
        self.track, self._filter, self._warn = track, filter, warn
        self._clock = output_clock(track, filter)
        self._cursors: list[AudioCursor] = []
        self._length: int | None = None
        self.dtype = np.dtype(track.format.data.dtype if dtype is None else dtype)
        self._may_enter = track.stream.seekable and filter is None
        filtered = None if filter is None else self._filtered()
        given = track.format if filtered is None else filtered.format
        self.sample_rate = sample_rate or given.sample_rate
        self.channels = channels or int(given.data.shape[1])
        if filtered is not None:
            self._cursors.append(AudioCursor(filtered, Resampler(self.sample_rate, self.channels, self.dtype), 0, 0))

    def _filtered(self) -> FilteredRun:
        run, double = AudioRun(self.track, START, self._warn), self.dtype.name in ("float64", "int32")
        return FilteredRun(run, self.track, self._clock, self._filter or "anull", double=double)

    def _cursor(self, sample: int) -> AudioCursor:
        """One that stands at a sample, or at the end if that comes first."""
        track, rate = self.track, self.track.format.sample_rate
        behind = (cursor for cursor in self._cursors if cursor.position <= sample)
        cursor = max(behind, key=lambda cursor: cursor.position, default=None)
        if cursor is None or (self._may_enter and sample - cursor.position > _NEAR * self.sample_rate):
            resampler = Resampler(self.sample_rate, self.channels, self.dtype)
            entry = self._entry(resampler, sample) if self._may_enter else START
            if cursor is None or cursor.position * rate < entry.sample * self.sample_rate:
                run = AudioRun(track, entry, self._warn) if self._filter is None else self._filtered()
                source, target = resampler.start_from(run.sample, rate)
                cursor = AudioCursor(run, resampler, source - run.sample, target)
        self._cursors = [cursor, *(other for other in self._cursors if other is not cursor)][:_MOST_CURSORS]
        cursor.skip(sample)
        return cursor

    def _entry(self, resampler: Resampler, sample: int) -> AudioEntry:
        rate = self.track.format.sample_rate
        entry = self.track.entry(wanted := resampler.latest_start(sample, rate))
        if rate == self.sample_rate or self.track.reaches(wanted):
            return entry
        # The stream may end, or change its rate, before the resampler's next chance to start.
        return self.track.entry(resampler.latest_start(entry.sample * self.sample_rate // rate, rate))

    def length(self) -> int:
        if self._length is None:
            self._length = self._cursor(END).position
        return self._length

    def time(self, sample: int) -> float:
        return self._clock.time(sample / self.sample_rate)

    @property
    def decided(self) -> int:
        """The samples before this one have their final times, if they have been decoded."""
        return math.ceil(min(self._clock.decided * self.sample_rate - _SLACK, END))

    def settled_time(self, sample: int) -> float:
        """That of a sample which has just been read. It may take the next few packets to tell."""
        while self.decided <= sample and self._cursors[0].advance(1):
            pass
        return self.time(sample)

    def forget_before(self, sample: int) -> None:
        """For a stream that can't go back, and may never end."""
        track, elapsed = self.track, sample / self.sample_rate
        track.clock.forget_before(elapsed)
        track.lost = {since: until for since, until in track.lost.items() if until > elapsed}

    def _sample_at(self, time: float) -> int:
        """The first that plays at or after a time, or the first of which that is not yet known."""
        clock = self._clock
        return math.ceil(min(clock.elapsed(min(time, clock.horizon)) * self.sample_rate - _SLACK, END))

    def read(self, start: int, stop: int) -> tuple[int, Audio]:
        """The samples from `start` until `stop`, and the number of the first."""
        cursor = self._cursor(start)
        return cursor.position, self._gather(cursor, stop - start, lambda: (stop, True))

    def locate(self, start: float) -> AudioCursor:
        """A cursor at the first sample that plays at or after a time."""
        clock = self._clock
        self.track.survey(start)
        cursor = self._cursor(self._sample_at(start))
        while clock.horizon < start and cursor.advance(self._samples_in(start - clock.horizon)):
            cursor.skip(self._sample_at(start))
        cursor.skip(self._sample_at(start))
        return cursor

    def between(self, start: float, stop: float) -> tuple[int, Audio]:
        """As `read`, for the samples that play from one time until another."""
        clock, cursor = self._clock, self.locate(start)
        expected = self._samples_in(stop - max(start, self.time(cursor.position))) + 1 if stop > start else 0
        if stop == math.inf:
            return cursor.position, self._gather(cursor, expected, lambda: (END, True))
        return cursor.position, self._gather(cursor, expected, lambda: (self._sample_at(stop), clock.horizon >= stop))

    def _samples_in(self, seconds: float) -> int:
        return math.ceil(min(max(seconds, 0) * self.sample_rate, END))

    def _gather(self, cursor: AudioCursor, expected: int, limit: Callable[[], tuple[int, bool]]) -> Audio:
        """`limit` gives the sample to stop at, and whether that is final or may grow as more is decoded."""
        data, count = self._room(cursor.position, expected), 0
        while True:
            stop, final = limit()
            if (piece := cursor.take_unscaled(stop)) is None:
                if (final and cursor.position >= stop) or not cursor.advance(max(expected - count, 1)):
                    break
                continue
            if count + len(piece) > len(data):
                data = self._moved(data[:count], max(count + len(piece), min(2 * count, expected)))
            copy(data[count : count + len(piece)], piece)
            count += len(piece)
        return data[:count] if 2 * count >= len(data) else self._moved(data[:count], count)

    def _room(self, start: int, expected: int) -> Audio:
        """Pages that are never written cost nothing, so a generous guess saves copying."""
        stated = self._samples_in(self.track.stated_seconds * 1.01 + 1)
        try:
            return self.empty(max(min(expected, max((self._length or stated) - start, self.sample_rate)), 0))
        except LimitError:
            if not self.track.stream.seekable:
                return self.empty(0)
        # The header may be wrong. Finding out must not move the caller's cursor.
        cursors, self._cursors = self._cursors, []
        length, self._cursors = self.length(), cursors
        return self.empty(max(min(expected, length - start), 0))

    def _moved(self, data: Audio, samples: int) -> Audio:
        moved = self.empty(samples)
        moved[: len(data)] = data
        return moved

    def empty(self, *shape: int) -> Audio:
        data: Audio = HOST.empty((*shape, self.channels), self.dtype, self.track.name)
        return data

    def check(self, start: int, count: int) -> None:
        """Raise if silence stands in for any of these samples."""
        rate = self.sample_rate
        for since, until in self.track.lost.items():
            # A filter may move sound to any time.
            if self._filter or (since * rate < start + count - _SLACK and until * rate > start + _SLACK):
                raise DecodeError(
                    f"{self.track.name}: the audio at {self.track.clock.time(since):.3f} s can't be decoded, because "
                    "the file is damaged there; on_error='silence' fills such places with silence"
                )

    def stretches(self, first: int, data: Audio) -> Iterator[tuple[float, Audio, bool]]:
        """Cuts samples, from number `first` on, into parts that play without a jump.

        Each has its time, and whether it is silence in place of sound that was lost.
        """
        rate, stop = self.sample_rate, first + len(data)
        lost = [[math.ceil(edge * rate - _SLACK) for edge in span] for span in self.track.lost.items()]
        jumps = (math.ceil((edge - 1e-9) * rate) for edge in self._clock.jumps(first / rate, stop / rate))
        edges = sorted({first, stop, *(edge for edge in chain(jumps, *lost) if first < edge < stop)})
        for since, until in pairwise(edges):
            yield self.time(since), data[since - first : until - first], any(a <= since < b for a, b in lost)

    def lay_out(self, first: int, data: Audio, start: float, out: Audio) -> None:
        """Put samples, from number `first` on, where they play in `out`, which begins at the time `start`."""
        for time, part, _ in self.stretches(first, data):
            at = round((time - start) * self.sample_rate)
            since, until = max(at, 0), min(at + len(part), len(out))
            if since < until:
                out[since:until] = part[since - at : until - at]
