"""How a stored picture is turned for display."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Orientation(NamedTuple):
    """Rotation and mirroring. The stored picture is transposed first. The flips then act on the result."""

    transpose: bool = False
    flip_y: bool = False
    flip_x: bool = False

    @classmethod
    def from_matrix(cls, matrix: Sequence[int] | None) -> Orientation:
        """From FFmpeg's display matrix. An angle between the quarter turns goes to the nearest."""
        if matrix is None:
            return _UPRIGHT
        # Stored (x, y) is displayed at (a x + c y, b x + d y).
        a, b, _, c, d = (int(value) for value in matrix[:5])
        if a * d == b * c:
            return _UPRIGHT
        if abs(b * c) > abs(a * d):
            return cls(True, b < 0, c < 0)
        return cls(False, d < 0, a < 0)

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

    def displayed(self, height: int, width: int) -> tuple[int, int]:
        """The size at which a picture of this stored size is shown."""
        return (width, height) if self.transpose else (height, width)


_UPRIGHT = Orientation()
