"""The order in which a decoder will show a stream's pictures, worked out from their headers."""

from __future__ import annotations

import numpy as np

from mediaio._demux.packet_columns import PacketColumns
from mediaio._demux.packet_inspector import has
from mediaio._index.frame_index import reorder_depth
from mediaio._types import Bools, Ints
from mediaio_ext.demux import bitstream as bits

# No H.264 or HEVC decoder holds more pictures.
MOST_REORDER = 16


def pair_fields(rows: PacketColumns) -> Ints | None:
    """The packets that hold the second field of a frame, or None if some field has no partner."""
    halves = np.flatnonzero(has(rows, bits.TOP_FIELD | bits.BOTTOM_FIELD) & ~has(rows, bits.TWO_PICTURES))
    first, second = halves[::2], halves[1::2]
    if len(first) != len(second) or (second != first + 1).any():
        return None
    top = has(rows, bits.TOP_FIELD)
    return None if (top[first] == top[second]).any() else second


def is_regular(codec: str, rows: PacketColumns) -> bool:
    """Whether each packet that has a picture shows exactly that one."""
    two_frames = has(rows, bits.TWO_PICTURES) & ~has(rows, bits.TOP_FIELD | bits.BOTTOM_FIELD)
    if two_frames.any() or has(rows[1:], bits.IRREGULAR).any():
        return False
    if codec != "hevc":
        return not has(rows[:1], bits.IRREGULAR).any()
    # After an end of sequence, an open GOP loses its leading pictures and the decoder may drop others.
    after_end = has(rows[:-1], bits.SEQUENCE_END) | has(rows[1:], bits.SEQUENCE_END)
    return not (after_end & has(rows[1:], bits.ENTRY) & ~has(rows[1:], bits.RESTART)).any()


def display_order(codec: str, rows: PacketColumns, is_picture: Bools) -> Ints | None:
    """The pictures' packets in display order, or None if only decoding can tell."""
    packets = None if is_picture.all() else is_picture.nonzero()[0]
    if packets is not None:
        rows = PacketColumns({name: rows[name][packets] for name in ("traits", "order", "pts")})
    intact = not has(rows, bits.BROKEN).any()
    order: Ints | None
    if codec in ("h264", "hevc"):
        counted = intact and (rows["order"] != bits.NO_ORDER).all()
        order = _sort_between_restarts(rows, rows["order"]) if counted else None
    elif has(rows, bits.BIDIRECTIONAL).any():
        order = _by_type(rows) if intact else None
    else:
        order = np.arange(len(rows))
    if order is None and (rows["pts"] != bits.NO_TIME).all():
        # Damaged headers. The container's times keep the lost frames in their places, if they are display times.
        reordered = (np.diff(rows["pts"]) < 0).any()
        if reordered or not has(rows, bits.BIDIRECTIONAL).any():
            order = _sort_between_restarts(rows, rows["pts"])
    return order if order is None or packets is None else packets[order]


def _sort_between_restarts(rows: PacketColumns, keys: Ints) -> Ints | None:
    period = has(rows, bits.RESTART).cumsum(dtype=np.int32)
    # One stable sort of keys that are nearly in order takes a fraction of the time and memory of two.
    wide = keys.dtype != np.int32
    order = np.lexsort((keys, period)) if wide else ((period.astype(np.int64) << 32) + keys).argsort(kind="stable")
    keys, period = keys[order], period[order]
    tied = (keys[1:] == keys[:-1]) & (period[1:] == period[:-1])
    return None if tied.any() or reorder_depth(order, every_packet=True) > MOST_REORDER else order


def _by_type(rows: PacketColumns) -> Ints:
    """In MPEG-1, 2 and 4 a B picture is shown at once, and any other when the next such one arrives."""
    moment = np.arange(len(rows))
    held = np.flatnonzero(~has(rows, bits.BIDIRECTIONAL))
    moment[held] = np.append(held[1:], len(rows))
    return np.argsort(moment, kind="stable")
