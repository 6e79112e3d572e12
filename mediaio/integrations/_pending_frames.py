"""The storage of an `UndecodedFrames`: which frames to decode, and what has been asked of them since."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import torch
from torch import Tensor

from mediaio._arrays import host_memory
from mediaio.integrations._errors import runtime_errors
from mediaio.integrations.torchcodec.decoders import VideoDecoder
from mediaio.transforms import Resize


@dataclass
class PendingFrames:
    """The views of a tensor share one. Its steps happen in the order of these fields."""

    frames: list[tuple[VideoDecoder, int]]
    frame_shape: torch.Size
    """Channels, height and width, after the resize."""
    resize: Resize | None
    like: Tensor
    """An empty tensor of the wanted device and dtype, which is uint8 or float32."""
    arithmetic: tuple[tuple[Callable[[Tensor, Tensor], Tensor], Tensor], ...] = ()
    """In-place operations, each with an operand that is the same for every frame."""
    patching: Tensor | None = None
    """A meta tensor that permutes a few consecutive frames. Each such block is stored in that order."""
    values: Tensor | None = None

    @property
    def frame_size(self) -> int:
        return int(self.frame_shape.numel())

    @property
    def block_size(self) -> int:
        return self.frame_size if self.patching is None else self.patching.numel()

    def decoded(self) -> Tensor:
        """All its elements, in one dimension."""
        if self.values is None:
            self.write(values := empty_like(self.like, len(self.frames) * self.frame_size))
            self.values, self.frames = values, []
        return self.values

    @runtime_errors()
    def write(self, out: Tensor, offset: int = 0) -> None:
        """Fill a flat tensor with the whole blocks from an offset on, with no other memory than one block's."""
        # The bytes go to the end of `out`. Blocks of floats, written from its start, never overtake them.
        levels = out.view(torch.uint8)[out.nbytes - len(out) :]
        self._decode(levels.view(-1, *self.frame_shape), offset // self.frame_size)
        if out.dtype == torch.uint8 and self.patching is None:
            return
        block = out.new_empty(self.block_size).view(-1, *self.frame_shape)
        ordered = block if self.patching is None else block.as_strided(self.patching.shape, self.patching.stride())
        for source, target in zip(levels.view(-1, *block.shape), out.view(-1, *ordered.shape), strict=True):
            block.copy_(source)
            for operation, operand in self.arithmetic:
                operation(block, operand)
            target.copy_(ordered)

    def _decode(self, levels: Tensor, first: int) -> None:
        chain = [self.resize] if self.resize else []
        for decoder, frames in groupby(self.frames[first : first + len(levels)], itemgetter(0)):
            numbers = [number for _, number in frames]
            target, levels = levels[: len(numbers)], levels[len(numbers) :]
            if target.is_cpu and decoder._device.type == "cpu":
                decoder._reader.frames(numbers, out=target.numpy(), transforms=chain)
            else:
                target.copy_(torch.from_dlpack(decoder._reader.frames(numbers, transforms=chain)))
            # The codec's reference pictures would otherwise still be held when the result is at its largest.
            decoder._reader._open_access().video.factory.owner.close()


def empty_like(like: Tensor, size: int) -> Tensor:
    """On the host it has huge pages, which torch's allocator does not ask for."""
    return torch.from_numpy(host_memory.empty((size,), like.numpy().dtype)) if like.is_cpu else like.new_empty(size)
