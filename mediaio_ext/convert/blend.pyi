from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mediaio_ext.convert.frame import Frame

def blended(
    frame: Frame, patches: Iterable[tuple[int, int, int, NDArray[np.float32], NDArray[np.float32]]]
) -> Frame: ...
