"""Transforms that run inside decoding. Any chain of them becomes one pass over the decoder's planes.

Names and defaults follow `torchvision.transforms.v2`. Sizes are (height, width), as displayed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mediaio import _transform_checks as checks
from mediaio._errors import ArgumentError
from mediaio._types import Interpolation, InterpolationName

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Crop",
    "Grayscale",
    "HorizontalFlip",
    "Letterbox",
    "Normalize",
    "RandomCrop",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResize",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "Transform",
    "VerticalFlip",
]

_LARGEST_FACTOR = 100_000  # The kernels' floats must not overflow.


class Transform:
    """The base of mediaio's transforms. They are immutable descriptions, to be passed as `transforms=`."""

    def _set(self, **fields: object) -> None:
        vars(self).update(fields)


@dataclass(frozen=True, init=False)
class Resize(Transform):
    """Scale to `size`, or, if that is an int, until the short side has that length.

    `interpolation` is "bilinear", "bicubic", "nearest" or "nearest-exact". `max_size` caps the long side when only the
    short one is given; with `size=None` it is the long side's length.

    The other arguments then keep the shape as well as they can, as Qwen-VL's `smart_resize` does: each side is rounded
    to a `multiple_of`, and both are scaled until there are at least `min_pixels` and, above all, at most `max_pixels`.
    With these, `size` may be left out.
    """

    size: int | tuple[int, int] | None
    interpolation: InterpolationName
    max_size: int | None
    antialias: bool
    max_pixels: int | None = None
    min_pixels: int | None = None
    multiple_of: int = 1

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        interpolation: Interpolation = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
        *,
        max_pixels: int | None = None,
        min_pixels: int | None = None,
        multiple_of: int = 1,
    ) -> None:
        multiple_of = checks.integer("Resize's multiple_of", multiple_of, 1)
        if max_size is not None:
            max_size = checks.integer("Resize's max_size", max_size, multiple_of)
        if min_pixels is not None:
            min_pixels = checks.integer("Resize's min_pixels", min_pixels, 0)
        if max_pixels is not None:
            max_pixels = checks.integer("Resize's max_pixels", max_pixels, max(multiple_of**2, min_pixels or 0))
        budgeted = (max_pixels, min_pixels, multiple_of) != (None, None, 1)
        sides = () if size is None and (max_size is not None or budgeted) else checks.sides("Resize", size)
        if budgeted and len(sides) == 2:
            raise ArgumentError(f"Resize's size={size!r} leaves nothing to max_pixels, min_pixels or multiple_of")
        if min_pixels and max_size is not None:
            raise ArgumentError("Resize can't keep to both min_pixels and max_size; use max_pixels as the limit")
        if max_size is not None and sides and (len(sides) == 2 or max_size <= sides[0]):
            raise ArgumentError(f"Resize's max_size={max_size} needs a size that is one smaller number, not {size!r}")
        self._set(
            size=sides[0] if len(sides) == 1 else sides or None,
            interpolation=checks.interpolation("Resize", interpolation),
            max_size=max_size,
            antialias=bool(antialias),
            max_pixels=max_pixels,
            min_pixels=min_pixels,
            multiple_of=multiple_of,
        )


@dataclass(frozen=True, init=False)
class RandomResize(Transform):
    """Scale until the short side has a random length, from `min_size` to just under `max_size`, for a whole clip."""

    min_size: int
    max_size: int
    interpolation: InterpolationName
    antialias: bool

    def __init__(
        self, min_size: int, max_size: int, interpolation: Interpolation = "bilinear", antialias: bool | None = True
    ) -> None:
        min_size = checks.integer("RandomResize's min_size", min_size, 1)
        self._set(
            min_size=min_size,
            max_size=checks.integer("RandomResize's max_size", max_size, min_size),
            interpolation=checks.interpolation("RandomResize", interpolation),
            antialias=bool(antialias),
        )


@dataclass(frozen=True, init=False)
class CenterCrop(Transform):
    """Keep the middle of the frame, which must be at least as large. An int `size` is a square."""

    size: tuple[int, int]

    def __init__(self, size: int | Sequence[int]) -> None:
        self._set(size=checks.size("CenterCrop", size))


@dataclass(frozen=True, init=False)
class Crop(Transform):
    """Keep a rectangle, which must lie within the frame."""

    top: int
    left: int
    height: int
    width: int

    def __init__(self, top: int, left: int, height: int, width: int) -> None:
        self._set(
            top=checks.integer("Crop's top", top, 0),
            left=checks.integer("Crop's left", left, 0),
            height=checks.integer("Crop's height", height, 1),
            width=checks.integer("Crop's width", width, 1),
        )


@dataclass(frozen=True, init=False)
class RandomCrop(Transform):
    """Keep a rectangle of `size` at a random place, the same in every frame of a clip."""

    size: tuple[int, int]

    def __init__(self, size: int | Sequence[int]) -> None:
        self._set(size=checks.size("RandomCrop", size))


@dataclass(frozen=True, init=False)
class RandomResizedCrop(Transform):
    """Scale a random rectangle to `size`. `scale` bounds its share of the area, and `ratio` its width over height."""

    size: tuple[int, int]
    scale: tuple[float, float]
    ratio: tuple[float, float]
    interpolation: InterpolationName
    antialias: bool

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = "bilinear",
        antialias: bool | None = True,
    ) -> None:
        self._set(
            size=checks.size("RandomResizedCrop", size),
            scale=checks.bounds("RandomResizedCrop's scale", scale),
            ratio=checks.bounds("RandomResizedCrop's ratio", ratio),
            interpolation=checks.interpolation("RandomResizedCrop", interpolation),
            antialias=bool(antialias),
        )
        if self.ratio[0] == 0:
            raise ArgumentError(f"RandomResizedCrop's ratio must be above 0, not {ratio!r}")


@dataclass(frozen=True)
class HorizontalFlip(Transform):
    """Swap left and right."""


@dataclass(frozen=True)
class VerticalFlip(Transform):
    """Swap top and bottom."""


@dataclass(frozen=True, init=False)
class RandomHorizontalFlip(Transform):
    """Swap left and right in a whole clip, with probability `p`."""

    p: float

    def __init__(self, p: float = 0.5) -> None:
        self._set(p=checks.probability("RandomHorizontalFlip's p", p))


@dataclass(frozen=True, init=False)
class RandomVerticalFlip(Transform):
    """Swap top and bottom in a whole clip, with probability `p`."""

    p: float

    def __init__(self, p: float = 0.5) -> None:
        self._set(p=checks.probability("RandomVerticalFlip's p", p))


@dataclass(frozen=True, init=False)
class ColorJitter(Transform):
    """Change these four by random amounts and in a random order, which are the same for a whole clip.

    Each is (lowest, highest), or a distance to either side of no change. The first three are factors, and `hue` is a
    share of a turn, from -0.5 to 0.5. Contrast is about each frame's own mean.
    """

    brightness: tuple[float, float] | None
    contrast: tuple[float, float] | None
    saturation: tuple[float, float] | None
    hue: tuple[float, float] | None

    def __init__(
        self,
        brightness: float | Sequence[float] | None = None,
        contrast: float | Sequence[float] | None = None,
        saturation: float | Sequence[float] | None = None,
        hue: float | Sequence[float] | None = None,
    ) -> None:
        self._set(
            brightness=checks.jitter("ColorJitter's brightness", brightness, 1, 0, _LARGEST_FACTOR),
            contrast=checks.jitter("ColorJitter's contrast", contrast, 1, 0, _LARGEST_FACTOR),
            saturation=checks.jitter("ColorJitter's saturation", saturation, 1, 0, _LARGEST_FACTOR),
            hue=checks.jitter("ColorJitter's hue", hue, 0, -0.5, 0.5),
        )


@dataclass(frozen=True, init=False)
class Grayscale(Transform):
    """0.2989 R + 0.587 G + 0.114 B, as one channel or as three equal ones."""

    num_output_channels: int

    def __init__(self, num_output_channels: int = 1) -> None:
        self._set(num_output_channels=checks.integer("Grayscale's num_output_channels", num_output_channels, 1))
        if self.num_output_channels not in (1, 3):
            raise ArgumentError(f"Grayscale's num_output_channels must be 1 or 3, not {num_output_channels}")


@dataclass(frozen=True, init=False)
class RandomGrayscale(Transform):
    """Make a whole clip grey, with probability `p`. It keeps its channels."""

    p: float

    def __init__(self, p: float = 0.1) -> None:
        self._set(p=checks.probability("RandomGrayscale's p", p))


@dataclass(frozen=True, init=False)
class Letterbox(Transform):
    """Scale the frame to fit `size` without changing its shape, centre it, and fill the rest.

    `fill` is one number, or one for each channel, from 0 to 255 whatever the dtype. Alpha is opaque unless given.
    After a `Normalize`, it is the normalised value itself.
    """

    size: tuple[int, int]
    fill: tuple[float, ...]
    interpolation: InterpolationName

    def __init__(
        self, size: int | Sequence[int], fill: float | Sequence[float] = 0, interpolation: Interpolation = "bilinear"
    ) -> None:
        self._set(
            size=checks.size("Letterbox", size),
            fill=checks.numbers("Letterbox's fill", fill),
            interpolation=checks.interpolation("Letterbox", interpolation),
        )


@dataclass(frozen=True, init=False)
class Normalize(Transform):
    """(value - mean) / std, on values from 0 to 1, with one number or one for each channel. Needs a float dtype."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        self._set(mean=checks.numbers("Normalize's mean", mean), std=checks.numbers("Normalize's std", std))
        if 0 in self.std:
            raise ArgumentError(f"Normalize divides by std, so it can't hold a zero: {std!r}")
