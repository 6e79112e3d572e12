"""A video stream with its index: hands out packets by number, and checks the index against them."""

from __future__ import annotations

import numpy as np

from mediaio._demux.nal_framing import read_framing
from mediaio._demux.packet_inspector import Rows, Section, has
from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import DecodeError
from mediaio._index.frame_clock import Clock, file_start
from mediaio._index.frame_index import Index, Ints
from mediaio._index.mp4_tables import contradict, index_from_tables
from mediaio._index.packet_scan import index_from_scan
from mediaio._io.ffmpeg_errors import translated
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import Packets


class StaleIndex(Exception):
    """The packets contradict the container's tables. `VideoTrack.rescan` mends that."""


def clock_of(demuxer: PacketReader) -> Clock:
    return Clock.of(demuxer.container, demuxer.header, file_start(demuxer.headers))


def _scan(demuxer: PacketReader) -> Index:
    demuxer.rewind()
    return index_from_scan(demuxer, clock_of(demuxer))


def _lost_between(before: Rows | None, rows: Rows, section: Section) -> bool:
    if before is None or not section.number_bits:
        return False
    return bool(section.skips(*(int(row[field]) for row in (before[-1], rows[0]) for field in ("traits", "number"))))


class VideoTrack:
    def __init__(self, demuxer: PacketReader, index: Index | None = None) -> None:
        self.demuxer = demuxer
        self.name = demuxer.source.name
        if index is None and demuxer.is_mp4:
            index = index_from_tables(demuxer, clock_of(demuxer))
        self.index = _scan(demuxer) if index is None else index
        self._entries_checked = False

    def fetch(self, index: Index, first: int, stop: int, before: Rows | None) -> tuple[Packets, Rows]:
        """A batch from `first` on, given the rows of the one `before`. The first is made ready for a new decoder."""
        codec, entering = self.demuxer.codec.name, before is None
        section = index.sections[index.section_of(first)]
        batch = self.demuxer.fetch(index.packets, index.layout.entry_packets, first, stop)
        rows = bits.describe(batch, codec, read_framing(codec, section.extradata).length_size)
        if index.method == "tables":
            not_entry = entering and codec in bits.SYNTAXES and not has(rows, bits.ENTRY)[0]
            if not_entry or contradict(rows, section, index.reorder) or _lost_between(before, rows, section):
                raise StaleIndex
        if entering and first >= section.first_packet:
            section.prime(codec, batch, rows)
        return batch, rows

    def rescan(self, stale: Index) -> None:
        with self.demuxer.lock, translated(self.name):
            if self.index is stale:
                self.index = _scan(self.demuxer)
        if len(self.index) != len(stale) or not np.allclose(self.index.timestamps, stale.timestamps, 0, 1e-6):
            raise DecodeError(
                f"{self.name}: its tables listed {len(stale)} frames wrongly, and it has been indexed again from its "
                f"packets, which hold {len(self.index)}; take `len` and `timestamps` afresh and repeat the request"
            )

    def keyframes(self) -> Ints:
        """The frames at which decoding can start. Those that only a table vouches for are looked at first."""
        index = self.index
        if index.method == "tables" and not self._entries_checked and self.demuxer.codec.name in bits.SYNTAXES:
            try:
                if len(index.layout.entry_packets) == 1:
                    raise StaleIndex  # or so it may be: some muxers flag nothing but the first
                with translated(self.name):
                    for packet in index.layout.entry_packets.tolist():
                        self.fetch(index, packet, packet + 1, None)
            except StaleIndex:
                self.rescan(index)
            self._entries_checked = True
        layout = self.index.layout
        # An edit list may hide an entry point's own picture.
        frames = layout.frame_of[layout.entry_packets[0 if layout.clean_start else 1 :]]
        return frames[frames >= 0]
