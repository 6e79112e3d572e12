"""Short names for NumPy's array types."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Addresses = NDArray[np.uint64]
