"""Pictures that become arrays on their way to the encoder: for transforms, for `fn`, or because they are on a GPU."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, cast

import numpy as np

from mediaio import transforms as T
from mediaio._arguments import generator
from mediaio._arrays import foreign_arrays
from mediaio._arrays.cuda_device import device_of
from mediaio._arrays.device import Array
from mediaio._convert import ArrayFormat, Chain, Conversion, Orientation, implied_dtype
from mediaio._convert.transform_chain import COLOUR_STEPS
from mediaio._decode.frame_targets import Block
from mediaio._edit.frame_writer import FrameWriter, PictureProperties
from mediaio._edit.stages import Stage
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._read.frames import Frames
from mediaio._read.picture_switches import HdrWarning
from mediaio._read.random_access import frames_of
from mediaio._types import Floats, Format
from mediaio._write.colour_tags import FULL, LIMITED, MATRICES
from mediaio._write.packing import CHANNELS, Pictures
from mediaio_ext.convert.packer import pixel_layout
from mediaio_ext.core.descriptions import Colour

MOST_IN_A_CHUNK = 16
_CHUNK_BYTES = 64 << 20
# Without `fn`, a chunk only has to make up for the Python that runs for it. One whose frames may be live must be short.
_PLAIN_CHUNK_BYTES, SHORT_CHUNK = 16 << 20, 2
_BY_CHANNELS = {1: "gray", 3: "rgb", 4: "rgba"}
# These may move rows and yet keep the height.
_MOVE_ROWS = T.VerticalFlip, T.RandomVerticalFlip, T.RandomResizedCrop, T.Letterbox


def _output_for(request: TranscodeRequest, chain: Chain, properties: PictureProperties, *, tones: bool) -> ArrayFormat:
    layout, dtype = properties.layout, "uint16" if properties.layout.depth > 8 else "uint8"
    # A stream may change its matrix or range on the way, and the destination has those of the first picture.
    colour = (properties.colour.matrix, properties.colour.range == FULL) if layout.family == "yuv" else (-1, False)
    if (editing := request.editing) is not None:
        dtype = editing.dtype or implied_dtype(request.transforms) or dtype
        return ArrayFormat(editing.format, dtype, editing.layout, *colour, tones)
    # YUV needs no conversion there and back, but a letterbox's fill is a colour, and colours are adjusted in RGB.
    coloured = any(isinstance(step, (T.Letterbox, *COLOUR_STEPS)) for step in chain)
    format = cast(Format, "rgba" if layout.alpha else "rgb" if coloured or tones else layout.family)
    dtype = "uint16" if tones and request.encoding.pixel_format else dtype
    return ArrayFormat(format, dtype, "NCHW" if format == "yuv" else "NHWC", *colour, tones)


def _as_sdr(properties: PictureProperties) -> PictureProperties:
    layout, bt709 = properties.layout, MATRICES["bt709"]
    name = re.sub(r"\d\d[lb]e$", "", layout.name)
    shallow = pixel_layout(name) or dataclasses.replace(layout, name="", depth=8)
    matrix, span = (bt709, LIMITED) if layout.family == "yuv" else properties.colour[:2]
    colour, signals = Colour(matrix, span, bt709, bt709), properties.signals.without_light()
    return dataclasses.replace(properties, layout=shallow, colour=colour, signals=signals)


def size_after(size: tuple[int, int], chain: Chain, seed: int | None) -> tuple[int, int]:
    height, width, _ = Conversion(size, Orientation(), chain, ArrayFormat(dtype="float32"), generator(seed)).shape
    return height, width


def _squared(aspect: Fraction, size: tuple[int, int], chain: Chain, seed: int | None) -> tuple[Chain, Fraction]:
    """With the pixels' shape after it. A letterbox fits the picture as it is displayed, and so gets square pixels."""
    place = next((place for place, step in enumerate(chain) if isinstance(step, T.Letterbox)), len(chain))
    aspect = _aspect_after(aspect, size, chain[:place], seed)
    if aspect == 1 or place == len(chain):
        return chain, aspect
    height, width = size_after(size, chain[:place], seed)
    return (*chain[:place], T.Resize((height, max(round(width * aspect), 1))), *chain[place:]), Fraction(1)


def _aspect_after(aspect: Fraction, size: tuple[int, int], chain: Chain, seed: int | None) -> Fraction:
    """Square pixels stay square. Others change so that a resize to a given height and width distorts nothing."""
    for place, step in enumerate(chain if aspect != 1 else ()):
        if isinstance(step, T.Resize) and isinstance(step.size, tuple):
            height, width = size_after(size, chain[:place], seed)
            aspect *= Fraction(width * step.size[0], height * step.size[1])
    return aspect


def _evened(size: tuple[int, int], chain: Chain, seed: int | None) -> Chain:
    """Where the last change of size names only one side, the other is made even. A budget makes both so."""
    if not chain:
        return chain
    last = chain[-1]
    if isinstance(last, COLOUR_STEPS):
        return (*_evened(size, chain[:-1], seed), last)
    if not isinstance(last, T.Resize | T.RandomResize):
        return chain
    named = (last.size, last.max_size) if isinstance(last, T.Resize) else (None,)
    if isinstance(named[0], tuple):
        return chain
    if isinstance(last, T.Resize) and (last.max_pixels or last.min_pixels or last.multiple_of > 1):
        return (*chain[:-1], dataclasses.replace(last, multiple_of=math.lcm(last.multiple_of, 2)))
    height, width = (side + (side % 2 and side not in named) for side in size_after(size, chain, seed))
    return (*chain[:-1], T.Resize((height, width), last.interpolation, antialias=last.antialias))


def _fitted(
    aspect: Fraction, size: tuple[int, int], chain: Chain, seed: int | None, fit: tuple[int, int] | None
) -> tuple[Chain, Fraction]:
    """With a last step that brings the picture to the size `fit`, with black bars where it has another shape."""
    height, width = size_after(size, chain, seed)
    if fit is None or fit == (height, width):
        return chain, aspect
    if abs(fit[0] * width * aspect / height - fit[1]) < 2:
        return (*chain, T.Resize(fit)), Fraction(1)
    place = next((place for place, step in enumerate(chain) if isinstance(step, T.Normalize)), len(chain))
    squaring = (T.Resize((height, max(round(width * aspect), 1))),) if aspect != 1 else ()
    return (*chain[:place], *squaring, T.Letterbox(fit), *chain[place:]), Fraction(1)


class Editor:
    """Gathers pictures into arrays for transforms and `fn`, and hands them to the encoder.

    The reading thread fills chunks. On `stage`, which is the caller's thread, they are edited and packed.

    `size` and `orientation` are those of the stored pictures, and `properties` describes them as displayed.
    """

    def __init__(
        self,
        request: TranscodeRequest,
        properties: PictureProperties,
        size: tuple[int, int],
        orientation: Orientation,
        writer: FrameWriter,
        stage: Stage,
        name: str,
        *,
        is_hdr: bool,
    ) -> None:
        self._editing, self._device, self._writer, self._stage = request.editing, request.device, writer, stage
        tones = is_hdr and bool(request.tone_map)
        properties = _as_sdr(properties) if tones else properties
        self._name = name
        # Sizes are worked out beforehand, and must come from the same draws.
        seed = int(generator(None).integers(1 << 63)) if request.seed is None else request.seed
        shown, chain = orientation.displayed(*size), request.transforms
        try:
            chain, aspect = _squared(properties.aspect, shown, chain, seed)
            chain = (*chain, T.Resize(request.size)) if isinstance(request.size, int) and not writer.fit else chain
            chain = _evened(shown, chain, seed) if writer.needs_even_size() else chain
            chain, aspect = _fitted(aspect, shown, chain, seed, writer.fit)
            self._output = _output_for(request, chain, properties, tones=tones)
            self.conversion = Conversion(size, orientation, chain, self._output, generator(seed))
            writer.fit = writer.fit or size_after(shown, chain, seed)
        except ArgumentError as error:
            raise type(error)(f"{name}: {error}") from None
        if is_hdr and request.editing is not None:
            HdrWarning(request.tone_map, self._output).give(name)
        self._properties = dataclasses.replace(properties, aspect=aspect)
        self._unmoved_height = None if any(isinstance(step, _MOVE_ROWS) for step in chain) else shown[0]
        fitting = min(max(_CHUNK_BYTES // self.conversion.frame_bytes, 1), MOST_IN_A_CHUNK)
        plain = 0 if request.filter else min(_PLAIN_CHUNK_BYTES // self.conversion.frame_bytes, MOST_IN_A_CHUNK)
        self.chunk_size = (request.editing.chunk_size or fitting) if request.editing else max(plain, SHORT_CHUNK)
        self._block: Array = None
        self._times: list[float] = []
        self._count = 0
        self._first: Pictures | None = None
        self._source_gpu = self._gpu = request.gpu

    def take(self, block: Block, times: Floats) -> None:
        """Frames that `conversion` has made, and their times in the destination."""
        self._stage.put(partial(self._edit, frames_of(block, self._output), times.tolist()))

    def add(self, write: Callable[[int], object], seconds: float, zero: float, first: int) -> None:
        """A filter's picture, which `write` converts to an address. They are numbered on from `first`."""
        if len(self._times) == self.chunk_size:
            self._send(seconds)
        if not self._times:
            self._block, self._addresses = self.conversion.allocate(self._device, self.chunk_size, self._name)
            self._zero, self._number = zero, first + self._count
            if (fence := self._device.fence()) is not None:
                fence.wait()
        write(int(self._addresses[len(self._times)]))
        self._times.append(seconds)

    def end(self, seconds: float) -> None:
        if self._times:
            self._send(seconds)
        self._stage.put(partial(self._writer.end, seconds))

    def _send(self, end: float) -> None:
        edges, count = np.array([*self._times, end]) + self._zero, len(self._times)
        data, self._block, self._times, self._count = self._block[:count], None, [], self._count + count
        numbers = np.arange(self._number, self._number + count)
        self.take(Block(data, numbers, edges[:-1], np.diff(edges), np.zeros(count, np.uint8)), edges[:-1] - self._zero)

    def _edit(self, frames: Frames, times: list[float]) -> None:
        with device_of(self._source_gpu):
            result = frames.data if self._editing is None else self._editing.fn(frames)
        if result is None:
            raise ArgumentTypeError("fn returned None; if it draws on frames.data, have it return that")
        array, gpu = foreign_arrays.as_array(result, "what fn returns")
        with device_of(gpu):
            array, pictures = self._described(array, len(times))
            if self._first is None:
                signals = self._properties.signals
                signals = signals if pictures.size[0] == self._unmoved_height else signals.with_rows_moved(self._name)
                self._writer.open_for_arrays(dataclasses.replace(self._properties, signals=signals), pictures, gpu)
                self._first, self._gpu = pictures, gpu
            if (pictures, gpu) != (self._first, self._gpu):
                raise ArgumentError(
                    f"fn returned {_summary(self._first, self._gpu)} at first, and {_summary(pictures, gpu)} at "
                    f"{frames.pts[0]:.3f} s; a stream keeps to its first"
                )
            if pictures.dtype == "float32":
                foreign_arrays.check_floats(array, 0, "the frames that fn returns")
            for picture, seconds in zip(array, times, strict=True):
                self._writer.add_array(picture, seconds)

    def _described(self, array: Any, count: int) -> tuple[Array, Pictures]:
        """As (frames, height, width, channels)."""
        given, output = tuple(array.shape), self._output
        if array.ndim == 3:
            array = array[..., None]
        elif array.ndim == 4 and output.layout == "NCHW":
            array = array.transpose(0, 2, 3, 1)
        if array.ndim != 4 or len(array) != count or array.shape[3] not in _BY_CHANNELS or not array.size:
            shape = "height, width, channels" if output.layout == "NHWC" else "channels, height, width"
            raise ArgumentError(
                f"fn was given {count} frames, and must return an array of ({count}, {shape}) with 1, 3 or 4 channels, "
                f"not {given}. To drop or repeat frames, use filter="
            )
        dtype = "float32" if foreign_arrays.is_float(array) else array.dtype.name
        if dtype not in ("uint8", "uint16", "float32"):
            raise ArgumentTypeError(
                f"fn returned {array.dtype}; make it uint8 (0 to 255), uint16 (0 to 65535) or floats (0 to 1)"
            )
        format = output.format if array.shape[3] == CHANNELS[output.format] else _BY_CHANNELS[array.shape[3]]
        return array, Pictures(
            array.shape[1:3], format, dtype, self._properties.colour if format == "yuv" else Colour()
        )


def _summary(pictures: Pictures, gpu: int | None) -> str:
    where = "the host" if gpu is None else f"cuda:{gpu}"
    return f"{pictures.size[0]}x{pictures.size[1]} {pictures.format} {pictures.dtype} on {where}"
