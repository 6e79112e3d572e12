"""When audio plays. Samples are placed by counting them, and the container's times only tell of gaps and overlaps."""

from __future__ import annotations

import bisect
import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._index.frame_clock import LONGEST_SLIP
from mediaio._sets import distinct
from mediaio._types import Floats, Ints
from mediaio_ext.demux.audio_headers import first_shifted

# A shift is believed when so many packets in a row show it. Those of live recorders jitter.
_WITNESSES = 8
_LEAST_SHIFT = 0.0005
# Above this it is no jitter, however few packets show it.
_SURE_SHIFT = 0.1


def telling(uneven: NDArray[np.bool_]) -> Ints:
    """The packets that can move a clock, given whether each but the first starts elsewhere than the last one ends."""
    count, changes = len(uneven) + 1, np.flatnonzero(uneven)
    if len(changes) > count // (4 * _WITNESSES):
        return np.arange(count)
    near = np.concatenate([[0], changes + 1, [count - 1]])[:, None] + np.arange(-_WITNESSES, 2 * _WITNESSES)
    return distinct(near.clip(0, count - 1))


class AudioClock:
    """Maps `elapsed`, the seconds of sound before a sample, to seconds from the start of the file, and back.

    The sound is a series of stretches, each without a gap. `first` is the container's time of the first sample, and
    `origin` that of the file's start. Without `overlaps`, a time that goes back is always a restart.
    """

    def __init__(self, first: float, origin: float, time_base: Fraction, *, overlaps: bool = True) -> None:
        self.packets = 0
        """How many have been added."""
        self.horizon = first - origin
        """No later packet changes what plays before this time."""
        self.zero = origin
        """The container's time of the file's start, before any restart."""
        self._origin, self._longest_overlap = origin, LONGEST_SLIP if overlaps else 0.0
        # Two times that were each rounded to a tick can be a whole tick apart.
        self._tolerance = max(1.01 * float(time_base), _LEAST_SHIFT)
        self._starts, self._times = [0.0], [first - origin]
        self._undecided = np.empty((2, 0))

    def add(self, stamps: Floats, elapsed: Floats, omitted: int = 0) -> None:
        """The next packets: the container's time of each in seconds, or NaN, and the sound before it.

        `omitted` counts those that `telling` has left out.
        """
        self.packets += len(stamps) + omitted
        if self._undecided.size or first_shifted(stamps, elapsed, 0, self._offset, self._tolerance) < len(stamps):
            timed = ~np.isnan(stamps)
            self._undecided = np.concatenate([self._undecided, [stamps[timed], elapsed[timed]]], axis=1)
            self._decide(_WITNESSES, _WITNESSES)
        if self.horizon < math.inf and (self._undecided.size or len(elapsed)):
            self.horizon = self.time((self._undecided[1] if self._undecided.size else elapsed[-1:])[0])

    @property
    def decided(self) -> float:
        """The sound before this much has its final times, as far as its packets have been added."""
        return float(self._undecided[1, 0]) if self._undecided.size else math.inf

    def to_state(self) -> tuple[Any, ...]:
        """What the packets have told it, as numbers and arrays."""
        return self.packets, self.horizon, self._origin, np.array([self._starts, self._times]), self._undecided

    def restore(self, state: tuple[Any, ...]) -> None:
        self.packets, self.horizon, self._origin, stretches, self._undecided = state
        self._starts, self._times = stretches.tolist()

    def forget_before(self, elapsed: float) -> None:
        """For a stream that may never end."""
        old = max(bisect.bisect_right(self._starts, elapsed) - 1, 0)
        del self._starts[:old], self._times[:old]

    def begin(self, time: float) -> None:
        """Say when the first sample plays, before anything is added."""
        self._times[0] = self.horizon = time

    def follow(self, stamp: float, elapsed: float) -> None:
        """Take the container's time of a packet as a restart of its clock, and not as a gap."""
        self._origin = stamp - self.time(elapsed)

    def hurry(self) -> None:
        """Believe a large shift now, without waiting for the packets that say more exactly how large it is."""
        self._decide(_WITNESSES, 1)

    def finish(self) -> None:
        """There are no more packets."""
        self._decide(1, 1)
        self.horizon = math.inf

    @property
    def _offset(self) -> float:
        """The container's time less the sound before it, in the last stretch."""
        return self._origin + self._times[-1] - self._starts[-1]

    def _decide(self, witnesses: int, for_sure_shifts: int) -> None:
        if not self._undecided.size:
            return
        stamps, elapsed = self._undecided
        at = 0
        while (at := first_shifted(stamps, elapsed, at, offset := self._offset, self._tolerance)) < len(stamps):
            shifts = stamps[at : at + _WITNESSES] - elapsed[at : at + _WITNESSES] - offset
            if abs(shifts[0]) > _SURE_SHIFT:
                if len(shifts) < for_sure_shifts:
                    break  # More of them say better how large it is.
                agreeing = shifts[np.abs(shifts - shifts[0]) <= self._tolerance]
                self._shift(float(elapsed[at]), float(agreeing.mean()))
            elif (least := float((shifts * np.sign(shifts[0])).min())) > self._tolerance:
                if len(shifts) < witnesses:
                    break
                self._shift(float(elapsed[at]), math.copysign(least, shifts[0]))
            at += 1
        self._undecided = self._undecided[:, at:]

    def _shift(self, elapsed: float, shift: float) -> None:
        time = self.time(elapsed) + shift
        if shift < -self._longest_overlap or time < self._times[-1]:
            self._origin += shift  # a clock that restarts is continued
        else:
            self._starts.append(elapsed)
            self._times.append(time)

    def time(self, elapsed: float) -> float:
        stretch = max(bisect.bisect_right(self._starts, elapsed + 1e-9) - 1, 0)
        return float(self._times[stretch] + (elapsed - self._starts[stretch]))

    def elapsed(self, time: float) -> float:
        """The sound that plays before a time."""
        stretch = bisect.bisect_right(self._times, time) - 1
        if stretch < 0:
            return 0.0
        return min([self._starts[stretch] + (time - self._times[stretch]), *self._starts[stretch + 1 : stretch + 2]])

    def jumps(self, start: float, stop: float) -> list[float]:
        """Where stretches begin, between two values of `elapsed`."""
        return self._starts[bisect.bisect_right(self._starts, start) : bisect.bisect_right(self._starts, stop)]
