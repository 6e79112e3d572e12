"""An output's buffer. Frames are written straight into the chunks that the caller gets."""

from __future__ import annotations

import functools
import math
import numbers
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mediaio._arrays.device import HOST, Array, Device, Fence, Shape
from mediaio._errors import ArgumentError, ArgumentTypeError, warn

# A longer chunk is gathered in parts, because the stream may well end long before it is full.
_LARGEST_PART = 256 << 20


class Chunk(np.ndarray[Any, Any]):
    """An array with the time of its first frame, in seconds. Slices and results of arithmetic are plain arrays."""

    pts: float | None = None

    def __getitem__(self, index: Any) -> Any:
        return self.view(np.ndarray)[index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(np.ndarray)[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_time, (self.view(np.ndarray), self.pts)


@functools.cache
def _gpu_chunk() -> type:
    import cupy

    return type("Chunk", (cupy.ndarray,), {"pts": None, "__doc__": "An array with the time of its first frame."})


def with_time(array: Array, pts: float | None) -> Array:
    chunk = array.view(Chunk if isinstance(array, np.ndarray) else _gpu_chunk())
    chunk.pts = pts
    return chunk


def _count(name: str, value: object, meaning: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < 1 and value != -1:
        raise ArgumentError(f"{name} must be at least 1, or -1 {meaning}, not {value}")
    return math.inf if value == -1 else int(value)


@dataclass
class _Pending:
    pts: float
    parts: list[Array] = field(default_factory=list)
    frames: int = 0


class Buffer:
    """`reserve` room, write to it, and `commit` what was written."""

    def __init__(self, frames_per_chunk: int, buffer_chunk_size: int, name: str) -> None:
        self.size = _count("frames_per_chunk", frames_per_chunk, "for all that is buffered")
        self.most = _count("buffer_chunk_size", buffer_chunk_size, "never to drop a chunk")
        self.device: Device = HOST
        self._name = name
        self._warned = False
        self.clear()

    def clear(self) -> None:
        self._chunks: deque[_Pending] = deque()
        self._part: Array = None
        self._used = 0
        self._spare: tuple[Array, Fence] | None = None

    @property
    def ready(self) -> bool:
        return bool(self._chunks) and self.size in (self._chunks[0].frames, math.inf)

    @property
    def full_at(self) -> float | None:
        """The time of the newest chunk, if another frame would make the oldest be dropped."""
        return self._chunks[-1].pts if len(self._chunks) == self.most and not self._filling() else None

    def _filling(self) -> _Pending | None:
        return self._chunks[-1] if self._chunks and self._chunks[-1].frames < self.size else None

    def _allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        array = self.device.empty(shape, dtype, self._name)
        if (fence := self.device.fence()) is not None:
            fence()
        return array

    def _whole_chunk(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """On a GPU, the next is allocated a chunk early, so that decoding need not wait for the caller's kernels."""
        spare, self._spare = self._spare, None
        if spare is not None and (spare[0].shape, spare[0].dtype) == (shape, dtype):
            array, wait = spare
            wait()
        else:
            array = self._allocate(shape, dtype)
        if self.device is not HOST:
            following = self.device.empty(shape, dtype, self._name)
            if (fence := self.device.fence()) is not None:
                self._spare = following, fence
        return array

    def reserve(self, shape: Shape, dtype: np.dtype[Any], wanted: int = 1) -> tuple[Array, int]:
        """An array, and the first of its frames that is free."""
        if self._part is None:
            filled = chunk.frames if (chunk := self._filling()) else 0
            count = max(wanted, filled) if self.size == math.inf else int(self.size) - filled
            count = min(count, max(_LARGEST_PART // (math.prod(shape) * dtype.itemsize), 1))
            allocate = self._whole_chunk if count == self.size else self._allocate
            self._part, self._used = allocate((count, *shape), dtype), 0
        return self._part, self._used

    def commit(self, count: int, pts: float) -> bool:
        """Whether these frames, of which the first is at `pts`, complete a chunk."""
        if (chunk := self._filling()) is None:
            self._chunks.append(chunk := _Pending(pts))
        if not self._used:
            chunk.parts.append(self._part)
        chunk.frames += count
        self._used += count
        if self._used == len(self._part):
            self._part = None
        if len(self._chunks) > self.most:
            self._drop()
        return chunk.frames == self.size

    def _drop(self) -> None:
        self._chunks.popleft()
        if not self._warned:
            self._warned = True
            warn(
                f"{self._name}: an output's buffer is full, so its oldest chunks are dropped. Pop chunks sooner, give "
                "the outputs chunks of the same duration, or raise buffer_chunk_size (-1 never drops)"
            )

    def pop(self) -> tuple[Array, float] | None:
        """The oldest chunk, complete or not, and its time."""
        if not self._chunks:
            return None
        chunk = self._chunks.popleft()
        parts = chunk.parts
        if parts[-1] is self._part:
            parts[-1], self._part = parts[-1][: self._used], None
        if len(parts) == 1:
            return parts[0], chunk.pts
        whole = self._allocate((chunk.frames, *parts[0].shape[1:]), parts[0].dtype)
        ends = np.cumsum([len(part) for part in parts]).tolist()
        self.device.copy([(whole[end - len(part) : end], part) for part, end in zip(parts, ends, strict=True)])
        return whole, chunk.pts

    def with_channels(self, array: Array, order: tuple[int, ...]) -> Array:
        """A chunk of (frames, channels, height, width), with its channels in another order."""
        result = self._allocate(array.shape, array.dtype)
        self.device.copy([(result[i, to], array[i, at]) for i in range(len(array)) for to, at in enumerate(order)])
        return result
