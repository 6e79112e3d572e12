"""The index of a still picture."""

from __future__ import annotations

import numpy as np

from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_packets import PicturePackets
from mediaio._demux.stream_packets import PacketMap
from mediaio._index.frame_index import Index, Layout


def picture_index(stream: PicturePackets) -> Index:
    """A picture that is cut counts as damaged."""
    first, none = np.zeros(1, np.int64), np.zeros(0, np.int64)
    packets = PacketMap(first, np.array([stream.size]), first, None, contiguous=stream.length is not None)
    layout = Layout(first, first, first, np.zeros(1, np.bool_), none, True)
    sections, end = (Section(0, stream.format, stream.codec.extradata),), float(stream.time_base)
    return Index("headers", packets, layout, sections, np.zeros(1), end, 0, False, first if stream.cut else none)
