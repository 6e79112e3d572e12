"""The types of the keyword arguments that the adapters hand on to a loader."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

import numpy as np

from mediaio._filters.graph_description import Filter
from mediaio._read.frames import Frames
from mediaio._read.reader_keywords import FrameKeywords, SampleKeywords
from mediaio._read.samples import Samples
from mediaio._types import OnFailure


class _ItemKeywords(TypedDict, total=False):
    channels: int | None
    workers: int | None
    keep_open: int


class _BatchKeywords(TypedDict, total=False):
    batch_size: int
    batch_sampler: Iterable[Sequence[int]] | None
    shuffle: bool
    shuffle_buffer: int | None
    streaming: bool
    seed: int
    rank: int
    world_size: int
    prefetch: int | None
    drop_last: bool
    on_failure: OnFailure
    prefix: str | os.PathLike[str] | None


class ClipKeywords(FrameKeywords, _ItemKeywords, total=False):
    transforms: Any
    device: str
    decoder: str
    sample_rate: int | None
    audio_samples: int | None
    audio_stream: int | None
    audio_filter: str | Filter | None
    fn: Callable[[Frames, np.random.Generator], Any] | None


class SoundKeywords(SampleKeywords, _ItemKeywords, total=False):
    seconds: float | None
    fn: Callable[[Samples, np.random.Generator], Any] | None


class ClipLoaderOptions(ClipKeywords, _BatchKeywords):
    """`ClipLoader`'s keyword arguments."""


class AudioLoaderOptions(SoundKeywords, _BatchKeywords):
    """`AudioLoader`'s keyword arguments."""

    sample_rate: int
