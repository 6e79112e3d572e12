"""What the readers return."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.torch_collation import collated
from mediaio._errors import ArgumentError, ArgumentTypeError, OutOfRangeError
from mediaio._public import public
from mediaio._read.shown import Shown
from mediaio._types import Format, Layout, Pixels

_FOR_PIXELS = "index `.data` for pixels"


@public
@collated("layout", "format")
@dataclass(frozen=True, eq=False)
class Frames(Shown):
    """Frames with their times. `torch.from_dlpack` and its like take this, or `.data`, without a copy.

    Indexing, slicing and iteration give `Frames` again, so each frame keeps its time.
    """

    data: Pixels
    """A NumPy or CuPy array of shape (frames, height, width, channels), or as `layout` says."""
    pts: NDArray[np.float64]
    """When each frame appears, in seconds from the start of the file."""
    duration: NDArray[np.float64]
    """How long each stays on screen, in seconds."""
    indices: NDArray[np.int64]
    """Each frame's number in the video."""
    damaged: NDArray[np.bool_]
    """True for a frame that was filled in, was concealed, or may be predicted from one that was."""

    _: KW_ONLY
    if TYPE_CHECKING:
        layout: Layout = "NHWC"
        """The order of the axes of `data`."""
        format: Format = "rgb"
        """What its channels hold."""
    else:
        # Programs go through `dataclasses.fields`, and expect an array in each.
        layout: InitVar[Layout] = "NHWC"
        format: InitVar[Format] = "rgb"

        def __post_init__(self, layout: Layout, format: Format) -> None:
            self.__dict__["layout"], self.__dict__["format"] = layout, format

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `data`."""
        return self.data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of `data`."""
        return self.data.dtype

    def __len__(self) -> int:
        if not self.pts.ndim:
            raise ArgumentTypeError(f"a single frame has no length, and can't be iterated; {_FOR_PIXELS}")
        return len(self.pts)

    def __bool__(self) -> bool:
        return not self.pts.ndim or len(self) > 0

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """What the same index picks of `pts`. A number or a forward slice shares this one's memory."""
        parts = _checked(index, tuple(self.pts.shape))
        axes = sum(np.ndim(part) if getattr(part, "dtype", None) == np.bool_ else part is not None for part in parts)
        data, layout, rank = self.data, self.layout, self.pts.ndim
        apart = layout == "CNHW" and rank > 0 and data.ndim == rank + 3
        data = data.swapaxes(rank - 1, rank) if apart else data
        if data.shape[:axes] != self.pts.shape[:axes]:
            raise ArgumentError(f"data of {self.shape} does not go with times of {self.pts.shape}; {_FOR_PIXELS}")
        data, pts = data[parts], self.pts[parts]
        if apart and pts.ndim and axes == rank and isinstance(parts[-1], int):
            layout = "NCHW"  # one frame of each clip
        elif apart and pts.ndim:
            data = data.swapaxes(pts.ndim - 1, pts.ndim)
        fields = {"data": data, "pts": pts} | {
            name: getattr(self, name)[parts] for name in ("duration", "indices", "damaged")
        }
        # Negative strides abort torch.
        if any(isinstance(part, slice) and (part.step or 1) < 0 for part in parts):
            fields = {name: array.copy() for name, array in fields.items()}
        return replace(self, **fields, layout=layout)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array: NDArray[Any] = np.asarray(self.data, dtype)
        return array.copy() if copy else array

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any:
        return self.data.__dlpack__(*args, **kwargs)

    def __dlpack_device__(self) -> Any:
        return self.data.__dlpack_device__()

    def __repr__(self) -> str:
        span = f", pts={self.pts.min():.3f}" if 0 not in self.pts.shape else ""
        span += f" to {self.pts.max():.3f}" if span and self.pts.ndim else ""
        damaged = f", damaged={self.damaged.sum()}" if self.damaged.any() else ""
        return f"Frames(shape={tuple(self.shape)}, dtype={self.dtype}{span}{damaged})"


def _checked(index: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """An index into frames of this shape, as whole numbers, slices, NumPy arrays and None."""
    parts = index if isinstance(index, tuple) else (index,)
    if any(part is Ellipsis for part in parts) or sum(part is not None for part in parts) > len(shape):
        raise ArgumentTypeError(f"Frames are indexed as their `pts` are, which have the shape {shape}; {_FOR_PIXELS}")
    parts = tuple(map(_plain, parts))
    try:
        np.broadcast_to(False, shape)[parts]  # CuPy would wrap a list's numbers around.
    except IndexError as error:
        raise OutOfRangeError(f"Frames whose times have the shape {shape}: {error}") from None
    return parts


def _plain(part: Any) -> Any:
    if part is None or isinstance(part, slice):
        return part
    array = np.asarray(part.tolist() if hasattr(part, "__dlpack__") else part)  # It may be on a GPU.
    if not array.size:
        return array.astype(np.int64)
    if array.dtype.kind not in ("iub" if array.ndim else "iu"):
        raise ArgumentTypeError(f"index Frames by a number, a slice, a list of numbers or a mask, not by {part!r}")
    return array if array.ndim else int(array)
