"""A chain of transforms, applied to a frame size: every choice made and every argument checked."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from mediaio import transforms as T
from mediaio._convert.array_format import ArrayFormat
from mediaio._convert.transform_chain import COLOUR_STEPS, Chain
from mediaio._errors import ArgumentError, LimitError

MAX_SIDE = 1 << 16
MAX_PIXELS = 1 << 28
Step = tuple[Any, ...]
"""Along one axis, as `Plan` takes it."""
FLIP: Step = ("flip",)
_JITTERED = ("brightness", "contrast", "saturation", "hue")
# Each format's weights for luma, which are torchvision's.
_LUMA = {"bgr": (0.114, 0.587, 0.2989), "gray": (1.0, 0.0, 0.0)}
_RGB_LUMA = (0.2989, 0.587, 0.114)


class Recipe:
    """The steps along each displayed axis, and what happens to the values. It builds no tables, so it is quick.

    A pixel goes through the `adjustments`, and then each value becomes `value * scale + bias`. Each letterbox
    makes its fill the bias, and adds a tint that restores the earlier bias inside its borders. `meter` is the recipe as
    it was before a change of contrast: it makes the frame whose mean that needs.
    """

    def __init__(
        self, size: tuple[int, int], chain: Chain, output: ArrayFormat, rng: np.random.Generator | None
    ) -> None:
        self.height, self.width = size
        self.vertical: list[Step] = []
        self.horizontal: list[Step] = []
        self.bicubic = False
        self.channels, self.luma = output.channels, _LUMA.get(output.format, _RGB_LUMA)
        self.adjustments: list[tuple[str, float]] = []
        self.early: int | None = None
        """How many of those come before the first resize, once there is one. The others follow the last."""
        self.meter: Recipe | None = None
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
            case T.RandomResize():
                short = int(self._rng.integers(transform.min_size, max(transform.max_size, transform.min_size + 1)))
                size = _resized(self.height, self.width, T.Resize(short))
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
            case T.ColorJitter():
                self._jitter(transform)
            case T.Grayscale():
                self._grayscale(transform)
            case T.RandomGrayscale():
                self._check_adjustable(transform)
                if self._rng.random() < transform.p:
                    self._adjust("saturation", 0.0)

    def _check_adjustable(self, transform: T.Transform) -> None:
        name = type(transform).__name__
        if self._output.format == "yuv":
            raise ArgumentError(f"{name} needs RGB or grey, and format='yuv' gives the samples as they are")
        if self._normalised or self.tints:
            raise ArgumentError(f"{name} must come before {'Normalize' if self._normalised else 'Letterbox'}")

    def _adjust(self, kind: str, factor: float) -> None:
        if kind == "contrast":
            if self.meter is not None:
                raise ArgumentError("only one ColorJitter in a chain can change contrast; give that one a wider range")
            meter = copy.copy(self)
            vars(meter).update({name: value.copy() for name, value in vars(self).items() if isinstance(value, list)})
            self.meter = meter
        if self.channels > 1 or kind in ("brightness", "contrast"):
            # With red and blue swapped, the hues run the other way round.
            self.adjustments.append((kind, -factor if (kind, self._output.format) == ("hue", "bgr") else factor))

    def _jitter(self, transform: T.ColorJitter) -> None:
        self._check_adjustable(transform)
        rng = self._rng
        for place in rng.permutation(len(_JITTERED)).tolist():
            if (bounds := getattr(transform, _JITTERED[place])) is not None:
                self._adjust(_JITTERED[place], rng.uniform(bounds[0], bounds[1]))

    def _grayscale(self, transform: T.Grayscale) -> None:
        self._check_adjustable(transform)
        if transform.num_output_channels > self._output.channels:
            raise ArgumentError(f"{transform} needs a format that has three channels, such as 'rgb', and not 'gray'")
        self._adjust("saturation", 0.0)
        self.channels = 1 if transform.num_output_channels == 1 else 3 if self.channels == 1 else self.channels
        self.scale, self.bias = [1.0] * self.channels, [0.0] * self.channels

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
        self.early = len(self.adjustments) if self.early is None else self.early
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
        if self.channels == 4 and len(fill) in (1, 3):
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
        channels = self.channels
        if len(values) not in (1, channels):
            cause = f"format={self._output.format!r} has" if channels == self._output.channels else "Grayscale leaves"
            raise ArgumentError(
                f"{what} has {len(values)} values, but {cause} {channels} "
                f"channel{'s' if channels > 1 else ''}; give one value, or one for each channel"
            )
        return values * (channels // len(values))


def check_values(chain: Chain, output: ArrayFormat) -> None:
    """Refuse what the output's dtype or channels rule out at any frame size."""
    steps = tuple(step for step in chain if isinstance(step, (T.Normalize, T.Letterbox, *COLOUR_STEPS)))
    Recipe((1, 1), steps, output, np.random.default_rng(0))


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
    short, long = _within_budget(short, long, resize)
    return (long, short) if width <= height else (short, long)


def _within_budget(short: int, long: int, resize: T.Resize) -> tuple[int, int]:
    """The arithmetic is that of Qwen-VL's `smart_resize`, to the last bit, wherever that keeps to `max_pixels`."""
    unit, most = resize.multiple_of, resize.max_pixels or math.inf
    sides = [max(round(side / unit), 1) * unit for side in (short, long)]
    if resize.min_pixels and sides[0] * sides[1] < resize.min_pixels:
        growth = math.sqrt(resize.min_pixels / (short * long))
        sides = [math.ceil(side * growth / unit) * unit for side in (short, long)]
    if sides[0] * sides[1] > most:
        excess = math.sqrt(short * long / most)
        sides = [max(math.floor(side / excess / unit), 1) * unit for side in (short, long)]
        sides[1] = min(sides[1], int(most) // sides[0] // unit * unit)  # A narrow frame's short side can't shrink.
    longest = sides[1] if resize.max_size is None else resize.max_size // unit * unit
    return min(sides[0], longest), min(sides[1], longest)
