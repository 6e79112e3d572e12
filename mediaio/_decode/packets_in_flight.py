"""What has gone into a decoder that has no index: the times of its frames, and which of them damage may reach."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mediaio._demux.packet_inspector import Section
from mediaio._index.display_order import MOST_REORDER

# Packets are remembered for this long after they are fed: more than any decoder and its threads hold one back.
_MEMORY = 6 * MOST_REORDER


@dataclass
class Fed:
    """A packet that has gone into the decoder."""

    ticks: float
    length: float
    guessed: bool  # its time is not the file's, but libavformat's
    disposable: bool
    section: Section
    awaited: bool  # its frame has yet to come out
    faulty: bool
    entry: int = 0  # the last entry point up to it
    leading: bool = False  # it is shown before its entry point, and is no reference for what follows that


@dataclass(frozen=True)
class Arrival:
    """The next frame. Times are the container's, in ticks; `ticks` may be NaN."""

    ticks: float
    length: float
    packet: int
    guessed: bool = False
    lost: bool = False


class PacketsInFlight:
    """Packets are numbered in the order in which they come."""

    def __init__(self) -> None:
        self.count = 0
        self.fed: dict[int, Fed] = {}
        self._entry = self._taint = 0
        self._last_fault = self._last_ticks = self._entry_ticks = -math.inf

    def pass_over(self) -> None:
        self.count += 1

    def add(self, fed: Fed, *, is_entry: bool) -> int:
        """Take the next packet, and return its number."""
        packet = self.count
        self.count += 1
        self._entry = packet if is_entry else self._entry
        self._entry_ticks = fed.ticks if packet == self._entry else self._entry_ticks
        self._last_fault = packet if fed.faulty else self._last_fault
        fed.entry, fed.leading = self._entry, fed.ticks < self._entry_ticks
        self.fed[packet] = fed
        old = self.fed.pop(packet - _MEMORY, None)
        if old is not None and old.faulty and not old.disposable and not old.leading:
            self._taint = packet - _MEMORY + 1
        return packet

    def blame(self, packets: range) -> None:
        for packet in packets:
            if packet in self.fed:
                self.fed[packet].faulty = True
                self._last_fault = self.count

    def arrive(self, packet: int, *, all_shown: bool) -> list[Arrival]:
        """A packet's frame, after those that it shows to be lost. `all_shown` unless the decoder skips frames."""
        fed = self.fed[packet]
        fed.awaited = False
        lost = self.lost_before(fed.ticks)
        if all_shown and packet != fed.entry:
            self._take_earliest_time(packet, fed)
        self._last_ticks = fed.ticks
        return [*lost, Arrival(fed.ticks, fed.length, packet, fed.guessed)]

    @property
    def _remembers_faults(self) -> bool:
        return self.count - self._last_fault <= _MEMORY

    def lost_before(self, ticks: float) -> list[Arrival]:
        """Give up on the damaged packets whose frames were due before a time."""
        if not self._remembers_faults:
            return []
        late = sorted(
            (fed.ticks, packet, fed)
            for packet, fed in self.fed.items()
            if fed.awaited and fed.faulty and -math.inf < self._last_ticks < fed.ticks < ticks
        )
        for _, _, fed in late:
            fed.awaited = False
        return [Arrival(fed.ticks, fed.length, packet, fed.guessed, lost=True) for _, packet, fed in late]

    def _take_earliest_time(self, packet: int, fed: Fed) -> None:
        """Where a container has only decode times, a frame that overtakes others takes the earliest of theirs."""
        for number in range(packet - 1, packet - MOST_REORDER - 1, -1):
            other = self.fed.get(number)
            if other and other.awaited and -math.inf < self._last_ticks < other.ticks < fed.ticks:
                fed.ticks, fed.guessed, other.ticks, other.guessed = other.ticks, other.guessed, fed.ticks, fed.guessed

    def is_damaged(self, packet: int) -> bool:
        fed = self.fed[packet]
        entry = self.fed.get(fed.entry)
        leading = entry is not None and entry.awaited and fed.entry - 1 in self.fed
        start = self.fed[fed.entry - 1].entry if leading else fed.entry
        if fed.faulty or self._taint > start:
            return True
        return self._remembers_faults and any(
            other.faulty and not other.disposable and start <= number < packet and (leading or not other.leading)
            for number, other in self.fed.items()
        )
