"""How a stored picture is cropped, turned and stretched for display."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

Margins = tuple[int, int, int, int]
"""Top, bottom, left and right."""
_NO_MARGINS = (0, 0, 0, 0)


class Orientation(NamedTuple):
    """In this order: the container's crop, a transposition, the flips, and a factor for the width."""

    transpose: bool = False
    flip_y: bool = False
    flip_x: bool = False
    crop: Margins = _NO_MARGINS
    stretch: float = 1

    @classmethod
    def from_matrix(cls, matrix: Sequence[int] | None, crop: Margins = _NO_MARGINS) -> Orientation:
        """From FFmpeg's display matrix. An angle between the quarter turns goes to the nearest."""
        if matrix is None:
            return _UPRIGHT if crop == _NO_MARGINS else cls(crop=crop)
        # Stored (x, y) is displayed at (a x + c y, b x + d y).
        a, b, _, c, d = (int(value) for value in matrix[:5])
        if a * d == b * c:
            return cls(crop=crop)
        if abs(b * c) > abs(a * d):
            return cls(True, b < 0, c < 0, crop)
        return cls(False, d < 0, a < 0, crop)

    def with_square_pixels(self, aspect: tuple[int, int]) -> Orientation:
        """`aspect` is the width and height of a stored pixel."""
        width, height = aspect[::-1] if self.transpose else aspect
        return self._replace(stretch=width / height)

    @property
    def mirrored(self) -> bool:
        """Whether left and right are swapped, after the rotation."""
        return self.transpose ^ self.flip_y ^ self.flip_x

    @property
    def rotation(self) -> int:
        """Degrees anticlockwise, as FFmpeg counts them: 0, 90, 180 or 270."""
        if self.transpose:
            return 90 if self.flip_y else 270
        return 180 if self.flip_y else 0

    def window(self, height: int, width: int) -> tuple[int, int, int, int]:
        """The top, left, height and width that the crop leaves. One that would leave nothing is ignored."""
        top, bottom, left, right = self.crop
        fits = top + bottom < height and left + right < width
        return (top, left, height - top - bottom, width - left - right) if fits else (0, 0, height, width)

    def displayed(self, height: int, width: int) -> tuple[int, int]:
        """The size at which a picture of this stored size is shown."""
        if self.crop != _NO_MARGINS:
            height, width = self.window(height, width)[2:]
        height, width = (width, height) if self.transpose else (height, width)
        return height, width if self.stretch == 1 else max(round(width * self.stretch), 1)


_UPRIGHT = Orientation()
