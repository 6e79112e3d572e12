"""Moves a copied video's headers into its keyframes, for containers that have no other place for them.

FFmpeg does that only for HEVC and for H.264's IDR pictures, and not in program streams. A copy might then have no
headers at all, and a segment none of its own.
"""

from __future__ import annotations

import re

import numpy as np

from mediaio._demux.packet_inspector import has
from mediaio._edit.nal_units import NAL_CODECS, join_units, parameter_sets, split_units, with_headers
from mediaio._errors import ArgumentError
from mediaio._types import Ints
from mediaio._write.containers import PROGRAM_STREAMS, has_ts_segments
from mediaio._write.output_file import OutputFile
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import Packet

_SEQUENCE_HEADERS = {
    "mpeg4": re.compile(rb"\0\0\x01[\x20-\x2f]"),
    **dict.fromkeys(("mpeg1video", "mpeg2video"), re.compile(rb"\0\0\x01\xb3")),
}
_HEADERLESS = PROGRAM_STREAMS | {"mpegts", "rtp_mpegts", "h264", "m4v", "mpeg1video", "mpeg2video"}


def needs_start_codes(codec: Codec, output: OutputFile) -> bool:
    """Whether the muxer can't take its units with their lengths, and does not replace those by itself."""
    name = output.container.name
    if codec.name not in NAL_CODECS or not bits.read_framing(codec.name, codec.extradata)[0]:
        return False
    return name in PROGRAM_STREAMS or (name == "avi" and codec.tag != "avc1")


def needs_headers(codec: Codec, output: OutputFile) -> bool:
    is_bare = output.container.name in _HEADERLESS or has_ts_segments(output.container, output.options)
    return needs_start_codes(codec, output) or (is_bare and codec.name in ("h264", *_SEQUENCE_HEADERS))


class InBandHeaders:
    """Show it each batch with `to_rewrite`, and give those packets to `rewrite` in order. `codec` is the result's."""

    def __init__(self, codec: Codec, output: OutputFile) -> None:
        self._kind, self._name, self._reframes = codec.name, output.name, needs_start_codes(codec, output)
        self._length_size, self._headers = 0, codec.extradata
        if codec.name in NAL_CODECS:
            self._length_size, self._headers = bits.read_framing(codec.name, codec.extradata)
        self.codec = codec.with_extradata(self._headers) if self._reframes else codec
        self._is_first = self._still_hold = True

    def to_rewrite(self, batch: Packets, positions: Ints) -> list[int]:
        """Their places among `positions`."""
        rows = bits.describe(batch, "", 0)[positions]
        self._still_hold &= not has(rows, bits.EXTRADATA).any()
        if self._reframes and not self._still_hold:
            raise ArgumentError(f"{self._name} can't take a copy of video whose headers change; write .mkv, or encode")
        return [*np.flatnonzero(has(rows, bits.KEY) | self._reframes).tolist()]

    def rewrite(self, packet: Packet) -> None:
        is_entry, self._is_first = (self._is_first or packet.key) and self._still_hold, False
        if self._kind in NAL_CODECS and (is_entry or self._reframes):
            units = self._units(packet.data)
            if is_entry:
                units = with_headers(self._kind, units, split_units(self._headers, 0))
                self._headers = join_units(parameter_sets(self._kind, units), 0)
            packet.data = join_units(units, 0 if self._reframes else self._length_size)
        elif is_entry and packet.key and (sequence := _SEQUENCE_HEADERS[self._kind]).search(self._headers):
            if sequence.search(data := packet.data):
                self._headers = b""  # The stream repeats its own, and may change them.
            else:
                packet.data = self._headers + data

    def _units(self, data: bytes) -> list[bytes]:
        """Some muxers store start codes inside a unit, or in place of the lengths."""
        if size := self._length_size:
            units = split_units(data, size)
            is_mislabelled = data.startswith(b"\0\0\0\1") and join_units(units, size) != data
            data = data if is_mislabelled else join_units(units, 0)
        return split_units(data, 0)
