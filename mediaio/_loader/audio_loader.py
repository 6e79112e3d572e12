"""AudioLoader."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack

import numpy as np

from mediaio._arguments import optional_seconds, positive
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._filters.running_graph import check_simple
from mediaio._loader.audio_reading import AudioMedium, AudioReading
from mediaio._loader.audio_row import AudioRow
from mediaio._loader.base_loader import Loader, check_fn
from mediaio._loader.batch import AudioBatch
from mediaio._loader.source_list import Items, either_name
from mediaio._loader.source_pool import KEEP_OPEN
from mediaio._loader.visit import check_opening
from mediaio._public import public
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.reader_keywords import SampleKeywords
from mediaio._read.samples import Samples
from mediaio._types import OnFailure


@public
class AudioLoader(Loader[AudioBatch]):
    """Batches of audio from many sources, decoded ahead on threads, and padded with silence to one length.

    Order, ranks, resuming and failures are as in `ClipLoader`, and so are the arguments that are not described here.

    Args:
        sources: A sequence of `Segment`s, `Group`s or anything that `AudioReader` opens; or the name of a text file
            with a source on each line. A Segment's sampler and transforms are for its video, and are not used.
        sample_rate: The rate to resample to.
        channels: The number of channels to mix to. With None, each source's own.
        seconds: Take so much of each item, from a random start, and give every batch that length. By default all of
            each item is taken, and a batch is as long as its longest.
        fn: Called as `fn(samples, rng)` with each clip's `Samples` and a seeded generator, on the loader's threads.
            The array of (samples, channels) that it returns takes the clip's place.
        items: Another name for `sources`.
        audio_reader_options: `AudioReader`'s other arguments, such as `dtype`, `filter` and `timeout`.
    """

    def __init__(
        self,
        sources: Items = None,
        *,
        sample_rate: int,
        channels: int | None = 1,
        seconds: float | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        workers: int | None = None,
        prefetch: int | None = None,
        drop_last: bool = False,
        on_failure: OnFailure = "skip",
        prefix: str | os.PathLike[str] | None = None,
        fn: Callable[[Samples, np.random.Generator], Any] | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        streaming: bool = False,
        shuffle_buffer: int | None = None,
        keep_open: int = KEEP_OPEN,
        items: Items = None,
        **audio_reader_options: Unpack[SampleKeywords],
    ) -> None:
        check_fn(fn)
        if unknown := audio_reader_options.keys() - {field.name for field in dataclasses.fields(AudioSettings)}:
            raise ArgumentTypeError(f"neither AudioLoader nor AudioReader has the argument {min(unknown)!r}")
        sample_rate, seconds = positive("sample_rate", sample_rate), optional_seconds("seconds", seconds)
        audio = AudioSettings(sample_rate=sample_rate, channels=channels, **audio_reader_options)
        if seconds is not None and not 0.5 < seconds * sample_rate < math.inf:
            raise ArgumentError(f"seconds must be None, or finite and as long as a sample at least, not {seconds}")
        check_opening(audio.opening)
        if audio.filter is not None:
            check_simple(audio.filter, "audio", "AudioLoader")
        self._reading = AudioReading(audio, None if seconds is None else round(seconds * sample_rate), fn)
        super().__init__(
            either_name(sources, items), audio.opening,
            batch_size=batch_size, batch_sampler=batch_sampler, streaming=streaming, shuffle=shuffle,
            shuffle_buffer=shuffle_buffer, seed=seed, rank=rank, world_size=world_size, workers=workers,
            prefetch=prefetch, keep_open=keep_open, drop_last=drop_last, on_failure=on_failure, prefix=prefix,
        )  # fmt: skip

    def _medium(self, cores: int) -> tuple[AudioMedium, None]:
        return AudioMedium(self._reading, cores, AudioRow), None
