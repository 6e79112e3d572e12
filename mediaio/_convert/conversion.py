"""Orientation, transforms, dtype and layout, as the one pass that a sink carries out."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Self

import numpy as np

from mediaio._arrays.device import Array, Device, Shape
from mediaio._convert.array_format import ArrayFormat
from mediaio._convert.cuda_kernels import Kernels
from mediaio._convert.orientation import Orientation
from mediaio._convert.transform_chain import Chain
from mediaio._convert.transform_recipe import FLIP, Recipe, check_limits
from mediaio._errors import ArgumentError, LimitError
from mediaio._types import Addresses, Ints
from mediaio_ext.convert.sink import CpuSink, Plan, Sink

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

# A stream may change its size at every frame, and a caller a clip's length, so only the latest few keep their tables.
_KEPT_SIZES = 8


class Conversion:
    """Colour conversion, crops and resizes in one pass.

    From pictures whose first stored size is `size` to frames of `shape` and `dtype`.

    Random choices are drawn from `rng` here, once. Any thread may ask for sinks.

    Each frame is compact, unless this has come from `for_clips`. Let it say where frames lie, in either case.
    """

    _length: int | None = None
    """The frames of a clip, if their channels lie apart."""

    def __init__(
        self,
        size: tuple[int, int],
        orientation: Orientation,
        chain: Chain,
        output: ArrayFormat,
        rng: np.random.Generator | None = None,
    ) -> None:
        if min(size) < 1:
            raise ArgumentError(f"a frame can't be {size[0]} high and {size[1]} wide")
        self._size = size
        self._orientation = orientation
        self.output = output
        shown = orientation.displayed(*size)
        if orientation.stretch != 1:
            check_limits("square_pixels=True", *shown)
        self._recipe = Recipe(shown, chain, output, rng)
        self._plans: dict[tuple[int, int], Plan] = {}
        self._by_length: dict[int, Self] = {}
        self.shape = output.shape(self._recipe.height, self._recipe.width, self._recipe.channels)
        self.dtype = output.numpy_dtype
        self.frame_bytes = math.prod(self.shape) * self.dtype.itemsize

    def for_clips(self, length: int) -> Self:
        """The same for clips of so many frames. With layout="CNHW", a channel then holds all of a clip's."""
        if self.output.layout != "CNHW":
            return self
        if (found := self._by_length.get(length)) is None:
            found = copy.copy(self)
            found._length, found._plans, found._by_length = length, {}, {}
            self._by_length = (self._by_length if len(self._by_length) < _KEPT_SIZES else {}) | {length: found}
        return found

    def array_shape(self, frames: Shape) -> Shape:
        """Of the compact array for frames whose numbers have this shape."""
        if self._length is None:
            return *frames, *self.shape
        return *frames[:-1], self.shape[0], self._length, *self.shape[1:]

    def offsets(self, slots: Ints) -> Ints:
        """Where these frames begin in such an array, in bytes. They are counted through all its clips."""
        if not self._length:
            return slots * self.frame_bytes
        channels = self.shape[0]
        return (slots + slots // self._length * self._length * (channels - 1)) * (self.frame_bytes // channels)

    def frame(self, array: Array, slot: int) -> Array:
        """A view of one of them. Only the array's memory counts, and not its shape."""
        if self._length is None:
            return array.reshape(-1, *self.shape)[slot]
        return array.reshape(self.array_shape((-1, self._length)))[slot // self._length, :, slot % self._length]

    def allocate(self, device: Device, count: int, name: str) -> tuple[Array, Addresses]:
        """So many frames of one clip, along the first axis, and each one's address. See `in_layout`."""
        array = device.empty(self.array_shape((count,)), self.dtype, name)
        addresses = (self.offsets(np.arange(count)) + device.address(array)).view(np.uint64)
        return array if self._length is None else array.swapaxes(0, 1)[:count], addresses

    def in_layout(self, frames: Array, device: Device, name: str) -> Array:
        """Frames from `allocate`, as the compact array that the caller gets. Those of a short clip are copied."""
        if self._length is None:
            return frames
        if len(frames) == self._length:
            return frames.swapaxes(0, 1)
        array = device.empty((self.shape[0], len(frames), *self.shape[1:]), self.dtype, name)
        if (fence := device.fence()) is not None:
            fence.wait()
        device.copy([(array, frames.swapaxes(0, 1))])
        return array

    def plan(self, height: int, width: int) -> Plan:
        """What a kernel does with a picture of this stored size."""
        if (plan := self._plans.get((height, width))) is None:
            plan = self._fold(self._recipe, height, width)
            self._plans = (self._plans if len(self._plans) < _KEPT_SIZES else {}) | {(height, width): plan}
        return plan

    def whole_plan(self, height: int, width: int) -> Plan | None:
        """The plan, if following it is all that a sink has to do."""
        return self.plan(height, width)

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink:
        """A new sink for pictures of this stored size. With a context, it writes to that GPU's memory."""
        return new_sink(context).follow(self.plan(height, width))

    def _fold(self, recipe: Recipe, height: int, width: int) -> Plan:
        orientation = self._orientation
        meter = None if recipe.meter is None else self._fold(recipe.meter, height, width)
        vertical = [FLIP] * orientation.flip_y + recipe.vertical
        horizontal = [FLIP] * orientation.flip_x
        if orientation.stretch != 1:
            horizontal.append(("resize", orientation.displayed(*self._size)[1], "bilinear", True))
        horizontal += recipe.horizontal
        rows, columns = (horizontal, vertical) if orientation.transpose else (vertical, horizontal)
        if any(orientation.crop):
            top, left, kept_rows, kept_columns = orientation.window(*self._size)
            rows, columns = [("crop", top, kept_rows), *rows], [("crop", left, kept_columns), *columns]
        rows = [("resize", self._size[0], "bilinear", True), *rows]
        columns = [("resize", self._size[1], "bilinear", True), *columns]
        try:
            return Plan(
                height, width, rows, columns, orientation.transpose, self.output, recipe, self._length or 1, meter
            )
        except OverflowError as error:
            raise LimitError(
                f"these resizes combine into a filter of {error.args[0]:,} weights; use fewer, or smaller sizes"
            ) from None


def new_sink(context: Context | None) -> Sink:
    if context is None:
        return CpuSink()
    # A build without NVIDIA's headers lacks this module.
    from mediaio_ext.cuda.cuda_sink import CudaSink

    gpu = Kernels.of(context.device)
    kernels = gpu.function("mio_convert"), gpu.function("mio_convert_adjusted")
    return CudaSink(context, *kernels, gpu.allocate, gpu.allocate_pinned)
