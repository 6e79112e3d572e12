import numpy as np
from numpy.typing import NDArray

from mediaio_ext.convert.sink import Sink
from mediaio_ext.demux.packets import Packets

FILLED: int
HUNGRY: int
PAUSED: int
MISSING: int
UNFIT: int
SKIP: int
UNSHOWN: int
ANY: int

class Decoder:
    cancelled: bool
    shared_packets: bool
    conversions: list[tuple[float, float]] | None
    fed: int
    height: int
    width: int
    def start(self, matrix: int = -1, full_range: int = -1) -> None: ...
    def set_colour(self, matrix: int, full_range: int) -> None: ...
    def push(self, batch: Packets, tags: NDArray[np.int64]) -> None: ...
    def end(self) -> None: ...
    def take_faults(self) -> list[int]: ...
    def peek(self) -> tuple[int, int]: ...
    def drop(self) -> None: ...
    def show(self, sink: Sink, destination: int) -> None: ...
    def fill(
        self, sink: Sink | None, wanted: NDArray[np.int64], destinations: NDArray[np.uint64]
    ) -> tuple[int, int]: ...
