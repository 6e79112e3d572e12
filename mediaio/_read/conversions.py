"""A reader's filter and transforms, for one video."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mediaio._arguments import generator
from mediaio._convert import Conversion, is_random
from mediaio._decode.open_video import OpenVideo
from mediaio._errors import ArgumentError
from mediaio._filters.per_frame_filter import FilteredConversion, FrameFilter
from mediaio._read.video_settings import VideoSettings


class Conversions:
    """Makes a reader's conversions.

    `time_of` gives the seconds of the frame with a decoder's tag, which a filter may use.
    """

    def __init__(self, video: OpenVideo, settings: VideoSettings, time_of: Callable[[int], float]) -> None:
        self.is_random = is_random(settings.transforms)
        self._settings, self._name = settings, video.name
        self._size, self._orientation = (video.first.format.height, video.first.format.width), video.orientation
        self._filter = FrameFilter(settings.filter, video.format, time_of, video.name) if settings.filter else None
        # Made now even if it is random, so that a transform that can't fit is refused now.
        self._fixed = self._new(generator(0) if self.is_random else None)
        self.shape, self.dtype = self._fixed.shape, self._fixed.dtype

    def draw(self, rng: np.random.Generator | None) -> Conversion:
        """`rng` is needed, and used, only if the transforms are random."""
        return self._new(rng) if self.is_random else self._fixed

    def _new(self, rng: np.random.Generator | None) -> Conversion:
        chain, output = self._settings.transforms, self._settings.output
        try:
            if self._filter is not None:
                return FilteredConversion(self._filter, chain, output, rng)
            return Conversion(self._size, self._orientation, chain, output, rng)
        except ArgumentError as error:
            raise type(error)(f"{self._name}: {error}") from None
