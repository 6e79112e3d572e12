"""Turns a container's timestamps, which may be missing, tied or restarted, into strictly rising seconds."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mediaio._demux.packet_inspector import Rows
from mediaio._index.frame_index import Floats, Ints
from mediaio._sets import is_among
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.container import NO_TIMESTAMPS, Container
from mediaio_ext.demux.stream_header import StreamHeader

_USUAL_RATE = 25
# A step back of more seconds than this is a new clock. A smaller one, between keyframes, is a muxer's slip.
LONGEST_SLIP = 1.0
# Tied frames are held until a later time comes. A stream whose clock stands still is not held for ever.
_MOST_TIED = 32


def file_start(headers: Iterable[StreamHeader]) -> Fraction | None:
    """The container's time, in seconds, at which its first audio or video starts."""
    starts = [
        header.start_time * header.time_base
        for header in headers
        if header.media_type in ("video", "audio") and not header.attached_picture and header.start_time is not None
    ]
    return min(starts, default=None)


@dataclass(frozen=True)
class Clock:
    """A stream's time base, in which `origin` and `step` are given too."""

    time_base: Fraction
    origin: float | None
    step: float  # the length of a frame that does not state one
    untimed: bool = False
    decode_times: bool = False  # the container has no others; libavformat's guesses at them are often wrong
    sparse: bool = False  # of the frames that share one of the container's packs, only the first has a time

    @classmethod
    def of(cls, container: Container, header: StreamHeader, start: Fraction | None) -> Clock:
        untimed = bool(container.format_flags & NO_TIMESTAMPS)
        origin = None if start is None or untimed else float(start / header.time_base)
        step = float(1 / ((header.frame_rate or _USUAL_RATE) * header.time_base))
        kind = container.format_name
        return cls(header.time_base, origin, step, untimed, kind in ("avi", "gxf"), kind == "mpeg")

    def for_packets(self, rows: Rows) -> Clock:
        """Fall back to decode times if none of these packets has a display time."""
        only = (rows["pts"] == bits.NO_TIME).all() and (rows["dts"] != bits.NO_TIME).any()
        return replace(self, decode_times=True) if only else self

    def stamps(self, rows: Rows) -> Floats:
        """Each packet's time in ticks, NaN where it has none."""
        if self.untimed:
            return np.full(len(rows), np.nan)
        ticks = rows["dts" if self.decode_times else "pts"]
        return np.where(ticks == bits.NO_TIME, np.nan, ticks)

    def stamp(self, row: np.void) -> float:
        """`stamps` for one packet."""
        ticks = int(row["dts" if self.decode_times else "pts"])
        return math.nan if self.untimed or ticks == bits.NO_TIME else float(ticks)

    def is_guess(self, row: np.void) -> bool:
        """Whether libavformat made a packet's time up. At the start of a pipe, it does that before it knows how."""
        return self.sparse and bool(row["position"] < 0)

    def seconds(self, ticks: Floats, first: float) -> Floats:
        """From the start of the file, given the time of the first frame."""
        origin = first if self.origin is None else min(self.origin, first)
        seconds = np.subtract(ticks, origin, dtype=np.float64)
        seconds *= self.time_base.numerator
        seconds /= self.time_base.denominator
        return seconds

    def frame_times(self, stamps: Floats, lengths: Ints, packet_of: Ints, restarts: Ints) -> tuple[Floats, float]:
        """Each frame's time and the end of the last, in seconds, from each packet's time and length in ticks."""
        ticks = stamps[packet_of]
        if (ticks[1:] > ticks[:-1]).all() and not math.isnan(ticks[0]):
            length = lengths[packet_of[-1]]
            end = ticks[-1] + (length if length > 0 else ticks[-1] - ticks[-2] if len(ticks) > 1 else self.step)
        else:
            steps = np.where(lengths[packet_of] > 0, lengths[packet_of], self.step)
            if (np.diff(stamps[np.sort(packet_of)]) >= 0).all():
                ticks = np.sort(ticks)  # they are decode times, whatever the container calls them
            ticks = self._continued(_filled(ticks, steps), steps, restarts)
            ticks, end = _untied(ticks, steps[-1])
        times = self.seconds(np.concatenate((ticks, [end])), ticks[0])
        return times[:-1], float(times[-1])

    def _continued(self, ticks: Floats, steps: Floats, restarts: Ints) -> Floats:
        back = np.flatnonzero(np.diff(ticks) < 0) + 1
        far = ticks[back - 1] - ticks[back] > LONGEST_SLIP / float(self.time_base)
        cuts = back[far | is_among(back, restarts)].tolist()
        for start, stop in zip([0, *cuts], [*cuts, len(ticks)], strict=True):
            ticks[start:stop].sort()
            if start:
                ticks[start:stop] += ticks[start - 1] + steps[start - 1] - ticks[start]
        return ticks


def _filled(ticks: Floats, steps: Floats) -> Floats:
    """A frame without a time follows the one before it; those before the first time lead up to it."""
    known = ~np.isnan(ticks)
    elapsed = np.cumsum(steps) - steps
    if not known.any():
        return elapsed
    anchor = np.maximum.accumulate(np.where(known, np.arange(len(ticks)), np.argmax(known)))
    return np.asarray(ticks[anchor] + (elapsed - elapsed[anchor]))


def _untied(ticks: Floats, step: float) -> tuple[Floats, float]:
    """Spread tied frames evenly up to the next time. Those at the very end get a step each."""
    times, firsts, counts = np.unique(ticks, return_index=True, return_counts=True)
    end = times[-1] + counts[-1] * step
    share = np.diff(times, append=end) / counts
    return ticks + (np.arange(len(ticks)) - np.repeat(firsts, counts)) * np.repeat(share, counts), float(end)


class RunningClock:
    """`Clock.frame_times` for frames that arrive one by one."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._first: float | None = None
        self._shift = self._step = 0.0
        self._tied, self._latest = 0, 0.0
        self._adrift = False  # no frame has had a time yet; they will lead up to the first that has
        self._starts: list[float] = []
        self._ends: list[float] = []

    @property
    def known(self) -> int:
        """How many frames `take` can describe."""
        return len(self._starts)

    def add(self, ticks: float, length: float, guessed: bool) -> None:
        """A frame's time, NaN if it has none; or infinity at the end. A guess can't tie, or restart the clock."""
        if self._first is None:
            self._adrift = math.isnan(ticks) and not self._clock.untimed
            ticks = self._first = (self._clock.origin or 0.0) if math.isnan(ticks) else ticks
        elif self._adrift and math.isnan(ticks) and self._tied < _MOST_TIED:
            ticks = self._latest
        elif self._adrift and math.isfinite(ticks):
            self._first = self._latest = ticks - self._tied * self._step
        elif not math.isfinite(ticks) or self._tied == _MOST_TIED or (guessed and ticks + self._shift <= self._latest):
            ticks = self._latest + self._tied * self._step
        elif (ticks := ticks + self._shift) < self._latest:
            following = self._latest + self._tied * self._step
            self._shift, ticks = self._shift + following - ticks, following
        if self._tied and ticks > self._latest:
            share = (ticks - self._latest) / self._tied
            edges = [*(self._latest + n * share for n in range(self._tied)), ticks]
            self._starts += edges[:-1]
            self._ends += edges[1:]
            self._tied, self._adrift = 0, False
        self._tied, self._latest, self._step = self._tied + 1, ticks, length if length > 0 else self._clock.step

    @property
    def now(self) -> float:
        """The latest frame's time in seconds. That of a tied frame is a guess, because it depends on the next."""
        clock, first = self._clock, self._first or 0
        ticks = self._latest + self._step * (self._tied - 1 if self._adrift else 1 - 0.5 ** (self._tied - 1))
        origin = first if clock.origin is None else min(clock.origin, first)
        return (ticks - origin) * clock.time_base.numerator / clock.time_base.denominator

    def forget(self) -> None:
        """In place of `take`, for a caller that goes by `now`."""
        self._starts.clear()
        self._ends.clear()

    def take(self, count: int) -> tuple[Floats, Floats]:
        """The times and lengths of the next frames, in seconds."""
        starts, ends = (self._clock.seconds(np.array(t[:count]), self._first or 0) for t in (self._starts, self._ends))
        del self._starts[:count], self._ends[:count]
        return starts, ends - starts
