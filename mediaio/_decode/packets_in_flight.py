"""The packets that have gone into a decoder that has no index, kept so that another decoder can take over."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mediaio._decode.damage import Fault, Faults
from mediaio._demux.packet_inspector import Section
from mediaio._index.display_order import MOST_REORDER
from mediaio._index.packet_classifier import ClassifiedPacket
from mediaio_ext.demux import bitstream as bits

# A GOP that is larger can't be decoded again. Streams with gradual refresh have one that never ends.
_MOST_BYTES, _MOST_PACKETS = 64 << 20, 4096
# More than any decoder and its threads hold back.
FEWEST_PACKETS = 6 * MOST_REORDER


@dataclass(slots=True)
class FedPacket:
    """A packet that has gone into the decoder. Packets are numbered in decode order."""

    number: int
    packet: ClassifiedPacket
    section: Section
    entry: int  # the last entry point up to it
    source: int  # the entry point that its frame decodes from
    shown: bool
    arrived: bool = False  # its frame has come out, or has been given up

    @property
    def awaited(self) -> bool:
        return self.shown and self.packet.has_frame and not self.arrived

    def precedes(self, other: FedPacket) -> bool:
        """Whether its frame is due before another's, as far as a damaged packet tells."""
        if self.source != other.source:
            return self.source < other.source
        mine, its = self.packet.rows[0], other.packet.rows[0]
        if bits.NO_TIME not in (mine["pts"], its["pts"]):
            return bool(mine["pts"] < its["pts"])
        if bits.NO_ORDER not in (mine["order"], its["order"]):
            return bool(mine["order"] < its["order"])
        overtaken = other.packet.traits & ~self.packet.traits & bits.BIDIRECTIONAL
        return self.number < other.number and not overtaken


class PacketsInFlight:
    def __init__(self, codec: str) -> None:
        self._codec = codec
        self.count = 0
        self.fed: dict[int, FedPacket] = {}
        self.faults = Faults()
        self.last: FedPacket | None = None
        """The packet of the latest frame that has come out."""
        self._entries = 0, 0  # the one before the latest, and the latest
        self._first_entry = math.inf
        self._bytes = 0

    def add(self, packet: ClassifiedPacket, section: Section) -> FedPacket:
        number, self.count = self.count, self.count + 1
        if packet.traits & bits.ENTRY:
            self._entries, self._first_entry = (self._entries[1], number), min(self._first_entry, number)
        source, shown = self._entries[not packet.leading], not packet.traits & (bits.HIDDEN | bits.DISCARD)
        fed = self.fed[number] = FedPacket(number, packet, section, self._entries[1], source, shown)
        self._bytes += packet.batch.size
        while len(self.fed) > (FEWEST_PACKETS if self._bytes > _MOST_BYTES else _MOST_PACKETS):
            self._forget_oldest()
        if packet.spoiled:
            self.blame(range(number, number + 1))
        return fed

    def _forget_oldest(self) -> None:
        self._bytes -= self.fed.pop(next(iter(self.fed))).packet.batch.size

    @property
    def restart(self) -> int | None:
        """The packet from which a new decoder gives the latest frame and all later ones, if that is still kept."""
        first = 0 if self.last is None else self.last.source
        return first if first in self.fed or not self.count else None

    def blame(self, numbers: range) -> None:
        for fed in filter(None, map(self.fed.get, numbers)):
            disposable = bits.disposable(self._codec, fed.section, fed.packet.batch)
            self.faults.add(Fault(fed.number, disposable, fed.entry if fed.packet.leading else None), fed.source)

    def is_spoiled(self, fed: FedPacket) -> bool:
        return bool(self.faults) and bool(self.faults.reach(fed.number, fed.source))

    def lost_before(self, arrived: FedPacket | None) -> list[FedPacket]:
        """Give up on the spoiled frames that were due before one that has come out, or with None before the end."""
        if not self.faults or self.last is None:
            return []
        lost: list[FedPacket] = []
        for fed in self.fed.values():
            if fed.awaited and (arrived is None or fed.precedes(arrived)) and self.is_spoiled(fed):
                fed.arrived = True
                # What a decoder drops before it has come to an entry point was never a frame.
                if self.last.precedes(fed) and fed.source >= self._first_entry:
                    lost.insert(sum(other.precedes(fed) for other in lost), fed)
        return lost

    def overtaken(self, arrived: FedPacket) -> FedPacket | None:
        """A sound frame that was due before one that has come out. Damage further on can make a decoder do that."""
        earlier = (fed for fed in self.fed.values() if fed.awaited and fed.precedes(arrived)) if self.faults else ()
        return max((fed for fed in earlier if not self.is_spoiled(fed)), key=lambda fed: fed.number, default=None)

    def arrive(self, fed: FedPacket) -> None:
        self.last = fed
        while next(iter(self.fed)) < fed.source:
            self._forget_oldest()
        if self.faults:
            self.faults.forget_before(fed.source)
