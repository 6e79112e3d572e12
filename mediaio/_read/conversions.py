"""A reader's filter and transforms, for one video."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from mediaio._arguments import generator
from mediaio._convert import ArrayFormat, Chain, Conversion, Orientation, is_random
from mediaio._decode.open_video import OpenVideo
from mediaio._errors import ArgumentError
from mediaio._filters.per_frame_filter import FilteredConversion, FrameFilter
from mediaio._read.video_settings import VideoSettings

_MOST_SHARED = 32
_TONE_FILTERS = ("tonemap", "zscale", "libplacebo", "lut3d")


class Conversions:
    """Makes a reader's conversions.

    `time_of` gives the seconds of the frame with a decoder's tag, which a filter may use.
    """

    def __init__(self, video: OpenVideo, settings: VideoSettings, time_of: Callable[[int], float]) -> None:
        self._settings, self._name = settings, video.name
        picture, self._orientation = video.first.format, video.orientation
        self._size = picture.height, picture.width
        if settings.square_pixels:
            self._orientation = self._orientation.with_square_pixels(video.format.aspect)
        self._filter: FrameFilter | None = None
        if settings.filter:
            source = replace(video.format, orientation=self._orientation)
            self._filter = FrameFilter(settings.filter, source, time_of, video.name)
        # A filter may map tones itself.
        self._is_hdr = picture.is_hdr and not (settings.filter and any(map(settings.filter.count, _TONE_FILTERS)))
        self._follow(settings.transforms, settings.output, settings.is_random)

    def _follow(self, chain: Chain, output: ArrayFormat, random: bool) -> None:
        self._chain, self._output, self.is_random = chain, output, random
        # Made now even if it is random, so that a transform that can't fit is refused now.
        self._fixed = self._new(None)
        self.shape, self.dtype = self._fixed.shape, self._fixed.dtype

    def with_chain(self, chain: Chain) -> Self:
        """The same with these transforms in place of the reader's. The filter and any tables are shared."""
        other = copy.copy(self)
        other._follow(chain, self._settings.output_for(chain), is_random(chain))
        return other

    def draw(self, rng: np.random.Generator | None) -> Conversion:
        """`rng` is needed, and used, only if the transforms are random."""
        if self._is_hdr:
            self._settings.hdr_warning.give(self._name)
        return self._new(rng) if self.is_random else self._fixed

    def _new(self, rng: np.random.Generator | None) -> Conversion:
        """Without `rng`, any random choices are fixed ones."""
        chain, output = self._chain, self._output
        return new_conversion(self._name, self._size, self._orientation, chain, output, rng, self._filter)


def new_conversion(
    name: str,
    size: tuple[int, int],
    orientation: Orientation,
    chain: Chain,
    output: ArrayFormat,
    rng: np.random.Generator | None,
    filter: FrameFilter | None = None,
) -> Conversion:
    try:
        if filter is not None:
            return FilteredConversion(filter, chain, output, rng or generator(0))
        if rng is None:
            return _shared(size, orientation, chain, output)
        return Conversion(size, orientation, chain, output, rng)
    except ArgumentError as error:
        raise type(error)(f"{name}: {error}") from None


@functools.lru_cache(_MOST_SHARED)
def _shared(size: tuple[int, int], orientation: Orientation, chain: Chain, output: ArrayFormat) -> Conversion:
    """Videos of one size share their resize tables, which a sink then need not take in again."""
    return Conversion(size, orientation, chain, output, generator(0) if is_random(chain) else None)
