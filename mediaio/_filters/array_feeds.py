"""Arrays as the frames of a graph's inputs, and its outputs' frames as arrays."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.cuda_device import device_of
from mediaio._arrays.foreign_arrays import is_timed
from mediaio._convert.array_format import CHANNELS
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._filters.running_graph import (
    FRAME_SAMPLES,
    SAMPLE_TYPES,
    AudioFormat,
    Format,
    VideoFormat,
    as_bytes,
    audio_frame,
)
from mediaio_ext.convert.frame import Frame, default_layout

_DTYPES = ("uint8", "uint16", "float32")
# For each of those dtypes, FFmpeg's pixel format; and if that is planar, the channel in each plane.
PIXELS: dict[str, tuple[tuple[str, tuple[int, ...] | None], ...]] = {
    "rgb": (("rgb24", None), ("rgb48", None), ("gbrpf32", (1, 2, 0))),
    "bgr": (("bgr24", None), ("bgr48", None), ("gbrpf32", (1, 0, 2))),
    "rgba": (("rgba", None), ("rgba64", None), ("gbrapf32", (1, 2, 0, 3))),
    "gray": (("gray", None), ("gray16", None), ("grayf32", None)),
}
_BY_CHANNELS = {1: "gray", 3: "rgb", 4: "rgba"}
_USUAL_RATE = Fraction(25)
_MICROSECOND = Fraction(1, 1_000_000)
_MOST_CHANNELS = 64


def rate(name: str, value: object) -> Fraction:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a number, not {value!r}")
    if not 1e-3 <= float(value) < 2**31:
        raise ArgumentError(f"{name} must be a positive number, not {value!r}")
    return value if isinstance(value, Fraction) else Fraction(float(value)).limit_denominator(1001)


def pixels(format: str, dtype: np.dtype[Any]) -> tuple[str, tuple[int, ...] | None]:
    return PIXELS[format][_DTYPES.index(dtype.name)]


def picture_shape(height: int, width: int, format: str) -> tuple[int, int, int]:
    return height, width, CHANNELS[format]


def copy_picture(frame: Frame, format: str, out: NDArray[Any]) -> None:
    order = pixels(format, out.dtype)[1]
    if order is None:
        frame.copy_to(as_bytes(out))
        return
    planes = np.empty((len(order), *out.shape[:2]), out.dtype)
    frame.copy_to(as_bytes(planes))
    out[..., list(order)] = planes.transpose(1, 2, 0)


def _host_array(data: Any, what: str) -> tuple[NDArray[Any], int | None]:
    """The array, and the GPU that it came from."""
    if isinstance(data, np.ndarray):
        return data, None
    if not hasattr(data, "__dlpack_device__"):
        raise ArgumentTypeError(f"{what} must be an array, Frames or Samples, not a {type(data).__name__}")
    kind, number = data.__dlpack_device__()
    try:
        if kind != 2:
            return np.from_dlpack(data), None
        import cupy

        with device_of(number):
            return cupy.from_dlpack(data).get(), number
    except (BufferError, ImportError, RuntimeError, TypeError) as error:
        raise ArgumentTypeError(f"{what} can't be read as an array: {error}") from error


class Feed:
    """One input of a filter graph. Its first array fixes its format."""

    def __init__(self, what: str, media_type: str, bgr: bool, fps: Fraction | None, sample_rate: int | None) -> None:
        self.what, self.media_type = what, media_type
        self.format: Format | None = None
        self.pixels = "rgb"
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)
        self.gpu: int | None = None
        self.single = False
        """The first array had no axis of frames, or of channels for audio."""
        self.position = 0
        """When the last frame ends, in the time base."""
        self._bgr, self._fps, self._sample_rate = bgr, fps, sample_rate
        self._shape: tuple[int, ...] = ()
        self._timed = False  # whether frames go by their own times, and not by a rate

    @property
    def seconds(self) -> float:
        return -math.inf if self.format is None else float(self.position * self.format.time_base)

    def frames(self, given: Any) -> Iterator[tuple[float, Frame]]:
        """Checks the array at once, and then gives each frame with its time in seconds."""
        timed = is_timed(given)
        array, gpu = _host_array(given.data if timed else given, self.what)
        video = self.media_type == "video"
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        single = array.ndim == (3 if video else 1)
        array = array[(None,) if video else (slice(None), None)] if single else array
        if self.format is None:
            self.format = (self._video_format if video else self._audio_format)(array, given if timed else None)
            self._shape, self.dtype, self.gpu, self.single = array.shape[1:], array.dtype, gpu, single
        if (array.shape[1:], array.dtype) != (self._shape, self.dtype):
            raise ArgumentError(
                f"{self.what} was {self.dtype} with items of shape {self._shape}, and is now {array.dtype} with "
                f"{array.shape[1:]}; call `flush` before it changes"
            )
        if isinstance(self.format, VideoFormat):
            return self._pictures(array, self.format, given if timed else None)
        if getattr(given, "sample_rate", self.format.sample_rate) != self.format.sample_rate:
            raise ArgumentError(f"{self.what} is at {given.sample_rate} Hz, not at {self.format.sample_rate} Hz")
        return self._stretches(array, self.format)

    def _video_format(self, array: NDArray[Any], timed: Any) -> VideoFormat:
        if array.ndim != 4 or array.shape[3] not in _BY_CHANNELS or 0 in array.shape[1:]:
            raise ArgumentError(
                f"{self.what} is video, so its shape must be (frames, height, width, channels) or that of one frame, "
                f"with 1, 3 or 4 channels, not {array.shape}"
            )
        if array.dtype.name not in _DTYPES:
            raise ArgumentError(f"{self.what} must be uint8, uint16 or float32 (0 to 1), not {array.dtype}")
        self.pixels = "bgr" if self._bgr and array.shape[3] == 3 else _BY_CHANNELS[array.shape[3]]
        self._timed = timed is not None and self._fps is None and len(array) > 0
        fps = self._fps or (rate("fps", 1 / np.mean(timed.duration)) if self._timed else _USUAL_RATE)
        name = pixels(self.pixels, array.dtype)[0]
        return VideoFormat(array.shape[1], array.shape[2], name, _MICROSECOND if self._timed else 1 / fps, fps)

    def _audio_format(self, array: NDArray[Any], timed: Any) -> AudioFormat:
        if array.ndim != 2 or not 0 < array.shape[1] <= _MOST_CHANNELS:
            raise ArgumentError(
                f"{self.what} is audio, so its shape must be (samples, channels) or (samples,), with at most "
                f"{_MOST_CHANNELS} channels, not {array.shape}"
            )
        formats = {dtype: name for name, dtype in SAMPLE_TYPES.items()}
        if array.dtype.name not in formats:
            raise ArgumentError(f"{self.what} must be one of {', '.join(formats)}, not {array.dtype}")
        sample_rate = getattr(timed, "sample_rate", self._sample_rate)
        if sample_rate is None:
            raise ArgumentError(f"{self.what} is audio of an unknown rate; pass sample_rate=, or give it as Samples")
        if timed is not None:
            self.position = round(timed.pts * sample_rate)
        channels, name = array.shape[1], formats[array.dtype.name]
        return AudioFormat(sample_rate, channels, default_layout(channels), name, Fraction(1, sample_rate))

    def _pictures(self, array: NDArray[Any], format: VideoFormat, timed: Any) -> Iterator[tuple[float, Frame]]:
        assert format.frame_rate is not None
        order = pixels(self.pixels, self.dtype)[1]
        for number, picture in enumerate(array):
            start, length = self.position, round(1 / (format.frame_rate * format.time_base))
            if self._timed and timed is not None:
                start, length = (round(np.ravel(each)[number] / _MICROSECOND) for each in (timed.pts, timed.duration))
            frame = Frame()
            stored = picture if order is None else picture.transpose(2, 0, 1)[list(order)]
            frame.set_picture(as_bytes(stored), format.format, format.height, format.width)
            frame.pts, frame.aspect, self.position = start, format.aspect, start + length
            yield float(start * format.time_base), frame

    def _stretches(self, array: NDArray[Any], format: AudioFormat) -> Iterator[tuple[float, Frame]]:
        for first in range(0, len(array), FRAME_SAMPLES):
            piece, start = array[first : first + FRAME_SAMPLES], self.position
            self.position += len(piece)
            yield start / format.sample_rate, audio_frame(piece, format, start)
