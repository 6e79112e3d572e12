"""A video stream that is put together from stretches: copied ones, and ones that are encoded side by side."""

from __future__ import annotations

import dataclasses
import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

from mediaio._audio.audio_run import TRUNCATED
from mediaio._decode.frame_targets import damage_at
from mediaio._decode.open_video import OpenVideo
from mediaio._demux.packet_inspector import Section
from mediaio._edit.frame_writer import FrameWriter
from mediaio._edit.pieces import Piece
from mediaio._edit.route import Cut, Route
from mediaio._edit.splicer import Splicer
from mediaio._edit.stages import TICK, InlineStage, Stage, StagePipeline
from mediaio._edit.video_copy import count_within
from mediaio._edit.video_feed import read_ahead_bytes
from mediaio._edit.video_route import EncodedVideo
from mediaio._edit.video_stretches import VideoStretch, display_times
from mediaio._errors import DecodeError, warn
from mediaio._index.frame_clock import USUAL_RATE
from mediaio._index.timeline import LONG_WAIT
from mediaio._io.ffmpeg_errors import translated
from mediaio._sets import is_among
from mediaio._write.output_file import OutputTrack
from mediaio._write.signalling import lost_in_copy
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet

# How many bytes of a stretch may wait for their turn, before its encoder does.
_MOST_WAITING = 64 << 20


class _StretchTrack(OutputTrack):
    """Holds an encoder's packets until the stretches before have been written."""

    def __init__(self, track: OutputTrack, pipeline: StagePipeline) -> None:
        super().__init__(track.output, "video")
        self.waiting: deque[Packet] = deque()
        self.writer: FrameWriter | None = None
        self.given = self.taken = 0
        self.is_due, self.ended = threading.Event(), threading.Event()
        self._pipeline = pipeline

    def ready(self) -> None:
        pass

    def write(self, *packets: Packet) -> None:
        while self.given - self.taken > _MOST_WAITING:
            self._pipeline.check()
            self.is_due.wait(TICK)
            self.is_due.clear()
        self.packets, self.given = self.packets + len(packets), self.given + sum(packet.size for packet in packets)
        self.waiting.extend(packets)

    def take(self) -> list[Packet]:
        packets = [self.waiting.popleft() for _ in range(len(self.waiting))]
        self.taken += sum(packet.size for packet in packets)
        self.is_due.set()
        return packets


class SplicedVideo(Route):
    """The route of a piece that has `stretches`. Each that is encoded has a thread, a decode and an encoder."""

    independent = True

    def __init__(self, header: StreamHeader, cut: Cut, piece: Piece, splicer: Splicer, pipeline: StagePipeline) -> None:
        super().__init__(header, splicer.track, cut)
        self._piece, self._splicer, self._pipeline = piece, splicer, pipeline
        self._source = piece.input.track(header.index)
        self._index, self._stretches = self._source.index, piece.stretches
        self._copies = piece.video is not None and piece.video.how == "splice"
        self._place_frames()
        self._video: OpenVideo | None = None
        self._due = deque(stretch for stretch in self._stretches if stretch.packets is None)
        self._running: deque[tuple[_StretchTrack, Stage]] = deque()
        self._written, self._damaged = 0, False
        if self._copies and not self.track.is_ready:
            splicer.describe(header, cut.reader.codecs[header.index], self._section(self._stretches[0].frames.start))
        self._steps = self._write()

    def _place_frames(self) -> None:
        """As `EncodedVideo` does."""
        cut, index, frames = (
            self.cut,
            self._index,
            range(self._stretches[0].frames.start, self._stretches[-1].frames.stop),
        )
        times = np.append(index.timestamps, index.end)[frames.start : frames.stop + 1]
        times[-1] = cut.frame_end(times[-1], times[-2] + float(1 / (self.header.frame_rate or USUAL_RATE)))
        times[0] = max(times[0], cut.start) if times[1] - times[0] > LONG_WAIT else times[0]
        self.start = float(times[0]) if cut.alone else min(cut.start, float(times[0]))
        tick = float(self._splicer.splicing.time_base)
        ticks = round((times[0] - self.start + cut.offset) / tick) + np.rint((times - times[0]) / tick).astype(np.int64)
        ticks[-1] = max(ticks[-1], ticks[-2] + 1)
        self._first, self._times, self._ticks = frames.start, times, ticks

    def _section(self, frame: int) -> Section:
        return self._index.sections[int(self._index.section_of(int(self._index.layout.packet_of[frame])))]

    @property
    def has_output(self) -> bool:
        return self._written > 0

    def step(self) -> None:
        if next(self._steps, True) is not None:
            self.done = True
        # Stretches that wait count too, so that the sound does not all have to be encoded after them.
        waiting = list(self._running)[1:] if self.track.output.leeway == math.inf else ()
        done = self._written + sum(track.packets for track, _ in waiting)
        self.position = min(float(self._times[min(done, len(self._times) - 1)]), self.cut.stop)

    def _write(self) -> Iterator[None]:
        for stretch in self._stretches:
            while self._due and len(self._running) < self._splicer.splicing.encoders:
                self._start(self._due.popleft())
            yield from self._take_encoded() if stretch.packets is None else self._copy(stretch)
            self._written = stretch.frames.stop - self._first
        if self._index.truncated and self._stretches[-1].frames.stop == len(self._index):
            self.cut.problems.add(TRUNCATED)

    def _copy(self, stretch: VideoStretch) -> Iterator[None]:
        index, layout, ticks = self._index, self._index.layout, self._ticks[stretch.frames.start - self._first :]
        numbers, shown = display_times(index, stretch, ticks)
        frames = layout.frame_of[numbers]
        lengths = np.where(frames >= 0, np.diff(ticks)[np.maximum(frames - stretch.frames.start, 0)], 1)
        times, sections, done = np.stack([shown, lengths]), index.section_of(numbers), 0
        while done < len(numbers):
            at, stop = int(numbers[done]), int(numbers[sections.searchsorted(sections[done], "right") - 1]) + 1
            count = count_within(shown[done:], self.track.output.leeway / float(self._splicer.splicing.time_base))
            stop = min(stop, int(numbers[done + count - 1]) + 1)
            batch = self._source.stream.fetch(index.packets, layout.entry_packets, at, stop)
            part = slice(done, int(numbers.searchsorted(at + len(batch))))
            keys, positions = is_among(np.arange(at, at + len(batch)), layout.entry_packets), numbers[part] - at
            batch.flag(keys.astype(np.uint8), np.zeros(len(batch), np.uint8))
            if not self.track.packets and not done:
                output, codec = self.track.output, self.cut.reader.codecs[self.header.index]
                for loss in lost_in_copy(self.header, codec, batch.slice(0, 1), output.container):
                    warn(f"{output.name}, as a copy of {self.cut.reader.name}, loses {loss}")
            section = index.sections[sections[done]]
            listed = enumerate(numbers[part].tolist() if stretch.patches else ())
            patches = {place: stretch.patches[number] for place, number in listed if number in stretch.patches}
            self._splicer.copy(batch, positions, times[:, part], keys[positions], section, patches, joins=not done)
            self._written, done = self._written + int((frames[part] >= 0).sum()), part.stop
            yield

    def _start(self, stretch: VideoStretch) -> None:
        piece, first = self._piece, stretch.frames.start - self._first
        if self._video is None:
            self._video = piece.input.video(self.header.index, piece.request)
            self._video.index(self._index)
            self.decoder = self._video.decoder
        track, stage = _StretchTrack(self.track, self._pipeline), self._pipeline.encoder(2)
        if not self._copies and not first:
            track.stream = self.track.stream
        offset = float(self._ticks[first] * self._splicer.splicing.time_base)
        cut = dataclasses.replace(self.cut, start=float(self._times[first]), offset=offset, alone=False)
        section, inline = self._section(stretch.frames.start) if self._copies else None, InlineStage(self._pipeline)
        track.writer = FrameWriter(track, piece.request, inline)
        route = EncodedVideo(self.header, cut, piece.request, track.writer, inline, section)
        self._running.append((track, stage))
        stage.put(partial(self._encode, stretch, route, track, self._video))

    def _encode(self, stretch: VideoStretch, route: EncodedVideo, track: _StretchTrack, video: OpenVideo) -> None:
        """On a thread of its own."""
        splicing = self._splicer.splicing
        memory = 0 if splicing.one_decoder else read_ahead_bytes(route.request) / splicing.encoders
        with translated(video.name, DecodeError), closing(route):
            (target, size), numbers = route.begin(video), np.arange(stretch.frames.start, stretch.frames.stop)
            with closing(video.blocks(numbers, size, target, memory, splicing.encoders)) as blocks:
                for block in blocks:
                    if block.states.any() and not self._damaged:
                        self._damaged = True
                        self.cut.problems.add(damage_at(block))
                    route.take(block)
            route.finish()
            route.writer.finish()
        track.ended.set()

    def _take_encoded(self) -> Iterator[None]:
        """In batches: to wake for each packet would have this thread contend for the GIL with all the encoders'."""
        (track, stage), splicer = self._running[0], self._splicer
        writer, ended = track.writer, False
        assert writer is not None
        while not ended:
            ended = track.ended.wait(TICK)
            if packets := track.take():
                splicer.info = writer.info
                if not self.track.is_ready:
                    self.track.ready()
                splicer.add_encoded(packets, track.stream.time_base, writer.extradata)
                self._written += len(packets)
            if not ended:
                yield
        self._pipeline.finish([stage])
        self._running.popleft()
        track.writer = None

    def close(self) -> None:
        self._steps = iter(())  # It refers to this object.
        for track, _ in self._running:
            track.writer = None
        if self._video is not None:
            self._video.close()
