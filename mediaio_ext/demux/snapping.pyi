import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]

def costs(packet_of: _Ints, entry_packets: _Ints, entry_frames: _Ints, skips: bool) -> _Ints: ...
def snap(clips: _Ints, times: NDArray[np.float64], table: _Ints, seconds: float, warp: float) -> _Ints: ...
