import numpy as np
from numpy.typing import NDArray

from mediaio_ext.demux.packets import Packets

class Packet:
    data: bytes
    key: bool
    pts: int | None
    dts: int | None
    duration: int
    @staticmethod
    def of(batch: Packets, position: int) -> Packet: ...
    def copy(self) -> Packet: ...
    @property
    def stream(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def corrupt(self) -> bool: ...
    @property
    def discard(self) -> bool: ...

def times_of(batch: Packets) -> NDArray[np.int64]: ...
