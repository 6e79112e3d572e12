"""A request's frames in pieces, in bounded memory."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing

import numpy as np

from mediaio._convert import Conversion
from mediaio._decode.frame_targets import Block
from mediaio._decode.open_video import OpenVideo
from mediaio._read.conversions import Conversions
from mediaio._read.frames import Frames
from mediaio._read.random_access import RandomAccess, frames_of
from mediaio._sets import distinct
from mediaio._types import Ints

Chunks = Generator[Frames, None, None]


def laid_out(blocks: Generator[Block, None, None], conversion: Conversion, video: OpenVideo) -> Chunks:
    """Blocks that `conversion` has made, as the caller gets them."""
    with closing(blocks):
        for block in blocks:
            block = Block(conversion.in_layout(block.data, video.device, video.name), *block[1:])
            yield frames_of(block, conversion.output)
            del block  # so that its memory can serve the next


def chunks_of(
    access: RandomAccess, numbers: Ints, size: int, conversions: Conversions, rng: np.random.Generator | None
) -> Chunks:
    """What one read of these frames would give, `size` frames or clips at a time. Frames in order are read ahead."""
    starts = range(0, len(numbers), size)
    if numbers.ndim > 1:
        return (access.read(numbers[start : start + size].copy(), None, rng, conversions) for start in starts)
    conversion, least_step = conversions.draw(rng), np.diff(numbers).min(initial=1)
    if least_step < 0 or not len(numbers):
        return (access.convert(numbers[start : start + size].copy(), conversion) for start in starts)
    clips = conversion.for_clips(min(size, len(numbers)))
    if least_step > 0:
        return laid_out(access.blocks(size, clips, numbers), clips, access.video)
    return laid_out(_with_repeats(access, numbers, size, conversion, clips), clips, access.video)


def _with_repeats(
    access: RandomAccess, numbers: Ints, size: int, single: Conversion, clips: Conversion
) -> Generator[Block, None, None]:
    """Frames are decoded one by one and copied, as a repeat in the next block would start its GOP again."""
    video, device = access.video, access.video.device
    with closing(access.blocks(1, single, distinct(numbers))) as frames:
        frame = next(frames)
        for start in range(0, len(numbers), size):
            wanted = numbers[start : start + size].copy()
            (data, _), states = clips.allocate(device, len(wanted), video.name), np.empty(len(wanted), np.uint8)
            if (fence := device.fence()) is not None:
                fence.wait()
            for slot, number in enumerate(wanted.tolist()):
                frame = frame if frame.numbers[0] == number else next(frames)
                device.copy([(data[slot], frame.data[0])])
                states[slot] = frame.states[0]
            yield video.block(data, wanted, states)
