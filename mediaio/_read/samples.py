"""What reading audio returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.torch_collation import collated
from mediaio._public import public
from mediaio._read.shown import Shown


@public
@collated("sample_rate")
@dataclass(frozen=True, eq=False)
class Samples(Shown):
    """Audio with its time. `torch.from_dlpack` and its like take this, or `.data`, without a copy."""

    data: NDArray[Any]
    """(samples, channels). Several clips add a leading axis."""
    sample_rate: int
    pts: Any
    """When the first sample plays, in seconds from the start of the file: a float, or an array for several clips."""

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return float(self.data.shape[-2] / self.sample_rate)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `data`."""
        return self.data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of `data`."""
        return self.data.dtype

    def __len__(self) -> int:
        return len(self.data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array: NDArray[Any] = np.asarray(self.data, dtype)
        return array.copy() if copy else array

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self.data.__dlpack__(*args, **kwargs)

    def __dlpack_device__(self) -> Any:
        return self.data.__dlpack_device__()

    def __repr__(self) -> str:
        start = np.array2string(np.asarray(self.pts), precision=3, threshold=6)
        shape = tuple(self.data.shape)
        return f"Samples(shape={shape}, dtype={self.data.dtype}, sample_rate={self.sample_rate}, pts={start})"
