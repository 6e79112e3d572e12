"""A batch, and its memory while its clips are being decoded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.device import HOST, Array, Device, Fence, Shape
from mediaio._audio.resampling import copy
from mediaio._convert import ArrayFormat
from mediaio._errors import ArgumentError, LimitError
from mediaio._loader.place import Place, WantedClip
from mediaio._loader.visit import Mistake
from mediaio._public import public
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.frames import Frames
from mediaio._read.samples import Samples

_REMEMBERED_STREAMS = 64
_FRAMES = attrgetter("frames")
_ROW = attrgetter("frames.pts", "frames.duration", "frames.indices", "frames.damaged")
_PLACE = attrgetter("index", "padded", "extra")
_FIX_COUNT = "use a sampler with a fixed number of frames, such as Uniform(16) or RandomClips(16)"


@public
@dataclass(frozen=True, eq=False)
class Batch:
    """What a `ClipLoader` yields. The first axis of every array is the place in the batch."""

    video: Frames
    """Of Groups, the first part; `audio` is that part's too."""
    audio: Samples | None
    """On the host. None unless the loader has a `sample_rate`."""
    source_indices: NDArray[np.int64]
    """The number in `sources` of what each place really holds, so it is right for looking labels up."""
    padded: NDArray[np.bool_]
    """True for a repeat, which stands in for a source that failed or evens out the ranks."""
    audio_lengths: NDArray[np.int64] | None
    """How many samples each clip's frames span; silence follows. 0 for a source without audio."""
    extras: list[Any] = field(default_factory=list)
    """The `extra` of each place's Segment or Group, or None."""
    parts: dict[str, Frames] = field(default_factory=dict)
    """The frames of each name of the Groups; empty for other items."""

    def __len__(self) -> int:
        return len(self.source_indices)


@public
@dataclass(frozen=True, eq=False)
class AudioBatch:
    """What an `AudioLoader` yields. The first axis of every array is the place in the batch."""

    audio: Samples
    """(batch, samples, channels), on the host. Of Groups, the first part. `pts` has each clip's start."""
    audio_lengths: NDArray[np.int64]
    """How many samples each clip has; silence follows."""
    source_indices: NDArray[np.int64]
    """The number in `sources` of what each place really holds."""
    padded: NDArray[np.bool_]
    """True for a repeat, which stands in for a source that failed or evens out the ranks."""
    extras: list[Any]
    """The `extra` of each place's Segment or Group, or None."""
    parts: dict[str, Samples]
    """The samples of each name of the Groups; empty for other items."""
    part_lengths: dict[str, NDArray[np.int64]]
    """`audio_lengths` for each name."""

    def __len__(self) -> int:
        return len(self.source_indices)


class Readers:
    """The CUDA streams on which the consumer has used batches. A batch's memory is reused only after their work."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._streams: dict[int, object] = {}

    def note(self) -> None:
        """On the consumer's thread."""
        if self.device.context is None:
            return
        current = self.device.current_streams()
        earlier = [item for item in self._streams.items() if item[0] not in current]
        self._streams = dict(earlier[-_REMEMBERED_STREAMS:]) | current

    def fence(self) -> Fence | None:
        return self.device.fence(self._streams)


@dataclass(frozen=True, eq=False, repr=False)
class _WatchedFrames(Frames):
    """Frames that note the consumer's CUDA stream when they are taken, which may be after the batch was delivered."""

    _note: Callable[[], None] = field(kw_only=True)

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        self._note()
        return super().__dlpack__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        described = {"layout": self.layout, "format": self.format}
        return Frames, (self.data, self.pts, self.duration, self.indices, self.damaged), described


Slot = tuple[Array, int, Fence | None]
"""The array that a clip is to be written into, which is its batch's or its own; the clip's address; and what to wait
for first, as the consumer's streams may still read that memory."""


def part_of(array: Array, clip: WantedClip, shape: Shape) -> Array:
    """The clip's part of a slot's array."""
    return array if array.shape == shape else array[clip.number, ...]


class Assembly:
    """One array of a batch, whose clips are being decoded.

    The first clip to be opened sets the batch's shape. It may yet fail, so one of another shape is kept aside.
    """

    def __init__(self, size: int, readers: Readers) -> None:
        self.size = size
        self._device, self._readers = readers.device, readers
        self._data: Array | None = None
        self._form: tuple[Shape, np.dtype[Any]] | None = None
        self._fence: Fence | None = None
        self._start = self._stride = 0
        self._inside: set[int] = set()
        self._aside: dict[int, Array] = {}

    def slot(self, number: int, shape: Shape, dtype: np.dtype[Any], name: str) -> Slot:
        if number in self._inside or number in self._aside:  # for an item that has failed
            self._inside.discard(number)
            self._aside.pop(number, None)
        if self._data is None or (self._form != (shape, dtype) and not self._inside):
            self._data, self._form = None, (shape, dtype)
            self._data = self._device.empty((self.size, *shape), dtype, name)
            self._fence = None if self._device is HOST else self._readers.fence()
            self._start, self._stride = self._device.address(self._data), self._data.nbytes // self.size
        if self._form == (shape, dtype):
            self._inside |= {number}
            return self._data, self._start + number * self._stride, self._fence
        self._aside[number] = aside = self._device.empty(shape, dtype, name)
        return aside, self._device.address(aside), self._readers.fence()

    def finish(self, clips: Sequence[WantedClip], output: ArrayFormat) -> Frames:
        data: Array = self._gather(clips, output.layout) if self._aside else self._data
        self._data, self._aside = None, {}
        try:
            if clips[1:] and len({*map(id, map(_FRAMES, clips))}) == 1:  # Still pictures share their times.
                fields = [each[None].repeat(self.size, 0) for each in _ROW(clips[0])]
            else:
                fields = [*map(np.array, zip(*map(_ROW, clips), strict=True))]
        except ValueError:
            counts = {clip.frames.pts.shape: clip.name for clip in clips if clip.frames is not None}
            found = " and ".join(f"{name} gives {shape}" for shape, name in counts.items())
            raise ArgumentError(
                f"The clips of a batch must have as many frames before fn, but {found}: {_FIX_COUNT}."
            ) from None
        if self._device.context is None:
            return Frames(data, *fields, layout=output.layout, format=output.format)
        return _WatchedFrames(data, *fields, layout=output.layout, format=output.format, _note=self._readers.note)

    def _gather(self, clips: Sequence[WantedClip], layout: str) -> Array:
        whole: Array = self._data
        parts = [self._aside.get(number, whole[number, ...]) for number in range(self.size)]
        for clip, part in zip(clips, parts, strict=True):
            if part.shape != parts[0].shape:
                raise _unequal(clips[0].name, parts[0].shape, clip.name, part.shape, layout)
            if part.dtype != parts[0].dtype:
                raise _unequal_dtypes(clips[0].name, parts[0].dtype, clip.name, part.dtype)
        data = self._device.empty((self.size, *parts[0].shape), parts[0].dtype, clips[0].name)
        if (fence := self._readers.fence()) is not None:
            fence.wait()
        self._device.copy([(data[number, ...], part) for number, part in enumerate(parts)])
        return data


class StackedClips:
    """A ClipLoader's batch while its clips are being decoded: an `Assembly` for each name of its Groups."""

    def __init__(self, size: int, readers: Readers, audio: AudioSettings | None, output: ArrayFormat) -> None:
        self._size, self._readers, self._audio, self._output = size, readers, audio, output
        self._assemblies: dict[str | None, Assembly] = {}

    def slot(self, clip: WantedClip, shape: Shape, dtype: np.dtype[Any], name: str) -> Slot:
        if clip.part not in self._assemblies:
            self._assemblies[clip.part] = Assembly(self._size, self._readers)
        try:
            return self._assemblies[clip.part].slot(clip.number, shape, dtype, name)
        except LimitError as error:
            if self._size == 1:
                raise
            raise Mistake(LimitError(f"A batch of {self._size} does not fit; lower batch_size. {error}")) from None

    def finish(self, places: Sequence[Place]) -> Batch:
        by_part, assemblies, self._assemblies = clips_by_part(places), self._assemblies, {}
        parts: dict[Any, Frames] = {}
        for name in by_part:
            parts[name] = assemblies[name].finish(by_part[name], self._output)
        first = places[0].clips[0].part
        video, audio, lengths = parts[first], None, None
        if self._audio is not None:
            assert self._audio.sample_rate is not None
            if not all(clip.is_first for clip in by_part[first]):
                raise ArgumentError(
                    "Audio is that of a Group's first part, so all Groups must begin with the same name."
                )
            data, lengths = stack_sounds(by_part[first], video.pts.shape[1:-1], self._audio, None)
            starts = video.pts.min(-1) if video.pts.size else np.zeros(data.shape[:-2])
            audio = Samples(data, self._audio.sample_rate, starts)
        indices, padded, extras = zip(*map(_PLACE, places), strict=True)
        return Batch(
            video, audio, np.array(indices), np.array(padded), lengths, [*extras], {} if first is None else parts
        )


class SeparateClips:
    """What `read_many` gathers. Each clip has its own array."""

    def finish(self, places: Sequence[Place]) -> list[Any]:
        found = ({clip.part: clip.frames for clip in place.clips} for place in places)
        return [parts.get(None, parts) for parts in found]


def clips_by_part(places: Sequence[Place]) -> dict[str | None, list[WantedClip]]:
    """For each name of the Groups, or for None if the items are no Groups, the clip of every place."""
    parts: dict[str | None, list[WantedClip]] = {}
    for clip in places[0].clips:
        parts[clip.part] = [clip]
    for place in places[1:]:
        if place.parts != places[0].parts:
            one, other = (f"sources[{p.index}] has {sorted(map(str, p.parts)) or 'none'}" for p in (places[0], place))
            raise ArgumentError(f"The items of a batch must have the same parts, but {one} and {other}.")
        for clip in place.clips:
            parts[clip.part] += (clip,)
    return parts


def _unequal(first: str, first_shape: Shape, other: str, other_shape: Shape, layout: str) -> ArgumentError:
    one, two = (
        (*shape[:-4], shape[-3], shape[-4], *shape[-2:]) if layout == "CNHW" and shape[3:] else shape
        for shape in (first_shape, other_shape)
    )
    remedies = []
    if one[-3:] != two[-3:]:
        remedies.append("add transforms=[Resize((height, width))], or a crop or a Letterbox after a Resize")
    if one[:-3] != two[:-3]:
        remedies.append(_FIX_COUNT)
    return ArgumentError(
        f"The clips of a batch must have one shape, but {first} gives {first_shape} and {other} gives {other_shape}: "
        f"{', and '.join(remedies)}. Or use batch_size=1."
    )


def _unequal_dtypes(first: str, first_dtype: object, other: str, other_dtype: object) -> ArgumentError:
    return ArgumentError(
        f"The clips of a batch must have one dtype, but {first} gives {first_dtype} and {other} gives {other_dtype}."
    )


def stack_sounds(
    clips: Sequence[WantedClip], axes: Shape, settings: AudioSettings, length: int | None, own_dtype: bool = False
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The clips' audio, each with these leading `axes`, padded with silence to the longest; and their lengths.

    It is scaled to the settings' dtype, unless it is to keep its own. An array that has some of it already is used
    if it has the right shape.
    """
    sounds = [clip.sound for clip in clips if clip.sound is not None]
    heard = [(clip.name, s.data) for clip, s in zip(clips, sounds, strict=True) if s.data is not None]
    layouts, dtypes = {data.shape[-1]: name for name, data in heard}, {d.dtype: n for n, d in heard if own_dtype}
    if len(layouts) > 1:
        found = " and ".join(f"{name} has {count}" for count, name in layouts.items())
        raise ArgumentError(f"The clips of a batch must have as many audio channels, but {found}: add channels=1 or 2.")
    if len(dtypes) > 1:
        (one, first), (two, other), *_ = dtypes.items()
        raise _unequal_dtypes(first, one, other, two)
    shape = (len(clips), *axes, length or max(s.length for s in sounds), next(iter(layouts), settings.channels or 1))
    begun = next((sound.batch for sound in sounds if sound.batch is not None), None)
    dtype = next(iter(dtypes), np.dtype(settings.dtype))
    data = begun if begun is not None and begun.shape == shape else HOST.empty(shape, dtype, clips[0].name)
    for number, sound in enumerate(sounds):
        if sound.batch is data:
            continue
        place, filled = data[number], 0 if sound.data is None else sound.length
        place[..., filled:, :] = 0
        if sound.data is not None and sound.data.dtype != data.dtype:
            copy(place[:filled], sound.data)
        elif sound.data is not None:
            place[..., :filled, :] = sound.data
    return data, np.array([sound.filled for sound in sounds], np.int64)
