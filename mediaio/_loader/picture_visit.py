"""Still pictures among a loader's sources. An ordinary one is decoded from its header, and any other as a video."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mediaio import samplers
from mediaio._arguments import generator
from mediaio._arrays.device import Array, Shape
from mediaio._convert import ArrayFormat, Conversion, is_random
from mediaio._decode.picture_job import PictureJob, at_hand
from mediaio._demux.picture_packets import PICTURE_SECONDS
from mediaio._index.timeline import Timeline
from mediaio._io.source import Source
from mediaio._loader.opened_video import OpenedVideo
from mediaio._loader.place import WantedClip
from mediaio._loader.source_pool import bytes_held
from mediaio._loader.video_visit import _FIXED_SAMPLERS, VideoMedium, VideoVisit
from mediaio._loader.visit import Visit
from mediaio._read.frames import Frames
from mediaio._read.plain_pictures import is_plain, picture_conversion, plain_header, suit_plain_pictures
from mediaio._read.read_clip import spooled
from mediaio._runtime.fork import lazy_property
from mediaio_ext.demux.picture_header import PictureHeader

_SECONDS = float(PICTURE_SECONDS)
_USUAL = ArrayFormat()
_TIMELINE = Timeline(np.zeros(1), _SECONDS, lambda: np.zeros(1, np.int64))


class OpenedPicture:
    """An ordinary picture as a loader keeps it, until some clip needs it as a video."""

    def __init__(self, source: Source, header: PictureHeader) -> None:
        self.source, self.header, self.content = source, header, at_hand(source, header)

    @property
    def size(self) -> int:
        return bytes_held(self.source) + self.header.length * self.source.remote

    def close(self) -> None:
        self.source.close()


class _Copies:
    """A clip of a picture: that, once for each of the sampler's frames."""

    out: Array

    def __init__(self, clip: WantedClip, conversion: Conversion, frames: Frames) -> None:
        self.clip, self.frames = clip, frames
        self.count = count = len(frames.pts)
        self.conversion = conversion = conversion.for_clips(count)
        self.shape: Shape = conversion.array_shape((count,))
        self.size = count * conversion.frame_bytes


def _frames(count: int, data: Array = None, output: ArrayFormat = _USUAL) -> Frames:
    fields = np.zeros(count), np.full(count, _SECONDS), np.zeros(count, np.int64), np.zeros(count, np.bool_)
    return Frames(data, *fields, layout=output.layout, format=output.format)


class PictureOrVideoVisit(VideoVisit):
    medium: PictureOrVideoMedium
    _picture: OpenedPicture
    _copies: Sequence[_Copies] = ()
    """Empty if its source is read as a video."""

    def is_quick(self) -> bool:
        if self.tables.__class__ is PictureHeader:
            return is_plain(self.tables) and self._is_plain()
        return self._is_plain() if self.pooled.opened.__class__ is OpenedPicture else super().is_quick()

    def _is_plain(self) -> bool:
        """Whether its clips can be chosen without opening a picture as a video."""
        for clip in self.clips:
            if clip.start is not None or clip.stop is not None or (clip.sampler or self.medium.reading.sampler) is None:
                return False
        return self.medium.takes_plain_pictures and super().is_quick()

    def open(self, source: Source) -> OpenedVideo | OpenedPicture:  # type: ignore[override]
        header = self.tables
        if header is None and self.medium.takes_plain_pictures:
            header = plain_header(source := source if source.seekable else spooled(source))
        if not isinstance(header, PictureHeader):
            return super().open(source)
        self.tables = None
        if not (self.medium.takes_plain_pictures and is_plain(header)):
            return super().open(source)
        self.is_brief = True
        return OpenedPicture(source, header)

    def choose(self) -> None:
        self._picture = picture = self.pooled.opened
        if picture.__class__ is not OpenedPicture:
            return super().choose()
        if not self._is_plain():
            return self._choose_as_video()
        chosen: list[_Copies] = []
        for clip in self.clips:
            if (copies := self._copy(clip, picture.header)) is None:
                return self._choose_as_video()
            chosen, self.size = [*chosen, copies], copies.size * clip.siblings
        self._copies = chosen

    def _choose_as_video(self) -> None:
        self._copies, self.size = (), None
        if self.pooled.opened is self._picture:
            self.pooled.opened = super().open(self._picture.source)
        super().choose()

    def _copy(self, clip: WantedClip, header: PictureHeader) -> _Copies | None:
        """With the same draws as a video's clip. None if there is more to it, such as an error to be reported."""
        medium, video = self.medium, self.medium.reading.video
        sampler = clip.sampler or medium.reading.sampler
        assert sampler is not None
        chain = video.transforms if clip.transforms is None else clip.transforms
        random = video.is_random if clip.transforms is None else is_random(chain)
        try:
            if sampler is medium.reading.sampler and sampler.__class__ in _FIXED_SAMPLERS:
                rng, frames = generator(clip.seed) if random else None, medium.usual_frames
            else:
                frames = _sampled(sampler, rng := generator(clip.seed))
            conversion = picture_conversion(self.pooled.name, header, video, chain, rng if random else None)
            conversion.plan(header.height, header.width)
        except Exception:
            return None
        return None if frames is None else _Copies(clip, conversion, frames)

    def make_jobs(self, among: int) -> None:
        if not self._copies:
            return super().make_jobs(among)
        medium, opened, name = self.medium, self._picture, self.pooled.name
        device, in_place, jobs = medium.device, medium.reading.stacks and medium.reading.fn is None, []
        for copies in self._copies:
            conversion = copies.conversion
            if in_place:
                copies.out, fence = self.gathering.slot(copies.clip, copies.shape, conversion.dtype, name)
            else:
                copies.out, fence = device.empty(copies.shape, conversion.dtype, name), medium.readers.fence()
            if fence is not None and fence not in self.fences:
                self.fences += (fence,)
            address, count = device.address(copies.out), copies.count
            addresses = np.array((address,)) if count == 1 else conversion.offsets(np.arange(count)) + address
            jobs += [PictureJob(name, opened.content, opened.header, conversion, device.name, addresses)]
        self.jobs = jobs  # type: ignore[assignment]

    def conclude(self) -> Sequence[Callable[[], None]]:
        if not self._copies:
            return super().conclude()
        troubled, reading = False, self.medium.reading
        for job in self.jobs:
            job.cancel(wait=False)
            troubled = troubled or job.met_damage or bool(job.errors)
        if troubled:
            return (self._choose_again,)
        for copies in self._copies:
            output = copies.conversion.output
            copies.clip.frames = copies.frames if reading.stacks else _frames(copies.count, copies.out, output)
        return () if reading.fn is None else (self._augment_each,)

    # On helpers' threads.

    def _choose_again(self) -> None:
        self.cancel(wait=True)
        self.jobs = self.fences = ()
        with self.core():
            self._choose_as_video()

    def _augment_each(self) -> None:
        for copies in self._copies:
            try:
                copies.clip.frames = _frames(copies.count, None, copies.conversion.output)  # `fn` may write to them.
                self._augment(copies)  # type: ignore[arg-type]
            except Exception as error:
                copies.clip.error = error


def _sampled(sampler: samplers.Sampler, rng: np.random.Generator) -> Frames | None:
    """None unless the sampler takes one clip of a picture."""
    numbers = sampler.indices(_TIMELINE, rng)
    return _frames(numbers.size) if numbers.ndim == 1 and numbers.size else None


class PictureOrVideoMedium(VideoMedium):
    visit: type[Visit] = PictureOrVideoVisit

    @lazy_property
    def takes_plain_pictures(self) -> bool:
        return self.reading.audio is None and suit_plain_pictures(self.reading.video)

    @lazy_property
    def usual_frames(self) -> Frames | None:
        """What the loader's own sampler takes of any picture, if it draws nothing."""
        assert self.reading.sampler is not None
        return _sampled(self.reading.sampler, generator(0))
