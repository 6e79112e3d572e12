"""The index of any file: read every packet's headers, and decode only where they leave a doubt."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from mediaio._demux import truncation
from mediaio._demux.encryption import key_hint
from mediaio._demux.last_frame import time_on_screen
from mediaio._demux.packet_columns import PacketColumns
from mediaio._demux.packet_inspector import Inspector, Rows, Section, has, lost_bytes
from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS
from mediaio._demux.picture_format import PictureFormat, check_refusal, check_size
from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._errors import FormatError
from mediaio._index.display_order import MOST_REORDER, display_order, is_regular, pair_fields
from mediaio._index.frame_clock import LONGEST_SLIP, MOST_UNSETTLED, FrameClock, Timing, frame_times
from mediaio._index.frame_index import Index, Layout, Method, reorder_depth
from mediaio._index.picture_counting import Count, count_pictures
from mediaio._sets import is_among
from mediaio._types import Bools, Ints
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
    timing, inspector = Timing.of(stream.reader, stream.stream), Inspector(stream.codec, stream.name)
    horizon, more, contiguous = Horizon.after(timing, until), True, None
    # Other decoders may go by the flags that come with a packet, and only libavformat decrypts.
    self_contained = (stream.codec.name in bits.SYNTAXES or stream.codec.intra_only) and not stream.header.encrypted

    def batches() -> Iterator[Rows]:
        nonlocal more, contiguous
        while more and not horizon.is_passed:
            more = stream.read_on(batch := Packets(BATCH_PACKETS), BATCH_BYTES)
            yield (rows := inspector.inspect(batch))
            horizon.add(rows)
            if contiguous is None and len(batch) and stream.reader.is_mp4 and self_contained:
                place = int(rows["position"][0]), int(rows["size"][0])  # which may be in another file
                contiguous = stream.reader.container.read_bytes(*place) == batch.data(0)

    rows = PacketColumns.gather(batches(), bits.ROW)
    return Scan.of_demuxed(stream, timing, rows, inspector.sections, bool(contiguous), at_end=not more).index()


class Horizon:
    """Tells when more than `margin` packets have been read whose times are after a tick."""

    def __init__(self, timing: Timing, ticks: float, margin: int) -> None:
        self._timing, self.ticks, self.wanted = timing, ticks, margin + 1

    @classmethod
    def after(cls, timing: Timing, seconds: float) -> Self:
        """No rule of the clock makes a frame much earlier than its container says."""
        origin = math.inf if timing.origin is None else timing.origin
        return cls(timing, origin + (seconds + LONGEST_SLIP) / timing.time_base, MOST_UNSETTLED)

    def add(self, rows: Rows) -> None:
        if self.ticks < math.inf:
            self.wanted -= int((self._timing.stamps(rows) > self.ticks).sum())

    @property
    def is_passed(self) -> bool:
        return self.wanted <= 0


class Scan:
    """Makes an index from what the packets' headers have said. `at_end` is whether they reach the stream's end."""

    def __init__(
        self,
        stream: StreamPackets,
        timing: Timing,
        rows: PacketColumns,
        packets: PacketMap,
        sections: list[Section],
        *,
        at_end: bool,
        truncated: bool,
    ) -> None:
        self.stream, self.codec, self.rows, self.packets = stream, stream.codec.name, rows, packets
        self.sections, self.timing = sections, timing.for_packets(rows)
        self.entries = np.flatnonzero(has(rows, bits.ENTRY))
        self._at_end, self.truncated = at_end, truncated
        self.clock = FrameClock(self.timing, math.inf)

    @classmethod
    def of_demuxed(
        cls,
        stream: StreamPackets,
        timing: Timing,
        rows: PacketColumns,
        sections: list[Section],
        contiguous: bool,
        *,
        at_end: bool,
    ) -> Self:
        """For packets that libavformat has read, of which the last may be the stump of a frame."""
        untimed, traits = rows["pts"] == bits.NO_TIME, rows["traits"]
        times = np.where(untimed, rows["dts"], rows["pts"]) if untimed.any() else rows["pts"]
        contiguous = contiguous and not has(rows, bits.PALETTE | bits.EXTRADATA).any()
        packets = PacketMap(rows["position"], rows["size"], times, rows["checksum"], contiguous)
        truncated = at_end and truncation.ends_early(stream.reader, packets)
        if stream.reader.kind == "mpeg":
            # It flags only the pack that the file ends in, and with it the whole frames that end there.
            truncated |= at_end and bool(has(rows, bits.CORRUPT).any())
            traits &= ~np.uint32(bits.CORRUPT)
        scan = cls(stream, timing, rows, packets, sections, at_end=at_end, truncated=truncated)
        if len(rows) and at_end and scan._last_is_partial():
            scan.rows, scan.truncated = rows[:-1], True
            scan.entries = scan.entries[scan.entries < len(rows) - 1]
        return scan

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

    def index(self, *, midway: bool = False) -> Index:
        """From `midway` in a stream, the pictures that lead the first entry point are listed but can't be decoded."""
        rows = self.rows
        is_entry = has(rows, bits.ENTRY)
        start = int(self.entries[0]) if len(self.entries) else len(rows)
        pairs = pair_fields(rows[start:])
        second_fields = _NONE if pairs is None else pairs + start
        method: Method = "headers"
        pictures = None if pairs is None else self._from_headers(start, second_fields, midway)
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
        return self.index_of(pictures, method, is_entry, second_fields)

    def index_of(
        self, pictures: Ints, method: Method, is_entry: Bools | None = None, second_fields: Ints = _NONE
    ) -> Index:
        """Given the pictures' packets in display order."""
        rows, timing = self.rows, self.timing
        is_entry, shown = has(rows, bits.ENTRY) if is_entry is None else is_entry, ~has(rows, bits.DISCARD)[pictures]
        if not shown.any():
            raise FormatError(f"{self.stream.name}: its video has no whole frame; is the file cut short?")

        reorder = min(reorder_depth(pictures), MOST_REORDER)
        layout = Layout.arrange(pictures, shown, is_entry, second_fields)
        lengths, stamps, last = rows["duration"], timing.stamps(rows), layout.packet_of[-1]
        lengths[second_fields - 1] += lengths[second_fields]
        if self._at_end and not self.truncated:
            reader, stream = self.stream.reader, self.stream.stream
            stays = time_on_screen(reader, stream, rows[-1], lambda: np.fmax.reduce(stamps[layout.packet_of]))
            if not math.isnan(stays):
                lengths[last] = max(lengths[last], stays)
        timestamps, end = frame_times(self.clock, layout, stamps, lengths, timing.guesses(rows))
        corrupt, sections = np.flatnonzero(lost_bytes(rows) | has(rows, bits.LACKS_REFERENCE)), tuple(self.sections)
        return Index(method, self.packets, layout, sections, timestamps, end, reorder, self.truncated, corrupt)

    def _from_headers(self, start: int, second_fields: Ints, midway: bool) -> Ints | None:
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
        if not before and (midway or has(rows[leading], bits.DISCARD).all()):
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
