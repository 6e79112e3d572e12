"""One video output of a StreamReader: from the decoder's picture, perhaps through a graph, into a chunk."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

from mediaio import transforms as T
from mediaio._arrays.device import HOST, Array, Device
from mediaio._convert import ArrayFormat, Chain, Conversion, Orientation
from mediaio._decode.pipe_feeder import SequentialFrames
from mediaio._demux.picture_format import PictureFormat
from mediaio._errors import ArgumentError
from mediaio._filters.graph_pictures import Leveller, stored_format
from mediaio._filters.running_graph import Graph, VideoFormat, as_bytes
from mediaio._torchaudio.chunk_buffer import Buffer
from mediaio._torchaudio.stream_info import OutputVideoStream
from mediaio_ext.convert.frame import Frame, FrameSink
from mediaio_ext.convert.picture import layout
from mediaio_ext.convert.sink import Sink
from mediaio_ext.demux.stream_header import StreamHeader

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

# Where the channels of these formats are in RGBA.
_ORDERS = {"bgra": (2, 1, 0, 3), "argb": (3, 0, 1, 2), "abgr": (3, 2, 1, 0)}
_STAGED = {"yuv": ("yuv444p", "yuv444p16"), "gray": ("gray", "gray16"), "rgb": ("rgb24", "rgb48")}
_FULL_RANGE, _LIMITED_RANGE = 2, 1


@dataclass(frozen=True)
class VideoRequest:
    """In the order in which they apply. None leaves a property as it is. Sizes are (height, width)."""

    crop: tuple[int, int, int, int] | None = None  # top, bottom, left, right
    resize: tuple[int, int] | None = None
    description: str | None = None
    frame_rate: Fraction | None = None
    size: tuple[int | None, int | None] = (None, None)
    format: str | None = None

    @property
    def text(self) -> str:
        sides = [f"{name}={side}" for name, side in zip(("width", "height"), self.size[::-1], strict=True) if side]
        steps = [f"fps={self.frame_rate}"] * bool(self.frame_rate) + [f"scale={':'.join(sides)}"] * bool(sides)
        return self.description or ",".join(steps + [f"format=pix_fmts={self.format}"] * bool(self.format)) or "null"

    def graph_for(self, pixel_format: str) -> str | None:
        """What the converter can't do."""
        steps = [self.description, self.frame_rate and f"fps={self.frame_rate}"]
        if self.format not in (None, pixel_format) and (wanted := layout(self.format or ""))[0] == "yuv":
            source = layout(pixel_format)
            # The converter repeats chroma samples, but neither drops them nor changes the range.
            coarser = wanted[2] > source[2] or wanted[3] > source[3]
            if coarser or ("yuvj" in (self.format or "")) != ("yuvj" in pixel_format):
                steps.append(f"format={self.format}")
        return ",".join(step for step in steps if isinstance(step, str)) or None


def _output_for(pixel_format: str) -> ArrayFormat:
    family, depth, _, _, alpha = layout(pixel_format)
    order = "rgba" if alpha and pixel_format != "pal8" else "bgr" if "bgr" in pixel_format else "rgb"
    return ArrayFormat(order if family == "rgb" else family, "uint16" if depth > 8 else "uint8", "NCHW")


class Catcher:
    """Takes the frames of a software decoder as they are."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink:
        frames = self.frames
        return FrameSink(take=lambda frame, tag, destination: frames.append(frame))


class VideoOutput:
    """Frames are decoded on `decoding`, and delivered on `device`."""

    def __init__(
        self, header: StreamHeader, request: VideoRequest, buffer: Buffer, name: str, decoding: Device, device: Device
    ) -> None:
        self.buffer = buffer
        self._header, self._request, self._name = header, request, name
        self._decoding, self._device = decoding, device
        self._catcher = Catcher()
        self._picture: PictureFormat | None = None
        self._stored = stored_format(header, None)
        self.info = OutputVideoStream(header.index, request.text, "video", request.format or "", 0, 0, 0.0)
        if header.height and header.width:
            self._prepare()
        self.restart(-math.inf)

    def _first_steps(self, height: int, width: int) -> Chain:
        request, chain = self._request, list[T.Transform]()
        if request.crop is not None:
            top, bottom, left, right = request.crop
            if top + bottom >= height or left + right >= width:
                raise ArgumentError(f"{self._name}: the crop leaves nothing of a frame {height} high and {width} wide")
            chain.append(T.Crop(top, left, height - top - bottom, width - left - right))
        return (*chain, *([T.Resize(request.resize)] if request.resize else []))

    def _prepare(self) -> None:
        request, source = self._request, self._stored
        size, orientation, format, rate = (source.height, source.width), source.orientation, source.format, None
        chain = self._first_steps(*orientation.displayed(*size))
        self._description = request.graph_for(format)
        self._stage: Conversion | None = None
        if self._description is not None:
            self._input = self._staged(chain) if chain or self._decoding.context else source
            (output,) = self._new_graph(self._input.colour).outputs
            assert isinstance(output, VideoFormat)
            size, format, rate = (output.height, output.width), output.format, output.frame_rate
            orientation, chain = Orientation(), ()
        format = request.format or format
        if any(request.size):
            _, height, width = Conversion(size, orientation, chain, _output_for(format)).shape
            chain += (T.Resize((request.size[0] or height, request.size[1] or width)),)
        self._conversion = Conversion(size, orientation, chain, _output_for(format))
        self._sink: tuple[tuple[int, int], Sink] | None = None
        # NVDEC's pictures are converted where they are, and come to the host chunk by chunk.
        direct = self._description is None and self._decoding.context is not None
        self.buffer.device = self._decoding if direct else self._device
        _, height, width = self._conversion.shape
        fps = float(rate or source.frame_rate or 0)
        self.info = dataclasses.replace(self.info, format=format, width=width, height=height, frame_rate=fps)

    def _staged(self, chain: Chain) -> VideoFormat:
        """What a graph gets when the picture must first be cropped, resized or fetched from the GPU."""
        source = self._stored
        family, depth = layout(source.format)[:2]
        output = ArrayFormat(family, "uint16" if depth > 8 else "uint8", "NHWC" if family == "rgb" else "NCHW")
        self._stage = Conversion((source.height, source.width), source.orientation, chain, output)
        height, width = self._stage.shape[:2] if family == "rgb" else self._stage.shape[1:]
        colour = source.colour
        if family == "yuv" and self._picture is not None:
            colour = self._picture.matrix, _FULL_RANGE if self._picture.full_range else _LIMITED_RANGE
        return VideoFormat(
            height, width, _STAGED[family][depth > 8], source.time_base, source.frame_rate, source.aspect, colour
        )

    def _new_graph(self, colour: tuple[int, int]) -> Graph:
        source = dataclasses.replace(self._input, colour=colour)
        return Graph.simple(self._description or "null", source, name=self._name)

    def restart(self, start: float) -> None:
        """Forget everything. Nothing before `start` is wanted."""
        self.buffer.clear()
        self._start = start
        self._running: tuple[Graph, Leveller] | None = None
        self._end = 0.0

    def take(self, frames: SequentialFrames, time: float, length: float) -> Iterator[None]:
        """The frame that has arrived."""
        if self._picture is None:
            self._picture = frames.section.format
            self._stored = stored_format(self._header, self._picture)
            self._prepare()
        if time < self._start - 1e-6:
            return
        if self._description is None:
            frames.write(self._conversion, self._reserve(), self.buffer.device.context)
            if self.buffer.commit(1, time):
                yield
            return
        frame = self._fetch(frames)
        if self._running is None:
            self._running = self._new_graph(frame.colour), Leveller(self._input, self._name)
        graph, leveller = self._running
        if not graph.finished:
            graph.push(leveller.level(frame, time))
        self._end = time + length
        yield from self._drain(graph)

    def _reserve(self) -> int:
        conversion = self._conversion
        part, at = self.buffer.reserve(conversion.shape, conversion.dtype)
        return self.buffer.device.address(part) + at * conversion.frame_bytes

    def _fetch(self, frames: SequentialFrames) -> Frame:
        if (stage := self._stage) is None:
            frames.write(self._catcher, 0, None)
            return self._catcher.frames.pop()
        device = self._decoding
        array = device.empty(stage.shape, stage.dtype, self._name)
        if (fence := device.fence()) is not None:
            fence()
        frames.write(stage, device.address(array), device.context)
        frame, format = Frame(), self._input
        pixels = array.get() if device.context else array
        frame.set_picture(as_bytes(pixels), format.format, format.height, format.width)
        frame.colour = format.colour
        return frame

    def _drain(self, graph: Graph) -> Iterator[None]:
        for frame in graph.ready():
            size = frame.height, frame.width
            if self._sink is None or self._sink[0] != size:
                self._sink = size, self._conversion.sink(*size, self.buffer.device.context)
            frame.convert(self._sink[1], self._reserve())
            time = math.nan if frame.pts is None else float(frame.pts * graph.outputs[0].time_base)
            if self.buffer.commit(1, time):
                yield

    def finish(self) -> Iterator[None]:
        if self._running is not None:
            graph = self._running[0]
            graph.end(round(self._end / self._input.time_base))
            yield from self._drain(graph)

    def deliver(self, array: Array) -> Array:
        """A chunk from the buffer, as the caller is to get it."""
        if (order := _ORDERS.get(self.info.format[:4])) is not None:
            array = self.buffer.with_channels(array, order)
        if self.buffer.device is self._device:
            return array
        return array.get(out=HOST.empty(array.shape, array.dtype, self._name))
