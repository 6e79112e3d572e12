"""read_many: one batch of the loaders' pipeline, whose clips stay apart."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack, overload

from mediaio._arguments import generator
from mediaio._arrays.cuda_device import get_device
from mediaio._io.source_opening import SourceLike
from mediaio._loader.batch import Readers
from mediaio._loader.clip_routing import Pace
from mediaio._loader.epoch_order import Order
from mediaio._loader.epoch_pipeline import EpochPipeline
from mediaio._loader.picture_row import PictureOrVideoMedium
from mediaio._loader.source_list import as_sequence
from mediaio._loader.source_pool import SourcePool
from mediaio._loader.video_reading import VideoReading, reader_settings
from mediaio._read.frames import Frames
from mediaio._read.reader_keywords import VideoReaderOptions
from mediaio._read.segments import Group, Segment, check_sampler
from mediaio._read.video_settings import VideoSettings
from mediaio._runtime import machine
from mediaio.samplers import All, Sampler


@overload
def read_many(
    items: Iterable[SourceLike | Segment], sampler: Sampler | None = None, **reader_options: Unpack[VideoReaderOptions]
) -> list[Frames]: ...
@overload
def read_many(
    items: Iterable[Group], sampler: Sampler | None = None, **reader_options: Unpack[VideoReaderOptions]
) -> list[dict[str, Frames]]: ...
@overload
def read_many(
    items: Iterable[Any], sampler: Sampler | None = None, **reader_options: Unpack[VideoReaderOptions]
) -> list[Any]: ...
def read_many(
    items: Iterable[Any], sampler: Sampler | None = None, **reader_options: Unpack[VideoReaderOptions]
) -> list[Any]:
    """The `Frames` of each source or `Segment`, and a dict of them for each `Group`, in the items' order.

    All are decoded side by side. Each file is opened once, and a GOP that several items need is decoded once. The first
    item that can't be read raises its error.

    Args:
        items: As for `ClipLoader`.
        sampler: Which frames to take of the items that have no sampler of their own. By default, all.
        reader_options: `VideoReader`'s arguments. With a `seed`, each item's random choices are repeatable.
    """
    check_sampler(sampler := All() if sampler is None else sampler)
    return read_listed(items, sampler, reader_settings(reader_options, "read_many"), "read_many")


def read_listed(
    items: Iterable[Any], sampler: Sampler, video: VideoSettings, caller: str, pool: SourcePool | None = None
) -> list[Any]:
    (reading := VideoReading(sampler, video, stacks=False)).check(caller)
    listed = as_sequence(items, None, replace(video.opening, container=None))
    if not len(listed):
        return []
    order = Order(len(listed), len(listed), False, int(generator(video.seed).integers(1 << 63)), 0, 1, False)
    readers, paces = Readers(get_device(video.device)), (Pace(hardware=False), Pace(hardware=True))
    readers.note()
    medium = PictureOrVideoMedium(reading, readers, min(video.threads or machine.cores(), machine.cores()), paces)
    if video.first_picture:
        medium.expect_pictures()
    pipeline = EpochPipeline(listed, order, medium, None, 1, pool or 0)
    try:
        delivery = pipeline.next()
    finally:
        pipeline.stop()
    assert delivery is not None
    return delivery.result  # type: ignore[no-any-return]
