"""Draws pictures in a grid, each above its time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BACKGROUND = 24
_GAP, _INK = 4, 235
# Seven rows of five pixels for each character, since FFmpeg's drawtext needs a library and a font that may be missing.
_GLYPHS = {
    "0": "0e11131519110e", "1": "040c040404040e", "2": "0e11010204081f", "3": "1e01010e01011e",
    "4": "02060a121f0202", "5": "1f101e0101110e", "6": "0608101e11110e", "7": "1f010204080808",
    "8": "0e11110e11110e", "9": "0e11110f01020c", ":": "00040400040400", ".": "00000000000404",
    "-": "0000001f000000",
}  # fmt: skip


def clock(seconds: float, decimals: int = 3) -> str:
    """As [-][H:]MM:SS.mmm."""
    minutes, rest = divmod(abs(rounded := round(seconds, decimals)), 60)
    hours = f"{minutes // 60:.0f}:" if minutes >= 60 else ""
    sign = "-" if rounded < 0 else ""
    return f"{sign}{hours}{minutes % 60:02.0f}:{rest:0{2 + decimals + bool(decimals)}.{decimals}f}"


def label(text: str, scale: int) -> NDArray[np.bool_]:
    rows = np.array([list(bytes.fromhex(_GLYPHS[char])) for char in text], np.uint8).T
    bits = np.unpackbits(rows[:, :, None], axis=2)[:, :, 2:].reshape(7, -1)
    return bits.repeat(scale, 0).repeat(scale, 1).astype(bool)


@dataclass(frozen=True)
class ContactSheet:
    """The layout of `count` pictures of one `size`. A dot of the labels is `scale` pixels wide."""

    count: int
    columns: int
    size: tuple[int, int]
    scale: int

    @property
    def _cell(self) -> tuple[int, int]:
        return self.size[0] + 7 * self.scale + 3 * _GAP, self.size[1] + _GAP

    @property
    def shape(self) -> tuple[int, int]:
        down, across = self._cell
        return math.ceil(self.count / self.columns) * down + _GAP, self.columns * across + _GAP

    def draw(self, pictures: Iterable[NDArray[np.uint8]], times: Iterable[float]) -> NDArray[np.uint8]:
        (height, width), (down, across) = self.size, self._cell
        sheet = np.full((*self.shape, 3), BACKGROUND, np.uint8)
        for place, (picture, time) in enumerate(zip(pictures, times, strict=True)):
            top, left = place // self.columns * down + _GAP, place % self.columns * across + _GAP
            sheet[top : top + height, left : left + width] = picture
            text = label(clock(time) if math.isfinite(time) else "-", self.scale)[:, :width]
            top, left = top + height + _GAP, left + (width - text.shape[1]) // 2
            sheet[top : top + len(text), left : left + text.shape[1]][text] = _INK
        return sheet
