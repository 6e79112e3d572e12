"""A video stream that is decoded, perhaps filtered and edited, and encoded again."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from mediaio._convert import Orientation
from mediaio._decode.frame_targets import Block, FrameTarget, KeptFrames
from mediaio._decode.open_video import OpenVideo
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import HDR_TRANSFERS
from mediaio._edit.frame_editor import Editor
from mediaio._edit.frame_writer import FrameWriter, PictureProperties, Ticks, subdivided
from mediaio._edit.route import Cut, Route
from mediaio._edit.stages import Stage
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._errors import FilterError, warn
from mediaio._filters.graph_pictures import Leveller, PictureGraph, stored_format
from mediaio._filters.running_graph import VideoFormat, check_simple
from mediaio._index.frame_clock import USUAL_RATE
from mediaio._index.timeline import LONG_WAIT, TOLERANCE, Timeline
from mediaio._runtime import machine
from mediaio._sets import distinct
from mediaio._types import Floats, Ints
from mediaio._write.colour_tags import FULL, LIMITED, after_rgb
from mediaio._write.pixel_formats import layout_of
from mediaio._write.signalling import PROGRESSIVE, Signals, is_interlaced, lost_in_encode
from mediaio_ext.convert.frame import Frame
from mediaio_ext.convert.sink import Sink
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.encoder import colour_of, field_order_of

_KEPT_BLOCK = 4
# For streams that only their container calls interlaced: their frames have no flag for these filters to clear.
_DEINTERLACERS = re.compile(r"dif\b|deint|nnedi|field")


def wanted_frames(line: Timeline, request: TranscodeRequest, start: float, stop: float, offset: float) -> Ints:
    """The frames of a span that is to begin at the destination's time `offset`, less those that `fps` would drop."""
    span = line.trim(start, stop)
    if request.fps is None or request.filter is not None or len(span) < 3:
        return np.arange(span.start, span.stop)
    # The first and the last say where the piece begins and ends.
    window = line.window(span)
    shown = window.at(_grid(request.fps, start - offset, start, window.end)[1])
    return span.start + distinct([0, *shown.tolist(), len(span) - 1])


def _grid(fps: Fraction, zero: float, start: float, stop: float) -> tuple[Ints, Floats]:
    """The numbers and the source's times of the ticks from about `start` to `stop`, where tick 0 is at `zero`."""
    ticks = np.arange(max(round((start - zero) * fps), 0), math.ceil((stop - zero) * fps) + 1)
    return ticks, zero + ticks / float(fps)


class EncodedVideo(Route):
    """The route of a re-encoded video stream. A `VideoFeed` gives it frames."""

    is_decoded = True

    def __init__(
        self,
        header: StreamHeader,
        cut: Cut,
        request: TranscodeRequest,
        writer: FrameWriter,
        caller: Stage,
        section: Section | None = None,
    ) -> None:
        """With a `section`, pictures stay as they are stored in that, so that they can stand among its own."""
        self._section = section
        super().__init__(header, writer.track, cut)
        self.request, self.writer, self._caller, self._name = request, writer, caller, cut.reader.name
        if request.filter is not None:
            check_simple(request.filter, "video", self._name)
        self.kind: int | None = None
        """Which of its feed's targets it takes."""
        self.gets_arrays = False
        self._target: tuple[FrameTarget, int] | None = None
        self._editor: Editor | None = None
        self._sink: Sink | None = None
        self._graph: PictureGraph | None = None
        self._leveller: Leveller | None = None
        self._size: tuple[int, int] | None = None
        self._flagged, self._is_new = False, True
        self._taken = self._last_in = self._last_out = -math.inf
        self._slack, self._tick = 0.0, round(cut.offset * (request.fps or 0))

    @property
    def has_output(self) -> bool:
        return self._size is not None and self._taken > -math.inf

    @property
    def _zero(self) -> float:
        """The source's time at the destination's 0."""
        return self.start - self.cut.offset

    def finish(self) -> None:
        end = self.position - self._zero
        if self._graph is not None:
            self._drain(self._graph, self._graph.end(self._ticks.of(end) * self._ticks.tick))
            if abs(self._last_out - self._last_in) > TOLERANCE:  # The filter has its own idea of time.
                is_long = end - self._last_in > LONG_WAIT
                end = max(self._last_out + self._step, (is_long and self._graph.pace.after(end)) or -math.inf)
        elif self.request.fps is not None and self._taken > -math.inf:
            end = math.ceil((end - 1.5 * self._slack - TOLERANCE) * self.request.fps) / float(self.request.fps)
        if self.has_output:
            (self._editor or self.writer).end(end)
        self.position = min(self.position, self.cut.stop)

    def close(self) -> None:
        self._editor = self._graph = self._sink = self._target = None

    def begin(self, video: OpenVideo, like: EncodedVideo | None = None) -> tuple[FrameTarget, int]:
        """Once the first picture's format is known: what the pictures are to become, and how many at a time.

        It may share those of an earlier route. They are then `like` that one's, even if NVDEC has failed since.
        """
        self._target = self._target or self._prepare(video, like)
        return self._target

    def _prepare(self, video: OpenVideo, like: EncodedVideo | None) -> tuple[FrameTarget, int]:
        request = self.request
        picture, stored, self.decoder = video.first.format, video.format, video.decoder
        if self._section is not None:
            picture = self._section.format
            stored = dataclasses.replace(stored_format(self.header, picture), orientation=Orientation())
        tags = self.cut.reader.codecs[self.header.index].colour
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
        for loss in lost_in_encode(self.header, maps_tones=bool(tones)):
            warn(f"{self.track.output.name}, as an encode of {self._name}, loses its {loss}; codec='copy' keeps it")
        first = (like and like.decoder) or self.decoder
        self._as_arrays = bool(request.editing or request.transforms or tones or first.name == "nvdec")
        if request.filter is None:
            self._as_arrays |= self.writer.needs_arrays(stored.orientation.displayed(stored.height, stored.width))
        self._stored = dataclasses.replace(stored, time_base=subdivided(stored.time_base))
        self._ticks = Ticks(self._stored.time_base)
        self.gets_arrays = self._as_arrays and request.filter is None
        if self.gets_arrays:
            editor = self._start_editor(self._properties, (stored.height, stored.width), stored.orientation)
            return editor.conversion, editor.chunk_size
        video.factory.rule_out_nvdec(self.decoder.reason)  # for later sections too
        return KeptFrames(picture), _KEPT_BLOCK

    def _settle_field_order(self, order: str | None, turn: Orientation) -> None:
        """`order` is that of pictures that have yet to be turned."""
        order = PROGRESSIVE if self.request.decoding.deinterlace else order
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
            self.request, properties, size, orientation, self.writer, self._caller, self._name, is_hdr=self._is_hdr
        )
        self._size = size
        return self._editor

    def part_of(self, video: OpenVideo, block: Block) -> Block | None:
        """What it wants of a block, if anything."""
        low, high, over = video.within(block, self.cut.start, self.cut.stop, trim=True)
        self.done |= over
        self._slack = video.slack if self.request.fps else 0.0
        return block if high - low == len(block.pts) else block.part(low, high) if high > low else None

    def take(self, block: Block) -> None:
        for part in block.decoded():
            is_first, self._taken = self._taken == -math.inf, float(part.pts[-1])
            # A still picture's time on screen is cut too.
            self.position = self.cut.frame_end(self._taken + float(part.durations[-1]), self._taken + self._step)
            part = self._from_start(part) if is_first else part
            times = part.pts - self._zero
            if self.request.fps is not None and self.request.filter is None:
                part, times = self._on_grid(part, self.request.fps)
            if not self.gets_arrays:
                for frame, time in zip(part.data, times.tolist(), strict=True):
                    self._pass_on(frame, time)
            elif self._editor is not None and len(times):
                self._editor.take(part, times)

    def _on_grid(self, block: Block, fps: Fraction) -> tuple[Block, Floats]:
        """The frames that are on screen at a tick, and the time of each one's first. The writer repeats them."""
        end, zero = float(block.pts[-1] + block.durations[-1]), self.cut.start - self.cut.offset
        ticks, times = _grid(fps, zero, zero + self._tick / fps, min(end, self.position))
        line = Timeline(np.append(block.pts, end), end, lambda: ticks[:0], lambda: self._slack)
        shown = line.at(times)
        inside = (shown < len(block.pts)) & (times < self.position - TOLERANCE)
        inside[:1] |= self._is_new
        self._tick, self._is_new = self._tick + int(inside.sum()), False
        kept, firsts = np.unique(np.minimum(shown[inside], len(block.pts) - 1), return_index=True)
        if len(kept) < len(block.pts):
            data = block.data[kept] if self.gets_arrays else [block.data[place] for place in kept]
            block = Block(data, *(values[kept] for values in block[1:]))
        return block, ticks[firsts] / float(fps)

    def _from_start(self, first: Block) -> Block:
        """Settles the destination's 0. A picture that is already on screen at the start is shown from then."""
        cut, early = self.cut, self.cut.start - float(first.pts[0])
        if early > 0 and first.durations[0] > LONG_WAIT:
            first = first._replace(pts=first.pts.copy(), durations=first.durations.copy())
            first.pts[0], first.durations[0] = cut.start, first.durations[0] - early
        # One that is early only by rounding keeps its distance from the next.
        self.start = float(first.pts[0]) if cut.alone and not self.request.fps else min(cut.start, float(first.pts[0]))
        self._number, self.writer.origin = int(first.numbers[0]), self._zero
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
        request = self.request
        given = dataclasses.replace(self._stored, format=first.format, colour=first.colour)
        self._properties = dataclasses.replace(self._properties, layout=layout_of(first.format))
        self._flagged = is_interlaced(order := field_order_of(first))
        if self._flagged and self._properties.signals.field_order != PROGRESSIVE:
            self._settle_field_order(order, given.orientation)
        if request.filter is None and given.orientation == Orientation():
            self._leveller = Leveller(given, self._name, colours=True)
        else:
            threads = request.decoding.threads or machine.cores()
            text = request.retouching.before(request.filter, self._zero) if request.filter else "null"
            self._graph = PictureGraph(text, given, self._name, threads, colours=True)

    def _drain(self, graph: PictureGraph, filtered: Iterator[tuple[Frame, float | None]]) -> None:
        for frame, seconds in filtered:
            self._last_out = max(self._last_out + self._step, 0) if seconds is None else seconds
            self._deliver(frame, self._last_out, graph.output)

    def _deliver(self, frame: Frame, seconds: float, filtered: VideoFormat | None) -> None:
        size = frame.height, frame.width
        if self._size is None:
            properties = self._properties_of(frame, filtered)
            self._size, self._step = size, float(1 / properties.fps)
            if self._as_arrays or self.writer.needs_arrays(size):
                self._start_editor(properties, size, Orientation())
            else:
                self.writer.open_for_frames(properties, frame)
        if size != self._size:
            raise FilterError(f"{self._name}: the filter must give frames of one size; end it with a scale")
        if (editor := self._editor) is None:
            self.writer.add(frame, seconds)
            return
        sink = self._sink = self._sink or editor.conversion.sink(*size, self.request.device.context)
        editor.add(partial(frame.convert, sink), seconds, self._zero, self._number)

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
        if self.request.filter is not None:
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
        elif signals.field_order is not None and (self._flagged or _DEINTERLACERS.search(self.request.filter or "")):
            signals = dataclasses.replace(signals, field_order=PROGRESSIVE)
        return signals if filtered.colour.transfer == self._properties.colour.transfer else signals.without_light()

    def _check_filtered_depth(self, depth: int) -> None:
        """FFmpeg converts by itself for a filter that takes only 8 bits."""
        request, before = self.request, self._properties.layout.depth
        asked = request.encoding.pixel_format or request.tone_map or "format" in (request.filter or "")
        if depth < before and not asked:
            warn(
                f"{self.track.output.name}: the filter keeps only {depth} of the {before} bits of {self._name}. "
                "Name a pixel_format to accept the loss"
            )
