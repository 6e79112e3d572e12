"""A chain of transforms, applied to a frame size: every choice made and every argument checked."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mediaio import transforms as T
from mediaio._convert.array_format import ArrayFormat
from mediaio._convert.transform_chain import Chain
from mediaio._errors import ArgumentError, LimitError

MAX_SIDE = 1 << 16
MAX_PIXELS = 1 << 28
Step = tuple[Any, ...]
"""Along one axis, as `Plan` takes it."""
FLIP: Step = ("flip",)


class Recipe:
    """The steps along each displayed axis, and what happens to the values. It builds no tables, so it is quick.

    A value becomes `value * scale + bias`. Each letterbox makes its fill the bias, and adds a tint that restores the
    earlier bias inside its borders.
    """

    def __init__(
        self, size: tuple[int, int], chain: Chain, output: ArrayFormat, rng: np.random.Generator | None
    ) -> None:
        self.height, self.width = size
        self.vertical: list[Step] = []
        self.horizontal: list[Step] = []
        self.bicubic = False
        self.scale = [1.0] * output.channels
        self.bias = [0.0] * output.channels
        self.tints: list[list[float]] = []
        self._normalised = False
        self._output = output
        self._generator = rng
        for transform in chain:
            self._add(transform)

    @property
    def _rng(self) -> np.random.Generator:
        if self._generator is None:
            raise ArgumentError("random transforms need a random generator")
        return self._generator

    def _add(self, transform: T.Transform) -> None:
        match transform:
            case T.Resize():
                size = _resized(self.height, self.width, transform)
                self._resize(transform, size, transform.interpolation, transform.antialias)
            case T.Crop():
                self._crop(transform, transform.top, transform.left, transform.height, transform.width)
            case T.CenterCrop(size=(height, width)):
                self._check_fits(transform, height, width)
                self._crop(transform, round((self.height - height) / 2), round((self.width - width) / 2), height, width)
            case T.RandomCrop():
                self._crop_anywhere(transform, *transform.size)
            case T.RandomResizedCrop():
                self._crop_random_shape(transform)
                self._resize(transform, transform.size, transform.interpolation, transform.antialias)
            case T.HorizontalFlip():
                self.horizontal.append(FLIP)
            case T.VerticalFlip():
                self.vertical.append(FLIP)
            case T.RandomHorizontalFlip() if self._rng.random() < transform.p:
                self.horizontal.append(FLIP)
            case T.RandomVerticalFlip() if self._rng.random() < transform.p:
                self.vertical.append(FLIP)
            case T.Letterbox():
                self._letterbox(transform)
            case T.Normalize():
                self._normalize(transform)

    def _check_fits(self, transform: T.Transform, bottom: int, right: int) -> None:
        if bottom > self.height or right > self.width:
            raise ArgumentError(
                f"{transform} does not fit in a frame {self.height} high and {self.width} wide; "
                "crop less, or put a Resize before it"
            )

    def _crop(self, transform: T.Transform, top: int, left: int, height: int, width: int) -> None:
        self._check_fits(transform, top + height, left + width)
        self.vertical.append(("crop", top, height))
        self.horizontal.append(("crop", left, width))
        self.height, self.width = height, width

    def _crop_anywhere(self, transform: T.Transform, height: int, width: int) -> None:
        self._check_fits(transform, height, width)
        rng = self._rng
        top, left = int(rng.integers(self.height - height + 1)), int(rng.integers(self.width - width + 1))
        self._crop(transform, top, left, height, width)

    def _crop_random_shape(self, transform: T.RandomResizedCrop) -> None:
        """As torchvision: ten tries, and then the middle of the frame at the nearest allowed ratio."""
        (narrowest, widest), rng = transform.ratio, self._rng
        lowest, highest = map(math.log, transform.ratio)
        for _ in range(10):
            area = self.height * self.width * rng.uniform(*transform.scale)
            ratio = math.exp(rng.uniform(lowest, highest))
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= self.height and 0 < width <= self.width:
                self._crop_anywhere(transform, height, width)
                return
        height, width = self.height, self.width
        if width / height < narrowest:
            height = max(round(width / narrowest), 1)
        elif width / height > widest:
            width = max(round(height * widest), 1)
        self._crop(transform, (self.height - height) // 2, (self.width - width) // 2, height, width)

    def _resize(self, transform: T.Transform, size: tuple[int, int], interpolation: str, antialias: bool) -> None:
        check_limits(transform, *size)
        self.height, self.width = size
        self.bicubic |= interpolation == "bicubic"
        self.vertical.append(("resize", self.height, interpolation, antialias))
        self.horizontal.append(("resize", self.width, interpolation, antialias))

    def _letterbox(self, transform: T.Letterbox) -> None:
        height, width = transform.size
        check_limits(transform, height, width)
        factor = min(height / self.height, width / self.width)
        inner = max(round(self.height * factor), 1), max(round(self.width * factor), 1)
        self._resize(transform, inner, transform.interpolation, True)
        self.vertical.append(("pad", (height - self.height) // 2, height))
        self.horizontal.append(("pad", (width - self.width) // 2, width))
        self.height, self.width = height, width

        fill = transform.fill
        if not self._normalised and not all(0 <= value <= 255 for value in fill):
            raise ArgumentError(f"Letterbox's fill must be from 0 to 255, not {fill}")
        if not self._normalised:
            fill = tuple(value * self._output.peak / 255 for value in fill)
        if self._output.format == "rgba" and len(fill) in (1, 3):
            fill = (*fill * (3 // len(fill)), self._opaque())
        fill = self._per_channel("Letterbox's fill", fill)
        self.tints.append([inside - outside for inside, outside in zip(self.bias, fill, strict=True)])
        self.bias = list(fill)

    def _opaque(self) -> float:
        """What an opaque pixel's alpha has become."""
        return self._output.peak * self.scale[3] + self.bias[3] + sum(tint[3] for tint in self.tints)

    def _normalize(self, transform: T.Normalize) -> None:
        if self._output.peak != 1:
            raise ArgumentError(f"Normalize needs a float dtype, not {self._output.dtype}; pass dtype='float32'")
        means = self._per_channel("Normalize's mean", transform.mean)
        for channel, std in enumerate(self._per_channel("Normalize's std", transform.std)):
            self.bias[channel] -= means[channel]
            for values in (self.scale, self.bias, *self.tints):
                values[channel] /= std
        self._normalised = True

    def _per_channel(self, what: str, values: tuple[float, ...]) -> tuple[float, ...]:
        channels = self._output.channels
        if len(values) not in (1, channels):
            raise ArgumentError(
                f"{what} has {len(values)} values, but format={self._output.format!r} has {channels} "
                f"channel{'s' if channels > 1 else ''}; give one value, or one for each channel"
            )
        return values * (channels // len(values))


def check_values(chain: Chain, output: ArrayFormat) -> None:
    """Refuse what the output's dtype or channels rule out at any frame size."""
    Recipe((1, 1), tuple(step for step in chain if isinstance(step, T.Normalize | T.Letterbox)), output, None)


def check_limits(transform: object, height: int, width: int) -> None:
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        raise LimitError(
            f"{transform} makes frames {height} high and {width} wide; "
            f"the limits are {MAX_SIDE:,} for a side and {MAX_PIXELS:,} pixels"
        )


def _resized(height: int, width: int, resize: T.Resize) -> tuple[int, int]:
    if isinstance(resize.size, tuple):
        return resize.size
    short, long = sorted((height, width))
    if resize.size is not None:
        short, long = resize.size, resize.size * long // short
    if resize.max_size is not None and (resize.size is None or long > resize.max_size):
        short, long = max(resize.max_size * short // long, 1), resize.max_size
    return (long, short) if width <= height else (short, long)
