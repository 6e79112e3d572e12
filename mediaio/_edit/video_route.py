"""A video stream that is decoded, perhaps filtered and edited, and encoded again."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from fractions import Fraction
from functools import partial

import numpy as np

from mediaio._arrays.device import HOST
from mediaio._convert import Orientation
from mediaio._decode.decoder_choice import DecoderInfo, alpha_decoder
from mediaio._decode.pipe_feeder import SequentialFrames
from mediaio._edit.copy_routes import USUAL_RATE
from mediaio._edit.frame_editor import MOST_IN_A_CHUNK, Editor
from mediaio._edit.frame_writer import FrameWriter, PictureProperties, Ticks, subdivided
from mediaio._edit.route import Cut, Route, exhaust
from mediaio._edit.stages import StagePipeline
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._edit.trimmed_source import TrimmedSource
from mediaio._errors import FilterError
from mediaio._filters.graph_pictures import Leveller, stored_format
from mediaio._filters.running_graph import Graph, VideoFormat, check_simple
from mediaio._index.timeline import TOLERANCE
from mediaio._runtime import machine
from mediaio._torchaudio.video_decoding import DecoderSettings, VideoDecoding
from mediaio._torchaudio.video_output import Catcher
from mediaio._write.colour_tags import FULL, LIMITED, after_rgb
from mediaio._write.output_file import OutputTrack
from mediaio._write.pixel_formats import layout_of
from mediaio._write.video_plan import check_video
from mediaio_ext.convert.frame import Frame
from mediaio_ext.convert.sink import Sink
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.encoder import colour_of

_DEPTH = 8


class EncodedVideo(Route):
    def __init__(
        self,
        source: TrimmedSource,
        header: StreamHeader,
        track: OutputTrack,
        cut: Cut,
        request: TranscodeRequest,
        pipeline: StagePipeline,
    ) -> None:
        super().__init__(source, header, track, cut)
        check_video(request.encoding, track.output)
        if request.filter is not None:
            check_simple(request.filter, "video", source.name)
        self._request, self._caller = request, pipeline.caller
        # While `fn` works on one chunk, the encoder must have all of the one before to get on with.
        depth = (request.editing.chunk_size or MOST_IN_A_CHUNK) if request.editing else _DEPTH
        encoding = request.encoding
        if request.threads and request.gpu is None:  # On a GPU, any option would be taken to rule out NVENC.
            encoding = dataclasses.replace(encoding, options={"threads": str(request.threads), **encoding.options})
        self.writer = FrameWriter(track, encoding, request.gpu, pipeline.encoder(depth))
        self.decoder: DecoderInfo | None = None
        decoder, decoders = request.decoder, source.codecs[header.index].decoders()
        self._alpha_decoder = alpha_decoder(header.codec, header.metadata)
        if decoder == "auto" and self._alpha_decoder in decoders:
            decoder = self._alpha_decoder or decoder
        device = request.device if request.filter is None else HOST
        settings = DecoderSettings(decoder, device, request.device, request.threads, {}, None, None)
        self._decoding = VideoDecoding(source, header, settings)
        self._decoding.eager = True
        self._decoding.restart(cut.landing)
        self._decoding.outputs.append(_Pictures(self))
        self._frames: SequentialFrames | None = None
        self._catcher = Catcher()
        self._editor: Editor | None = None
        self._sink: Sink | None = None
        self._graph: Graph | None = None
        self._leveller: Leveller | None = None
        self._size: tuple[int, int] | None = None
        self._number = self._first_number()
        self._taken = self._last_in = self._last_out = -math.inf

    def _first_number(self) -> int | None:
        """For `fn`, after a seek. Otherwise the frames before the cut are counted as they go by."""
        source, entry = self._source, self._cut.landing.entries.get(self.header.index)
        self._passed = 0
        if entry is None or self._request.editing is None:
            return None
        index = source.index_of(self.header.index, entry)
        return int(np.searchsorted(index.timestamps, self._cut.start - TOLERANCE))

    @property
    def truncated(self) -> bool:
        return self._frames is not None and self._frames.truncated

    def feed(self, batch: Packets) -> None:
        exhaust(self._decoding.feed(batch))

    def finish(self) -> None:
        if not self.done:
            exhaust(self._decoding.finish())
        self._decoding.close()
        end = self.position - self.start
        if self._graph is not None:
            self._graph.end(self._ticks.of(end))
            self._drain(self._graph)
            if abs(self._last_out - self._last_in) > TOLERANCE:  # The filter has its own idea of time.
                end = self._last_out + self._step
        if self._size is not None:
            (self._editor or self.writer).end(end)
        self.position = min(self.position, self._cut.stop)

    def close(self) -> None:
        self._decoding.close()
        self._decoding.outputs.clear()
        self._editor = self._graph = self._sink = None
        self.writer.close()

    def take(self, frames: SequentialFrames, time: float, length: float) -> None:
        """The frame that has arrived."""
        cut = self._cut
        if self.done or time < cut.start - TOLERANCE:
            self._passed += 1
        elif time >= cut.stop - TOLERANCE:
            self.done = True
            if self.decoder is not None:  # A still picture's time on screen is cut too.
                self.position = min(time, max(cut.stop, self._taken + self._step))
        else:
            if self.decoder is None:
                self.start = time if cut.alone else cut.start
                self._begin(frames)
            self._taken, self.position = time, time + length
            self._pass_on(frames, time - self.start)

    def _begin(self, frames: SequentialFrames) -> None:
        request, picture = self._request, frames.section.format
        self._frames, self.decoder = frames, frames.decoder
        stored = stored_format(self.header, picture)
        if self.decoder.name == self._alpha_decoder:
            stored = dataclasses.replace(stored, format="yuva420p")
        if request.filter is not None and request.device.context is not None:
            self.decoder = dataclasses.replace(self.decoder, reason="filter= runs on the CPU, so decoding does too")
        tags = self._source.codecs[self.header.index].colour
        range = FULL if picture.full_range else LIMITED if tags.range else 0
        aspect, fps = Fraction(*stored.aspect), stored.frame_rate or USUAL_RATE
        self._step = float(1 / fps)
        self._look = PictureProperties(
            layout=layout_of(stored.format),
            colour=tags._replace(matrix=picture.matrix, range=range),
            aspect=1 / aspect if stored.orientation.transpose else aspect,
            fps=fps,
            time_base=stored.time_base,
        )
        self._as_arrays = bool(request.editing or request.transforms or frames.hardware)
        self._stored = dataclasses.replace(stored, time_base=subdivided(stored.time_base))
        self._ticks = Ticks(self._stored.time_base)
        if self._as_arrays and request.filter is None:
            self._start_editor(self._look, (stored.height, stored.width), stored.orientation)

    def _start_editor(self, look: PictureProperties, size: tuple[int, int], orientation: Orientation) -> None:
        editor = Editor(self._request, look, size, orientation, self.writer, self._caller, self._source.name)
        editor.zero, editor.number = self.start, self._passed if self._number is None else self._number
        self._editor, self._size = editor, size

    def _pass_on(self, frames: SequentialFrames, seconds: float) -> None:
        request = self._request
        if (editor := self._editor) is not None and request.filter is None:

            def write(address: int) -> bool:
                frames.write(editor.conversion, address, request.device.context)
                return frames.is_damaged()

            editor.add(seconds, write)
            return
        frames.write(self._catcher, 0, None)
        frame = self._catcher.frames.pop()
        if self._leveller is None:
            self._leveller = self._start_graph(frame)
        tick = self._ticks.of(seconds)
        frame = self._leveller.level(frame, tick * self._ticks.tick)
        if self._graph is None:
            self._deliver(frame, seconds, None)
        else:
            self._last_in = tick * self._ticks.tick
            self._graph.push(frame)
            self._drain(self._graph)
            self.done |= self._graph.finished

    def _start_graph(self, first: Frame) -> Leveller:
        request = self._request
        given = dataclasses.replace(self._stored, format=first.format, colour=first.colour)
        self._look = dataclasses.replace(self._look, layout=layout_of(first.format))
        if request.filter is not None or given.orientation != Orientation():
            threads = request.threads or machine.cores()
            self._graph = Graph(request.filter or "null", [given], [()], self._source.name, threads)
        return Leveller(given, self._source.name)

    def _drain(self, graph: Graph) -> None:
        output = graph.outputs[0]
        assert isinstance(output, VideoFormat)
        for frame in graph.ready():
            timed = frame.pts is not None
            self._last_out = (
                float((frame.pts or 0) * output.time_base) if timed else max(self._last_out + self._step, 0)
            )
            self._deliver(frame, self._last_out, output)

    def _deliver(self, frame: Frame, seconds: float, filtered: VideoFormat | None) -> None:
        size = frame.height, frame.width
        if self._size is None:
            look = self._look_of(frame, filtered)
            self._size, self._step = size, float(1 / look.fps)
            if self._as_arrays:
                self._start_editor(look, size, Orientation())
            else:
                self.writer.open_for_frames(look, frame)
        if size != self._size:
            raise FilterError(f"{self._source.name}: the filter must give frames of one size; end it with a scale")
        if (editor := self._editor) is None:
            self.writer.add(frame, seconds)
            return
        sink = self._sink = self._sink or editor.conversion.sink(*size, self._request.device.context)
        editor.add(seconds, partial(frame.convert, sink))

    def _look_of(self, frame: Frame, filtered: VideoFormat | None) -> PictureProperties:
        look, layout, tags = self._look, layout_of(frame.format), colour_of(frame)
        # Decoded frames are given a range even where the source has none.
        tags = tags._replace(range=0) if tags.range == LIMITED and not look.colour.range else tags
        if layout.family == "rgb" and look.layout.family == "yuv":
            # A filter that works in RGB has not asked for the file to be so. But it may have mapped tones.
            look = dataclasses.replace(look, colour=after_rgb(look.colour, tags))
        else:
            look = dataclasses.replace(look, layout=layout, colour=tags)
        if filtered is None:
            return look
        aspect = Fraction(*filtered.aspect) if min(filtered.aspect) > 0 else Fraction(1)
        return dataclasses.replace(
            look, aspect=aspect, fps=filtered.frame_rate or look.fps, time_base=filtered.time_base
        )


class _Pictures:
    """The lane, as the decoder's output."""

    def __init__(self, lane: EncodedVideo) -> None:
        self._lane = lane

    def take(self, frames: SequentialFrames, time: float, length: float) -> Iterable[None]:
        self._lane.take(frames, time, length)
        return ()

    def finish(self) -> Iterable[None]:
        return ()
