"""ClipLoader."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Unpack

import numpy as np

from mediaio._arguments import positive
from mediaio._arrays.cuda_device import get_device
from mediaio._arrays.device import HOST
from mediaio._errors import ArgumentError
from mediaio._filters.graph_description import Filter
from mediaio._loader.base_loader import Loader, check_fn
from mediaio._loader.batch import Batch, Readers
from mediaio._loader.clip_routing import Pace
from mediaio._loader.picture_row import PictureOrVideoMedium
from mediaio._loader.source_list import Items, Listed, either_name
from mediaio._loader.source_pool import KEEP_OPEN
from mediaio._loader.video_reading import VideoReading, reader_settings
from mediaio._loader.video_visit import no_sampler
from mediaio._public import public
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.frames import Frames
from mediaio._read.reader_keywords import FrameKeywords
from mediaio._read.segments import Group, Segment, check_sampler
from mediaio._types import OnFailure
from mediaio.samplers import Sampler


@public
class ClipLoader(Loader[Batch]):
    """Batches of clips from many sources, decoded ahead on threads: by cores, and on a GPU by NVDEC beside them.

    What it yields depends only on the seed, the epoch and the position, never on timing or on `workers`.

    Args:
        sources: A sequence of `Segment`s, `Group`s or anything that `VideoReader` opens; or the name of a text file
            with a source on each line.
        sampler: Which frames of each source make its clip. It may be None if every item has its own.
        batch_size: The clips in a batch, on each rank.
        transforms: As in `VideoReader`. Random ones are drawn once for each clip.
        device: "cpu" for NumPy arrays; "cuda" or "cuda:N" for CuPy arrays.
        decoder: On a GPU, "auto" uses engines and cores together; "nvdec" and "software" use one kind. "nvjpeg"
            is "auto", but gives baseline JPEG pictures to the GPU's JPEG engines.
        sample_rate: Adds each clip's audio, at this rate.
        channels: The number of channels to mix the audio to. By default, each source's own.
        shuffle: Take the sources in an order that `seed` and the epoch decide.
        seed: For the order, the sampler and the transforms. Every rank must have the same.
        rank: Which of the `world_size` shares this loader takes. Every share has the same number of batches.
        world_size: How many loaders share the sources.
        workers: The most cores to use. By default, all that the process may.
        prefetch: How many batches are loaded ahead. By default, what keeps the decoders busy and fits in memory.
        drop_last: Leave out what would not give every rank a whole batch.
        on_failure: "skip" records a source that can't be read and repeats another in its place; or "raise".
        prefix: Put before each line of a text file: a directory, or the start of a name or a URL.
        audio_samples: The length of every clip's audio. By default, that of the batch's longest clip.
        audio_stream: As in `read_clip`.
        audio_filter: As in `read_clip`.
        fn: Called as `fn(frames, rng)` with each clip's `Frames` and a seeded generator, on the loader's threads.
            The array that it returns takes the clip's place.
        batch_sampler: Yields a list of the sources' numbers for each batch, as in torch. Ranks take those in turn.
        streaming: Go through `sources` lazily, as an iterable that may never end.
        shuffle_buffer: Shuffle a stream through a buffer of so many items. With `shuffle` alone it is 1,000.
        keep_open: The most sources of Segments and Groups that stay open for later batches, with their indexes.
        items: Another name for `sources`.
        video_reader_options: `VideoReader`'s other arguments, such as `dtype`, `layout` and `timeout`.
    """

    def __init__(
        self,
        sources: Items = None,
        sampler: Sampler | None = None,
        *,
        batch_size: int = 1,
        transforms: Any = (),
        device: str = "cpu",
        decoder: str = "auto",
        sample_rate: int | None = None,
        channels: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        workers: int | None = None,
        prefetch: int | None = None,
        drop_last: bool = False,
        on_failure: OnFailure = "skip",
        prefix: str | os.PathLike[str] | None = None,
        audio_samples: int | None = None,
        audio_stream: int | None = None,
        audio_filter: str | Filter | None = None,
        fn: Callable[[Frames, np.random.Generator], Any] | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        streaming: bool = False,
        shuffle_buffer: int | None = None,
        keep_open: int = KEEP_OPEN,
        items: Items = None,
        **video_reader_options: Unpack[FrameKeywords],
    ) -> None:
        if sampler is not None:
            check_sampler(sampler)
        check_fn(fn)
        if sample_rate is None and (channels, audio_samples, audio_stream, audio_filter) != (None,) * 4:
            raise ArgumentError("audio is loaded only if there is a sample_rate; add one, such as sample_rate=16000")
        options = {"transforms": transforms, "device": device, "decoder": decoder, **video_reader_options}
        video = reader_settings(options, "ClipLoader")
        audio = None if sample_rate is None else AudioSettings(audio_stream, sample_rate, channels, filter=audio_filter)
        length = None if audio_samples is None else positive("audio_samples", audio_samples)
        self._reading = VideoReading(sampler, video, audio, length, fn)
        self._reading.check("ClipLoader")
        super().__init__(
            either_name(sources, items), video.opening,
            batch_size=batch_size, batch_sampler=batch_sampler, streaming=streaming, shuffle=shuffle,
            shuffle_buffer=shuffle_buffer, seed=seed, rank=rank, world_size=world_size, workers=workers,
            prefetch=prefetch, keep_open=keep_open, drop_last=drop_last, on_failure=on_failure, prefix=prefix,
        )  # fmt: skip
        if sampler is None:
            _check_own_samplers(self._sources)
        self._paces = Pace(hardware=False), Pace(hardware=True)
        self._readers: dict[str, Readers] = {}

    def _medium(self, cores: int) -> tuple[PictureOrVideoMedium, Callable[[], None] | None]:
        device = get_device(self._reading.video.device)
        readers = self._readers.setdefault(device.name, Readers(device))
        return PictureOrVideoMedium(
            self._reading, readers, cores, self._paces
        ), None if device is HOST else readers.note

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_readers": {}}


def _check_own_samplers(items: Any) -> None:
    """Those of any other kind of sequence are checked when they are fetched."""
    for index, item in enumerate(items if type(items) in (list, tuple, Listed) else ()):
        for part in item.parts.values() if isinstance(item, Group) else (item,):
            if not isinstance(part, Segment) or part.sampler is None:
                raise no_sampler(index)
