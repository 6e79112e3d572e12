"""Reading in one call."""

from __future__ import annotations

from typing import Unpack

import numpy as np

from mediaio._arguments import optional_seconds
from mediaio._decode.frame_targets import Block
from mediaio._index.timeline import bounds
from mediaio._io.source_opening import SourceLike
from mediaio._read.frames import Frames
from mediaio._read.random_access import frames_of
from mediaio._read.reader_keywords import VideoReaderOptions
from mediaio._read.video_reader import VideoReader
from mediaio.samplers import All, Sampler

_CHUNK = 16


def read_video(
    source: SourceLike,
    sampler: Sampler | None = None,
    *,
    start: float | None = None,
    stop: float | None = None,
    **reader_options: Unpack[VideoReaderOptions],
) -> Frames:
    """The frames that `sampler` picks, or all, of those that appear from `start` until just before `stop`.

    The other arguments are `VideoReader`'s. Without a sampler, the source need not seek.
    """
    start, stop = optional_seconds("start", start), optional_seconds("stop", stop)
    with VideoReader(source, **reader_options) as video:
        if video._source.seekable or not isinstance(sampler, All | None):
            return video._sample(All() if sampler is None else sampler, None, start, stop)
        return _gather(video, *bounds(start, stop))


def _gather(video: VideoReader, start: float, stop: float) -> Frames:
    access, conversion = video._in_order(), video._draw(video._conversions)
    parts: list[Block] = []
    for block in access.blocks(_CHUNK, conversion):
        low, high, over = access.video.within(block, start, stop)
        if low < high or not parts:
            parts.append(block.part(low, high))
        if over:
            break
    device, ends = video._device, np.cumsum([len(part.data) for part in parts]).tolist()
    whole = conversion.for_clips(ends[-1])
    data, _ = whole.allocate(device, ends[-1], video._name)
    if (fence := device.fence()) is not None:
        fence.wait()
    device.copy([(data[end - len(p.data) : end], p.data) for p, end in zip(parts, ends, strict=True) if len(p.data)])
    fields = map(np.concatenate, zip(*(part[1:] for part in parts), strict=True))
    return frames_of(Block(whole.in_layout(data, device, video._name), *fields), whole.output)
