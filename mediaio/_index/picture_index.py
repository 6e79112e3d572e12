"""The index of a still picture."""

from __future__ import annotations

import numpy as np

from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_packets import PicturePackets
from mediaio._demux.stream_packets import PacketMap
from mediaio._index.frame_index import Index, Layout

_FIRST, _NONE, _START = np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(1)
_LAYOUT = Layout(_FIRST, _FIRST, _FIRST, np.zeros(1, np.bool_), _NONE, True)


def one_packet(section: Section, length: int | None, seconds: float, cut: bool = False) -> Index:
    """Without `length`, the packet is not the start of the file. A picture that is `cut` counts as damaged."""
    packets = PacketMap(_FIRST, np.array((length or 1,)), _FIRST, None, length is not None)
    return Index("headers", packets, _LAYOUT, (section,), _START, seconds, 0, False, _FIRST if cut else _NONE)


def picture_index(stream: PicturePackets) -> Index:
    section = Section(0, stream.format, stream.codec.extradata)
    return one_packet(section, stream.length, float(stream.time_base), stream.cut)
