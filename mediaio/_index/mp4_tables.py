"""The cheapest index: an MP4's sample tables, trusted only as far as the packets that get read agree with them."""

from __future__ import annotations

import numpy as np

from mediaio._demux import mp4_boxes
from mediaio._demux.packet_inspector import Inspector, Rows, Section, has
from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._index.display_order import MOST_REORDER, display_order
from mediaio._index.frame_clock import Timing, frame_times
from mediaio._index.frame_index import Index, Layout, reorder_depth
from mediaio._types import Ints
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import Packets, sample_table

# In these, a sample is one frame unless its headers say otherwise.
_CODECS = {"h264", "hevc", "av1", "vp9", "mpeg4", "mpeg2video"}
# With more frames than this and one keyframe, the flags are probably missing, and a scan soon pays for itself.
_LONGEST_LIKELY_GOP = 1000
_FINE_CLOCK = 20  # ticks to a frame
_CHECKED_PACKETS = 8
_CHECKED_BYTES = 1 << 20
# Samples that hold no picture are small. None of up to the first size holds one; up to the second they are looked at.
_NO_PICTURE, _MAYBE_NO_PICTURE = 9, 64
_NOT_ONE_FRAME = bits.HIDDEN | bits.IRREGULAR | bits.TWO_PICTURES


def index_from_tables(stream: StreamPackets) -> Index | None:
    """None if the file needs a scan."""
    codec, size = stream.codec, stream.source.size
    if size is None or not (codec.name in _CODECS or codec.intra_only):
        return None
    positions, sizes, decode_times, is_key, is_discarded = sample_table(stream.reader.container, stream.header.index)
    listed = len(positions)
    try:
        tables = mp4_boxes.read_tables(stream.reader.container.read_bytes, size, stream.header.id, listed)
        head, rows, section = _read_head(stream)
    except (mp4_boxes.UnusualLayout, FFmpegError):
        return None
    whole = positions + sizes <= size
    count = listed if whole.all() else int(np.argmin(whole))
    if not len(rows) <= count <= tables.samples or positions[0] != tables.first_position:
        return None

    offsets = tables.composition_offsets
    times = decode_times[:count] + (0 if offsets is None else offsets[:count])
    # The edit list and negative offsets shift all times alike, by an amount that the first packet shows.
    times += rows["pts"][0] - times[0]
    positions, sizes = positions[:count], sizes[:count]
    pictures = times.argsort(kind="stable")
    in_order = times[pictures]
    reorder = reorder_depth(pictures, every_packet=True)
    shown = is_discarded[pictures] == 0 if is_discarded.any() else np.ones(count, bool)
    is_entry = is_key[:count] != 0
    head_order = display_order(codec.name, rows, np.ones(len(rows), bool))
    trusted = (
        shown.any()
        and rows["pts"].tolist() == times[: len(rows)].tolist()
        and rows["size"].tolist() == sizes[: len(rows)].tolist()
        and stream.reader.container.read_bytes(int(positions[0]), int(sizes[0])) == head.data(0)
        and not has(rows, bits.PALETTE | bits.EXTRADATA).any()
        and not section.interlaced
        and reorder <= MOST_REORDER
        and (reorder > 0 or section.format.reorder == 0 or offsets is not None)
        and (reorder == 0 or not _crowded(in_order[1:] - in_order[:-1]))
        # Where clips were joined with an overlap, a keyframe's time is before that of an earlier packet.
        and _none_overtaken(times, is_entry.nonzero()[0])
        and not contradict(rows, section, reorder)
        and head_order is not None
        and head_order.tolist() == pictures[pictures < len(rows)].tolist()
        and (count <= _LONGEST_LIKELY_GOP or is_key[1:].any() or codec.intra_only)
        and not _has_placeholders(stream, positions, sizes)
    )
    if not trusted or shown[: int(pictures.argmin())].any():
        return None  # only a decoder knows whether it can show what leads the first keyframe

    is_entry |= codec.intra_only
    is_entry[: len(rows)] = has(rows, bits.ENTRY)
    layout = Layout.arrange(pictures, shown, is_entry, np.empty(0, np.int64))
    lengths = np.full(listed, tables.last_length)
    np.subtract(decode_times[1:], decode_times[:-1], out=lengths[:-1])
    if reorder and shown.all() and count == listed:
        # These are steps between decoding times, so at a variable rate the last frame's is some other frame's.
        rest = (stream.header.duration or 0) - (in_order[-1] - in_order[0])
        lengths[pictures[-1]] = rest if 0 < rest <= lengths.max() else lengths[pictures[-1]]
    timestamps, end = frame_times(Timing.of(stream.reader, stream.stream), layout, times.astype(np.float64), lengths)
    packets = PacketMap(positions, sizes, times, None, contiguous=True)
    return Index("tables", packets, layout, (section,), timestamps, end, reorder, truncated=count < listed)


def _none_overtaken(times: Ints, keys: Ints) -> bool:
    """Whether each of these packets has a time no earlier than those of all before it."""
    keys = keys[keys > 0]
    latest = np.maximum.reduceat(times, np.concatenate(([0], keys)))[:-1]
    return bool((latest <= times[keys]).all())


def _crowded(steps: Ints) -> bool:
    """A muxer that is given times out of order ties them, or sets them a tick apart. The order is then lost."""
    return bool(steps.min() <= (steps.sum() > _FINE_CLOCK * len(steps)))


def contradict(rows: Rows, section: Section, reorder: int) -> bool:
    """Whether packets show what the tables can't: another format, no picture, a lost one, or another order."""
    other_format = (rows["signature"] != 0) & (rows["signature"] != section.signature)
    unlisted = has(rows, _NOT_ONE_FRAME | bits.LACKS_REFERENCE | (0 if reorder else bits.BIDIRECTIONAL))
    return bool(other_format.any() or unlisted.any())


def _read_head(stream: StreamPackets) -> tuple[Packets, Rows, Section]:
    head = Packets(1 if stream.codec.intra_only else _CHECKED_PACKETS)
    stream.read_on(head, _CHECKED_BYTES)
    inspector = Inspector(stream.codec, stream.name)
    rows = inspector.inspect(head)
    if [section.first_packet for section in inspector.sections] != [0]:
        raise mp4_boxes.UnusualLayout
    return head, rows, inspector.sections[0]


def _has_placeholders(stream: StreamPackets, positions: Ints, sizes: Ints) -> bool:
    codec = stream.codec
    small = (sizes <= _MAYBE_NO_PICTURE).nonzero()[0]
    if not len(small):
        return False
    # AV1 and VP9 show an earlier frame again in a byte or two.
    if sizes.min() <= (0 if codec.name in ("av1", "vp9") else _NO_PICTURE):
        return True
    if stream.source.remote:
        return False  # a request for each costs too much; they are still caught when read
    one_of_each = small[np.unique(sizes[small], return_index=True)[1]]
    batch = Packets(len(one_of_each))
    batch.read(stream.source.content, positions[one_of_each], sizes[one_of_each])
    length_size = bits.read_framing(codec.name, codec.extradata)[0]
    return bool(has(bits.describe(batch, codec.name, length_size), _NOT_ONE_FRAME).any())
