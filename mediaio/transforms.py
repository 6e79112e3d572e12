"""Transforms that run inside decoding. Any chain of them becomes one pass over the decoder's planes.

Names and defaults follow `torchvision.transforms.v2`. Sizes are (height, width), as displayed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mediaio import _transform_checks as checks
from mediaio._errors import ArgumentError

__all__ = [
    "CenterCrop",
    "Crop",
    "HorizontalFlip",
    "Letterbox",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "Transform",
    "VerticalFlip",
]


class Transform:
    """The base of mediaio's transforms. They are immutable descriptions, to be passed as `transforms=`."""

    def _set(self, **fields: object) -> None:
        vars(self).update(fields)


@dataclass(frozen=True, init=False)
class Resize(Transform):
    """Scale to `size`, or, if that is an int, until the short side has that length.

    `interpolation` is "bilinear", "bicubic", "nearest" or "nearest-exact". `max_size` caps the long side when only the
    short one is given; with `size=None` it is the long side's length.
    """

    size: int | tuple[int, int] | None
    interpolation: str
    max_size: int | None
    antialias: bool

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: str = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        if max_size is not None:
            max_size = checks.integer("Resize's max_size", max_size, 1)
        sides = () if size is None and max_size is not None else checks.sides("Resize", size)
        if max_size is not None and sides and (len(sides) == 2 or max_size <= sides[0]):
            raise ArgumentError(f"Resize's max_size={max_size} needs a size that is one smaller number, not {size!r}")
        self._set(
            size=sides[0] if len(sides) == 1 else sides or None,
            interpolation=checks.interpolation("Resize", interpolation),
            max_size=max_size,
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
    interpolation: str
    antialias: bool

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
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
class Letterbox(Transform):
    """Scale the frame to fit `size` without changing its shape, centre it, and fill the rest.

    `fill` is one number, or one for each channel, from 0 to 255 whatever the dtype. Alpha is opaque unless given.
    After a `Normalize`, it is the normalised value itself.
    """

    size: tuple[int, int]
    fill: tuple[float, ...]
    interpolation: str

    def __init__(
        self, size: int | Sequence[int], fill: float | Sequence[float] = 0, interpolation: str = "bilinear"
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
