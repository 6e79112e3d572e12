"""Orientation, transforms, dtype and layout, as the one pass that a sink carries out."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mediaio._arrays.device import Array, Device
from mediaio._convert.array_format import ArrayFormat
from mediaio._convert.axis_weights import Axis
from mediaio._convert.cuda_kernels import Kernels
from mediaio._convert.orientation import Orientation
from mediaio._convert.transform_chain import Chain
from mediaio._convert.transform_recipe import Recipe
from mediaio._errors import ArgumentError
from mediaio._runtime.fork import PerProcess
from mediaio._types import Addresses
from mediaio_ext.convert.sink import CpuSink, Plan, Sink

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

# A stream may change its size at every frame, so only the latest few sizes keep their tables.
_KEPT_SIZES = 8


@dataclass(frozen=True)
class _Prepared:
    plan: Plan
    uploads: dict[int, Any] = field(default_factory=dict)


class Conversion:
    """Colour conversion, crops and resizes in one pass.

    From pictures whose first stored size is `size` to frames of `shape` and `dtype`.

    Random choices are drawn from `rng` here, once. Any thread may ask for sinks.
    """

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
        self._output = output
        self._recipe = Recipe(orientation.displayed(*size), chain, output, rng)
        self._lock = PerProcess(threading.Lock)
        self._prepared: dict[tuple[int, int], _Prepared] = {}
        self.shape = output.shape(self._recipe.height, self._recipe.width)
        self.dtype = output.numpy_dtype
        self.frame_bytes = math.prod(self.shape) * self.dtype.itemsize

    def allocate(self, device: Device, count: int, name: str) -> tuple[Array, Addresses]:
        """An array of so many frames, and each one's address."""
        array = device.empty((count, *self.shape), self.dtype, name)
        return array, np.arange(count, dtype=np.uint64) * np.uint64(self.frame_bytes) + np.uint64(device.address(array))

    def plan(self, height: int, width: int) -> Plan:
        """What a kernel does with a picture of this stored size."""
        return self._prepare(height, width).plan

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink:
        """A new sink for pictures of this stored size. With a context, it writes to that GPU's memory."""
        prepared = self._prepare(height, width)
        if context is None:
            return CpuSink(prepared.plan)
        # A build without NVIDIA's headers lacks this module.
        from mediaio_ext.cuda.cuda_sink import CudaSink

        gpu = Kernels.of(context.device)
        with self._lock.get():
            if prepared.plan.tables and context.device not in prepared.uploads:
                prepared.uploads[context.device] = gpu.upload(prepared.plan.tables)
        tables = prepared.uploads.get(context.device)
        return CudaSink(prepared.plan, context, gpu.kernel, tables, gpu.allocate, gpu.allocate_pinned)

    def _prepare(self, height: int, width: int) -> _Prepared:
        with self._lock.get():
            if (height, width) not in self._prepared:
                if len(self._prepared) == _KEPT_SIZES:
                    del self._prepared[next(iter(self._prepared))]
                self._prepared[height, width] = _Prepared(self._fold(height, width))
            return self._prepared[height, width]

    def _fold(self, height: int, width: int) -> Plan:
        recipe, orientation, output = self._recipe, self._orientation, self._output
        rows, columns = Axis(height), Axis(width)
        rows.resize(self._size[0], "bilinear", True)
        columns.resize(self._size[1], "bilinear", True)
        vertical, horizontal = (columns, rows) if orientation.transpose else (rows, columns)
        vertical.flipped, horizontal.flipped = orientation.flip_y, orientation.flip_x
        for step in recipe.vertical:
            step(vertical)
        for step in recipe.horizontal:
            step(horizontal)

        tints = np.zeros((len(recipe.tints), 4), np.float32)
        for layer, tint in enumerate(recipe.tints):
            tints[layer, : output.channels] = tint
        return Plan(
            height=height,
            width=width,
            rows=rows,
            columns=columns,
            transposed=orientation.transpose,
            # Bicubic overshoots, and torchvision clamps after its horizontal pass. Otherwise the order is free, and
            # the pass along rows, which is the slower one, is done where there are fewer of them.
            columns_first=not orientation.transpose if recipe.bicubic else _stretches(rows),
            format=output.format,
            dtype=output.dtype,
            planar=output.layout == "NCHW",
            peak=output.peak,
            scale=recipe.scale,
            bias=recipe.bias,
            tints=tints,
            matrix=output.matrix,
            full_range=output.full_range,
        )


def _stretches(axis: Axis) -> bool:
    if axis.starts is None or axis.weights is None:
        return False
    return bool(axis.starts[-1] - axis.starts[0] + axis.weights.shape[1] < axis.count)
