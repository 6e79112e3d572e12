"""`torchcodec.transforms`: descriptions that a `VideoDecoder` turns into mediaio's transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from mediaio import transforms as T
from mediaio._convert import normalise
from mediaio._errors import ArgumentError
from mediaio._read.video_reader import VideoReader

__all__ = ["CenterCrop", "DecoderTransform", "RandomCrop", "Resize"]


class DecoderTransform:
    """The base of the three transforms. `size` is (height, width)."""

    _twin: type[T.Resize | T.CenterCrop | T.RandomCrop]

    def __init__(self, size: Sequence[int]) -> None:
        if len(size) != 2:
            raise ArgumentError(f"{type(self).__name__}'s size must be (height, width), not {size!r}")
        self.size = size


class Resize(DecoderTransform):
    """Scale to `size`, with an antialiased bilinear filter."""

    _twin = T.Resize


class CenterCrop(DecoderTransform):
    """Keep the middle of the frame."""

    _twin = T.CenterCrop


class RandomCrop(DecoderTransform):
    """Keep a rectangle, whose place is drawn from torch's generator once for each decoder."""

    _twin = T.RandomCrop


def _chain_for(transforms: Sequence[Any] | None, reader: VideoReader) -> list[T.Transform]:
    """With random crops drawn, and checked against the reader's frames."""
    given = [each._twin(each.size) if isinstance(each, DecoderTransform) else each for each in transforms or ()]
    chain: list[T.Transform] = []
    for step in normalise(given):
        if isinstance(step, T.RandomCrop):
            shape = reader.frames([], transforms=chain).data.shape
            sides = shape[2:] if reader._settings.layout == "NCHW" else shape[1:3]
            # One that is too large lands at 0, where Crop refuses it.
            room = (max(side - kept, 0) + 1 for side, kept in zip(sides, step.size, strict=True))
            top, left = (int(torch.randint(places, ())) for places in room)
            step = T.Crop(top, left, *step.size)
        elif not isinstance(step, T.Resize | T.CenterCrop):
            raise ArgumentError(
                f"a VideoDecoder takes Resize, CenterCrop and RandomCrop, not {type(step).__name__}; "
                "mediaio.VideoReader takes more"
            )
        chain.append(step)
    if chain:
        reader.frames([], transforms=chain)
    return chain
