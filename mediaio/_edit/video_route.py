"""A video stream that is decoded, perhaps filtered and edited, and encoded again."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Generator, Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from mediaio._audio.audio_run import TRUNCATED
from mediaio._convert import Orientation
from mediaio._decode.decoder_factory import DecoderInfo
from mediaio._decode.frame_targets import Block, FrameTarget, KeptFrames, damage_at
from mediaio._decode.open_video import OpenVideo
from mediaio._decode.pipe_frames import BlockGatherer
from mediaio._demux.picture_format import HDR_TRANSFERS
from mediaio._demux.stream_packets import StreamPackets
from mediaio._edit.frame_editor import MOST_IN_A_CHUNK, Editor
from mediaio._edit.frame_writer import FrameWriter, PictureProperties, Ticks, subdivided
from mediaio._edit.route import Cut, Route
from mediaio._edit.stages import StagePipeline
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._errors import DecodeError, FilterError, warn
from mediaio._filters.graph_pictures import Leveller, PictureGraph
from mediaio._filters.running_graph import VideoFormat, check_simple
from mediaio._index.frame_clock import USUAL_RATE
from mediaio._index.timeline import LONG_WAIT, TOLERANCE
from mediaio._runtime import machine
from mediaio._write.colour_tags import FULL, LIMITED, after_rgb
from mediaio._write.output_file import OutputTrack
from mediaio._write.pixel_formats import layout_of
from mediaio._write.signalling import PROGRESSIVE, Signals, is_interlaced
from mediaio._write.video_plan import check_video
from mediaio_ext.convert.frame import Frame
from mediaio_ext.convert.sink import Sink
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.encoder import colour_of, field_order_of

_DEPTH = 8
# The encoder is what takes the time, so decoding need not run far ahead of it.
_READ_AHEAD_BYTES = 256 << 20
_KEPT_BLOCK = 4
_FILTER_COST = "filter= runs on the CPU, so decoding does too"
# For streams that only their container calls interlaced: their frames have no flag for these filters to clear.
_DEINTERLACERS = re.compile(r"dif\b|deint|nnedi|field")


class EncodedVideo(Route):
    """The route of a re-encoded video stream.

    If it is `independent`, its frames come through the plan. Otherwise they come from one pass.
    """

    def __init__(
        self,
        header: StreamHeader,
        track: OutputTrack,
        cut: Cut,
        request: TranscodeRequest,
        pipeline: StagePipeline,
        *,
        independent: bool,
    ) -> None:
        super().__init__(header, track, cut)
        check_video(request.encoding, track.output)
        self._request, self._caller, self._name = request, pipeline.caller, cut.reader.name
        if request.filter is not None:
            check_simple(request.filter, "video", self._name)
        # While `fn` works on one chunk, the encoder must have all of the one before to get on with.
        depth = (request.editing.chunk_size or MOST_IN_A_CHUNK) if request.editing else _DEPTH
        encoding, options = request.encoding, request.decoding
        if options.threads and request.gpu is None:  # On a GPU, any option would be taken to rule out NVENC.
            encoding = dataclasses.replace(encoding, options={"threads": str(options.threads), **encoding.options})
        self.writer = FrameWriter(track, encoding, request.gpu, pipeline.encoder(depth))
        self.decoder: DecoderInfo | None = None
        if request.filter is not None and request.gpu is not None:
            options = dataclasses.replace(options, software_reason=_FILTER_COST)
        self._video, self.independent = OpenVideo(StreamPackets(cut.reader, header.index), options), independent
        self._pipe = None if independent else self._video.one_pass(eager=True)
        self._gatherer: BlockGatherer | None = None
        self._blocks: Generator[Block, None, None] = self._planned()
        self._editor: Editor | None = None
        self._sink: Sink | None = None
        self._graph: PictureGraph | None = None
        self._leveller: Leveller | None = None
        self._size: tuple[int, int] | None = None
        self._damaged = self._flagged = False
        self._taken = self._last_in = self._last_out = -math.inf

    def _planned(self) -> Generator[Block, None, None]:
        video, cut = self._video, self._cut
        index, (target, size) = video.index(until=cut.stop), self._begin()
        while True:
            line, resumed = video.timeline, self._taken > -math.inf
            span = line.between(line._after(self._taken), cut.stop) if resumed else line.trim(cut.start, cut.stop)
            try:
                yield from video.blocks(np.arange(span.start, span.stop), size, target, _READ_AHEAD_BYTES)
                break
            except DecodeError:
                if video.index() is index:
                    raise
                index = video.index()  # The tables were wrong, and a scan has numbered the frames anew.
        if video.index().truncated and span.stop == len(video.index()):
            cut.problems.add(TRUNCATED)

    def step(self) -> None:
        if (block := next(self._blocks, None)) is None:
            self.done = True
        else:
            self._take(block)

    def feed(self, batch: Packets | None) -> None:
        frames = self._pipe
        assert frames is not None
        frames.feeder.push(batch)
        while not self.done and frames.ready():
            if self._gatherer is None:
                target, size = self._begin()
                self._gatherer = BlockGatherer(target, self._video.device, size if self._editor else 1, self._name)
                self._gatherer.start, self._gatherer.stop, self._gatherer.trim = self._cut.start, self._cut.stop, True
            # A chunk that reaches the stop need not be filled.
            last = frames.write([self._gatherer])
            self._collect(partial=last is not None and last.time >= self._cut.stop)
        if batch is None:
            self._collect(partial=True)
            if frames.feeder.has_packets:
                frames.feeder.check_not_empty()
            if frames.feeder.truncated:
                self._cut.problems.add(TRUNCATED)

    def _collect(self, *, partial: bool) -> None:
        for block in () if self._gatherer is None else self._gatherer.blocks(partial=partial):
            self._take(block)

    def finish(self) -> None:
        if not self.done:
            self.feed(None)
        self._stop_decoding()
        end = self.position - self.start
        if self._graph is not None:
            self._drain(self._graph, self._graph.end(self._ticks.of(end) * self._ticks.tick))
            if abs(self._last_out - self._last_in) > TOLERANCE:  # The filter has its own idea of time.
                end = self._last_out + self._step
        if self._size is not None and self._taken > -math.inf:
            (self._editor or self.writer).end(end)
        self.position = min(self.position, self._cut.stop)

    def _stop_decoding(self) -> None:
        self._video.close()
        self._blocks.close()
        self._gatherer = None

    def close(self) -> None:
        self._stop_decoding()
        self._editor = self._graph = self._sink = None
        self.writer.close()

    def _begin(self) -> tuple[FrameTarget, int]:
        """Once the first picture's format is known: what the pictures are to become, and how many at a time."""
        request, video = self._request, self._video
        picture, stored, self.decoder = video.first.format, video.format, video.decoder
        tags = self._cut.reader.codecs[self.header.index].colour
        range = FULL if picture.full_range else LIMITED if tags.range else 0
        aspect, fps = Fraction(*stored.aspect), stored.frame_rate or USUAL_RATE
        if request.square_pixels and aspect != 1:
            stored, aspect = self._with_square_pixels(stored), Fraction(1)
        sections = video.track.index.sections if video.track else [video.first]
        self._is_hdr = tags.transfer in HDR_TRANSFERS.values() or any(section.format.is_hdr for section in sections)
        self._step = float(1 / fps)
        self._properties = PictureProperties(
            layout=layout_of(stored.format),
            colour=tags._replace(matrix=video.factory.chosen_matrix(picture) or picture.matrix, range=range),
            aspect=1 / aspect if stored.orientation.transpose else aspect,
            fps=fps,
            time_base=stored.time_base,
            signals=Signals.of(self.header),
        )
        self._settle_field_order(self._properties.signals.field_order, stored.orientation)
        tones = request.tone_map and self._is_hdr
        # Tone mapping asks for plain SDR, but gives wrong colours if the base layer is nothing by itself.
        if (dolby := self.header.dolby_vision) and not (tones and dolby.bl_signal_compatibility_id):
            harm = "" if dolby.bl_signal_compatibility_id else ", without which its colours are wrong"
            warn(f"{self.track.output.name} loses the Dolby Vision of {self._name}{harm}; codec='copy' keeps it")
        self._as_arrays = bool(request.editing or request.transforms or tones or self.decoder.hardware)
        self._stored = dataclasses.replace(stored, time_base=subdivided(stored.time_base))
        self._ticks = Ticks(self._stored.time_base)
        if self._as_arrays and request.filter is None:
            editor = self._start_editor(self._properties, (stored.height, stored.width), stored.orientation)
            return editor.conversion, editor.chunk_size
        video.factory.obstacle = video.factory.obstacle or self.decoder.reason  # for later sections too
        return KeptFrames(picture), _KEPT_BLOCK

    def _settle_field_order(self, order: str | None, turn: Orientation) -> None:
        """`order` is that of pictures that have yet to be turned."""
        order = PROGRESSIVE if self._request.decoding.deinterlace else order
        signals = dataclasses.replace(self._properties.signals, field_order=order)
        if turn.transpose or turn.flip_y or turn.crop[0] % 2:
            signals = signals.with_rows_moved(self._name)
        self._properties = dataclasses.replace(self._properties, signals=signals)

    def _with_square_pixels(self, stored: VideoFormat) -> VideoFormat:
        turn, size = stored.orientation.with_square_pixels(stored.aspect), (stored.height, stored.width)
        if turn.displayed(*size)[1] % 2 and self.writer.needs_even_size():
            width = stored.orientation.displayed(*size)[1]
            turn = turn._replace(stretch=max(round(width * turn.stretch / 2), 1) * 2 / width)
        return dataclasses.replace(stored, orientation=turn)

    def _start_editor(self, properties: PictureProperties, size: tuple[int, int], orientation: Orientation) -> Editor:
        self._editor = Editor(
            self._request, properties, size, orientation, self.writer, self._caller, self._name, is_hdr=self._is_hdr
        )
        self._size = size
        return self._editor

    def _take(self, block: Block) -> None:
        cut = self._cut
        low, high, over = self._video.within(block, cut.start, cut.stop, trim=True)
        self.done |= over
        block = block if high - low == len(block.pts) else block.part(low, high)
        if not self._damaged and block.states.any():
            self._damaged = True
            cut.problems.add(damage_at(block))
        for part in block.decoded():
            is_first, self._taken = self._taken == -math.inf, float(part.pts[-1])
            # A still picture's time on screen is cut too.
            self.position = cut.frame_end(self._taken + float(part.durations[-1]), self._taken + self._step)
            if is_first:
                part = self._from_start(part)
            if self._editor is not None and self._request.filter is None:
                self._editor.take(part, self.start)
            else:
                for frame, time in zip(part.data, part.pts.tolist(), strict=True):
                    self._pass_on(frame, time - self.start)

    def _from_start(self, first: Block) -> Block:
        """Settles the destination's 0. A picture that is already on screen at the start is shown from then."""
        cut, early = self._cut, self._cut.start - float(first.pts[0])
        if early > 0 and first.durations[0] > LONG_WAIT:
            first = first._replace(pts=first.pts.copy(), durations=first.durations.copy())
            first.pts[0], first.durations[0] = cut.start, first.durations[0] - early
        # One that is early only by rounding keeps its distance from the next.
        self.start = float(first.pts[0]) if cut.alone else min(cut.start, float(first.pts[0]))
        self._number = int(first.numbers[0])
        return first

    def _pass_on(self, frame: Frame, seconds: float) -> None:
        if self._leveller is None and self._graph is None:
            self._start_graph(frame)
        rounded = self._ticks.of(seconds) * self._ticks.tick
        if self._leveller is not None:
            self._deliver(self._leveller.level(frame, rounded), seconds, None)
        elif self._graph is not None and not self._graph.finished:
            self._last_in = rounded
            self._drain(self._graph, self._graph.push(frame, rounded))
            self.done |= self._graph.finished

    def _start_graph(self, first: Frame) -> None:
        """Or a leveller, which is all that pictures need that go to the encoder as they are."""
        request = self._request
        given = dataclasses.replace(self._stored, format=first.format, colour=first.colour)
        self._properties = dataclasses.replace(self._properties, layout=layout_of(first.format))
        self._flagged = is_interlaced(order := field_order_of(first))
        if self._flagged and self._properties.signals.field_order != PROGRESSIVE:
            self._settle_field_order(order, given.orientation)
        if request.filter is None and given.orientation == Orientation():
            self._leveller = Leveller(given, self._name, colours=True)
        else:
            threads = request.decoding.threads or machine.cores()
            self._graph = PictureGraph(request.filter or "null", given, self._name, threads, colours=True)

    def _drain(self, graph: PictureGraph, filtered: Iterator[tuple[Frame, float | None]]) -> None:
        for frame, seconds in filtered:
            self._last_out = max(self._last_out + self._step, 0) if seconds is None else seconds
            self._deliver(frame, self._last_out, graph.output)

    def _deliver(self, frame: Frame, seconds: float, filtered: VideoFormat | None) -> None:
        size = frame.height, frame.width
        if self._size is None:
            properties = self._properties_of(frame, filtered)
            self._size, self._step = size, float(1 / properties.fps)
            if self._as_arrays:
                self._start_editor(properties, size, Orientation())
            else:
                self.writer.open_for_frames(properties, frame)
        if size != self._size:
            raise FilterError(f"{self._name}: the filter must give frames of one size; end it with a scale")
        if (editor := self._editor) is None:
            self.writer.add(frame, seconds)
            return
        sink = self._sink = self._sink or editor.conversion.sink(*size, self._request.device.context)
        editor.add(partial(frame.convert, sink), seconds, self.start, self._number)

    def _properties_of(self, frame: Frame, filtered: VideoFormat | None) -> PictureProperties:
        properties, layout, tags = self._properties, layout_of(frame.format), colour_of(frame)
        # Decoded frames are given a range even where the source has none.
        tags = tags._replace(range=0) if tags.range == LIMITED and not properties.colour.range else tags
        if layout.family == "rgb" and properties.layout.family == "yuv":
            # A filter that works in RGB has not asked for the file to be so. But it may have mapped tones.
            properties = dataclasses.replace(properties, colour=after_rgb(properties.colour, tags))
        else:
            properties = dataclasses.replace(properties, layout=layout, colour=tags)
        if filtered is None:
            return properties
        if self._request.filter is not None:
            properties = dataclasses.replace(properties, signals=self._filtered_signals(frame, properties))
            self._check_filtered_depth(layout.depth)
        aspect = Fraction(*filtered.aspect) if min(filtered.aspect) > 0 else Fraction(1)
        return dataclasses.replace(
            properties, aspect=aspect, fps=filtered.frame_rate or properties.fps, time_base=filtered.time_base
        )

    def _filtered_signals(self, frame: Frame, filtered: PictureProperties) -> Signals:
        """A filter may have woven or deinterlaced the frames, or mapped their tones."""
        signals, order = filtered.signals, field_order_of(frame)
        if is_interlaced(order) and not (self._flagged and signals.field_order == PROGRESSIVE):
            signals = dataclasses.replace(signals, field_order=order)
        elif signals.field_order is not None and (self._flagged or _DEINTERLACERS.search(self._request.filter or "")):
            signals = dataclasses.replace(signals, field_order=PROGRESSIVE)
        return signals if filtered.colour.transfer == self._properties.colour.transfer else signals.without_light()

    def _check_filtered_depth(self, depth: int) -> None:
        """FFmpeg converts by itself for a filter that takes only 8 bits."""
        request, before = self._request, self._properties.layout.depth
        asked = request.encoding.pixel_format or request.tone_map or "format" in (request.filter or "")
        if depth < before and not asked:
            warn(
                f"{self.track.output.name}: the filter keeps only {depth} of the {before} bits of {self._name}. "
                "Name a pixel_format to accept the loss"
            )
