"""An opened video stream. The readers, the loader and transcode each hold one, and get their frames through it."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Generator
from contextlib import closing
from typing import Any, Self

import numpy as np

from mediaio._convert import Orientation
from mediaio._decode.decode_options import DecodeOptions
from mediaio._decode.decoder_factory import DecoderFactory, DecoderInfo
from mediaio._decode.frame_targets import Block, FrameTarget, States
from mediaio._decode.indexed_frames import IndexedFrames
from mediaio._decode.picture_opening import find_picture
from mediaio._decode.pipe_feeder import PipeFeeder
from mediaio._decode.pipe_frames import PipeFrames
from mediaio._demux.deferred_packets import DeferredPackets
from mediaio._demux.encryption import key_hint
from mediaio._demux.mp4_packets import Mp4Packets
from mediaio._demux.packet_inspector import Section
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.picture_format import check_size
from mediaio._demux.probing import VideoInfo, as_decoded, video_info
from mediaio._demux.stream_packets import StreamPackets
from mediaio._errors import warn
from mediaio._filters.graph_pictures import stored_format
from mediaio._filters.running_graph import VideoFormat
from mediaio._index.cached_fragments import find_fragments
from mediaio._index.frame_index import Index
from mediaio._index.mp4_tables import index_from_tables
from mediaio._index.picture_index import picture_index
from mediaio._index.stretches import StretchReader
from mediaio._index.timeline import Timeline, part_within
from mediaio._index.video_track import VideoTrack
from mediaio._io.source import Source
from mediaio._runtime import scheduler
from mediaio._types import Ints
from mediaio_ext.demux.mp4_track import Mp4Track
from mediaio_ext.demux.stream_header import StreamHeader

_MOST_PIPE_THREADS = 8
_PACKED_MPEG4 = "hardware numbers MPEG-4's packed B-frames and placeholders differently"
# The containers that find VC-1's frames by their start codes. Others, such as ASF and Matroska, may leave those out.
_WITH_START_CODES = ("mpegts", "mpeg", "vc1")


class OpenVideo:
    """A video stream with its decoder factory, and its index if it has one.

    Frames come by number once `index` has been called, and from `one_pass` whether or not it has.
    """

    frames: IndexedFrames

    def __init__(self, packets: StreamPackets, options: DecodeOptions, *, shared: bool = True) -> None:
        """Unless its reader is `shared` with other streams, the index is made with that."""
        self.packets, self.name, self._shared = packets, packets.name, shared
        self._tags: dict[str, str] = {}
        if not isinstance(packets, DeferredPackets):
            self._tags = (header := packets.header).metadata
            check_size(header.height, header.width, self.name)
        self.factory = DecoderFactory(self.name, packets.codec, self._tags, options)
        if self.factory.codec.name == "vc1" and packets.reader.kind not in _WITH_START_CODES:
            self.factory.rule_out_nvdec("NVDEC's parser needs start codes, which this container's VC-1 may lack")
        self.device = self.factory.device
        self.track: VideoTrack | None = None
        self.stretches: StretchReader | None = None
        self._sections: tuple[Section, Section] | None = None
        self._pipe: PipeFrames | None = None
        self._twins: dict[tuple[Any, ...], Self] = {}

    @classmethod
    def open(
        cls,
        source: Source,
        options: DecodeOptions,
        index: Index | None = None,
        tables: Mp4Track | None = None,
        *,
        scan: bool = True,
    ) -> Self:
        """With a reader of its own, and indexed if the source can seek. `index` and `tables` were made earlier.

        Without `scan`, a video that has no sample tables gets `stretches` in place of an index.
        """
        stream = options.stream
        packets: StreamPackets | None = Mp4Packets.find(source, stream, tables)
        if packets is None and (picture := find_picture(source, options)):
            packets, index = picture, picture_index(picture)
            options = dataclasses.replace(options, codec_options={**picture.codec_options, **options.codec_options})
        cached = None
        if packets is None and scan and (found := find_fragments(source, stream)):
            packets, cached = found
        packets = packets or StreamPackets.open(source, "video", stream)
        video = cls(packets, options, shared=False)
        if source.seekable:
            known = (index or cached) if scan else index or index_from_tables(packets, fragments=False)
            if known is None and not scan:
                video.stretches = StretchReader(packets)
                video._describe(video.stretches.head.index, packets)
            elif video.index(known).truncated and index is None:
                video.warn_of_truncation(len(video.index()))
            if options.demands_hardware:
                video.factory.choose(video._first_and_main()[1])
        return video

    @property
    def reader(self) -> PacketReader:
        return self.packets.reader

    @property
    def stream(self) -> int:
        return self.packets.stream

    @property
    def header(self) -> StreamHeader:
        return self.packets.header

    def index(self, stored: Index | None = None, until: float = math.inf) -> Index:
        """Made on the first call, with another reader if this video's is shared. See `VideoTrack` for `until`."""
        if self.track is None:
            packets = StreamPackets.open(self.packets.source, "video", self.stream) if self._shared else self.packets
            self.track = track = VideoTrack(packets, stored, until)
            self.frames = IndexedFrames(track, self.factory)
            self._describe(track.index, packets)
        return self.track.index

    def _describe(self, index: Index, packets: StreamPackets) -> None:
        sections = index.sections
        if not self._shared and index.method != "tables":
            self.factory.codec = packets.codec  # A scan has probed the streams.
        if self._sections is None or self._pipe is not None:
            first = sections[index.section_of(index.layout.entry_packets[0]) if sections[1:] else 0]
            self._sections = first, first if first.enterable else sections[min(1, len(sections) - 1)]
        if index.method == "decode" and packets.codec.name == "mpeg4":
            self.factory.obstacle = self.factory.obstacle or _PACKED_MPEG4

    def over(self, excerpt: VideoTrack) -> Self:
        """The same video and decoders, with the frames of an excerpt, or of a track that has been indexed already."""
        part = copy.copy(self)
        part.track, part.frames, part._twins = excerpt, IndexedFrames(excerpt, self.factory), {}
        part._describe(excerpt.index, self.packets)
        return part

    def one_pass(
        self, *, threads: int | None = None, eager: bool = False, first: int | None = None, midway: bool = False
    ) -> PipeFrames:
        """For packets from the start, or from `midway`; or, with an index, from the entry point `first` on.

        `threads` is a limit. With `eager`, latency does not matter, and there are more threads than cores, so that none
        idles while a frame is being used.
        """
        factory, options, codec = self.factory, self.factory.options, self.packets.codec
        index = None if first is None else self.index()
        if index is not None:
            codec = codec.with_extradata(index.sections[index.section_of(first or 0)].extradata)
        elif codec.name == "mpeg4" and not options.demands_hardware:
            factory.obstacle = factory.obstacle or _PACKED_MPEG4
        share = scheduler.cores().fair_share()
        count = min(options.threads or min(threads or share, _MOST_PIPE_THREADS), share)
        count = min(share + 2, 2 * _MOST_PIPE_THREADS) if eager and not options.threads and count > 1 else count
        # NVDEC can't make anything of what comes before a live stream's first keyframe.
        midway = midway or bool(first) or options.demands_hardware
        reorder = index.reorder if index else 0
        feeder = PipeFeeder(factory, codec, count, reorder, midway=midway, hint=key_hint(self.header))
        slack = 0.0 if index is None else self.timeline.slack()
        self._pipe = PipeFrames(feeder, self.reader, self.stream, index, first or 0, slack)
        return self._pipe

    def decoded_with(self, **changes: Any) -> Self:
        """The same indexed stream with these `DecodeOptions` changed. It is closed with this one."""
        options, key = dataclasses.replace(self.factory.options, **changes), tuple(changes.items())
        if options != self.factory.options and key not in self._twins:
            twin, factory = copy.copy(self), DecoderFactory(self.name, self.factory.codec, self._tags, options)
            factory.obstacle = self.factory.obstacle
            twin.factory, twin.device, twin._twins = factory, factory.device, {}
            twin.frames = IndexedFrames(self.frames.track, factory)
            self._twins.setdefault(key, twin)
        return self._twins.get(key, self)

    def close(self) -> None:
        """Stop any read-ahead. The source stays open."""
        for twin in self._twins.copy().values():
            twin.close()
        if self.track is not None:
            self.frames.close()
        elif self.stretches is not None:
            self.factory.owner.close()
        if self._pipe is not None:
            self._pipe.feeder.close()

    def warn_of_truncation(self, frames: int) -> None:
        warn(f"{self.name} is truncated; the {frames} whole frames before the cut can be read")

    def _first_and_main(self) -> tuple[Section, Section]:
        """The section of the first frame, and that of the first keyframe."""
        if self._sections is None:
            assert self._pipe is not None
            self._sections = self._pipe.feeder.first, self._pipe.feeder.first
        return self._sections

    @property
    def first(self) -> Section:
        """All frames are brought to its size. Without an index, ask only when a frame has arrived; likewise below."""
        return (self._sections or self._first_and_main())[0]

    @property
    def decoder(self) -> DecoderInfo:
        return self.factory.choose(self._first_and_main()[1])

    @property
    def orientation(self) -> Orientation:
        matrix = self.first.format.display_matrix or self.packets.display_matrix
        return Orientation.from_matrix(matrix, self.packets.crop)

    @property
    def format(self) -> VideoFormat:
        """The first picture's, as a filter graph is to get it."""
        stored = stored_format(self.header, self.first.format)
        return dataclasses.replace(stored, format="yuva420p") if self.factory.side_alpha else stored

    @property
    def info(self) -> VideoInfo:
        info = video_info(as_decoded(self.header, self.first.format))
        if self.track is None:
            return info
        index = self.track.index
        duration = index.end - float(index.timestamps[0])
        # The header's rate is the more precise, where times are rounded, but may count empty slots or fields.
        stated = info.fps is not None and abs(info.fps * duration - len(index)) <= 4 + len(index) / 1000
        step = np.diff(index.timestamps).mean() if len(index) > 1 else duration
        fps = info.fps if stated else float(1 / step)
        return dataclasses.replace(info, frame_count=len(index), duration=duration, fps=fps)

    @property
    def timeline(self) -> Timeline:
        self.index()
        return self.frames.track.timeline

    @property
    def slack(self) -> float:
        """As a `Timeline`'s, for the frames of either feeder."""
        return self.timeline.slack() if self._pipe is None else self._pipe.slack

    def within(self, block: Block, start: float, stop: float, *, trim: bool = False) -> tuple[int, int, bool]:
        """Where a span begins and ends in a block from either feeder, and whether it is over with this block.

        The span is that of `Timeline.between` or, with `trim`, of `Timeline.trim`.
        """
        after = int(block.numbers[-1]) + 1
        if (pipe := self._pipe) is None:
            slack, last = self.timeline.slack(), after == len(self.index())
        else:
            slack, last = pipe.slack, pipe.feeder.finished and after == pipe.count
        return part_within(
            block.pts, float(block.pts[-1] + block.durations[-1]), slack, start, stop, trim=trim, last=last
        )

    def block(self, data: object, numbers: Ints, states: States) -> Block:
        index = self.index()
        return Block(data, numbers, index.timestamps[numbers], index.durations(numbers), states)

    def blocks(
        self, numbers: Ints, size: int, target: FrameTarget, memory: float = math.inf, loops: int = 1
    ) -> Generator[Block, None, None]:
        """Frames that rise strictly, through the plan, with at most so many bytes of read-ahead.

        The engines are shared among so many `loops` like this one.
        """
        with closing(self.frames.blocks(numbers, size, target, memory, loops)) as blocks:
            for start in range(0, len(numbers), size):
                data, states = next(blocks)
                yield self.block(data, numbers[start : start + size].copy(), states)
                del data  # so that its memory can serve the next block
