from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio_ext.demux.packets import Packets
from mediaio_ext.io.bytestream import ByteSource

class PacketTable:
    def __init__(
        self, index: Any, codec: str, content: ByteSource, fetch: Callable[[int, int], Packets], remote: bool
    ) -> None: ...
    @staticmethod
    def of_pictures(
        contents: list[ByteSource], sizes: list[int], fetch: Callable[[int, int], Packets]
    ) -> PacketTable: ...
    def plan(self, frames: NDArray[np.int64], decoders: int = 1) -> Runs: ...

class Runs:
    frames: NDArray[np.int64]
    sections: list[int]
    packets: int
    longest: int
    size: int
    typical: float
    def __len__(self) -> int: ...
    def __getitem__(self, number: int) -> tuple[int, int, int, int, int, int]: ...
    def __iter__(self) -> Iterator[tuple[int, int, int, int, int, int]]: ...
    def cut(self, offsets: Iterable[int]) -> None: ...

class RunPackets:
    def __init__(self, table: PacketTable, first: int) -> None: ...
    @property
    def next(self) -> int: ...
    def read(self, stop: int) -> Packets: ...
