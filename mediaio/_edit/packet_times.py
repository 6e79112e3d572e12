"""Gives copied packets the times that muxers insist on: both of them, with decode times that rise."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from mediaio._index.display_order import MOST_REORDER
from mediaio._index.frame_clock import LONGEST_SLIP
from mediaio._index.frame_index import Index, Ints
from mediaio_ext.encode.packet import Packet


class Stamps:
    """Mends the container's own times. They come out in ticks of `time_base`, counted from `zero` seconds.

    Without a `zero`, the first packet is at 0. `step` is the usual length of a packet in seconds, and `spliced` says
    that the container's clock may restart.
    """

    def __init__(self, given: Fraction, time_base: Fraction, zero: float | None, step: float, spliced: bool) -> None:
        self._scale = float(given / time_base)
        self._shift = None if zero is None else -round(zero / time_base)
        self._step = max(round(step / time_base), 1)
        self._slip, self._spliced = LONGEST_SLIP / time_base, spliced
        self._leading: list[Packet] | None = []
        self._last: int | None = None

    def add(self, packet: Packet) -> list[Packet]:
        """The packets that are then ready."""
        if self._leading is None:
            return [self._mended(packet)]
        # Matroska has no decode times, and libavformat's guesses begin only after the first few packets.
        self._leading.append(packet)
        return self.end() if packet.dts is not None or len(self._leading) > MOST_REORDER else []

    def end(self) -> list[Packet]:
        leading, self._leading = self._leading or [], None
        if leading and (known := leading[-1].dts) is not None:
            for back, packet in enumerate(reversed(leading)):
                packet.dts = known - back * max(round(self._step / self._scale), 1)
        return [self._mended(packet) for packet in leading]

    def preview(self, times: Ints) -> Ints | None:
        """What would become of rows of pts, dts and durations, if none of them needs mending. `accept` them after."""
        if self._leading is not None or self._last is None or self._shift is None:
            return None
        times = np.rint(times * self._scale).astype(np.int64)
        times[:2] += self._shift
        pts, dts, durations = times
        regular = dts[0] > self._last and (dts[1:] > dts[:-1]).all() and (pts >= dts).all() and durations.all()
        return times if regular else None

    def accept(self, times: Ints) -> None:
        self._last, self._step = times[1:, -1].tolist()

    def _mended(self, packet: Packet) -> Packet:
        scale, last, pts, dts = self._scale, self._last, packet.pts, packet.dts
        dts = pts if dts is None else dts
        if dts is None:
            decoded, delay = 0 if last is None else last + self._step, 0
        else:
            decoded = round(dts * scale)
            delay = 0 if pts is None else round(pts * scale) - decoded
            if self._shift is None:
                self._shift = -decoded - delay
            decoded += self._shift
            if last is not None and decoded < last and (last - decoded > self._slip or (self._spliced and packet.key)):
                self._shift += last + self._step - decoded  # a clock that restarts is continued
                decoded = last + self._step
        shown = decoded + delay
        packet.dts = self._last = decoded if last is None or decoded > last else last + 1
        packet.pts = max(shown, self._last)
        packet.duration = self._step = round(packet.duration * scale) or self._step
        return packet


class IndexedStamps:
    """For containers that don't say when a picture is shown. `first` is the number of the first packet."""

    def __init__(self, index: Index, first: int, time_base: Fraction, zero: float) -> None:
        frames = index.layout.frame_of
        edges = np.rint((np.append(index.timestamps, index.end) - zero) / float(time_base)).astype(np.int64)
        # What is no frame, such as a second field, follows the packet before it by a tick.
        numbers = np.arange(len(frames))
        before = np.maximum.accumulate(np.where(frames >= 0, numbers, -1))
        opening = edges[0] - (np.argmax(frames >= 0) - numbers)
        self._shown = np.where(before >= 0, edges[frames[before]] + numbers - before, opening)
        rising = np.maximum.accumulate(np.sort(self._shown) - numbers) + numbers
        self._decoded = rising - (rising - self._shown).max()
        self._lengths = np.where(frames >= 0, np.diff(edges)[frames], 1)
        self._next = first

    def add(self, packet: Packet) -> list[Packet]:
        number, self._next = self._next, self._next + 1
        if number >= len(self._shown):  # a partial packet at the very end
            return []
        packet.pts, packet.dts = int(self._shown[number]), int(self._decoded[number])
        packet.duration = int(self._lengths[number])
        return [packet]

    def end(self) -> list[Packet]:
        return []

    def preview(self, times: Ints) -> Ints | None:
        part = slice(self._next, self._next + times.shape[1])
        fits = part.stop <= len(self._shown)
        return np.stack([self._shown[part], self._decoded[part], self._lengths[part]]) if fits else None

    def accept(self, times: Ints) -> None:
        self._next += times.shape[1]
