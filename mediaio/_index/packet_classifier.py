"""Describes a video stream's packets one by one, for a decoder that has no index."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mediaio._demux.packet_inspector import JOIN_DISTANCE, Inspector, Rows, Section, lost_bytes
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets


class ClassifiedPacket(NamedTuple):
    batch: Packets
    rows: Rows
    traits: int
    section: Section | None  # the one that it begins
    spoiled: bool  # it has lost bytes, or a picture that it may refer to


class PacketClassifier:
    """Packets are held from one that is flagged as corrupt on, until it is clear what that meant."""

    def __init__(self, codec: Codec, name: str) -> None:
        self._inspector = Inspector(codec, name)
        self._held: list[ClassifiedPacket] = []
        self._last_picture: tuple[int, int] | None = None  # its traits and number
        self._in_gap = False

    def add(self, batch: Packets) -> list[ClassifiedPacket]:
        """Take a batch of one packet, and return those that are ready."""
        sections = self._inspector.sections
        known = len(sections)
        rows = self._inspector.inspect(batch)
        begun = sections[-1] if len(sections) > known else None
        del sections[:-1]
        traits = int(rows["traits"][0])
        if begun is not None:
            self._last_picture = None
        self._held.append(ClassifiedPacket(batch, rows, traits, begun, self._lacks_reference(traits, rows)))
        if self._held[0].traits & bits.CORRUPT and len(self._held) <= JOIN_DISTANCE:
            return []
        return self._release()

    def _lacks_reference(self, traits: int, rows: Rows) -> bool:
        """True from a gap up to the next reference picture, which passes the damage on."""
        sections = self._inspector.sections
        if not sections or not sections[-1].number_bits or traits & bits.HIDDEN:
            return False
        last, self._last_picture = self._last_picture, (traits, int(rows["number"][0]))
        lacks = self._in_gap or (last is not None and sections[-1].skips(*last, *self._last_picture))
        self._in_gap = lacks and bool(traits & bits.DISPOSABLE)
        return lacks and not traits & bits.ENTRY

    def end(self) -> tuple[list[ClassifiedPacket], bool]:
        """The last packets, and whether a partial one at the very end was left out."""
        partial = bool(self._held and self._held[-1].traits & bits.CORRUPT)
        del self._held[len(self._held) - partial :]
        return self._release(), partial

    def _release(self) -> list[ClassifiedPacket]:
        held, self._held = self._held, []
        if len(held) < 2:
            return held
        lost = lost_bytes(np.concatenate([packet.rows for packet in held])).tolist()
        return [packet._replace(spoiled=packet.spoiled or flag) for packet, flag in zip(held, lost, strict=True)]
