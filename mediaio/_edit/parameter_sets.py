"""H.264's parameter sets, for the keyframes of open GOPs in containers that have no header to hold them.

FFmpeg puts them only before IDR pictures. A copy might then have none at all, and a segment none of its own.
"""

from __future__ import annotations

import numpy as np

from mediaio._demux.packet_inspector import has
from mediaio._edit.h264_slices import IDR
from mediaio._edit.nal_units import join_units, split_units, with_headers
from mediaio._types import Ints
from mediaio._write.output_file import OutputFile
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import Packet

_SPS, _PPS = 7, 8


def keyframes_need_sets(codec: str, output: OutputFile) -> bool:
    in_segments = output.container.name == "hls" and output.options.get("hls_segment_type") != "fmp4"
    return codec == "h264" and (in_segments or not output.container.global_header)


class ParameterSets:
    """Follows a copied stream's. Show it every batch with `keyframes`, and give each of those to `add_to`, in order."""

    def __init__(self, codec: Codec) -> None:
        self._length_size, stated = bits.read_framing(codec.name, codec.extradata)
        self._sets = split_units(stated, 0)
        self._is_first = self._holds = True

    def keyframes(self, batch: Packets, positions: Ints) -> list[int]:
        """Their places among `positions`."""
        rows = bits.describe(batch, "", 0)[positions]
        self._holds &= not has(rows, bits.EXTRADATA).any()
        return [*np.flatnonzero(has(rows, bits.KEY)).tolist()]

    def add_to(self, packet: Packet) -> None:
        is_first, self._is_first = self._is_first, False
        if is_first or (packet.key and self._holds):
            units = split_units(packet.data, self._length_size)
            kinds = {unit[0] & 31 for unit in units}
            own = [unit for unit in units if unit[0] & 31 in (_SPS, _PPS)]
            if _SPS not in kinds and IDR not in kinds:
                packet.data = join_units(with_headers("h264", units, self._sets), self._length_size)
            self._sets = own if _SPS in kinds else [*(unit for unit in self._sets if unit not in own), *own]
