"""StreamWriter's streams. Unlike a Writer's, they say beforehand what their chunks will be."""

from __future__ import annotations

import dataclasses
import numbers
from fractions import Fraction
from typing import Any

import numpy as np

from mediaio._arrays import foreign_arrays
from mediaio._arrays.device import Array
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._filters.running_graph import SAMPLE_TYPES, Steps
from mediaio._write.audio_encoder import AudioEncoding, plan_audio
from mediaio._write.audio_stream import MOST_CHANNELS, AudioStream, checked_count
from mediaio._write.output_file import OutputFile
from mediaio._write.packing import CHANNELS
from mediaio._write.video_plan import VideoEncoding, check_video
from mediaio._write.video_stream import LATEST, VideoStream

_PICTURE_FORMATS = {"gray8": "gray", "gray": "gray", "rgb24": "rgb", "bgr24": "bgr", "yuv444p": "yuv"}


def _checked_chunk(chunk: Any, dtype: str, shape: tuple[int, ...], axes: str, name: str) -> Array:
    array = foreign_arrays.as_array(chunk, f"{name}: a chunk")[0]
    if array.dtype != np.dtype(dtype):
        raise ArgumentTypeError(f"{name}: the chunk is {array.dtype}, but the stream's format is {dtype}; convert it")
    if array.shape[1:] != shape:
        wanted = ", ".join(map(str, shape))
        raise ArgumentError(f"{name}: the chunk must be (frames, {axes}), here (frames, {wanted}), not {array.shape}")
    return array


def _on_grid(pts: object, rate: Fraction | int, name: str) -> int | None:
    """The number of the nearest frame or sample."""
    if pts is None:
        return None
    seconds = pts.item() if getattr(pts, "shape", None) == () and hasattr(pts, "item") else pts
    if not isinstance(seconds, numbers.Real):
        raise ArgumentTypeError(f"pts must be a time in seconds, not {pts!r}")
    if not 0 <= float(seconds) < LATEST:
        raise ArgumentError(f"{name}: pts must be seconds from the start of the file, from 0 up, not {pts!r}")
    return int(Fraction(float(seconds)) * rate + Fraction(1, 2))


class DeclaredAudio(AudioStream):
    def __init__(
        self, output: OutputFile, sample_rate: int, channels: int, format: str, settings: AudioEncoding
    ) -> None:
        if not isinstance(format, str) or format not in SAMPLE_TYPES:
            raise ArgumentError(f"format={format!r} is not one of {', '.join(map(repr, SAMPLE_TYPES))}")
        self._channels, self._format = checked_count("num_channels", channels, MOST_CHANNELS), format
        if output.container.name == "wav" and settings.codec is settings.sample_format is None:
            settings = dataclasses.replace(settings, codec="pcm_s16le")  # as in torchaudio, whatever the format
        super().__init__(output, sample_rate, settings)
        plan_audio(settings, output, self._source(self._channels, format))

    def open(self) -> None:
        self._start(self._channels, self._format)

    def write_chunk(self, chunk: Any, pts: float | None) -> None:
        name = self._output.name
        array = _checked_chunk(chunk, SAMPLE_TYPES[self._format], (self._channels,), "channels", name)
        self._write(array, _on_grid(pts, self._sample_rate, name))


class DeclaredVideo(VideoStream):
    """A StreamWriter's video stream. `tail` comes after `filter`. `gpu` is where the chunks are converted."""

    def __init__(
        self,
        output: OutputFile,
        fps: Fraction,
        size: tuple[int, int],
        format: str,
        filter: str | None,
        tail: Steps,
        settings: VideoEncoding,
        gpu: int | None,
    ) -> None:
        if not isinstance(format, str) or format not in _PICTURE_FORMATS:
            raise ArgumentError(f"format={format!r} is not one of {', '.join(map(repr, _PICTURE_FORMATS))}")
        if settings.pixel_format is None and check_video(settings, output)[0].name == "rawvideo":
            settings = dataclasses.replace(settings, pixel_format=format)  # Nothing else says what the bytes are.
        # torchaudio's way to have NVENC convert RGB to 4:2:0, which our kernel does.
        if settings.pixel_format in ("rgb0", "bgr0") and str(settings.codec).endswith("_nvenc"):
            settings = dataclasses.replace(settings, pixel_format="yuv420p")
        super().__init__(output, fps, _PICTURE_FORMATS[format], "NCHW", filter or ("null" if tail else None), settings)
        self._tail, self._gpu = tail, gpu
        self._declared = self._pictures_of(size, "uint8")
        self._plan(self._declared, gpu)

    def open(self) -> None:
        self._start(self._declared, self._gpu, steady=True)

    def write_chunk(self, chunk: Any, pts: float | None) -> None:
        name, shape = self._output.name, (CHANNELS[self._format], *self._declared.size)
        array = _checked_chunk(chunk, "uint8", shape, "channels, height, width", name)
        number = _on_grid(pts, self._fps, name)
        self.write(array, None if number is None else float(number / self._fps))
