"""An audio stream's packets by number, and the sample that each starts at, learnt only as far as they are needed."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Protocol

import numpy as np

from mediaio._audio.audio_clock import AudioClock, telling
from mediaio._audio.sound_blocks import blocks_after
from mediaio._demux import truncation
from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS
from mediaio._demux.stream_packets import PacketMap, StreamPackets
from mediaio._errors import SourceError
from mediaio._runtime.fork import PerProcess
from mediaio._types import Floats, Ints
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.audio_headers import SampleCounter, declare_trims, mp3_frame_sizes, packet_times, tabulate
from mediaio_ext.demux.matroska_track import MatroskaSound
from mediaio_ext.demux.mp4_track import has_plain_tables
from mediaio_ext.demux.packets import Packets, sample_table

ELEMENTARY = ("mp3", "aac", "ac3", "eac3", "dts", "loas")
"""The demuxers of bare frames, whose times libavformat makes up."""

_POSITION, _SIZE, _TIME, _SAMPLES, _PRIMING, _PADDING, START_ROW = range(7)
_SEEK_SPACING = 16
_SCAN_PACKETS, _WALK_PACKETS = 1024, 4096
# Ogg's times and trims are right again only a page after a seek, and a page has at most 255 packets.
_RUN_UP = 256
# The end of an MP3 is left to the demuxer, which knows of its padding and its tags. In packets.
_MP3_END = 32
_WALK_BYTES = 1 << 20


class AudioPackets(NamedTuple):
    """Consecutive packets. There are none at the end of the stream."""

    packets: Packets
    ticks: Ints
    samples: Ints  # that each should give, before trimming; 0 if it is no frame, and negative if unknown
    following: int  # what to ask for next
    missing: int = 0  # samples that are known to be lost before the first packet


@dataclass(frozen=True)
class Head:
    """What decoding showed of the first packets, where the priming is. They are kept, so no seek has to reach them."""

    packets: list[Packets]  # one in each
    batch: Packets  # the same together, less a last one that the decoder refused
    samples: int  # that they give
    sample_rate: int
    frame: int  # the samples that the last one gave


class Starts(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, packet: int, /) -> int: ...


def joined(batches: list[Packets]) -> Packets:
    together = Packets(sum(map(len, batches)))
    for batch in batches:
        together.extend(batch)
    return together


class NumberedPackets:
    """The table of an audio stream's packets.

    A packet's first sample is known for the `regular` ones: those before any that only a decoder can measure.
    """

    def __init__(self, stream: StreamPackets, head: Head, clock: AudioClock) -> None:
        self._stream, self._head, self._clock = stream, head, clock
        self._counter = SampleCounter(stream.codec)
        self._table = np.empty((7, 0), np.int64)
        self._checksums = np.empty(0, np.uint32)
        self._known = self._forgotten = self.regular = self._signature = 0
        self._complete = self.truncated = False
        self._direct = range(0)  # the packets that are just the source's bytes at their positions
        self._may_walk = stream.seekable and stream.reader.kind == "mp3"
        self._has_blocks = stream.seekable and stream.reader.kind == "matroska"
        self._blocks: MatroskaSound | None = None  # While there is one, further packets come from it.
        self._placed = PerProcess(bool)
        self._placed.set(True)
        self.counted = head.samples
        """The samples of the regular packets."""
        self._tick = float(stream.header.time_base)
        self._timed = 0 if stream.reader.kind in ELEMENTARY else math.inf  # how many packets' times mean anything
        self._junk: dict[int, int] = {}  # by packet, the bytes in it that are no frame's
        self._ends_short = False
        self._scale = Fraction(0)  # decoded samples to stated ones; 0 if the headers are no guide
        if head.packets:
            self._learn_head()
        self._learn_ahead()

    def _learn_ahead(self) -> None:
        """What can be known of the later packets without reading them."""
        stream = self._stream
        if stream.reader.is_mp4 and stream.seekable and stream.codec.name == "aac" and self._scale:
            self._learn_tables()

    @property
    def _in_place(self) -> bool:
        """Whether the demuxer stands after the last known packet."""
        return self._placed.get() or not self._stream.seekable

    @property
    def starts(self) -> Starts:
        """The first sample of each regular packet. Those of the head count as 0."""
        return self._table[START_ROW, : self.regular]

    def frame_sizes(self, first: int, stop: int) -> Ints:
        """The bytes of some packets, less any junk."""
        junk = [self._junk.get(packet, 0) for packet in range(first, stop)] if self._junk else 0
        return self._table[_SIZE, first:stop] - junk

    def stamps(self, first: int, ticks: Ints, samples: Ints) -> Floats:
        """The times in seconds of the packets from `first` on; NaN where they tell nothing."""
        times = packet_times(ticks, samples, self._tick)
        if self._timed < first + len(times):
            times[max(int(self._timed) - first, 0) :] = math.nan
        return times

    def _learn_head(self) -> None:
        head, codec = self._head, self._stream.codec.name
        counted = self._counter.count(packets := joined(head.packets))
        stated = int(counted["samples"][-1])
        self._signature = int(counted["signature"][-1])
        # Only the decoder knows whether AAC has short frames, or band replication.
        self._scale = Fraction(head.frame, stated) if stated > 0 else Fraction(0)
        if codec == "opus" and stated > 0:
            self._scale = Fraction(1)  # its decoder may lag behind by a few samples
        elif self._scale not in ((1, 2, Fraction(15, 16), Fraction(15, 8)) if codec == "aac" else (1,)):
            self._scale = Fraction(0)
        self._append(packets, counted)
        self._table[START_ROW, : self._known] = 0
        self.regular = self._known if self._scale and not any(counted["padding"].tolist()) else 0
        self._clock.packets = self._known  # the clock starts at their time

    def _learn_tables(self) -> None:
        """All of an MP4's AAC packets are of one length, so none has to be read."""
        stream, known, size = self._stream, self._known, self._stream.source.size or 0
        # It becomes our table in place: filling fresh pages is most of the work here.
        table = sample_table(stream.reader.container, stream.header.index, spare_rows=2)
        positions, sizes, times, _, discarded = table[:5]
        if not has_plain_tables(stream.source.content, stream.header.id % (1 << 32)):
            return
        count = total = len(positions)
        if total and positions.max() + sizes.max() > size and not (whole := positions + sizes <= size).all():
            count = int(np.argmin(whole))
        if not (
            known <= count
            and self.regular
            and sizes.min() > 0
            and not discarded[known:].any()
            and np.array_equal(positions[:known], self._table[_POSITION, :known])
            and stream.reader.container.read_bytes(int(positions[0]), int(sizes[0])) == self._head.packets[0].data(0)
        ):
            return
        times += self._table[_TIME, known - 1] - times[known - 1]
        table[_SAMPLES], table[_PRIMING], table[_PADDING] = self._head.frame, 0, 0
        table[:, :known] = self._table[:, :known]
        self._table = table[:, :count]
        self._known, self._direct, self.truncated = count, range(count), count < total
        self._place_alike(self._table[:, known:count])
        self._finish()

    def _walk(self, count: float) -> bool:
        """Learn about so many packets of an MP3 from its bytes, which is ten times as fast as the demuxer."""
        stream, last, frame = self._stream, self._known - 1, self._head.frame
        if not (self._may_walk and self.regular == self._known and last >= 0):
            return False
        position, size, time = self._table[[_POSITION, _SIZE, _TIME], last].tolist()
        step = self._frame_ticks()
        room = ((stream.header.duration or 0) - time) // step - _MP3_END if time != bits.NO_TIME else 0
        data = stream.reader.container.read_bytes(max(position, 0), int(min((count + _RUN_UP) * size, _WALK_BYTES)))
        sizes = mp3_frame_sizes(data)[: max(room, 0)]
        checksums = bits.checksums(data, sizes)
        self._may_walk = len(sizes) > 1 and checksums[0] == self._checksums[last] and step.denominator == 1
        if not self._may_walk:
            return False
        new = self._extend(checksums[1:])
        new[_POSITION], new[_SIZE] = position + np.cumsum(sizes[:-1]), sizes[1:]
        new[_TIME], new[_SAMPLES] = time + int(step) * np.arange(1, len(sizes)), frame
        new[_PRIMING] = new[_PADDING] = 0
        self._place_alike(new)
        self._direct = range(self._direct.start or last + 1, self._known)
        self._placed.set(False)
        return True

    def _frame_ticks(self) -> Fraction:
        return Fraction(self._head.frame, self._head.sample_rate) / self._stream.header.time_base

    def _extend(self, new_checksums: np.ndarray) -> Ints:
        """The table's columns for further packets, which the caller fills."""
        if not self._stream.seekable and self._known > len(self._head.packets):
            self._forgotten = self._known
        first = self._known - self._forgotten
        stop = first + len(new_checksums)
        if stop > len(self._checksums):
            table, checksums = np.empty((7, 4 * stop), np.int64), np.empty(4 * stop, np.uint32)
            table[:, :first], checksums[:first] = self._table[:, :first], self._checksums[:first]
            self._table, self._checksums = table, checksums
        self._checksums[first:stop] = new_checksums
        self._known += len(new_checksums)
        return self._table[:, first:stop]

    def _append(self, packets: Packets, counted: np.ndarray) -> Ints:
        """Returns the columns of those at the start that are like the head's last, and have nothing to trim."""
        stream, first = self._stream, self._known
        new = self._extend(bits.describe(packets, "", 0)["checksum"])
        kind, stated, padding = stream.reader.kind, counted, None
        if (kind, stream.codec.name) == ("matroska", "opus") and counted["padding"].any():
            # A joined file has padding at each join. It is as exact as a packet's length, so counting can go on.
            stated, padding = counted.copy(), counted["padding"]
            fits = padding <= counted["samples"]
            stated["samples"] -= padding * fits
            stated["padding"] = padding * ~fits
        plain = tabulate(packets, stated, new, self._scale, self._signature)
        if padding is not None:
            new[_PADDING] = padding
        if kind == "ogg" and self._timed == math.inf and not new[_SIZE].all():
            # The demuxer counts back from the end of each page, and takes empty packets for whole ones.
            self._timed = first + int(new[_SIZE].argmin())
        if stream.codec.name == "mp3" and stream.seekable and (junk := counted["junk"]).any():
            self._junk |= {first + int(at): int(junk[at]) for at in np.flatnonzero(junk)}
        if kind in truncation.SIZED_PACKETS and len(counted):
            self._ends_short = bool(counted["corrupt"][-1])
        return new[:, :plain]

    def _place(self, new: Ints) -> None:
        """Count the next packets as regular."""
        samples = new[_SAMPLES]
        if not (count := len(samples)):
            return
        ends = samples.cumsum() + self.counted
        new[START_ROW] = starts = ends - samples
        self.counted = int(ends[-1])
        self._clock.add(self.stamps(self.regular, new[_TIME], samples), starts / self._head.sample_rate)
        self.regular += count

    def _place_alike(self, new: Ints) -> None:
        """The same, and faster, for packets that all have a time and the head's length."""
        if not (count := new.shape[1]):
            return
        frame, step = self._head.frame, self._frame_ticks()
        new[START_ROW] = np.arange(self.counted, self.counted + count * frame, frame)
        self.counted += count * frame
        self.regular += count
        told = telling(np.diff(new[_TIME]) != (int(step) if step.denominator == 1 else math.nan))
        times = self.stamps(self.regular - count, new[_TIME, told], new[_SAMPLES, told])
        self._clock.add(times, new[START_ROW, told] / self._head.sample_rate, count - len(told))

    def _finish(self) -> None:
        self._complete = True
        self.truncated |= self._stream.reader.was_cut or self._ends_short
        if self._clock.packets == self._known:
            self._clock.finish()

    def _read_on(self, count: int) -> Packets:
        """The batch may be only lent, until the next call."""
        all_regular = self.regular == self._known
        packets, more = (self._blocks and self._from_blocks(self._blocks, count)) or self._from_demuxer(count)
        plain = self._append(packets, self._counter.count(packets))
        if all_regular:
            self._place(plain)
        if not more:
            self._finish()
        return packets

    def _enter_blocks(self) -> None:
        """Once the demuxer has given enough packets to check a walk against, go on with that, which is far faster."""
        if self._has_blocks and self._known >= _RUN_UP:
            table, self._has_blocks = self._table[:, : self._known], False
            known = PacketMap(table[_POSITION], table[_SIZE], table[_TIME], self._checksums[: self._known], False)
            self._blocks = blocks_after(self._stream, known)

    def _from_blocks(self, blocks: MatroskaSound, count: int) -> tuple[Packets, bool] | None:
        self._blocks = None  # After an error, it has lost its place.
        if not ((packets := blocks.read(count)) or blocks.ended):
            return None
        self._blocks, self._direct = blocks, range(self._direct.start or self._known, self._known + len(packets))
        self._placed.set(False)
        return packets, not blocks.ended

    def _from_demuxer(self, count: int) -> tuple[Packets, bool]:
        at = self._known if self._in_place else max(self._known - _RUN_UP, 0)
        while at < self._known:
            at += len(self._fetch(at, self._known, direct=False))
        packets = Packets(count)
        self._may_walk &= not self._direct  # there is one stretch of direct packets
        more = self._stream.read_on(packets, BATCH_BYTES)
        self._placed.set(True)
        return packets, more

    def _fetch(self, first: int, stop: int, *, direct: bool) -> Packets:
        table = self._table[:, : self._known]
        self._placed.set(False)
        checksums = None if direct else self._checksums[: self._known]
        places = PacketMap(table[_POSITION], table[_SIZE], table[_TIME], checksums, direct)
        packets = self._stream.fetch(places, np.arange(0, 0 if direct else first + 1, _SEEK_SPACING), first, stop)
        if not packets:
            raise SourceError(f"{self._stream.name} has changed since it was opened; open it again")
        declare_trims(packets, table[_PRIMING, first:], table[_PADDING, first:])
        return packets

    def read(self, first: int, count: int) -> AudioPackets:
        """Up to `count` packets from `first` on, which is at most one past the last that was read.

        The head's batch comes whole.
        """
        if first < len(self._head.packets):
            packets = self._head.packets[first] if first else self._head.batch
        elif first < self._known or (not self._in_place and not self._complete and self._walk(count)):
            direct = first in self._direct
            packets = self._fetch(
                first, min(first + count, self._direct.stop if direct else self._known), direct=direct
            )
        else:
            packets = Packets(0) if self._complete else self._read_on(min(count, BATCH_PACKETS))
            packets = packets if self._blocks is None else packets.slice(0, len(packets))
        rows = self._table[:, first - self._forgotten :][:, : len(packets)]
        return AudioPackets(packets, rows[_TIME].copy(), rows[_SAMPLES].copy(), first + len(packets))

    def learn_all(self) -> None:
        """Read on to the end, without decoding."""
        NumberedPackets.survey(self, sample=math.inf)
        while not self._complete:
            self._read_on(_SCAN_PACKETS)

    def survey(self, *, sample: float = -math.inf, time: float = -math.inf) -> None:
        """Read on without decoding, while that tells where packets start, until past a sample and a time."""
        while not self._complete and self.regular == self._known and self._stream.seekable:
            ahead = max(
                sample + 3 * self._head.frame - self.counted, (time - self._clock.horizon) * self._head.sample_rate
            )
            if not ahead > 0:
                return
            count = ahead / max(self._head.frame, 1) + _SEEK_SPACING
            if count > _SCAN_PACKETS:
                self._enter_blocks()
            if (self._in_place and count < _RUN_UP) or not self._walk(count):
                self._read_on(int(min(count, _SCAN_PACKETS if self._blocks is None else _WALK_PACKETS)))
