"""Reads a stream's packets in order, for what each is and where the stream's format changes."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mediaio._demux.packet_columns import PacketColumns
from mediaio._demux.picture_format import PictureFormat, read_format
from mediaio._errors import LimitError
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

Rows = NDArray[np.void]  # of bits.ROW, one for each packet
JOIN_DISTANCE = 2
# FFV1's first range-coded bit marks a keyframe, and is set when the packet's first bytes are at least these.
_FFV1_KEY = b"\x7f\x80"


@dataclass(frozen=True)
class Section:
    """A stretch of one size, depth and colour, with all that a new decoder needs to enter it."""

    first_packet: int
    format: PictureFormat
    extradata: bytes
    preamble: bytes = b""  # headers from earlier packets
    signature: int = 0
    top_layer: int = 0
    interlaced: bool = False
    number_bits: int = 0  # the width of H.264's count of reference pictures; 0 where it need not be unbroken
    enterable: bool = True  # False for pictures that come before any entry point, whose headers are unknown


def has(rows: Rows | PacketColumns, traits: int) -> NDArray[np.bool_]:
    return np.asarray(rows["traits"] & traits != 0)


def lost_bytes(rows: Rows | PacketColumns) -> NDArray[np.bool_]:
    """The packets that the container's report of missing bytes is about: the flagged one, or the next.

    Joining two recordings gives the same report, so it is not believed just before an entry point.
    """
    flagged, entry = has(rows, bits.CORRUPT), has(rows, bits.ENTRY)
    for distance in range(1, JOIN_DISTANCE + 1):
        flagged[:-distance] &= ~entry[distance:]
    flagged[1:] |= flagged[:-1].copy()
    return flagged


class Inspector:
    def __init__(self, codec: Codec, name: str) -> None:
        self.sections: list[Section] = []
        self._name = name
        self._count, self._midway = 0, False
        self._configure(codec)
        self._needs_palette = False

    def _configure(self, codec: Codec) -> None:
        self._codec = codec
        self._length_size, header = bits.read_framing(codec.name, codec.extradata)
        self._parser = bits.OrderParser(codec) if codec.name in ("h264", "hevc") else None
        traits, self._signature, self._parameters, self._top_layer, self._number_bits = bits.describe_bytes(
            header, codec.name, 0
        )
        self._interlaced = bool(traits & bits.INTERLACED)
        self._preamble = b""
        self._changed = True
        self._drifted = False
        self._frame_numbers = bits.FrameNumbers(self._number_bits, self._signature)

    def resumed(self) -> Self:
        """For packets after a seek, counted from 0. It knows the headers that a stream gives only at its start."""
        other = copy.copy(self)
        other.sections, other._count, other._midway = self.sections_from(self._count), 0, True
        other._parser = self._parser and bits.OrderParser(self._codec)
        other._frame_numbers = bits.FrameNumbers(self._number_bits, self._signature)
        return other

    def sections_from(self, packet: int) -> list[Section]:
        """Those that hold a packet and the later ones, which are counted from it."""
        earlier = sum(section.first_packet <= packet for section in self.sections)
        later = self.sections[max(earlier - 1, 0) :]
        return [replace(section, first_packet=max(section.first_packet - packet, 0)) for section in later]

    def inspect(self, batch: Packets) -> Rows:
        """Describe the next packets. ENTRY is left only on those where a primed decoder can start."""
        rows = bits.describe(batch, self._codec.name, self._length_size, self._parser)
        self._mark_entries(batch, rows)
        notable = rows["traits"] & (bits.ENTRY | bits.EXTRADATA) | rows["signature"] | rows["parameters"]
        for i in notable.nonzero()[0].tolist():
            extradata = batch.new_extradata(i)
            if extradata and extradata != self._codec.extradata:
                self._frame_numbers.mark(rows[:i])
                self._configure(self._codec.with_extradata(extradata))
                self._count += i
                return np.concatenate([rows[:i], self.inspect(batch.slice(i, len(batch)))])
            if not self._follow(batch, i, rows[i]):
                rows["traits"][i] &= ~np.uint32(bits.ENTRY)
        self._count += len(rows)
        if self._number_bits:
            self._frame_numbers.mark(rows)
        return rows

    def _mark_entries(self, batch: Packets, rows: Rows) -> None:
        """Where we can't read the headers, take the container's word until decoding can check it."""
        if self._codec.name in bits.SYNTAXES:
            return
        # A palette comes once, beside a packet, and animations paint over their last picture whatever the flag.
        self._needs_palette |= bool(has(rows, bits.PALETTE).any())
        # From FFmpeg 6 on, lavfi's packets each hold a whole frame, and no flag says so.
        intra_only = self._codec.intra_only or self._codec.name == "wrapped_avframe"
        entry = ~has(rows, bits.HIDDEN) & (has(rows, bits.KEY) | intra_only)
        if self._codec.name == "ffv1":
            entry = np.array([batch.data(i)[:2] >= _FFV1_KEY for i in range(len(rows))], bool)
        if self._needs_palette or self._codec.name in ("gif", "apng", "webp_anim"):
            entry &= np.arange(len(rows)) + self._count + self._midway == 0
        rows["traits"][entry] |= bits.ENTRY

    def _follow(self, batch: Packets, i: int, row: np.void) -> bool:
        """Take in a packet's headers, and say whether it is an entry point."""
        traits, signature, parameters = int(row["traits"]), int(row["signature"]), int(row["parameters"])
        if signature and signature != self._signature:
            self._signature, self._top_layer = signature, int(row["top_layer"])
            self._interlaced, self._number_bits = bool(traits & bits.INTERLACED), int(row["number_bits"])
            self._changed, self._preamble = True, b""
        if self._changed:
            headers = bits.preamble(batch.data(i), self._codec.name, self._length_size)
            if headers not in self._preamble:
                self._preamble += headers
            self._parameters = parameters or self._parameters
            return bool(traits & bits.ENTRY) and self._begin_section(batch, i, traits)
        self._drifted |= parameters not in (0, self._parameters)
        return bool(parameters) or not self._drifted

    def _begin_section(self, batch: Packets, i: int, traits: int) -> bool:
        entry = batch.slice(i, i + 1)
        if self._preamble:
            entry.prepend(0, self._preamble)
        try:
            found = read_format(self._codec, entry, self._name, oriented=bool(traits & bits.ORIENTED))
        except LimitError:
            if not self.sections:
                raise
            found = None  # damage, most likely; the frames say so when they are read
        if found is None:
            return False
        self.sections.append(
            Section(
                self._count + i,
                found,
                self._codec.extradata,
                self._preamble,
                self._signature,
                self._top_layer,
                self._interlaced,
                self._number_bits,
            )
        )
        self._changed = self._drifted = False
        return True
