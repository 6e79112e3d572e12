"""Still pictures among a loader's sources. An ordinary one is decoded from its header, and any other as a video."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from mediaio._arguments import generator
from mediaio._arrays.device import Array
from mediaio._convert import is_random
from mediaio._decode.picture_job import PictureJob, WantedPicture, at_hand
from mediaio._io.source import Source
from mediaio._loader.opened_video import OpenedVideo
from mediaio._loader.picture_medium import ClipForm, PictureMedium, picture_frames, sampled
from mediaio._loader.place import WantedClip
from mediaio._loader.source_pool import bytes_held
from mediaio._loader.video_visit import _FIXED_SAMPLERS, VideoVisit
from mediaio._read.frames import Frames
from mediaio._read.plain_pictures import is_plain, picture_conversion, plain_header
from mediaio._read.read_clip import spooled
from mediaio_ext.decode.decoder import Setup
from mediaio_ext.demux.picture_header import PictureHeader
from mediaio_ext.io.bytestream import ByteSource


class OpenedPicture:
    """An ordinary picture as a loader keeps it, until some clip needs it as a video."""

    def __init__(self, source: Source, header: PictureHeader) -> None:
        self.source, self.header, self.content = source, header, at_hand(source, header)

    @property
    def size(self) -> int:
        return bytes_held(self.source) + self.header.length * self.source.remote

    def close(self) -> None:
        self.source.close()


class _Copies(WantedPicture):
    """A clip of a picture: that, once for each of the sampler's frames."""

    clip: WantedClip
    name: str
    frames: Frames
    setup: Setup
    out: Array
    """Its own array, or its batch's."""

    def __init__(self, content: ByteSource, header: PictureHeader, form: ClipForm) -> None:
        self.content, self.header, self.plan, self.form = content, header, form.plan, form


class PictureOrVideoVisit(VideoVisit):
    medium: PictureMedium
    _picture: OpenedPicture
    _copies: Sequence[_Copies] = ()
    """Empty if its source is read as a video."""

    def is_quick(self) -> bool:
        if self.tables.__class__ is PictureHeader:
            return is_plain(self.tables) and self._is_plain()
        return self._is_plain() if self.pooled.opened.__class__ is OpenedPicture else super().is_quick()

    def _may_be_unscanned(self) -> bool:
        return self.pooled.opened.__class__ is not OpenedPicture and super()._may_be_unscanned()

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
            if (copies := self._copy(clip, self.pooled.name, picture.content, picture.header)) is None:
                return self._choose_as_video()
            chosen, self.size = [*chosen, copies], copies.form.size * clip.siblings
        self._copies = chosen
        self.medium.expect_pictures()

    def _choose_as_video(self) -> None:
        self._copies, self.size = (), None
        if self.pooled.opened is self._picture:
            self.pooled.opened = super().open(self._picture.source)
        super().choose()

    def _copy(self, clip: WantedClip, name: str, content: ByteSource, header: PictureHeader) -> _Copies | None:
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
                frames = sampled(sampler, rng := generator(clip.seed))
            if frames is None:
                return None
            size, setup = (header.height, header.width), medium.setup(header)
            if random or clip.transforms is not None:
                conversion = picture_conversion(name, size, header.orientation, video, chain, rng if random else None)
                form = ClipForm(conversion, size, frames.pts.size)
            else:
                form = medium.usual_form(size, header.orientation, frames.pts.size)
        except Exception:
            return None
        copies = _Copies(content, header, form)
        copies.clip, copies.name, copies.frames, copies.setup = clip, name, frames, setup
        return copies

    def make_jobs(self, among: int) -> None:
        if not self._copies:
            return super().make_jobs(among)
        medium, alike = self.medium, defaultdict[Setup, list[_Copies]](list)
        device, in_place = medium.device, medium.reading.stacks and medium.reading.fn is None
        for copies in self._copies:
            form = copies.form
            if in_place:
                copies.out, address, fence = self.gathering.slot(copies.clip, form.shape, form.dtype, copies.name)
                if fence is not None and fence not in self.fences:
                    self.fences += (fence,)
            else:
                copies.out = device.empty(form.shape, form.dtype, copies.name)
                address = device.address(copies.out)
            copies.addresses = (address,) if form.count == 1 else [*map(address.__add__, form.offsets)]
            alike[copies.setup] += (copies,)
        if not in_place and (fence := medium.readers.fence()) is not None:
            self.fences = (fence,)
        jobs = [PictureJob(some[0].name, some, setup, medium.cores, among) for setup, some in alike.items()]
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
            copies.clip.decoder = "nvjpeg" if copies.setup.hardware else "software"
            form = copies.form
            copies.clip.frames = (
                copies.frames if reading.stacks else picture_frames(form.count, copies.out, form.conversion.output)
            )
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
                # `fn` may write to them.
                copies.clip.frames = picture_frames(copies.form.count, None, copies.form.conversion.output)
                self._augment(copies)  # type: ignore[arg-type]
            except Exception as error:
                copies.clip.error = error
