"""What the readers return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.device import Array
from mediaio._public import public


@public
@dataclass(frozen=True, eq=False)
class Frames:
    """Frames with their times. `torch.from_dlpack` and its like take this, or `.data`, without a copy."""

    data: Array
    """A NumPy or CuPy array of shape (frames, height, width, channels), or as `layout` says."""
    pts: NDArray[np.float64]
    """When each frame appears, in seconds from the start of the file."""
    duration: NDArray[np.float64]
    """How long each stays on screen, in seconds."""
    indices: NDArray[np.int64]
    """Each frame's number in the video."""
    damaged: NDArray[np.bool_]
    """True for a frame that was filled in, was concealed, or may be predicted from one that was."""

    def __len__(self) -> int:
        return len(self.pts)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Without this, `numpy.asarray` would wrap the whole object in an array of one element."""
        array: NDArray[Any] = np.asarray(self.data, dtype)
        return array.copy() if copy else array

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self.data.__dlpack__(*args, **kwargs)

    def __dlpack_device__(self) -> Any:
        return self.data.__dlpack_device__()

    def __repr__(self) -> str:
        span = f", pts={self.pts.min():.3f} to {self.pts.max():.3f}" if self.pts.size else ""
        damaged = f", damaged={self.damaged.sum()}" if self.damaged.any() else ""
        return f"Frames(shape={self.data.shape}, dtype={self.data.dtype}{span}{damaged})"
