"""A batch, and its memory while its clips are being decoded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.device import HOST, Array, Device, Fence, Shape
from mediaio._errors import ArgumentError
from mediaio._loader.open_clip import Reading, Sound
from mediaio._public import public
from mediaio._read.frames import Frames
from mediaio._read.samples import Samples

_REMEMBERED_STREAMS = 64
_ROW = attrgetter("frames.pts", "frames.duration", "frames.indices", "frames.damaged", "index", "padded")


@public
@dataclass(frozen=True, eq=False)
class Batch:
    """What a `ClipLoader` yields. The first axis of every array is the place in the batch."""

    video: Frames
    audio: Samples | None
    """On the host. None unless the loader has a `sample_rate`."""
    source_indices: NDArray[np.int64]
    """The number in `sources` of what each place really holds, so it is right for looking labels up."""
    padded: NDArray[np.bool_]
    """True for a repeat, which stands in for a source that failed or evens out the ranks."""
    audio_lengths: NDArray[np.int64] | None
    """How many samples each clip's frames span; silence follows. 0 for a source without audio."""

    def __len__(self) -> int:
        return len(self.source_indices)


@dataclass(frozen=True)
class Loaded:
    """A clip that is in its place."""

    index: int
    name: str
    padded: bool
    frames: Frames  # without their data
    decoder: str
    sound: Sound | None


class Readers:
    """The CUDA streams on which the consumer has used batches. A batch's memory is reused only after their work."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._streams: dict[int, object] = {}

    def note(self) -> None:
        """On the consumer's thread."""
        if self._device.context is None:
            return
        current = self._device.current_streams()
        earlier = [item for item in self._streams.items() if item[0] not in current]
        self._streams = dict(earlier[-_REMEMBERED_STREAMS:]) | current

    def fence(self) -> Fence | None:
        return self._device.fence(self._streams)


@dataclass(frozen=True, eq=False, repr=False)
class _WatchedFrames(Frames):
    """Frames that note the consumer's CUDA stream when they are taken, which may be after the batch was delivered."""

    _note: Callable[[], None] = field(kw_only=True)

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        self._note()
        return super().__dlpack__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Frames, (self.data, self.pts, self.duration, self.indices, self.damaged)


class Assembly:
    """A batch whose clips are being decoded.

    The first clip to be opened sets the batch's shape. It may yet fail, so one of another shape is kept aside.
    """

    def __init__(self, size: int, device: Device, readers: Readers) -> None:
        self.size = size
        self._device, self._readers = device, readers
        self._data: Array | None = None
        self._fence: Fence | None = None
        self._inside: set[int] = set()
        self._aside: dict[int, Array] = {}

    def slot(self, number: int, shape: Shape, dtype: np.dtype[Any], name: str) -> tuple[Array, Fence | None]:
        """Where a clip is to be written, and what to wait for first: the consumer's streams may still read that."""
        self._inside.discard(number)
        self._aside.pop(number, None)
        if self._data is None or (self._data.shape[1:] != shape and not self._inside):
            self._data = None
            self._data = self._device.empty((self.size, *shape), dtype, name)
            self._fence = self._readers.fence()
        if self._data.shape[1:] == shape:
            self._inside.add(number)
            return self._data[number], self._fence
        self._aside[number] = self._device.empty(shape, dtype, name)
        return self._aside[number], self._readers.fence()

    def finish(self, clips: Sequence[Loaded], reading: Reading) -> Batch:
        data = self._gather(clips) if self._aside else self._data
        self._data = None
        *fields, indices, padded = map(np.array, zip(*map(_ROW, clips), strict=True))
        on_gpu = self._device.context is not None
        video = _WatchedFrames(data, *fields, _note=self._readers.note) if on_gpu else Frames(data, *fields)
        audio, lengths = (None, None) if reading.audio is None else _audio(clips, video, reading)
        return Batch(video, audio, indices, padded, lengths)

    def _gather(self, clips: Sequence[Loaded]) -> Array:
        whole: Array = self._data
        parts = [self._aside[number] if number in self._aside else whole[number] for number in range(self.size)]
        for clip, part in zip(clips, parts, strict=True):
            if part.shape != parts[0].shape:
                raise _unequal(clips[0].name, parts[0].shape, clip.name, part.shape)
        data = self._device.empty((self.size, *parts[0].shape), parts[0].dtype, clips[0].name)
        if (fence := self._readers.fence()) is not None:
            fence.wait()
        self._device.copy([(data[number], part) for number, part in enumerate(parts)])
        return data


def _unequal(first: str, first_shape: Shape, other: str, other_shape: Shape) -> ArgumentError:
    remedies = []
    if first_shape[-3:] != other_shape[-3:]:
        remedies.append("add transforms=[Resize((height, width))], or a crop or a Letterbox after a Resize")
    if first_shape[:-3] != other_shape[:-3]:
        remedies.append("use a sampler with a fixed number of frames, such as Uniform(16) or RandomClips(16)")
    return ArgumentError(
        f"The clips of a batch must have one shape, but {first} gives {first_shape} and {other} gives {other_shape}: "
        f"{', and '.join(remedies)}. Or use batch_size=1."
    )


def _audio(clips: Sequence[Loaded], video: Frames, reading: Reading) -> tuple[Samples, NDArray[np.int64]]:
    assert reading.audio is not None and reading.audio.sample_rate is not None
    sounds = [clip.sound for clip in clips if clip.sound is not None]
    layouts = {s.data.shape[-1]: clip.name for clip, s in zip(clips, sounds, strict=True) if s.data is not None}
    if len(layouts) > 1:
        found = " and ".join(f"{name} has {count}" for count, name in layouts.items())
        raise ArgumentError(f"The clips of a batch must have as many audio channels, but {found}: add channels=1 or 2.")
    shape = (*video.pts.shape[:-1], max(s.length for s in sounds), next(iter(layouts), reading.audio.channels or 1))
    data = HOST.empty(shape, np.dtype(reading.audio.dtype), clips[0].name)
    data[...] = 0
    for place, sound in zip(data, sounds, strict=True):
        if sound.data is not None:
            place[..., : sound.length, :] = sound.data
    starts = video.pts.min(-1) if video.pts.size else np.zeros(shape[:-2])
    return Samples(data, reading.audio.sample_rate, starts), np.stack([sound.filled for sound in sounds])
