"""Overlay, and its pixels as the samples of a video of any matrix, range, depth and transfer."""

from __future__ import annotations

import math
import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mediaio._arguments import optional_seconds
from mediaio._arrays import foreign_arrays
from mediaio._demux.picture_format import HDR_TRANSFERS
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._index.timeline import TOLERANCE, bounds
from mediaio._io.source_opening import check_source
from mediaio._public import public
from mediaio._read.video_reader import VideoReader
from mediaio._write.colour_tags import packing_matrix
from mediaio._write.pixel_formats import layout_of
from mediaio_ext.core.descriptions import Colour, PixelLayout

Floats: TypeAlias = NDArray[np.float32]
Patch: TypeAlias = tuple[int, int, int, Floats, Floats]
"""What `blended` takes."""

# How far down and across the frame each lies.
ANCHORS = {
    "top-left": (0, 0), "top": (0, 0.5), "top-right": (0, 1),
    "left": (0.5, 0), "center": (0.5, 0.5), "right": (0.5, 1),
    "bottom-left": (1, 0), "bottom": (1, 0.5), "bottom-right": (1, 1),
}  # fmt: skip
# From linear BT.709 to BT.2020 and to Display P3, by FFmpeg's codes for the primaries.
_GAMUTS = {
    9: ((0.6274, 0.3293, 0.0433), (0.0691, 0.9195, 0.0114), (0.0164, 0.0880, 0.8956)),
    12: ((0.8225, 0.1775, 0.0), (0.0332, 0.9668, 0.0), (0.0171, 0.0724, 0.9105)),
}
_GAMMA = 2.4
_WHITE_NITS = 203  # where ITU-R BT.2408 puts graphics in HDR


@public
@dataclass(frozen=True, eq=False)
class Overlay:
    """A still picture to draw over a video, and where and when.

    Attributes:
        image: A picture's file, or an sRGB array of (height, width) or (height, width, 1, 3 or 4): uint8, uint16, or
            floats from 0 to 1. Its alpha is not premultiplied.
        x: Pixels inwards from the anchor's edge, or to the right of the middle.
        y: The same, or down from the middle.
        anchor: "top-left", "top", "top-right", "left", "center", "right", "bottom-left", "bottom" or "bottom-right".
        opacity: From 0 to 1.
        start: The source's time, in seconds, from which it is shown.
        stop: The time just before which it goes.
    """

    image: Any
    x: int = 0
    y: int = 0
    _: KW_ONLY
    anchor: str = "top-left"
    opacity: float = 1.0
    start: float | None = None
    stop: float | None = None

    def __post_init__(self) -> None:
        if not foreign_arrays.is_array(self.image):
            check_source(self.image, "overlay, which is no array,")
        for name, value in (("x", self.x), ("y", self.y)):
            if isinstance(value, bool) or not isinstance(value, numbers.Integral):
                raise ArgumentTypeError(f"An overlay's {name} must be a whole number of pixels, not {value!r}")
        if not isinstance(self.anchor, str) or self.anchor not in ANCHORS:
            raise ArgumentError(f"An overlay's anchor is one of {', '.join(map(repr, ANCHORS))}, not {self.anchor!r}")
        if not isinstance(self.opacity, numbers.Real) or not 0 <= float(self.opacity) <= 1:
            raise ArgumentError(f"An overlay's opacity goes from 0 to 1, not {self.opacity!r}")
        low, high = bounds(optional_seconds("start", self.start), optional_seconds("stop", self.stop))
        if high <= low:
            raise ArgumentError(f"An overlay's stop is a time, so {self.stop} can't follow start={self.start}")


class LoadedOverlay:
    """An Overlay whose picture has been read."""

    def __init__(self, given: object) -> None:
        self._overlay = overlay = given if isinstance(given, Overlay) else Overlay(given)
        self._rgba = _rgba(overlay.image if foreign_arrays.is_array(overlay.image) else _read(overlay.image))
        self._rgba[..., 3] *= overlay.opacity
        self._start, self._stop = bounds(overlay.start, overlay.stop)

    def is_shown(self, seconds: float) -> bool:
        return self._start <= seconds + TOLERANCE < self._stop

    def patches(self, size: tuple[int, int], layout: PixelLayout, colour: Colour) -> list[Patch] | None:
        """For frames of this kind. What is outside them is cut off; None if all of it is."""
        overlay, places, window = self._overlay, [], []
        for side, length, share, offset, shift in zip(
            size,
            self._rgba.shape[:2],
            ANCHORS[overlay.anchor],
            (overlay.y, overlay.x),
            layout.chroma_shift,
            strict=True,
        ):
            at = math.floor((side - length) * share) + (-int(offset) if share == 1 else int(offset))
            low, high = max(at, 0), min(at + length, side)
            if low >= high:
                return None
            window.append(slice(low - at, high - at))
            places.append((low, high, side, 1 << shift))
        rgba = self._rgba[tuple(window)]
        alpha = rgba[..., 3:]
        matrix = np.array(packing_matrix(layout_of("rgb24"), Colour(), 1, layout, colour), np.float32)
        samples = _signals(rgba[..., :3], colour) @ matrix[:3, :3].T + matrix[:3, 3]
        peak = 2**layout.depth - 1
        planes = [*np.moveaxis(samples.clip(0, peak) * alpha, 2, 0)[: 1 if layout.family == "gray" else 3]]
        planes += [alpha[..., 0] * peak] * layout.alpha
        patches = []
        for number, plane in enumerate(planes):
            grid = places if number in (1, 2) else [(*place[:3], 1) for place in places]
            top, left = (low // step for low, _, _, step in grid)
            patches.append((number, top, left, 1 - _averaged(alpha[..., 0], grid), _averaged(plane, grid)))
        return patches


def _averaged(plane: Floats, grid: list[tuple[int, int, int, int]]) -> Floats:
    """The mean of the pixels that share each sample. Each axis has the plane's span, the frame's length and a step."""
    for axis, (low, high, side, step) in enumerate(grid):
        edges = np.arange(low - low % step, high, step)
        shared = np.expand_dims(np.minimum(side - edges, step), 1 - axis)
        plane = (np.add.reduceat(plane, np.maximum(edges - low, 0), axis) / shared).astype(np.float32)
    return np.ascontiguousarray(plane)


def _signals(rgb: Floats, colour: Colour) -> Any:
    """BT.709's R'G'B' in the video's primaries and transfer."""
    is_hdr = colour.transfer in HDR_TRANSFERS.values()
    if not is_hdr and colour.primaries not in _GAMUTS:
        return rgb
    light = rgb**_GAMMA @ np.array(_GAMUTS.get(colour.primaries, np.eye(3)), np.float32).T
    if not is_hdr:
        return light ** (1 / _GAMMA)
    # ITU-R BT.2100, tables 4 and 5, with HLG on a display of 1000 nits.
    if colour.transfer == HDR_TRANSFERS["smpte2084"]:
        root = (light * _WHITE_NITS / 10000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * root) / (1 + 18.6875 * root)) ** 78.84375
    light = light * _WHITE_NITS / 1000
    scene = light * np.maximum(light @ (0.2627, 0.678, 0.0593), 1e-9)[..., None] ** (1 / 1.2 - 1)
    high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


def _read(source: Any) -> Any:
    with VideoReader(source, format="rgba", dtype="uint16", tone_map=True) as video:
        pictures = iter(video)
        first = next(pictures)
        if next(pictures, None) is not None:
            raise ArgumentError(
                f"{video._name} is a video, and an overlay is a still picture. For one that moves, pass "
                "filter='movie=NAME[top];[in][top]overlay'"
            )
    return first


def _rgba(image: Any) -> Floats:
    array = foreign_arrays.on_host(foreign_arrays.as_array(image, "overlay")[0])
    shape, array = array.shape, array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise ArgumentError(f"overlay must have the shape (height, width) or (height, width, 1, 3 or 4), not {shape}")
    if foreign_arrays.is_float(array):
        foreign_arrays.check_floats(array, 0, "the overlay's pixels")
        values = array.astype(np.float32).clip(0, 1)
    elif array.dtype.name in ("uint8", "uint16"):
        values = array.astype(np.float32) / np.iinfo(array.dtype).max
    else:
        raise ArgumentTypeError(
            f"overlay is {array.dtype}; make it uint8 (0 to 255), uint16 (0 to 65535) or floats (0 to 1)"
        )
    rgba = np.ones((*shape[:2], 4), np.float32)
    rgba[..., : max(array.shape[2], 3)] = values
    return rgba
