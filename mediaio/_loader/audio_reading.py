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
from mediaio_ext.decode.audio_block import AudioBlock
from mediaio_ext.decode.short_flac import FlacDecoding, ShortFlac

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

    @lazy_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.audio.dtype))

    @property
    def is_plain(self) -> bool:
        """Whether a file can be read without a demuxer."""
        return self.audio.stream is self.audio.filter is self.audio.container is None and not self.audio.options

    def takes_whole(self, flac: ShortFlac) -> bool:
        """Whether decoding all of it is quicker than reading a clip of it."""
        if self.length is None or self.audio.sample_rate is None:
            return True
        return (flac.samples - self.length * flac.sample_rate / self.audio.sample_rate) * flac.channels <= _SPARED

    def is_ready_made(self, flac: ShortFlac) -> bool:
        """Whether it is to be decoded whole, and its samples need at most to be scaled."""
        return (
            flac.trusted
            and flac.sample_rate == self.audio.sample_rate
            and self.audio.channels in (None, flac.channels)
            and (self.dtype.kind == "f" or self.dtype == flac.dtype)
            and self.takes_whole(flac)
        )


class OpenedAudio:
    flac: ShortFlac | None = None

    def __init__(self, source: Source, reading: AudioReading) -> None:
        self._source, self._reading = (source := spooled(source)), reading
        self.size = _BYTES_PER_READER + bytes_held(source)
        if reading.is_plain and source.seekable and not source.remote:
            self.flac = flac if (flac := ShortFlac(source.content).examine()).trusted else None
        if self.flac is None:
            _ = self.reader

    @lazy_property
    def reader(self) -> AudioReader:
        return AudioReader(self._source, **vars(self._reading.audio))  # type: ignore[arg-type]

    def whole(self) -> NDArray[Any] | None:
        """All its samples, perhaps unscaled, if it is a sound FLAC file and that is the quickest way to a clip."""
        flac, settings = self.flac, self._reading.audio
        if flac is None or not self._reading.takes_whole(flac):
            return None
        if not FlacDecoding(flac, data := np.empty((flac.samples, flac.channels), flac.dtype)).run():
            return None
        if self._reading.is_ready_made(flac):
            return data
        assert settings.sample_rate is not None
        resampler = Resampler(settings.sample_rate, settings.channels or flac.channels, settings.dtype)
        parts = resampler.convert(AudioBlock(data, flac.sample_rate)), resampler.flush()
        return np.ascontiguousarray(np.concatenate(parts))

    def close(self) -> None:
        self._source.close()


class AudioVisit(Visit):
    medium: AudioMedium

    def open(self, source: Source) -> OpenedAudio:
        return OpenedAudio(source, self.medium.reading)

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
        if clip.start is None and clip.stop is None and (data := opened.whole()) is not None:
            assert rate is not None and opened.flac is not None
            if self.medium.reading.is_ready_made(opened.flac):
                self.medium.expect_short_flacs()
            first = 0 if length is None else random_start(clip, len(data) - length)
            return Samples(data[first:][:length], rate, first / rate)
        reader = opened.reader
        if length is None:
            samples = reader._between(clip.start, clip.stop)
        else:
            first = 0 if clip.start is None else reader._number_at(clip.start)
            stop = len(reader) if clip.stop is None else reader._number_at(clip.stop)
            first += random_start(clip, stop - first - length)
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


def random_start(clip: WantedClip, latest: int) -> int:
    return int(generator(clip.seed).integers(latest + 1)) if latest > 0 else 0


class StackedSounds:
    """An AudioLoader's batch while its clips are being decoded. Its length is certain only when all of them are."""

    def __init__(self, size: int, reading: AudioReading) -> None:
        self._size, self._reading = size, reading
        self._data: NDArray[Any] | None = None

    def memory(self, shape: tuple[int, int], name: str) -> NDArray[Any]:
        """For rows to decode into. The first to ask sets the samples and channels of a place."""
        if self._data is None:
            self._data = HOST.empty((self._size, *shape), self._reading.dtype, name)
        return self._data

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
        settings = self._reading.audio
        assert settings.sample_rate is not None
        data, lengths = stack_sounds(clips, (), settings, self._reading.length, own_dtype=self._reading.fn is not None)
        return Samples(
            data, settings.sample_rate, np.array([clip.sound.start for clip in clips if clip.sound])
        ), lengths


class AudioMedium:
    visit: type[Visit] = AudioVisit
    device = HOST
    pools_all = False
    row: type[Visit] | None = None
    visits_per_decoder = 24  # Small files go to a helper several at a time.

    def __init__(self, reading: AudioReading, cores: int, row: type[Visit]) -> None:
        self.reading, self.opening, self.decoders = reading, reading.audio.opening, cores
        self.opens_files = self.opening.container is None
        self.queue = RunQueue(scheduler.cores(), None, cores)
        self._row = row if reading.is_plain and reading.fn is None else None
        self.expect_short_flacs()

    def expect_short_flacs(self) -> None:
        """Take the next sources in rows. A list is usually of one kind."""
        self.row = self._row

    def gathering(self, size: int) -> StackedSounds:
        return StackedSounds(size, self.reading)

    def close(self) -> None:
        pass
