"""How an AudioLoader reads: each visit decodes its clips on a helper's thread, with one of the loader's cores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arguments import generator
from mediaio._arrays.device import HOST
from mediaio._audio.resampling import Resampler, copy
from mediaio._audio.short_flac import ShortFlac
from mediaio._errors import ArgumentError, FormatError, OutOfRangeError, SourceError
from mediaio._io.source import Source
from mediaio._loader.batch import AudioBatch, clips_by_part, stack_sounds
from mediaio._loader.place import Place, Sound, WantedClip
from mediaio._loader.source_pool import bytes_held
from mediaio._loader.visit import Mistake, Visit, call_fn
from mediaio._read.audio_reader import AudioReader
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.read_clip import spooled
from mediaio._read.samples import Samples
from mediaio._runtime import scheduler, tracing
from mediaio._runtime.fork import lazy_property
from mediaio_ext.core.scheduler import RunQueue

# Decoders, resamplers and buffers; and the packet map of some hours.
_BYTES_PER_READER = 2 << 20
# Opening a reader and seeking takes as long as decoding so many values.
_SPARED = 150_000


@dataclass(frozen=True)
class AudioReading:
    audio: AudioSettings
    length: int | None
    """The samples of each clip, or None for all of its item."""
    fn: Callable[[Samples, np.random.Generator], Any] | None


class OpenedAudio:
    def __init__(self, source: Source, settings: AudioSettings) -> None:
        self._source, self._settings = spooled(source), settings
        self.size = _BYTES_PER_READER + bytes_held(self._source)
        is_plain = settings.stream is settings.filter is settings.container is None and not settings.options
        self.flac = ShortFlac.find(self._source) if is_plain else None
        if self.flac is None:
            _ = self.reader

    @lazy_property
    def reader(self) -> AudioReader:
        return AudioReader(self._source, **vars(self._settings))  # type: ignore[arg-type]

    def whole(self, wanted: int | None) -> NDArray[Any] | None:
        """All its samples, perhaps unscaled, if that is quicker than reading so many of them."""
        flac, rate = self.flac, self._settings.sample_rate
        assert rate is not None
        if flac is None or (wanted and (flac.samples - wanted * flac.sample_rate / rate) * flac.channels > _SPARED):
            return None
        return flac.decode(Resampler(rate, self._settings.channels or flac.channels, self._settings.dtype))

    def close(self) -> None:
        self._source.close()


class AudioVisit(Visit):
    medium: AudioMedium

    def open(self, source: Source) -> OpenedAudio:
        return OpenedAudio(source, self.medium.reading.audio)

    def choose(self) -> None:
        opened = self.pooled.opened
        # In order, so that neighbours go on with one decoder.
        for clip in sorted(self.clips, key=lambda clip: clip.start or 0):
            try:
                with tracing.Span("audio", self.pooled.name):
                    samples = self._read(opened, clip)
                data = samples.data if self.medium.reading.fn is None else self._augment(samples, clip)
                clip.sound = Sound(data, len(data), len(data), samples.pts)
            except Exception as error:
                clip.error = error
                self.pooled.spoilt |= isinstance(error, FormatError | SourceError)

    def _read(self, opened: OpenedAudio, clip: WantedClip) -> Samples:
        length, rate = self.medium.reading.length, self.medium.reading.audio.sample_rate
        if clip.start is None and clip.stop is None and (data := opened.whole(length)) is not None:
            assert rate is not None
            first = 0 if length is None else _random_start(clip, len(data) - length)
            return Samples(data[first:][:length], rate, first / rate)
        reader = opened.reader
        if length is None:
            samples = reader._between(clip.start, clip.stop)
        else:
            first = 0 if clip.start is None else reader._number_at(clip.start)
            stop = len(reader) if clip.stop is None else reader._number_at(clip.stop)
            first += _random_start(clip, stop - first - length)
            samples = reader._read(first, max(min(first + length, stop), first))
        if not len(samples) and (clip.start, clip.stop) != (None, None):
            until = "its end" if clip.stop in (None, math.inf) else f"{clip.stop:g} s"
            raise OutOfRangeError(f"{self.pooled.name}: no sound plays from {clip.start or 0:g} s to {until}")
        return samples

    def _augment(self, samples: Samples, clip: WantedClip) -> NDArray[Any]:
        assert self.medium.reading.fn is not None
        if samples.data.dtype != (dtype := self.medium.reading.audio.dtype):
            copy(scaled := np.empty(samples.data.shape, dtype), samples.data)
            samples = replace(samples, data=scaled)
        with tracing.Span("fn", self.pooled.name):
            data: NDArray[Any] = call_fn(self.medium.reading.fn, samples, clip.seed, HOST)
        if data.ndim != 2:
            raise Mistake(ArgumentError(f"fn must return an array of shape (samples, channels), not {data.shape}"))
        return data[: self.medium.reading.length]


def _random_start(clip: WantedClip, latest: int) -> int:
    return int(generator(clip.seed).integers(max(latest, 0) + 1))


class AudioMedium:
    """It is each batch's `Gathering` too, as their memory is allocated only when the lengths are known."""

    visit: type[Visit] = AudioVisit
    device = HOST
    pools_all = False
    row: type[Visit] | None = None
    visits_per_decoder = 24  # Small files go to a helper several at a time.

    def __init__(self, reading: AudioReading, cores: int) -> None:
        self.reading, self.opening, self.decoders = reading, reading.audio.opening, cores
        self.opens_files = self.opening.container is None
        self.queue = RunQueue(scheduler.cores(), None, cores)

    def gathering(self, size: int) -> AudioMedium:
        return self

    def finish(self, places: Sequence[Place]) -> AudioBatch:
        parts = {name: self._stack(clips) for name, clips in clips_by_part(places).items()}
        audio, lengths = next(iter(parts.values()))
        named = {name: part for name, part in parts.items() if name is not None}
        return AudioBatch(
            audio=audio,
            audio_lengths=lengths,
            source_indices=np.array([place.index for place in places]),
            padded=np.array([place.padded for place in places]),
            extras=[place.extra for place in places],
            parts={name: samples for name, (samples, _) in named.items()},
            part_lengths={name: counts for name, (_, counts) in named.items()},
        )

    def _stack(self, clips: list[WantedClip]) -> tuple[Samples, NDArray[np.int64]]:
        settings = self.reading.audio
        assert settings.sample_rate is not None
        data, lengths = stack_sounds(clips, (), settings, self.reading.length, own_dtype=self.reading.fn is not None)
        return Samples(
            data, settings.sample_rate, np.array([clip.sound.start for clip in clips if clip.sound])
        ), lengths

    def close(self) -> None:
        pass
