import numpy as np
from numpy.typing import NDArray

from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

ROW: np.dtype[np.void]

class SampleCounter:
    def __init__(self, codec: Codec) -> None: ...
    def count(self, packets: Packets) -> NDArray[np.void]: ...

def mp3_frame_sizes(data: bytes) -> NDArray[np.int64]: ...
def declare_trims(packets: Packets, priming: NDArray[np.int64], padding: NDArray[np.int64]) -> None: ...
