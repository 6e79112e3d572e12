"""An output's buffer. A block of video frames that is a whole chunk reaches the caller without a copy."""

from __future__ import annotations

import functools
import math
import numbers
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mediaio._arrays.device import HOST, Array, Device, Shape
from mediaio._errors import ArgumentError, ArgumentTypeError, warn
from mediaio._types import Floats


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


def _sample_time(start: float, samples: int, rate: float) -> float:
    """Sums of times drift in their last bits, and callers compare a chunk's with their count of samples."""
    position = start * rate + samples
    return (nearest if abs((nearest := np.rint(position)) - position) < 1e-4 else position) / rate


@dataclass
class _Pending:
    pts: float
    parts: list[Array] = field(default_factory=list)
    frames: int = 0


class ChunkBuffer:
    def __init__(self, frames_per_chunk: int, buffer_chunk_size: int, name: str) -> None:
        self.size = _count("frames_per_chunk", frames_per_chunk, "for all that is buffered")
        self.most = _count("buffer_chunk_size", buffer_chunk_size, "never to drop a chunk")
        self.device: Device = HOST
        self._name = name
        self._warned = False
        self.clear()

    def clear(self) -> None:
        self._chunks: deque[_Pending] = deque()

    @property
    def ready(self) -> bool:
        return bool(self._chunks) and self.size in (self._chunks[0].frames, math.inf)

    @property
    def full_at(self) -> float | None:
        """The time of the newest chunk, if another frame would make the oldest be dropped."""
        return self._chunks[-1].pts if len(self._chunks) == self.most and not self._filling() else None

    def _filling(self) -> _Pending | None:
        return self._chunks[-1] if self._chunks and self._chunks[-1].frames < self.size else None

    def allocate(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        array = self.device.empty(shape, dtype, self._name)
        if (fence := self.device.fence()) is not None:
            fence.wait()
        return array

    @property
    def room(self) -> int:
        """How many more frames complete a chunk."""
        return 1 if self.size == math.inf else int(self.size) - (chunk.frames if (chunk := self._filling()) else 0)

    def add(self, frames: Array, pts: float | Floats, rate: float = 0) -> Iterator[None]:
        """Yields whenever a chunk is complete. `pts` is each frame's time, or the first's if they come at a `rate`."""
        done = 0
        while done < len(frames):
            if (chunk := self._filling()) is None:
                time = pts[done] if isinstance(pts, np.ndarray) else _sample_time(pts, done, rate)
                self._chunks.append(chunk := _Pending(float(time)))
            count = int(min(self.size - chunk.frames, len(frames) - done))
            chunk.parts.append(frames[done : done + count])
            chunk.frames, done = chunk.frames + count, done + count
            if len(self._chunks) > self.most:
                self._drop()
            if chunk.frames == self.size:
                yield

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
        # Audio's parts are views of what the decoder gave, with any strides.
        if len(parts) == 1 and parts[0].ndim > 2:
            return parts[0], chunk.pts
        whole = self.allocate((chunk.frames, *parts[0].shape[1:]), parts[0].dtype)
        ends = np.cumsum([len(part) for part in parts]).tolist()
        self.device.copy([(whole[end - len(part) : end], part) for part, end in zip(parts, ends, strict=True)])
        return whole, chunk.pts

    def with_channels(self, array: Array, order: tuple[int, ...]) -> Array:
        """A chunk of (frames, channels, height, width), with its channels in another order."""
        result = self.allocate(array.shape, array.dtype)
        self.device.copy([(result[i, to], array[i, at]) for i in range(len(array)) for to, at in enumerate(order)])
        return result
