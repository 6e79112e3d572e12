"""Frames as the stream stores them: unconverted, unscaled and still subsampled."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from mediaio._arrays.device import Array, Device
from mediaio._convert import Conversion
from mediaio._convert.cuda_kernels import Kernels
from mediaio._errors import ArgumentError, FormatError
from mediaio._read.random_access import RandomAccess
from mediaio._types import Ints
from mediaio_ext.convert.planes import OtherLayout, PlaneLayout, PlaneSink
from mediaio_ext.convert.sink import Sink

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context


class PlaneCopy(Conversion):
    """The conversion that changes nothing. A frame is its planes' samples, one plane after another."""

    def __init__(self, name: str, pixel_format: str, height: int, width: int) -> None:
        try:
            self._layout = PlaneLayout(pixel_format, height, width)
        except ValueError as error:
            raise FormatError(f"{name}: {error}; read it with format='yuv'") from None
        self.dtype, self.frame_bytes = np.dtype(self._layout.dtype), self._layout.size
        self.shape = (1, 1, self.frame_bytes // self.dtype.itemsize)

    def for_clips(self, length: int) -> Self:
        return self

    def whole_plan(self, height: int, width: int) -> None:
        return None

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink:
        if context is None:
            return PlaneSink(self._layout)
        # A build without NVIDIA's headers lacks this module.
        from mediaio_ext.cuda.cuda_planes import CudaPlaneSink

        gpu = Kernels.of(context.device)
        kernel = gpu.function("mio_copy_plane")
        sink = CudaPlaneSink(context, kernel, kernel, gpu.allocate, gpu.allocate_pinned)
        sink.layout = self._layout
        return sink

    def apart(self, frames: Array, device: Device, name: str) -> tuple[Array, ...]:
        """A compact array for each plane."""
        counts, shapes = frames.shape[:-3], self._layout.shapes
        if len(shapes) == 1:
            return (frames.reshape(*counts, *shapes[0]),)
        planes = tuple(device.empty((*counts, *shape), self.dtype, name) for shape in shapes)
        if (fence := device.fence()) is not None:
            fence.wait()
        edges = np.cumsum([0, *map(math.prod, shapes)]).tolist()
        parts = [frames[..., 0, 0, start:stop] for start, stop in pairwise(edges)]
        device.copy([(plane.reshape(part.shape), part) for plane, part in zip(planes, parts, strict=True) if part.size])
        return planes


def read_planes(access: RandomAccess, numbers: Ints) -> tuple[Array, ...]:
    """The planes have the size and format that these frames have, whatever the stream's first has."""
    video, index = access.video, access.track.index
    first = numbers.flat[0] if numbers.size else 0
    picture = index.sections[index.section_of(index.layout.entry_packet_of(first))].format
    found = [("yuva420p" if video.factory.side_alpha else picture.pixel_format, picture.height, picture.width)]
    # The index misses a change between keyframes, or in a codec whose headers it does not read.
    for _ in range(2):
        copy = PlaneCopy(video.name, *found[-1])
        try:
            return copy.apart(access.convert(numbers, copy).data, video.device, video.name)
        except OtherLayout as other:
            found.append(other.args)
    kinds = " and ".join(f"{height}x{width} in {pixel_format}" for pixel_format, height, width in found[1:])
    raise ArgumentError(f"{video.name}: these frames don't fit one array, as they are {kinds}; read them separately")
