"""Frames from a source that can seek: in any order, with repeats, and with lost ones accounted for."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

import numpy as np

from mediaio._arrays.device import Array
from mediaio._convert import ArrayFormat, Conversion
from mediaio._decode.frame_targets import LOST, WHOLE, Block, States
from mediaio._decode.open_video import OpenVideo
from mediaio._errors import DecodeError
from mediaio._index.video_track import VideoTrack
from mediaio._read.conversions import Conversions
from mediaio._read.frames import Frames
from mediaio._read.video_settings import VideoSettings
from mediaio._runtime.fork import PerProcess
from mediaio._types import Ints
from mediaio_ext.core.sequences import extent

# After this many single frames at even steps, `video[i]` is taken for a loop and read ahead like one.
_STEPS_OF_A_LOOP = 4
_SEARCH_STEP = 8


def lost_frame(name: str, frame: int) -> DecodeError:
    return DecodeError(
        f"{name}: frame {frame} can't be decoded, because the file is damaged there; "
        "on_error='repeat' fills such frames in and marks them",
        frame,
    )


def frames_of(block: Block, output: ArrayFormat) -> Frames:
    fields = block.data, block.pts, block.durations, block.numbers, block.states != WHOLE
    return Frames(*fields, layout=output.layout, format=output.format)


def _time_in_index(track: VideoTrack, frame: int) -> float:
    return float(track.index.timestamps[frame])


class FrameRequest:
    """Frames in any order and with repeats, as the distinct `frames` that are decoded and the `slots` that they fill.

    `positions` has each requested frame's place among those, or is None if the request rises strictly. `offsets` are
    where the slots begin in the array, in bytes.
    """

    __slots__ = ("conversion", "frames", "offsets", "positions", "slots")

    def __init__(self, numbers: Ints, conversion: Conversion) -> None:
        self.conversion = conversion.for_clips(numbers.shape[-1]) if numbers.ndim else conversion
        self.frames = numbers.flatten()
        self.slots = np.arange(numbers.size)
        self.positions: Ints | None = None
        if not extent(self.frames)[2]:
            self.frames, self.slots, self.positions = np.unique(self.frames, return_index=True, return_inverse=True)
        self.offsets = self.conversion.offsets(self.slots)


class RandomAccess:
    def __init__(self, video: OpenVideo, settings: VideoSettings) -> None:
        self.video, self.track, self._output = video, video.frames.track, settings.output
        self.conversions = Conversions(video, settings, partial(_time_in_index, self.track))
        self._source, self._device, self._repeat = video.frames, video.device, settings.on_error == "repeat"

    def __len__(self) -> int:
        return len(self.track.index)

    def describe(self, data: Array, numbers: Ints, states: States) -> Frames:
        index, output = self.track.index, self._output
        fields = data, index.timestamps[numbers], index.durations(numbers), numbers, states != WHOLE
        return Frames(*fields, layout=output.layout, format=output.format)

    def read(self, numbers: Ints, out: object, rng: np.random.Generator | None, conversions: Conversions) -> Frames:
        """`numbers` has any shape, and the frames get the same."""
        return self._read(numbers, self.requests(numbers, rng, conversions), out)

    def convert(self, numbers: Ints, conversion: Conversion) -> Frames:
        return self._read(numbers, [FrameRequest(numbers, conversion)], None)

    def requests(
        self, numbers: Ints, rng: np.random.Generator | None, conversions: Conversions | None = None
    ) -> list[FrameRequest]:
        """One for each row if the transforms are random, as those are drawn for each; or else one for all.

        Rows share a draw if their own would give them different sizes. `conversions` replace the reader's.
        """
        conversions = conversions or self.conversions
        draw = conversions.draw
        if numbers.ndim < 2 or not numbers.size or not conversions.is_random:
            return [FrameRequest(numbers, draw(rng))]
        requests = [FrameRequest(row, draw(rng)) for row in numbers.reshape(-1, numbers.shape[-1])]
        if len(requests) > 1 and len({request.conversion.shape for request in requests}) > 1:
            return [FrameRequest(numbers, requests[0].conversion)]
        return requests

    def _destination(self, numbers: Ints, conversion: Conversion, out: object) -> Array:
        if out is None:
            return self._device.empty(conversion.array_shape(numbers.shape), conversion.dtype, self.track.name)
        return self._device.writable(out, conversion.array_shape(numbers.shape), conversion.dtype)

    def _read(self, numbers: Ints, requests: list[FrameRequest], out: object) -> Frames:
        data = self._destination(numbers, requests[0].conversion, out)
        states = np.zeros((len(requests), numbers.size // len(requests)), np.uint8)
        parts = data.reshape(len(requests), data.size // len(requests))
        for i in sorted(range(len(requests) * bool(numbers.size)), key=lambda i: requests[i].frames[0]):
            states[i] = self.complete(requests[i], parts[i], self.decode(requests[i], parts[i]))
        return self.describe(data, numbers, states.reshape(numbers.shape))

    def decode(self, request: FrameRequest, out: Array) -> States:
        return self._source.read(request.frames, request.offsets, request.conversion, out)

    def complete(self, request: FrameRequest, out: Array, states: States) -> States:
        """After decoding, fill in the lost frames and the repeats. Returns the states in the request's order."""
        frame = partial(request.conversion.frame, out)
        self._mend(frame, request.frames, request.slots, states, request.conversion)
        if request.positions is None:
            return states
        if len(request.frames) < len(request.positions):
            originals = request.slots[request.positions].tolist()
            self._device.copy([(frame(slot), frame(first)) for slot, first in enumerate(originals) if slot != first])
        return states[request.positions]

    def blocks(self, size: int, conversion: Conversion, numbers: Ints | None = None) -> Generator[Block, None, None]:
        """All the frames, or some that rise strictly, with read-ahead."""
        numbers = np.arange(len(self)) if numbers is None else numbers
        with closing(self.video.blocks(numbers, size, conversion)) as blocks:
            for block in blocks:
                yield self.mended(block, conversion)
                del block  # so that its memory can serve the next

    def mended(self, block: Block, conversion: Conversion) -> Block:
        if block.states.any():
            self._mend(block.data.__getitem__, block.numbers, np.arange(len(block.numbers)), block.states, conversion)
        return block

    def _mend(
        self, frame: Callable[[int], Array], frames: Ints, slots: Ints, states: States, conversion: Conversion
    ) -> None:
        pairs = []
        stand_in = None
        for i in (states == LOST).nonzero()[0].tolist():
            if not self._repeat:
                raise lost_frame(self.track.name, int(frames[i]))
            follows = i > 0 and frames[i - 1] == frames[i] - 1
            if follows and states[i - 1] != LOST:
                stand_in = frame(int(slots[i - 1]))
            elif not follows:
                stand_in = self._nearest_decodable(int(frames[i]), conversion)
            pairs.append((frame(int(slots[i])), stand_in))
        if pairs:
            self._device.copy(pairs)

    def _nearest_decodable(self, frame: int, conversion: Conversion) -> Array:
        """The last frame before this one that can be decoded or, at the start of the video, the first after it."""
        earlier, later = np.arange(frame)[::-1], np.arange(frame + 1, len(self.track.index))
        conversion = conversion.for_clips(_SEARCH_STEP)
        for side in (earlier, later):
            for start in range(0, len(side), _SEARCH_STEP):
                tried = side[start : start + _SEARCH_STEP]
                data, order = self._destination(tried, conversion, None), np.argsort(tried)
                found = order[self._source.read(tried[order], conversion.offsets(order), conversion, data) != LOST]
                if len(found):
                    return conversion.frame(data, int(found.min()))
        raise DecodeError(f"{self.track.name}: frame {frame} can't be decoded, and nor can any other", frame)


class LoopDetector:
    """Serves single frames. A loop over evenly rising numbers gets the read-ahead that iteration has."""

    def __init__(self, access: RandomAccess) -> None:
        self._access = access
        self._lock = PerProcess(threading.Lock)
        self._last = self._step = 0
        self.reset()

    def reset(self) -> None:
        """Dropping the loop stops its work and frees its frames."""
        self._loop: Generator[Block, None, None] | None = None
        self._streak = 0

    def read(self, number: int, conversion: Conversion) -> Array:
        frame = None
        if (lock := self._lock.get()).acquire(blocking=False):
            try:
                frame = self._from_loop(number, conversion)
            finally:
                lock.release()
        return self._access.convert(np.array(number), conversion).data if frame is None else frame

    def _from_loop(self, number: int, conversion: Conversion) -> Array | None:
        step, self._last = number - self._last, number
        self._streak = self._streak + 1 if step == self._step > 0 else 0
        self._step, loop, self._loop = step, self._loop, None
        if self._streak < _STEPS_OF_A_LOOP:
            return None
        loop = loop or self._access.blocks(1, conversion, np.arange(number, len(self._access), step))
        frame = next(loop).data[0]
        self._loop = loop
        return frame
