"""TorchCodec's AudioDecoder."""

from __future__ import annotations

import math
from typing import Any

import torch

from mediaio._errors import ArgumentError, FormatError, OutOfRangeError
from mediaio._read.audio_reader import AudioReader
from mediaio.integrations._errors import with_runtime_errors
from mediaio.integrations._streams import ContainerClock, channels_first, mixing_gain, open_best, packets_of
from mediaio.integrations.torchcodec._metadata import audio_metadata
from mediaio.integrations.torchcodec._results import AudioSamples


@with_runtime_errors
class AudioDecoder:
    """A `mediaio.AudioReader` with TorchCodec's interface. Times are the container's own.

    Args:
        source: Any of mediaio's sources, or a tensor of bytes.
        stream_index: The container's number of the stream. By default, FFmpeg's best.
        sample_rate: The rate to resample to.
        num_channels: The number of channels to mix to.
    """

    def __init__(
        self,
        source: Any,
        *,
        stream_index: int | None = None,
        sample_rate: int | None = None,
        num_channels: int | None = None,
    ) -> None:
        self._reader = open_best(AudioReader, source, stream_index, sample_rate=sample_rate, channels=num_channels)
        self._clock, self._gain = ContainerClock.of(self._reader), mixing_gain(self._reader)
        self.metadata = audio_metadata(self._reader)
        self.stream_index = self.metadata.stream_index
        self._begin = self.metadata.begin_stream_seconds or 0.0
        self._desired_sample_rate = self._reader.sample_rate  # Private to TorchCodec, but its callers read it.

    def get_all_samples(self) -> AudioSamples:
        """All that plays from time 0 on."""
        return self.get_samples_played_in_range()

    def get_samples_played_in_range(
        self, start_seconds: float = 0.0, stop_seconds: float | None = None
    ) -> AudioSamples:
        """From the sample nearest to the start, until just before the one nearest to the stop."""
        reader, rate = self._reader, self._reader.sample_rate
        start, stop = float(start_seconds), math.inf if stop_seconds is None else float(stop_seconds)
        if not start <= stop:
            raise ArgumentError(f"start_seconds={start} is not at or before stop_seconds={stop}")
        if start == stop:
            return AudioSamples(torch.empty(reader.channels, 0, dtype=torch.float32, device="cpu"), start, 0.0, rate)
        samples = reader.samples_between(self._boundary(start), self._boundary(stop))
        if not len(samples) and self._boundary(start) < self._boundary(stop):
            raise OutOfRangeError(f"{reader._name}: no audio plays from {start} to {stop} s")
        first = samples.pts + self._clock.zero
        pts = start if first - start < 0.5001 / rate and start >= self._begin else first
        return AudioSamples(torch.from_numpy(channels_first(samples, self._gain)), pts, len(samples) / rate, rate)

    def _boundary(self, seconds: float) -> float:
        """The reader's time of the point half way between the sample nearest to a time and the one before it."""
        if math.isinf(seconds):
            return seconds
        rate = self._reader.sample_rate
        return self._begin - self._clock.zero + (math.floor((seconds - self._begin) * rate + 0.5) - 0.5) / rate


@with_runtime_errors
class WavDecoder(AudioDecoder):
    """An `AudioDecoder` that takes only WAV files."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        if (kind := packets_of(self._reader).reader.kind) != "wav":
            raise FormatError(f"{self._reader._name} is {kind}, not WAV; use AudioDecoder")
