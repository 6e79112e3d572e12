"""What the visits of one loop share, where sources may be still pictures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mediaio import samplers
from mediaio._arguments import generator
from mediaio._arrays.device import Array, Shape
from mediaio._convert import ArrayFormat, Conversion
from mediaio._decode.backends.jpeg_engines import nvjpeg_setups
from mediaio._decode.picture_job import software_setup
from mediaio._demux.picture_packets import PICTURE_SECONDS
from mediaio._index.timeline import Timeline
from mediaio._loader.video_visit import VideoMedium
from mediaio._loader.visit import Visit
from mediaio._read.frames import Frames
from mediaio._read.plain_pictures import picture_conversion, suit_plain_pictures
from mediaio._runtime.fork import lazy_property
from mediaio_ext.decode.decoder import Setup
from mediaio_ext.demux.picture_header import PictureHeader

_SECONDS = float(PICTURE_SECONDS)
_USUAL = ArrayFormat()
_TIMELINE = Timeline(np.zeros(1), _SECONDS, lambda: np.zeros(1, np.int64))
# The resize tables of one take about 10 KB.
_MOST_FORMS = 512


class ClipForm:
    """What the clips of so many copies share, if their pictures have one size and one conversion."""

    def __init__(self, conversion: Conversion, size: tuple[int, int], count: int) -> None:
        self.count = count
        self.conversion = conversion = conversion.for_clips(count)
        self.plan = conversion.plan(*size)
        self.shape: Shape = conversion.array_shape((count,))
        self.dtype = conversion.dtype
        self.size = count * conversion.frame_bytes
        self.offsets: list[int] = [0] if count == 1 else conversion.offsets(np.arange(count)).tolist()


def picture_frames(count: int, data: Array = None, output: ArrayFormat = _USUAL) -> Frames:
    fields = np.zeros(count), np.full(count, _SECONDS), np.zeros(count, np.int64), np.zeros(count, np.bool_)
    return Frames(data, *fields, layout=output.layout, format=output.format)


def sampled(sampler: samplers.Sampler, rng: np.random.Generator) -> Frames | None:
    """None unless the sampler takes one clip of a picture."""
    numbers = sampler.indices(_TIMELINE, rng)
    return picture_frames(numbers.size) if numbers.ndim == 1 and numbers.size else None


class PictureMedium(VideoMedium):
    row: type[Visit] | None = None
    row_of_pictures: type[Visit]

    @lazy_property
    def takes_plain_pictures(self) -> bool:
        return self.reading.audio is None and suit_plain_pictures(self.reading.video)

    def expect_pictures(self) -> None:
        """Take the next sources in rows. A list is usually of one kind."""
        if self.takes_plain_pictures and self.reading.fn is None and self.reading.sampler is not None:
            self.row = self.row_of_pictures

    @lazy_property
    def usual_frames(self) -> Frames | None:
        """What the loader's own sampler takes of any picture, if it draws nothing."""
        assert self.reading.sampler is not None
        return sampled(self.reading.sampler, generator(0))

    @lazy_property
    def _forms(self) -> dict[tuple[tuple[int, int], int, int], ClipForm]:
        return {}

    def usual_form(self, size: tuple[int, int], orientation: int, count: int) -> ClipForm:
        """With the loader's own transforms, if they draw nothing."""
        if (form := self._forms.get(key := (size, orientation, count))) is None:
            if len(self._forms) >= _MOST_FORMS:
                self._forms.clear()
            video = self.reading.video
            conversion = picture_conversion("", size, orientation, video, video.transforms, None)
            form = self._forms[key] = ClipForm(conversion, size, count)
        return form

    @lazy_property
    def _on_engines(self) -> Mapping[Any, Setup]:
        """Only on demand, as they round otherwise than libavcodec, and report no damage."""
        return nvjpeg_setups(self.device) if self.reading.video.decoder == "nvjpeg" else {}

    def setup(self, header: PictureHeader) -> Setup:
        return self._on_engines.get(header.baseline_format) or software_setup(header, self.device.name)
