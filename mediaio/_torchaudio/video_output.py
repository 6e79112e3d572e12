"""One video output of a StreamReader: from the decoder's picture, perhaps through a graph, into a chunk."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from mediaio import transforms as T
from mediaio._arrays.device import HOST, Array, Device
from mediaio._convert import ArrayFormat, Chain, Conversion, Orientation
from mediaio._decode.frame_targets import Block, KeptFrames, damage_at
from mediaio._decode.open_video import OpenVideo
from mediaio._decode.pipe_frames import BlockGatherer
from mediaio._demux.picture_format import PictureFormat
from mediaio._errors import ArgumentError
from mediaio._filters.graph_pictures import PictureGraph, stored_format
from mediaio._filters.running_graph import VideoFormat, as_bytes, check_simple
from mediaio._torchaudio.chunk_buffer import ChunkBuffer
from mediaio._torchaudio.stream_info import OutputVideoStream
from mediaio._types import Format
from mediaio_ext.convert.frame import Frame
from mediaio_ext.convert.picture import layout
from mediaio_ext.convert.sink import Sink

# Where the channels of these formats are in RGBA.
_ORDERS = {"bgra": (2, 1, 0, 3), "argb": (3, 0, 1, 2), "abgr": (3, 2, 1, 0)}
_STAGED = {"yuv": ("yuv444p", "yuv444p16"), "gray": ("gray", "gray16"), "rgb": ("rgb24", "rgb48")}
_FULL_RANGE, _LIMITED_RANGE = 2, 1
# A longer chunk is gathered in parts, because the stream may well end long before it is full.
_LARGEST_BLOCK = 256 << 20


@dataclass(frozen=True)
class VideoRequest:
    """The steps that a video output asks for.

    In the order in which they apply. None leaves a property as it is. Sizes are (height, width).
    """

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
    order: Format = "rgba" if alpha and pixel_format != "pal8" else "bgr" if "bgr" in pixel_format else "rgb"
    return ArrayFormat(order if family == "rgb" else family, "uint16" if depth > 8 else "uint8", "NCHW")


class VideoOutput:
    """A StreamReader's video output. Frames are delivered on `device`."""

    def __init__(
        self, video: OpenVideo, request: VideoRequest, buffer: ChunkBuffer, device: Device, warn: Callable[[str], None]
    ) -> None:
        self.buffer = buffer
        self._request, self._name, self._decoding, self._device = request, video.name, video.device, device
        self._warn: Callable[[str], None] | None = warn
        self._picture: PictureFormat | None = None
        header = video.header
        self._stored = stored_format(header, None)
        self.info = OutputVideoStream(header.index, request.text, "video", request.format or "", 0, 0, 0.0)
        if header.height and header.width:
            self._prepare()
        self.restart()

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
            check_simple(self._description, "video", self._name)
            output = self._new_graph(self._input.colour).output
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

    def _new_graph(self, colour: tuple[int, int]) -> PictureGraph:
        source = dataclasses.replace(self._input, colour=colour)
        return PictureGraph(self._description or "null", source, self._name)

    def restart(self) -> None:
        self.buffer.clear()
        self._gatherer: BlockGatherer | None = None
        self._running: PictureGraph | None = None
        self._end = 0.0

    def gatherer(self, video: OpenVideo, start: float) -> BlockGatherer:
        """What takes the frame that has arrived. Nothing before `start` is wanted."""
        if self._picture is None:
            self._picture, self._stored = video.first.format, video.format
            self._prepare()
        if self._gatherer is None:
            direct = self._description is None
            target = self._conversion if direct else self._stage or KeptFrames(self._picture)
            device = self.buffer.device if direct else self._decoding
            self._gatherer = BlockGatherer(target, device, 1, self._name, durations=False)
        self._gatherer.start, buffer = start, self.buffer
        if self._description is None and buffer.size < math.inf:
            room = (buffer.room - len(self._gatherer) - 1) % int(buffer.size) + 1
            self._gatherer.size = min(room, max(_LARGEST_BLOCK // self._conversion.frame_bytes, 1))
        return self._gatherer

    def collect(self, *, partial: bool = False, guesses: bool = False) -> Iterator[None]:
        """Move the frames that are ready to the buffer. It yields whenever a chunk is complete."""
        for block in self._gatherer.blocks(partial=partial, guesses=guesses) if self._gatherer is not None else ():
            if self._warn is not None and block.states.any():
                self._warn(damage_at(block))
                self._warn = None
            for part in block.decoded():
                yield from self.buffer.add(part.data, part.pts) if self._description is None else self._filter(part)

    def _filter(self, block: Block) -> Iterator[None]:
        frame = block.data[0]
        if self._stage is not None:
            pixels = frame.get() if self._decoding.context else frame
            frame, format = Frame(), self._input
            frame.set_picture(as_bytes(pixels), format.format, format.height, format.width)
            frame.colour = format.colour
        graph = self._running = self._running or self._new_graph(frame.colour)
        self._end = float(block.pts[0] + block.durations[0])
        return self._store(graph.push(frame, float(block.pts[0])))

    def _store(self, filtered: Iterator[tuple[Frame, float | None]]) -> Iterator[None]:
        device = self.buffer.device
        for frame, time in filtered:
            size = frame.height, frame.width
            if self._sink is None or self._sink[0] != size:
                self._sink = size, self._conversion.sink(*size, device.context)
            data = self.buffer.allocate((1, *self._conversion.shape), self._conversion.dtype)
            frame.convert(self._sink[1], device.address(data))
            yield from self.buffer.add(data, math.nan if time is None else time, 1)

    def finish(self) -> Iterator[None]:
        yield from self.collect(partial=True)
        if self._running is not None:
            yield from self._store(self._running.end(self._end))

    def deliver(self, array: Array) -> Array:
        """A chunk from the buffer, as the caller is to get it."""
        if (order := _ORDERS.get(self.info.format[:4])) is not None:
            array = self.buffer.with_channels(array, order)
        if self.buffer.device is self._device:
            return array
        return array.get(out=HOST.empty(array.shape, array.dtype, self._name))
