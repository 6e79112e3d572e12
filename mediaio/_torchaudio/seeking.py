"""Puts a StreamPackets just before a time, at packets that each stream can be decoded from.

A demuxer's seek lands wherever it likes, so the packets there are looked at, and it is tried again further back.
Where a container's times can't be gone by, video is found through the index that VideoReader uses.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from mediaio._decode.plan import plan
from mediaio._demux.nal_framing import read_framing
from mediaio._demux.packet_reader import PacketReader, read_on
from mediaio._index.frame_index import Index
from mediaio._index.timeline import TOLERANCE
from mediaio._index.video_track import VideoTrack
from mediaio._torchaudio.stream_packets import StreamPackets
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.container import TS_DISCONT
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

_TIMED_CONTAINERS = ("mov", "matroska", "flv", "nut")
_STEPS_BACK = (0, 1, 4, 16, 64)
# Seconds by which one stream's packets may trail another's.
_INTERLEAVE = 3.0


def _pre_roll(header: StreamHeader) -> float:
    """Seconds of sound that a decoder and a resampler need to forget that they started midway."""
    if header.codec == "mp3" and header.bit_rate < 32_000:
        return 7.0  # frames that are nearly all header take up to 255 to fill the bit reservoir
    return 1.0 if header.codec == "opus" else 0.5


@dataclass
class Entry:
    """Where a video stream is entered. With an index, `packet` is the number of the first."""

    codec: Codec
    time: float
    index: Index | None = None
    packet: int = 0
    hidden: bool = False  # by an edit list


@dataclass
class Landing:
    """Nothing before `start` is wanted. A video stream without an entry is read from its beginning."""

    start: float = -math.inf
    entries: dict[int, Entry] = field(default_factory=dict)
    shift: float = 0.0
    """How many seconds the container's clock is ahead here, having been restarted."""
    midway: set[int] = field(default_factory=set)
    """The audio streams that are not read from their beginning."""


class Seeker:
    def __init__(self, packets: StreamPackets) -> None:
        self._packets = packets
        self._indexes: dict[int, Index] = {}
        self._timed: dict[int, bool] = {}

    def seek(self, time: float, streams: Collection[int], to_keyframe: bool) -> Landing:
        packets = self._packets
        video = [stream for stream in streams if packets.headers[stream].media_type == "video"]
        if not packets.source.seekable:
            (search := _Search(packets, time, streams, to_keyframe)).run()
            return search.land(from_start=True)
        if time > 0 and not all(map(self.is_timed, video)):
            return self._by_index(_Search(packets, time, streams, to_keyframe), video)
        header, found = packets.headers[(video or list(streams))[0]], False
        pre_roll = max((_pre_roll(packets.headers[stream]) for stream in streams if stream not in video), default=0)
        for back in _STEPS_BACK:
            earlier = time - back - pre_roll
            ticks = math.floor((min(earlier, 1e9) + (packets.start or 0)) / header.time_base)
            if earlier <= 0 or packets.start is None:
                break
            if packets.seek(header.index, ticks) and (search := _Search(packets, time, streams, to_keyframe)).run():
                found = True
                break
        if not found:
            packets.rewind()
            (search := _Search(packets, time, streams, to_keyframe)).run()
        # A hidden keyframe's time may lie within another span of the edit list.
        if time > 0 and search.enters_hidden:
            return self._by_index(_Search(packets, time, streams, to_keyframe), video)
        return search.land(from_start=not found)

    def is_timed(self, stream: int) -> bool:
        packets = self._packets
        trusted = packets.container.format_name.partition(",")[0] in _TIMED_CONTAINERS and packets.start is not None
        # A palette comes once, beside the first packet.
        if not trusted or packets.headers[stream].pixel_format == "pal8":
            return False
        if stream not in self._timed:
            # Matroska gives frames before 0 no time, and all the others come that much later than it says.
            read_on(packets.open_container(), first := Packets(1), stream, 1)
            self._timed[stream] = bool((bits.describe(first, "", 0)["pts"] != bits.NO_TIME).all())
        return self._timed[stream]

    def _by_index(self, search: _Search, video: list[int]) -> Landing:
        packets = self._packets
        for stream in video:
            if stream not in self._indexes:
                self._indexes[stream] = VideoTrack(PacketReader(packets.source, stream, packets.open_container)).index
            index = self._indexes[stream]
            frame = max(int(np.searchsorted(index.timestamps, search.time + TOLERANCE, "right")) - 1, 0)
            run = plan(index, np.array([frame]))[0]
            codec = packets.codecs[stream].with_extradata(index.sections[run.section].extradata)
            search.planned[stream] = Entry(codec, float(index.timestamps[run.first_frame]), index, run.first)
        packets.rewind()
        skipped = 0
        if len(video) == 1:
            entry = search.planned[video[0]]
            earlier = max(int(np.searchsorted(index.timestamps, entry.time - _INTERLEAVE)) - 1, 0)
            skipped = search.counts[video[0]] = min(int(index.layout.packet_of[earlier]), entry.packet) * (earlier > 0)
        if skipped:
            packets.skip(video[0], skipped)
        search.run()
        return search.land(from_start=not skipped)


class _Search:
    """Reads on to a time, and keeps the packets that are needed from there on."""

    def __init__(self, packets: StreamPackets, time: float, streams: Collection[int], to_keyframe: bool) -> None:
        self.time = time
        self.planned: dict[int, Entry] = {}
        self.counts = dict.fromkeys(streams, 0)
        self._packets, self._to_keyframe = packets, to_keyframe
        self._video = {stream for stream in streams if packets.headers[stream].media_type == "video"}
        self._kept: dict[int, deque[tuple[int, float, Packets]]] = {stream: deque() for stream in streams}
        self._firsts: dict[int, float] = {}
        self._landing = Landing()

    @property
    def enters_hidden(self) -> bool:
        return any(entry.hidden for entry in self._landing.entries.values())

    def _seconds(self, stream: int, row: np.void) -> float:
        ticks = int(row["dts"] if row["pts"] == bits.NO_TIME else row["pts"])
        if ticks == bits.NO_TIME:
            return math.nan
        return float(ticks * self._packets.headers[stream].time_base - (self._packets.start or 0))

    def _start(self) -> float:
        entries = self._landing.entries.values()
        if not self._to_keyframe or not self._video:
            return self.time
        return min(entry.time for entry in entries) if len(entries) == len(self._video) else -math.inf

    def run(self) -> bool:
        """Whether it began early enough for every stream."""
        waiting, serial = set(self.planned or self._kept), 0
        while waiting and (batch := self._packets.read()) is not None:
            if (stream := batch.stream(0)) not in self._kept:
                continue
            codec = self._packets.codecs[stream]
            is_video = stream in self._video
            length_size = read_framing(codec.name, codec.extradata).length_size if is_video else 0
            rows = bits.describe(batch, codec.name if is_video else "", length_size)
            seconds, traits = self._seconds(stream, rows[0]), int(rows["traits"][0])
            self._firsts.setdefault(stream, seconds)
            if stream in self.planned:
                if stream in waiting and self._count_to_entry(stream, batch, rows, seconds):
                    waiting.remove(stream)
            elif self.planned:
                pass
            elif not seconds <= self.time + TOLERANCE:
                # A packet that an edit list hides says nothing of the time.
                passed = self._video if seconds > self.time + _INTERLEAVE else self._kept.keys()
                waiting = waiting if traits & bits.DISCARD else (waiting & set(passed)) - {stream}
            elif stream in waiting and is_video and _is_entry(codec, traits):
                self._kept[stream].clear()
                self._landing.entries[stream] = Entry(codec, seconds, hidden=bool(traits & bits.DISCARD))
            self._kept[stream].append((serial := serial + 1, seconds, batch))
            if not is_video and not self.planned:
                self._forget_sound(stream)
        return all(map(self._began_in_time, self._kept))

    def _count_to_entry(self, stream: int, batch: Packets, rows: np.typing.NDArray[np.void], seconds: float) -> bool:
        entry, number = self.planned[stream], self.counts[stream]
        self.counts[stream] += 1
        self._kept[stream].clear()
        if number < entry.packet:
            return False
        self._landing.entries[stream] = entry
        if (index := entry.index) is not None and number:
            index.sections[index.section_of(number)].prime(entry.codec.name, batch, rows)
            frame = int(index.layout.frame_of[number])
            if self._packets.container.format_flags & TS_DISCONT and frame >= 0 and not math.isnan(seconds):
                self._landing.shift = seconds - float(index.timestamps[frame])
        return True

    def _forget_sound(self, stream: int) -> None:
        kept, start = self._kept[stream], self._start() + self._landing.shift
        earliest = start - _pre_roll(self._packets.headers[stream])
        # A time far ahead is one from before the clock was restarted.
        while len(kept) > 2 and (kept[2][1] < earliest or kept[0][1] > kept[-1][1]):
            kept.popleft()
            self._landing.midway.add(stream)

    def _began_in_time(self, stream: int) -> bool:
        if stream in self._video:
            return stream in self._landing.entries
        header = self._packets.headers[stream]
        beginning = float((header.start_time or 0) * header.time_base - (self._packets.start or 0))
        if stream not in self._firsts:
            return bool(self._video) or self.time < beginning
        return self._firsts[stream] <= self._start() - _pre_roll(header) / 2

    def land(self, *, from_start: bool) -> Landing:
        landing, sound = self._landing, self._kept.keys() - self._video
        for stream in sound:
            self._forget_sound(stream)
        landing.start = self._start()
        landing.midway |= set() if from_start else sound
        for stream, entry in list(landing.entries.items()):
            if from_start and (entry.packet == 0 if entry.index else self._firsts[stream] == entry.time):
                del landing.entries[stream]
        self._packets.ahead.extend(item[2] for item in sorted(item for kept in self._kept.values() for item in kept))
        return landing


def _is_entry(codec: Codec, traits: int) -> bool:
    return bool(traits & bits.ENTRY if codec.name in bits.SYNTAXES else traits & bits.KEY or codec.intra_only)
