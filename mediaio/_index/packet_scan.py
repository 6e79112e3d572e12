"""The index of any file: read every packet's headers, and decode only where they leave a doubt."""

from __future__ import annotations

import math

import numpy as np

from mediaio._demux import truncation
from mediaio._demux.empty_packets import end_of_empty_packets
from mediaio._demux.encryption import key_hint
from mediaio._demux.packet_inspector import Inspector, Rows, Section, has, lost_bytes
from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS
from mediaio._demux.picture_format import PictureFormat, check_refusal, check_size
from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._errors import FormatError
from mediaio._index.display_order import MOST_REORDER, display_order, is_regular, pair_fields
from mediaio._index.frame_clock import LONGEST_SLIP, MOST_UNSETTLED, Timing, frame_times
from mediaio._index.frame_index import Index, Layout, Method, reorder_depth
from mediaio._index.picture_counting import Count, count_pictures
from mediaio._sets import is_among
from mediaio._types import Ints
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.frame_layout import can_enter
from mediaio_ext.demux.packets import Packets

# We don't read these codecs' headers, but each of their packets is a frame.
_ONE_TO_ONE = {"png", "ffv1"}
# Their decoders lose the picture that they hold when the size changes.
_LOSSY_RESIZE = {"mpeg1video", "mpeg2video", "mpeg4"}
# With no sign of a cut, looking for one is not worth decoding more packets than this.
_LONGEST_CHECKED = 300
_NONE = np.empty(0, np.int64)


def index_from_scan(stream: StreamPackets, until: float = math.inf) -> Index:
    """With `until`, in seconds, the index may end soon after that time."""
    stream.reader.rewind()
    timing = Timing.of(stream.reader, stream.stream)
    return _Scan(stream, timing, until).index()


class _Scan:
    def __init__(self, stream: StreamPackets, timing: Timing, until: float) -> None:
        self.stream, self.codec = stream, stream.codec.name
        inspector = Inspector(stream.codec, stream.name)
        parts: list[Rows] = []
        contiguous, more = False, True
        # Other decoders may go by the flags that come with a packet, and only libavformat decrypts.
        self_contained = (self.codec in bits.SYNTAXES or stream.codec.intra_only) and not stream.header.encrypted
        # No rule of the clock makes a frame much earlier than its container says.
        last = (math.inf if timing.origin is None else timing.origin) + (until + LONGEST_SLIP) / timing.time_base
        beyond = 0
        while more and beyond <= MOST_UNSETTLED:
            batch = Packets(BATCH_PACKETS)
            more = stream.read_on(batch, BATCH_BYTES)
            parts.append(inspector.inspect(batch))
            beyond += int((timing.stamps(parts[-1]) > last).sum()) if last < math.inf else 0
            if len(parts) == 1 and len(batch) and stream.reader.is_mp4 and self_contained:
                first = parts[0][0]  # it differs from the file's bytes if it lies in another file
                contiguous = stream.reader.container.read_bytes(
                    int(first["position"]), int(first["size"])
                ) == batch.data(0)
        self.rows = rows = np.concatenate(parts)
        self.sections, self._timing = inspector.sections, timing.for_packets(rows)
        self.packets = PacketMap(
            rows["position"].copy(),
            rows["size"].copy(),
            np.where(rows["pts"] == bits.NO_TIME, rows["dts"], rows["pts"]),
            rows["checksum"].copy(),
            contiguous and not has(rows, bits.PALETTE | bits.EXTRADATA).any(),
        )
        self.entries = np.flatnonzero(has(rows, bits.ENTRY))
        self._at_end = not more
        self.truncated = not more and truncation.ends_early(stream.reader, self.packets)
        if stream.reader.kind == "mpeg":
            # It flags only the pack that the file ends in, and with it the whole frames that end there.
            self.truncated |= bool(has(rows, bits.CORRUPT).any())
            rows["traits"] &= ~np.uint32(bits.CORRUPT)
        if len(rows) and not more and self._last_is_partial():
            self.rows, self.truncated = rows[:-1], True
            self.entries = self.entries[self.entries < len(self.rows)]

    def _last_is_partial(self) -> bool:
        last = len(self.rows) - 1
        if has(self.rows[last:], bits.CORRUPT)[0]:
            return True
        if self.truncated and self.codec == "gif":
            # FFmpeg 7 hands out every byte, and only logs a picture that ends early. FFmpeg 5 leaves that one out.
            return bool(self.rows["size"].sum() == self.stream.source.size)
        if not (last and len(self.entries)) or not truncation.last_packet_may_be_partial(
            self.stream.reader, self.stream.header, self.truncated
        ):
            return False
        if self.truncated and self.codec == "hevc":
            return True  # its decoder does not notice a slice that ends early
        if last - self.entries[-1] > _LONGEST_CHECKED and not self.truncated:
            return False
        section, partial = self.sections[-1], False
        # The last picture may lead the last entry point, and then decodes only from the one before.
        for entry in self.entries[self.entries >= section.first_packet][:-3:-1].tolist():
            count = self._count(range(entry, last + 1), section)
            partial = last in count.faults or (self.truncated and last not in count.pictures)
            if last in count.pictures and not partial:
                break
        return partial

    def _count(self, span: range, section: Section | None = None) -> Count:
        return count_pictures(self.stream, self.packets, self.entries, span, section)

    def index(self) -> Index:
        rows = self.rows
        is_entry = has(rows, bits.ENTRY)
        start = int(self.entries[0]) if len(self.entries) else len(rows)
        pairs = pair_fields(rows[start:])
        second_fields = _NONE if pairs is None else pairs + start
        method: Method = "headers"
        pictures = None if pairs is None else self._from_headers(start, second_fields)
        if pictures is None:
            method, count = "decode", self._count_all()
            pictures = np.array(count.pictures, np.int64)
            if self.codec not in bits.SYNTAXES:
                # A container without a list of keyframes flags every packet, so then nothing vouches for any.
                vouched = count.typed or self.stream.codec.intra_only or not has(rows, bits.KEY).all()
                is_entry &= is_among(np.arange(len(rows)), count.keys if vouched else count.keys[:1])
            decoded = self.entries[is_among(self.entries, pictures)]
            if self.codec == "hevc" and not can_enter(pictures, len(rows))[decoded].all():
                # After a splice at an open GOP, what its decoder shows depends on the open GOP that it entered at.
                is_entry[start + 1 :] &= has(rows[start + 1 :], bits.RESTART)
            if pairs is None:
                halves = has(rows, bits.TOP_FIELD | bits.BOTTOM_FIELD)
                following = np.flatnonzero(halves[1:] & halves[:-1]) + 1
                second_fields = following[~is_among(following, pictures)]
        shown = ~has(rows, bits.DISCARD)[pictures]
        if not shown.any():
            raise FormatError(f"{self.stream.name}: its video has no whole frame; is the file cut short?")

        layout = Layout.arrange(pictures, shown, is_entry, second_fields)
        lengths = rows["duration"].copy()
        lengths[second_fields - 1] += lengths[second_fields]
        timing, stamps = self._timing, self._timing.stamps(rows)
        if self._at_end and not self.truncated:
            last, until = layout.packet_of[-1], end_of_empty_packets(self.stream.reader, self.stream.stream, rows[-1])
            lengths[last] = np.fmax(lengths[last], until - np.fmax.reduce(stamps[layout.packet_of]))
        timestamps, end = frame_times(timing, layout, stamps, lengths, timing.guesses(rows))
        reorder = min(reorder_depth(pictures), MOST_REORDER)
        corrupt, sections = np.flatnonzero(lost_bytes(rows) | has(rows, bits.LACKS_REFERENCE)), tuple(self.sections)
        return Index(method, self.packets, layout, sections, timestamps, end, reorder, self.truncated, corrupt)

    def _from_headers(self, start: int, second_fields: Ints) -> Ints | None:
        rows, codec = self.rows, self.codec
        known = codec in bits.SYNTAXES or codec in _ONE_TO_ONE or self.stream.codec.intra_only
        if not known or start == len(rows) or not is_regular(codec, rows[start:]):
            return None
        if len(self.sections) > 1 and codec in _LOSSY_RESIZE:
            return None
        is_picture = ~has(rows, bits.HIDDEN)
        is_picture[second_fields] = False
        before = is_picture[:start].any()
        is_picture[:start] = False
        pictures = display_order(codec, rows, is_picture)
        if pictures is None or not is_picture[start]:
            return pictures if not before else None
        # Before the first keyframe is shown, decoders differ: some drop what they can't predict, some conceal it.
        leading = pictures[: int(np.argmax(pictures == start))]
        if not before and has(rows[leading], bits.DISCARD).all():
            return pictures
        count = self._count(range(0, int(leading.max(initial=start)) + 1))
        head = [packet for packet in count.pictures if packet < start or packet in leading]
        if head and head[0] < start and count.format is not None:
            self.sections.insert(0, self._unknown_section(count.format))
        return np.concatenate([np.array(head, np.int64), pictures[len(leading) :]])

    def _unknown_section(self, found: PictureFormat) -> Section:
        return Section(0, found, self.stream.codec.extradata, enterable=False)

    def _count_all(self) -> Count:
        name = self.stream.name
        count = self._count(range(len(self.rows)))
        # A wrong key gives noise, in which a decoder finds a picture now and then.
        if count.format is None or (self.stream.header.encrypted and 2 * len(set(count.faults)) > len(self.rows)):
            check_refusal(count.last_error, name)
            reason = f" ({count.last_error})" if count.last_error else ""
            reason += key_hint(self.stream.header)
            raise FormatError(f"{name}: no frame of its {self.codec} stream can be decoded{reason}")
        check_size(count.format.height, count.format.width, name)
        if not self.sections:
            self.sections.append(self._unknown_section(count.format))
        return count
