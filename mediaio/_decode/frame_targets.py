"""What decoded pictures become: the frames of an array, or FFmpeg's own frames for a filter or an encoder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.device import Device
from mediaio._demux.picture_format import PictureFormat
from mediaio._types import Addresses, Floats, Ints
from mediaio_ext.convert.frame import Frame, FrameKeeper
from mediaio_ext.convert.picture import layout
from mediaio_ext.convert.sink import Plan, Sink

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

WHOLE, DAMAGED, LOST = 0, 1, 2
States = NDArray[np.uint8]


class FrameTarget(Protocol):
    """What a decoder writes its pictures to, such as a `Conversion`."""

    frame_bytes: int

    def allocate(self, device: Device, count: int, name: str) -> tuple[Any, Addresses]:
        """Room for so many frames, and each one's address."""

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink:
        """What writes pictures of this size to those addresses."""

    def whole_plan(self, height: int, width: int) -> Plan | None:
        """A plan by which any sink does the same, if there is one."""


class KeptFrames:
    """A list of frames that share libavcodec's pictures."""

    def __init__(self, picture: PictureFormat) -> None:
        self.frame_bytes = picture.height * picture.width * (6 if layout(picture.pixel_format)[1] > 8 else 3)

    def allocate(self, device: Device, count: int, name: str) -> tuple[list[Frame], Addresses]:
        frames = [Frame() for _ in range(count)]
        return frames, np.array([frame.address for frame in frames], np.uint64)

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink:
        return FrameKeeper()

    def whole_plan(self, height: int, width: int) -> None:
        return None


def shared_frames(frames: list[Frame]) -> list[Frame]:
    """Frames with the same pictures, and times of their own."""
    return [frame.copy() for frame in frames]


class SeveralTargets:
    """Has the plan write each picture once for each of `targets`. Its frames are asked for so many times each."""

    def __init__(self, targets: Sequence[FrameTarget]) -> None:
        self.targets = targets
        self.frame_bytes = sum(target.frame_bytes for target in targets) // len(targets)
        self.sink, self.whole_plan = targets[0].sink, targets[0].whole_plan

    def allocate(self, device: Device, count: int, name: str) -> tuple[list[Any], Addresses]:
        parts = [target.allocate(device, count // len(self.targets), name) for target in self.targets]
        return [data for data, _ in parts], np.stack([addresses for _, addresses in parts], 1).reshape(-1)

    @staticmethod
    def blocks_in(block: Block) -> list[Block]:
        """One for each target."""
        rest = [values[:: len(block.data)] for values in block[1:]]
        return [Block._make([data, *rest]) for data in block.data]


class Block(NamedTuple):
    """Frames in display order, from either feeder. Nothing has been written in the place of one that is LOST."""

    data: Any
    numbers: Ints
    pts: Floats
    durations: Floats
    states: States

    def part(self, start: int, stop: int) -> Block:
        return Block._make(values[start:stop] for values in self)

    def decoded(self) -> list[Block]:
        """The stretches between its lost frames."""
        if not self.states.any():
            return [self] if len(self.states) else []
        edges = np.diff(self.states != LOST, prepend=False, append=False).nonzero()[0].tolist()
        return [self.part(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def damage_at(block: Block) -> str:
    """For a warning by those who leave lost frames out."""
    time = block.pts[block.states.nonzero()[0][0]]
    return f"has video that is damaged at {time:.3f} s; frames that can't be decoded are left out"
