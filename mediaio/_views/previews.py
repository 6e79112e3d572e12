"""Frames and samples of any layout, dtype and device, as the small RGB pictures and stereo that a view encodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio import transforms as T
from mediaio._arrays.foreign_arrays import as_array, is_float, on_host
from mediaio._convert import ArrayFormat, Conversion
from mediaio._convert.orientation import Orientation
from mediaio._errors import ArgumentError
from mediaio._read.frames import Frames
from mediaio_ext.convert.picture import RawPicture

_BY_CHANNELS = {1: "gray", 3: "rgb24", 4: "rgba"}
# Resizing overshoots a little. Values further outside 0 to 1 have been normalised.
_OVERSHOOT = 0.25
_LOOKED_AT = 12


class Thumbnails:
    """Single `Frames` of one shape, to be shown at any size."""

    def __init__(self, frames: Sequence[Frames]) -> None:
        self._frames = frames
        first = _channels_last(frames[0])
        self.size: tuple[int, int] = first.shape[0], first.shape[1]
        self.stretched: tuple[float, float] | None = None
        """The values that are shown as black and white, if those are not the dtype's own."""
        if is_float(first):
            some = map(_channels_last, frames[:: -(-len(frames) // _LOOKED_AT)])
            finite = (np.nan_to_num(picture, posinf=0, neginf=0) for picture in some)
            ends = [(picture.min(), picture.max()) for picture in finite]
            low, high = float(np.min(ends)), float(np.max(ends))
            if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
                self.stretched = min(low, 0.0), max(high, 1.0)

    def within(self, side: int) -> tuple[int, int]:
        """The size that has their shape and this long side."""
        height, width = (max(round(each * side / max(self.size)), 1) for each in self.size)
        return height, width

    def through(self, step: T.Transform) -> Iterator[NDArray[np.uint8]]:
        conversion = Conversion(self.size, Orientation(), (step,), ArrayFormat())
        sink = conversion.sink(*self.size)
        for frame in self._frames:
            picture = self._as_bytes(_channels_last(frame))
            name = _BY_CHANNELS[picture.shape[2]]
            if name == "rgb24" and frame.format == "bgr":
                name = "bgr24"
            elif name == "rgb24" and frame.format == "yuv":
                name, picture = "yuv444p", picture.transpose(2, 0, 1)
            picture, small = np.ascontiguousarray(picture), np.empty(conversion.shape, np.uint8)
            source = RawPicture(name, *self.size, picture.ctypes.data, picture.nbytes, full_range=name != "yuv444p")
            sink.convert(source, small.ctypes.data)
            yield small

    def _as_bytes(self, picture: NDArray[Any]) -> NDArray[Any]:
        if picture.dtype == np.uint8:
            return picture
        low, high = self.stretched or (0, 65535 if picture.dtype == np.uint16 else 1 if is_float(picture) else 255)
        levels = (picture.astype(np.float32) - low) * (255 / (high - low))
        return np.asarray(np.rint(np.nan_to_num(levels, copy=False).clip(0, 255)), np.uint8)


def _channels_last(frame: Frames) -> NDArray[Any]:
    picture: NDArray[Any] = on_host(as_array(frame.data, "the frames")[0])
    picture = picture[..., None] if picture.ndim == 2 else picture
    if picture.ndim == 3 and picture.size:
        # A loader's `fn` may have moved the axes.
        for axis in (2, 0) if frame.layout == "NHWC" else (0, 2):
            if picture.shape[axis] in _BY_CHANNELS:
                return np.moveaxis(picture, axis, 2)
    raise ArgumentError(f"an array of {picture.shape} is no picture of 1, 3 or 4 channels")


def playable(samples: Any) -> NDArray[np.float32]:
    """(samples, channels) as mono or stereo from -1 to 1."""
    sound: NDArray[Any] = on_host(as_array(samples, "the samples")[0])
    if sound.ndim != 2 or not sound.shape[1]:
        raise ArgumentError(f"an array of {sound.shape} is not (samples, channels)")
    peak = 1 if is_float(sound) else -np.iinfo(sound.dtype).min or 1
    sound = sound.mean(1, keepdims=True, dtype=np.float32) if sound.shape[1] > 2 else sound.astype(np.float32)
    sound = np.nan_to_num(sound / peak, posinf=1, neginf=-1)
    scaled: NDArray[np.float32] = sound / np.abs(sound).max(initial=1)
    return scaled
