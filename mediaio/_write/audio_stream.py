"""AudioStream."""

from __future__ import annotations

import dataclasses
import numbers
from fractions import Fraction
from typing import Any

import numpy as np

from mediaio._arrays import foreign_arrays
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._filters.running_graph import SAMPLE_TYPES, AudioFormat, check_simple, sample_dtype
from mediaio._write.audio_encoder import AudioEncoder, AudioEncoding, check_audio
from mediaio._write.output_file import OutputFile
from mediaio._write.written_stream import Stream
from mediaio_ext.convert.frame import default_layout

MOST_CHANNELS = 64
MOST_RATE = 10_000_000
_FORMATS = {dtype: name for name, dtype in SAMPLE_TYPES.items()}


def checked_count(name: str, value: object, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}")
    if not 1 <= float(value) <= most or not float(value).is_integer():
        raise ArgumentError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
    return int(float(value))


class AudioStream(Stream):
    """An audio stream of a `Writer`, as `add_audio` returns it."""

    def __init__(self, output: OutputFile, sample_rate: int, settings: AudioEncoding) -> None:
        self._sample_rate = checked_count("sample_rate", sample_rate, MOST_RATE)
        if settings.filter is not None:
            check_simple(settings.filter, "audio", output.name)
        check_audio(settings, output)
        super().__init__(output, "audio")
        self._settings = dataclasses.replace(settings, has_speakers=False)
        self._what = f"{output.name}: the samples"
        self._first: tuple[int, str] | None = None
        self._encoder: AudioEncoder | None = None

    def write(self, samples: Any) -> None:
        """Add samples after those that have been written.

        Args:
            samples: Any DLPack array of (samples, channels) or (samples,), or `Samples`: floats from -1 to 1, int16,
                int32 or uint8. The first fixes the number of channels.
        """
        self._write(samples, None)

    def _write(self, samples: Any, pts: int | None) -> None:
        with self._writing():
            array = self._checked(samples)
            given = self._describe(array)
            array = np.asarray(array, sample_dtype(given[1]))
            if foreign_arrays.is_float(array):
                foreign_arrays.check_floats(array, -1, self._what)
            encoder = self._encoder or self._start(*given)
            if given != self._first:
                assert self._first is not None
                was, now = (
                    f"{channels} channels of {sample_dtype(format)}" for channels, format in (self._first, given)
                )
                raise ArgumentError(f"{self._what} were {was} and are now {now}; a stream keeps to its first")
            if pts is not None and pts < encoder.position:
                end = encoder.position / self._sample_rate
                raise ArgumentError(f"{self._what} can't start before {end:g} s, where those written so far end")
            encoder.write_array(array, pts)

    def _checked(self, samples: Any) -> Any:
        """As (samples, channels), on the host."""
        if (rate := getattr(samples, "sample_rate", self._sample_rate)) != self._sample_rate:
            raise ArgumentError(f"{self._what} are at {rate} Hz, but the stream was added at {self._sample_rate} Hz")
        array = foreign_arrays.on_host(foreign_arrays.as_array(samples, self._what)[0])
        array = array[:, None] if array.ndim == 1 else array
        if array.ndim != 2 or not 1 <= array.shape[1] <= MOST_CHANNELS:
            raise ArgumentError(
                f"{self._what} must have the shape (samples, channels) or (samples,), with at most {MOST_CHANNELS} "
                f"channels, not {array.shape}; transpose an array that has its channels first"
            )
        return array

    def _describe(self, array: Any) -> tuple[int, str]:
        format = _FORMATS.get(array.dtype.name, "flt" if foreign_arrays.is_float(array) else None)
        # int64 is what NumPy makes of plain numbers, which on its scale would all be silence.
        if format is None or (format == "s64" and self._first is None):
            raise ArgumentTypeError(f"{self._what} are {array.dtype}; convert them to floats (-1 to 1), int16 or int32")
        return array.shape[1], format

    def _source(self, channels: int, format: str) -> AudioFormat:
        rate = self._sample_rate
        return AudioFormat(rate, channels, default_layout(channels), format, Fraction(1, rate))

    def _start(self, channels: int, format: str) -> AudioEncoder:
        encoder = self._encoder = AudioEncoder(self._track, self._settings, self._source(channels, format))
        self._first, self.encoder = (channels, format), encoder.info
        return encoder

    def _finish(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder is not None:
            encoder.finish()
