"""Short names for the types of arrays, and the choices that arguments have."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Addresses = NDArray[np.uint64]

Pixels: TypeAlias = NDArray[Any]
"""A NumPy array, or on a GPU a CuPy array, which has the same interface and no types of its own."""

Format: TypeAlias = Literal["rgb", "bgr", "rgba", "gray", "yuv"]
Layout: TypeAlias = Literal["NHWC", "NCHW", "CNHW"]
