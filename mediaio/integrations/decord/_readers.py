"""decord's VideoReader, AudioReader and AVReader."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

import mediaio
from mediaio import transforms as T
from mediaio._errors import ArgumentError, OutOfRangeError
from mediaio._read.frame_requests import frame_numbers
from mediaio._types import Ints
from mediaio.integrations._errors import with_runtime_errors
from mediaio.integrations._streams import channels_first, mixing_gain, open_best
from mediaio.integrations.decord._ffi.base import DECORDLimitReachedError
from mediaio.integrations.decord.bridge import bridge_out
from mediaio.integrations.decord.ndarray import DECORDContext, NDArray, cpu

_HOST = cpu()


def _bridged(array: Any) -> Any:
    return bridge_out(NDArray(array))


def _numbers(indices: Any, length: int, name: str) -> Ints:
    """decord rounds floats towards 0, and its callers often pass what `numpy.linspace` gives."""
    if not isinstance(indices, slice):
        indices = np.asarray(indices.tolist() if hasattr(indices, "tolist") else indices, np.int64)
    return frame_numbers(indices, length, name)


@with_runtime_errors
class VideoReader:
    """A `mediaio.VideoReader` with decord's interface. Frames are uint8 RGB of shape (height, width, 3).

    Args:
        uri: Any of mediaio's sources.
        width, height: The size to scale to, with a bicubic filter. -1 leaves a side as it is.
        num_threads: The most threads that decode. 0 or less shares the cores that the process may use.
        fault_tol: How many damaged frames may be returned, in which a lost one repeats the one before it. Between 0
            and 1 it is a share of the video's frames, and -1 is no limit.
    """

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = _HOST,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        self._reader = open_best(
            mediaio.VideoReader, _own_bytes(uri), None, device=ctx._device, threads=max(num_threads, 0) or None,
            on_error="repeat", tone_map=False,
        )  # fmt: skip
        self._resize = None
        if height > 0 or width > 0:
            info = self._reader.info
            self._resize = T.Resize(
                (height if height > 0 else info.height, width if width > 0 else info.width), "bicubic"
            )
        tolerance = float(fault_tol)
        self._most_damaged = math.inf if tolerance < 0 else tolerance * len(self) if tolerance < 1 else tolerance
        self._damaged: set[int] = set()
        self._position = 0
        self._num_frame = len(self)  # Private to decord, but its callers read it.

    def __len__(self) -> int:
        return len(self._reader)

    def __getitem__(self, idx: Any) -> Any:
        if isinstance(idx, slice):
            return self.get_batch(idx)
        number = _numbers(idx, len(self), self._reader._name).item()
        self._position = number + 1
        if self._resize is None and self._most_damaged == math.inf:
            return _bridged(self._reader[number])  # which reads ahead of a loop
        return _bridged(self._read(np.array([number]))[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def _read(self, numbers: Ints) -> Any:
        frames = self._reader.frames(numbers, transforms=self._resize)
        self._damaged.update(frames.indices[frames.damaged].tolist())
        if frames.damaged.any() and len(self._damaged) > self._most_damaged:
            raise DECORDLimitReachedError(
                f"{self._reader._name}: {len(self._damaged)} frames are damaged, which is more than fault_tol allows",
                int(frames.indices[frames.damaged][0]),
            )
        return frames.data

    def get_batch(self, indices: Any) -> Any:
        """The frames with these numbers, in this order."""
        numbers = _numbers(indices, len(self), self._reader._name)
        self._position = int(numbers.flat[-1]) + 1 if numbers.size else self._position
        return _bridged(self._read(numbers))

    def next(self) -> Any:
        """The frame after the last one read, or where `seek` has gone. Raises StopIteration at the end."""
        if self._position >= len(self):
            raise StopIteration
        return self[self._position]

    def seek_accurate(self, pos: int) -> None:
        """Make `next` give this frame."""
        if not 0 <= pos < len(self):
            raise OutOfRangeError(f"{self._reader._name}: frame {pos} is out of range; it has {len(self)} frames")
        self._position = operator.index(pos)

    def seek(self, pos: int) -> None:
        """Make `next` give the last keyframe at or before this frame."""
        self.seek_accurate(pos)
        # Many programs call seek(0) after each read, to make decord free memory. That needs no list of keyframes.
        keyframes = self._reader.keyframes if pos else np.empty(0, np.int64)
        self._position = int(keyframes[keyframes <= pos].max(initial=0))

    def skip_frames(self, num: int = 1) -> None:
        """Make `next` pass over so many frames."""
        if num < 1:
            raise ArgumentError(f"num must be at least 1, not {num}")
        self._position += operator.index(num)

    def get_key_indices(self) -> list[int]:
        """The numbers of the keyframes. As in decord, the first is 0, even if a cut has hidden that frame's own."""
        return sorted({0, *self._reader.keyframes.tolist()})

    def get_avg_fps(self) -> float:
        """The average frame rate."""
        return self._reader.info.fps or 0.0

    def get_frame_timestamp(self, idx: Any) -> np.ndarray[Any, Any]:
        """When frames appear and when they end, as float32 of shape (..., 2), in seconds from the first frame."""
        return np.asarray(self._spans(idx) - self._reader.timestamps[0], np.float32)

    def _spans(self, indices: Any) -> np.ndarray[Any, Any]:
        numbers, index = _numbers(indices, len(self), self._reader._name), self._reader._open_access().video.index()
        return np.stack([starts := index.timestamps[numbers], starts + index.durations(numbers)], -1)


@with_runtime_errors
class AudioReader:
    """All of a source's audio, decoded at once as decord does: float32 of shape (channels, samples), on the host.

    `sample_rate=-1` keeps the stream's. As in decord, the length is the number of channels.
    """

    def __init__(self, uri: Any, ctx: DECORDContext = _HOST, sample_rate: int = -1, mono: bool = True) -> None:
        wanted = {"sample_rate": None if sample_rate == -1 else sample_rate, "channels": 1 if mono else None}
        with open_best(mediaio.AudioReader, uri, None, **wanted) as reader:
            samples, self._name = reader.samples_between(None, None), reader._name
            self._array = channels_first(samples, mixing_gain(reader))
        self._start: float = samples.pts
        self.sample_rate = samples.sample_rate

    def __len__(self) -> int:
        return len(self._array)

    @property
    def shape(self) -> tuple[int, ...]:
        """(channels, samples)."""
        return self._array.shape

    def __getitem__(self, idx: Any) -> Any:
        return self.get_batch(idx)

    def get_batch(self, indices: Any) -> Any:
        """The samples with these numbers."""
        return _bridged(self._array.take(_numbers(indices, self.shape[1], self._name), 1))

    def duration(self) -> float:
        """The length in seconds."""
        return self.shape[1] / self.sample_rate

    def get_info(self) -> None:
        """Print the rate, the channels and the length."""
        print(f"{self._name}: {self.sample_rate} Hz, {len(self)} channels, {self.duration():g} s")

    def add_padding(self) -> int:
        """Put silence before a stream that starts later than its file, and return the number of samples added."""
        count = max(round(self._start * self.sample_rate), 0)
        self._array, self._start = np.pad(self._array, ((0, 0), (count, 0))), 0.0
        return count


@with_runtime_errors
class AVReader:
    """Gives pairs of audio and video: frames, each with the samples that play while it is on screen."""

    def __init__(
        self,
        uri: Any,
        ctx: DECORDContext = _HOST,
        sample_rate: int = 44100,
        mono: bool = True,
        width: int = -1,
        height: int = -1,
        num_threads: int = 0,
        fault_tol: float = -1,
    ) -> None:
        uri = _own_bytes(uri)
        self._audio = AudioReader(uri, ctx, sample_rate, mono)
        self._audio.add_padding()
        self._video = VideoReader(uri, ctx, width, height, num_threads, fault_tol)

    def __len__(self) -> int:
        return len(self._video)

    def _sound(self, span: np.ndarray[Any, Any]) -> Any:
        # Times that are equal on paper differ in their last bits.
        start, stop = np.ceil(span * self._audio.sample_rate - 1e-4).astype(np.int64)
        return self._audio[start:stop]

    def __getitem__(self, idx: Any) -> tuple[Any, Any]:
        if isinstance(idx, slice):
            return self.get_batch(idx)
        return self._sound(self._video._spans(idx)), self._video[idx]

    def get_batch(self, indices: Any) -> tuple[list[Any], Any]:
        """A list with each frame's audio, and the frames."""
        return list(map(self._sound, self._video._spans(indices))), self._video.get_batch(indices)


def _own_bytes(uri: Any) -> Any:
    """decord reads a file object at once, so its callers close theirs before they ask for a frame."""
    return uri.read() if hasattr(uri, "read") else uri
