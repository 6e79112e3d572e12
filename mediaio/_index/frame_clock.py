"""Turns a container's timestamps, which may be missing, tied, out of order or restarted, into strictly rising times.

`FrameClock` has the rules. Each looks only at the frames so far and, where those leave a doubt, at the next few. So an
index, which gives it a whole file, and a pipe, which gives it frame after frame, come to the same times.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from mediaio._demux.packet_columns import PacketColumns
from mediaio._demux.packet_inspector import Rows
from mediaio._demux.packet_reader import PacketReader
from mediaio._index.frame_index import Layout
from mediaio._index.timeline import clock_slack
from mediaio._runtime.fork import lazy_property
from mediaio._types import Bools, Floats, Ints
from mediaio_ext.core.sequences import rises
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.container import NO_TIMESTAMPS

USUAL_RATE = Fraction(25)
# A step back of more seconds than this is a new clock. A smaller one, between keyframes, is a muxer's slip.
LONGEST_SLIP = 1.0
MOST_UNSETTLED = 64
"""How many frames a pipe holds back while it waits for a later time."""
# So many distinct distances between frames show all that there is to know of a clock.
_ENOUGH_STEPS = 64


@dataclass(frozen=True)
class Timing:
    """How a container tells a stream's times. `origin` and `step` are in ticks of `time_base`."""

    time_base: Fraction
    origin: float | None
    step: float  # the length of a frame that does not state one
    untimed: bool = False
    decode_times: bool = False  # the container has no others; libavformat's guesses at them are often wrong
    sparse: bool = False  # of the frames that share one of the container's packs, only the first has a time
    rounds: bool = True  # False where ticks are a frame's slot or its delay, and so are the truth

    @classmethod
    def of(cls, reader: PacketReader, stream: int) -> Timing:
        header, start = reader.headers[stream], reader.start
        untimed = bool(reader.container.format_flags & NO_TIMESTAMPS)
        origin = None if start is None or untimed else float(start / header.time_base)
        step = float(1 / ((header.frame_rate or USUAL_RATE) * header.time_base))
        kind, rounds = reader.kind, not untimed and reader.kind not in ("avi", "gif")
        return cls(header.time_base, origin, step, untimed, kind in ("avi", "gxf"), kind == "mpeg", rounds)

    @lazy_property
    def ratio(self) -> tuple[int, int]:
        return self.time_base.as_integer_ratio()

    @lazy_property
    def tick(self) -> float:
        return self.ratio[0] / self.ratio[1]

    def for_packets(self, rows: Rows | PacketColumns) -> Timing:
        """Fall back to decode times if none of these packets has a display time."""
        only = (rows["pts"] == bits.NO_TIME).all() and (rows["dts"] != bits.NO_TIME).any() and not self.sparse
        return replace(self, decode_times=True) if only else self

    def stamps(self, rows: Rows | PacketColumns) -> Floats | Ints:
        """Each packet's time in ticks, NaN where it has none."""
        ticks = rows["dts" if self.decode_times else "pts"]
        missing = (ticks == bits.NO_TIME) | self.untimed
        return np.where(missing, np.nan, ticks) if missing.any() else ticks

    def stamp(self, row: np.void) -> float:
        """`stamps` for one packet, in a tenth of the time."""
        ticks = int(row["dts" if self.decode_times else "pts"])
        return math.nan if self.untimed or ticks == bits.NO_TIME else float(ticks)

    def guesses(self, rows: Rows | PacketColumns) -> Bools:
        """Which times libavformat made up. At the start of a pipe, it does that before it knows how."""
        return np.asarray((rows["position"] < 0) & self.sparse)


class Rounding:
    """Tells from the distances between frames how far the container has rounded their times: a `Timeline`'s slack."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._steps: set[int] = set()
        self.slack = 0.0

    def add(self, seconds: float) -> None:
        """The distance from one frame to the next."""
        timing, steps = self._timing, self._steps
        if timing.rounds and len(steps) < _ENOUGH_STEPS and (step := round(seconds / timing.tick)) not in steps:
            steps.add(step)
            self.slack = clock_slack(steps, timing.tick, timing.step)

    @classmethod
    def of(cls, timing: Timing, timestamps: Floats) -> Rounding:
        """As if each distance had been added."""
        rounding, steps = cls(timing), np.rint((timestamps[1:] - timestamps[:-1]) / timing.tick)
        if len(steps) and timing.rounds:
            for _ in range(_ENOUGH_STEPS):
                rounding._steps.add(int(steps[0]))
                if not len(steps := steps[steps != steps[0]]):
                    break
            rounding.slack = clock_slack(rounding._steps, timing.tick, timing.step)
        return rounding


class FrameClock:
    """Gives frames strictly rising times.

    Give it each packet with `expect`, in decode order, and each frame with `add`, in display order. Times are ticks.

    - A frame takes the earliest time among the packets that had to be decoded before it could be shown. That puts
      decode times, whatever the container calls them, in display order.
    - A frame without a time follows the one before it. Those before the first time lead up to it.
    - A clock that restarts is continued, unless the next frame shows that only one time was wrong.
    - A frame that comes after a gap trades times with the next, if that falls into the gap.
    - Frames whose times do not rise are spread evenly up to the next time that does.
    """

    def __init__(self, timing: Timing, patience: float = MOST_UNSETTLED) -> None:
        self._timing, self._patience = timing, patience
        self._slip = LONGEST_SLIP / timing.tick
        self._ratio = timing.ratio
        self._first = self.zero = math.nan
        """The tick that is the start of the file, once there is a frame."""
        self._unshown: dict[int, tuple[float, bool]] = {}  # each packet's time, and whether that is a guess
        self._entries: list[int] = []
        self._horizon = -1  # the latest packet of those that have been shown
        self._traded = -math.inf
        self.shift = 0.0
        """What is added to the container's times, since its clock has restarted."""
        self._restart = 0.0  # the part of that which the latest frame has brought
        self._latest = self._settled = -math.inf
        self._step = self._stride = timing.step  # the latest frame's length, and its distance from the one before
        self._stated = False  # whether that length is the container's
        self._tied = 0  # how many frames stand at `_latest`
        self._doubtful = False  # the first of them is not settled either
        self._adrift: list[float] = []  # the lengths of the frames before the first time

    def expect(self, packet: int, ticks: float, *, guessed: bool = False, entry: bool = False) -> None:
        self._unshown[packet] = ticks, guessed
        if entry:
            self._entries.append(packet)

    def add(self, packet: int, length: float, *, trade: bool = True) -> list[float]:
        """A packet's frame. Returns the times that are now settled, which are those of the oldest unsettled frames."""
        joined = packet >= self._horizon and packet in self._entries
        ticks, guessed = self._stamp_for(packet, trade)
        step, following = length if length > 0 else self._timing.step, self.following
        if not self._tied:
            return self._begin(ticks, step)
        ticks += self.shift
        if self._restart and ticks - self._restart > self._latest:
            ticks, self.shift = ticks - self._restart, self.shift - self._restart
        back, self._restart = self._latest - ticks, 0.0
        if math.isnan(ticks) or (guessed and back >= 0) or (back >= 0 and self._tied >= self._patience):
            ticks = following
        elif back > self._slip or (back > 0 and joined and not self._doubtful):
            self.shift, self._restart, ticks = self.shift + following - ticks, following - ticks, following
        elif back > 0 and self._doubtful and self._tied == 1 and ticks > self._settled:
            return self._settle([ticks])
        doubtful = ticks >= following + self._step / 2
        self._step, self._stated = step, length > 0
        if ticks <= self._latest:
            self._tied += 1
            return []
        times = self._spread(ticks)
        self._stride, self._latest, self._tied, self._doubtful = ticks - self._latest, ticks, 1, doubtful
        return self._settle(times if doubtful else [*times, ticks])

    def _stamp_for(self, packet: int, trade: bool) -> tuple[float, bool]:
        unshown, own = self._unshown, self._unshown.pop(packet, (math.nan, False))
        self._horizon, oldest = max(self._horizon, packet), packet - MOST_UNSETTLED
        while self._entries and self._entries[0] <= packet:
            oldest = max(oldest, self._entries.pop(0))
        # What precedes an entry point that has been reached, or is long overdue, gave no frame.
        while unshown and next(iter(unshown)) < oldest:
            del unshown[next(iter(unshown))]
        earliest = packet, own
        for number, other in unshown.items() if trade else ():
            if number > self._horizon:
                break
            if self._traded < other[0] < earliest[1][0]:
                earliest = number, other
        if earliest[0] != packet:
            unshown[earliest[0]] = own
        self._traded = self._traded if math.isnan(own[0]) else earliest[1][0]
        return earliest[1]

    def _begin(self, ticks: float, step: float) -> list[float]:
        if math.isnan(ticks):
            if not self._timing.untimed and len(self._adrift) < self._patience:
                self._adrift.append(step)
                return []
            ticks = (self._timing.origin or 0.0) + sum(self._adrift)
        times = [ticks - sum(self._adrift[at:]) for at in range(len(self._adrift) + 1)]
        self._latest, self._tied, self._step, self._stride, self._adrift = ticks, 1, step, step, []
        self._set_zero(times[0])
        return self._settle(times)

    def _set_zero(self, first: float) -> None:
        self._first = first
        self.zero = first if self._timing.origin is None else min(self._timing.origin, first)

    def _spread(self, until: float) -> list[float]:
        share = (until - self._latest) / self._tied
        return [self._latest + n * share for n in range(not self._doubtful, self._tied)]

    def _settle(self, times: list[float]) -> list[float]:
        self._settled = times[-1] if times else self._settled
        return times

    def add_regular(self, stamps: Floats, last_length: float) -> Floats | None:
        """In place of `expect` and `add`, for frames whose times rise so that no rule applies. Otherwise None."""
        ticks = stamps + self.shift if self.shift else stamps
        idle = not (self._doubtful or self._adrift or self._restart) and self._tied < 2
        first, last = float(ticks[0]), float(ticks[-1])
        if not (idle and first > self._latest and rises(ticks)):
            return None
        if not self._tied:
            self._set_zero(first)
        self._stride = last - float(ticks[-2]) if ticks.size > 1 else self._stride
        self._stated, self._latest, self._settled, self._tied = last_length > 0, last, last, 1
        self._step = last_length if self._stated else self._timing.step
        return ticks

    @property
    def span(self) -> float:
        """The ticks from the first frame to the latest."""
        return self._latest - self._first

    def finish(self, last_length: float = 0) -> list[float]:
        """The times of the frames that were unsettled, and then the end of the last, whose length may now be known."""
        times = []
        if last_length > 0 and self._tied == 1:
            self._step, self._stated = last_length, True
        if self._adrift:
            self._patience = 0
            times = self._begin(math.nan, self._adrift.pop())
        end = self.following if self._stated or self._tied > 1 else self._latest + self._stride
        tied = self._spread(end) if self._tied > (not self._doubtful) else ()
        return [*times, *tied, end] if self._tied else []

    @property
    def following(self) -> float:
        """When the next frame is due."""
        return self._latest + self._tied * self._step

    @property
    def guess(self) -> float:
        """The latest frame's time in seconds, for those who can't wait until it is settled."""
        if not self._tied:
            return float(sum(self._adrift[:-1]) * self._timing.time_base)
        return float(self.seconds(self._latest + self._step * (1 - 0.5 ** (self._tied - 1))))

    def seconds(self, ticks: Any) -> Any:
        """One time or an array of them, from the start of the file."""
        return (ticks - self.zero) * self._ratio[0] / self._ratio[1]


def frame_times(
    clock: FrameClock, layout: Layout, stamps: Floats | Ints, lengths: Ints, guesses: Bools | None = None
) -> tuple[Floats, float]:
    """Each frame's time and the end of the last, in seconds, from each packet's time and length in ticks.

    `clock` is a fresh one, with endless patience.
    """
    packet_of = layout.packet_of
    ticks = clock.add_regular(stamps[packet_of].astype(np.float64, copy=False), float(lengths[packet_of[-1]]))
    if ticks is not None:
        return clock.seconds(ticks), float(clock.seconds(clock.finish()[0]))
    entries, times = set(layout.entry_packets.tolist()), []
    pictures = iter((layout.frame_of >= 0).nonzero()[0].tolist())
    stamp, length, expected = stamps.astype(np.float64).tolist(), lengths.tolist(), -1
    guessed = set() if guesses is None else set(guesses.nonzero()[0].tolist())
    for packet in packet_of.tolist():
        while expected < packet:
            expected = next(pictures)
            clock.expect(expected, stamp[expected], guessed=expected in guessed, entry=expected in entries)
        times += clock.add(packet, length[packet])
    seconds = clock.seconds(np.array(times + clock.finish()))
    return seconds[:-1], float(seconds[-1])
