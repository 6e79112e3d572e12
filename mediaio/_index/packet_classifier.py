"""Tells a decoder that has no index what one would know of each packet, as the packets come."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass

import numpy as np

from mediaio._demux.packet_inspector import JOIN_DISTANCE, Inspector, Rows, Section, lost_bytes
from mediaio._index.display_order import MOST_REORDER
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

_LARGEST_PLACEHOLDER = 16


@dataclass(slots=True)
class ClassifiedPacket:
    batch: Packets
    rows: Rows
    traits: int
    section: Section | None  # the one that it begins
    spoiled: bool  # it has lost bytes, or a picture that it may refer to
    fields: int = 1  # 2 for the first of two packets that each hold a field
    has_frame: bool = True  # False for a second field, a placeholder, and what has no picture
    leading: bool = False  # it is shown before the entry point that it follows
    reorder: int = 0  # how many pictures an H.264 decoder must hold back by now


class ReorderDepth:
    """Learns how far H.264's pictures are reordered from their order counts, since headers may not say, or be wrong.

    A decoder that is told too little shows a picture early, and then drops those that were due before it.
    """

    def __init__(self) -> None:
        self.depth = 0
        self._shown = math.inf  # the count up to which no further picture can come
        self._pending: list[int] = []
        self._step = 1
        self._stepped = False

    @property
    def doubtful(self) -> bool:
        """Whether a decoder would now show a picture that has a gap before it."""
        return len(self._pending) > self.depth

    def add(self, count: int, restart: bool) -> None:
        pending = self._pending
        if restart or count <= self._shown:
            self._shown, self._pending = count, []
            return
        # Encoders fill a gap before they go beyond it. One that is left is only the step between their counts.
        if pending and (count > pending[-1] or len(pending) > MOST_REORDER):
            least = int(np.diff([self._shown, *pending]).min())
            self._step, self._stepped = min(least, self._step) if self._stepped else least, True
            self._shown = pending[-1]
            pending.clear()
        place = bisect.bisect(pending, count)
        self.depth = max(self.depth, min(len(pending) - place, MOST_REORDER))
        pending.insert(place, count)
        while pending and pending[0] - self._shown <= self._step:
            self._shown = pending.pop(0)


class PacketClassifier:
    """Finds entry points, leading pictures and field pairs in one pass.

    Packets are held back only while they leave a doubt: after one flagged as corrupt, or a gap in display order.
    """

    def __init__(self, codec: Codec, name: str) -> None:
        self._inspector, self._codec = Inspector(codec, name), codec.name
        self.last_rows: Rows = np.empty(0, bits.ROW)
        self._reorder = ReorderDepth()
        self._held: list[ClassifiedPacket] = []
        self._unexplained = 0  # how many more packets it takes to tell what a corrupt flag meant
        self._first_field: ClassifiedPacket | None = None
        self._entry: tuple[int, int] | None = None  # its order count and time, while leading pictures may follow

    def add(self, batch: Packets) -> list[ClassifiedPacket]:
        """Take a batch of one packet, and return those that are ready."""
        sections = self._inspector.sections
        known = len(sections)
        self.last_rows = rows = self._inspector.inspect(batch)
        begun = sections[-1] if len(sections) > known else None
        del sections[:-1]
        traits = int(rows["traits"][0])
        packet = ClassifiedPacket(batch, rows, traits, begun, bool(traits & bits.LACKS_REFERENCE))
        if begun is not None and self._codec == "h264":
            self._reorder.depth = max(self._reorder.depth, begun.format.reorder)
        self._place(packet)
        self._held.append(packet)
        self._unexplained = JOIN_DISTANCE if traits & bits.CORRUPT and not self._unexplained else self._unexplained - 1
        self._unexplained = max(self._unexplained, 0)
        return [] if self._unexplained or self._reorder.doubtful else self._release()

    def _place(self, packet: ClassifiedPacket) -> None:
        traits, row = packet.traits, packet.rows[0]
        half = traits & (bits.TOP_FIELD | bits.BOTTOM_FIELD) and not traits & bits.TWO_PICTURES
        first, self._first_field = self._first_field, packet if half and self._first_field is None else None
        if half and first is not None:
            packet.has_frame, packet.leading = False, first.leading
            return
        packet.fields = 2 if half else 1
        if traits & bits.HIDDEN or (traits & bits.IRREGULAR and row["size"] <= _LARGEST_PLACEHOLDER):
            packet.has_frame = False
            return
        count, time = int(row["order"]), int(row["pts"])
        if self._codec == "h264" and count != bits.NO_ORDER:
            self._reorder.add(count, bool(traits & bits.RESTART))
        if traits & bits.ENTRY:
            self._entry = count, time
        elif self._entry is not None:
            if traits & bits.BROKEN:
                packet.leading = bits.NO_TIME < time < self._entry[1]
            elif count != bits.NO_ORDER:
                packet.leading = count < self._entry[0]
            else:
                packet.leading = bool(traits & bits.BIDIRECTIONAL)
            self._entry = self._entry if packet.leading else None

    def end(self) -> tuple[list[ClassifiedPacket], bool]:
        """The last packets, and whether a partial one at the very end was left out."""
        partial = bool(self._held and self._held[-1].traits & bits.CORRUPT)
        del self._held[len(self._held) - partial :]
        return self._release(), partial

    def _release(self) -> list[ClassifiedPacket]:
        held, self._held = self._held, []
        lost = lost_bytes(np.concatenate([packet.rows for packet in held])) if len(held) > 1 else [False] * len(held)
        for packet, flag in zip(held, lost, strict=True):
            packet.spoiled, packet.reorder = packet.spoiled or bool(flag), self._reorder.depth
        return held
