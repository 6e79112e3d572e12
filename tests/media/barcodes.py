"""Pictures that say which frame they are.

Every picture is a 6x4 grid: three rows of black and white cells holding its ordinal, and a row of colour patches.
"""

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]

SIZE = (192, 160)  # width, height
COLS, ROWS = 6, 4
# Unclipped colours, so that a wrong matrix or range moves them.
PATCHES = ((200, 40, 40), (40, 200, 40), (40, 40, 200), (200, 40, 200), (40, 40, 40), (215, 215, 215))


def _bits(n: int) -> list[int]:
    """18 cells: 10 ordinal bits, 6 check bits, and two top corners that expose mirroring."""
    word = n << 6 | (n * 37 + 11) % 61
    bits = [word >> i & 1 for i in range(16)]
    return [1, *bits[:4], 0, *bits[4:]]


def draw(n: int, size: tuple[int, int] = SIZE) -> Image:
    """The picture with ordinal n (0..1023), as HWC RGB."""
    width, height = size
    grid = np.array([(255 * b,) * 3 for b in _bits(n)] + list(PATCHES), np.uint8).reshape(ROWS, COLS, 3)
    return grid[np.arange(height) * ROWS // height][:, np.arange(width) * COLS // width]


def _cells(rgb: Image) -> NDArray[np.float64]:
    """Mean RGB of the middle of each cell, row by row."""
    height, width = rgb.shape[:2]
    taps = np.linspace(0.3, 0.7, 5)
    ys = ((np.arange(ROWS)[:, None] + taps) * height / ROWS).astype(int).ravel()
    xs = ((np.arange(COLS)[:, None] + taps) * width / COLS).astype(int).ravel()
    return rgb[np.ix_(ys, xs)][..., :3].reshape(ROWS, 5, COLS, 5, 3).mean((1, 3)).reshape(-1, 3)


def read_barcode(rgb_hwc_uint8: Image) -> int:
    """The ordinal in a picture of any size; -1 if it is damaged, turned or mirrored."""
    levels = _cells(rgb_hwc_uint8)[:-COLS].mean(1)
    if (abs(levels - 128) < 48).any():
        return -1
    bits = [int(v > 128) for v in levels]
    n = sum(b << i for i, b in enumerate(bits[1:5] + bits[6:])) >> 6
    return n if bits == _bits(n) else -1


def read_colours(rgb_hwc_uint8: Image) -> list[list[int]]:
    """RGB of the patches. They never change, so they also expose missing reference frames."""
    return _cells(rgb_hwc_uint8)[-COLS:].round().astype(int).tolist()
