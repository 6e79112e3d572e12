"""Short names for the types of arrays, and the choices that arguments have."""

from enum import Enum
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Addresses = NDArray[np.uint64]

Pixels: TypeAlias = NDArray[Any]
"""A NumPy array, or on a GPU a CuPy array, which has the same interface and no types of its own."""


class Indexable(Protocol):
    """All that a loader asks of its list of sources."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


class _TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


_DTypeObject: TypeAlias = np.dtype[Any] | type | _TorchDType

Format: TypeAlias = Literal["rgb", "bgr", "rgba", "gray", "yuv"]
Layout: TypeAlias = Literal["NHWC", "NCHW", "CNHW"]
WrittenLayout: TypeAlias = Literal["NHWC", "NCHW"]
VideoDType: TypeAlias = Literal["uint8", "uint16", "float32", "float16", "bfloat16"] | _DTypeObject
AudioDType: TypeAlias = Literal["float32", "float64", "int16", "int32"] | _DTypeObject
WrittenColorMatrix: TypeAlias = Literal["bt601", "bt709", "bt2020"]
ColorMatrix: TypeAlias = Literal[
    WrittenColorMatrix, "auto", "smpte170m", "bt470bg", "bt2020nc", "fcc", "smpte240m", "ycgco"
]
InterpolationName: TypeAlias = Literal["bilinear", "bicubic", "nearest", "nearest-exact"]
Interpolation: TypeAlias = InterpolationName | Enum | int
"""torchvision's `InterpolationMode` and Pillow's constants do too."""
VideoOnError: TypeAlias = Literal["raise", "repeat"]
AudioOnError: TypeAlias = Literal["raise", "silence"]
OnFailure: TypeAlias = Literal["skip", "raise"]
