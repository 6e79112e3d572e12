import numpy as np
from numpy.typing import NDArray

THUMBNAIL: tuple[int, int]

def mismatch(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.float32]: ...
