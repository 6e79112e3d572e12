from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mediaio_ext.core.item_job import ItemJob
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.io.bytestream import ByteSource

BLOCK_ROW: np.dtype[np.void]
PARSED_SOUND: tuple[str, ...]

class MatroskaTrack:
    ended: bool
    declined: bool
    truncated: bool
    drifted: bool
    next_position: int
    next_order: int
    def __init__(self, source: ByteSource, remote: bool, codec: Codec, number: int, numbers: Iterable[int]) -> None: ...
    def read(self, most: int) -> NDArray[np.void]: ...
    def split(self, at: int, source: ByteSource) -> MatroskaTrack: ...

class WalkingJob(ItemJob):
    def __init__(self, parts: Iterable[MatroskaTrack]) -> None: ...

class MatroskaSound:
    delay: int
    ended: bool
    def __init__(
        self,
        source: ByteSource,
        remote: bool,
        codec: Codec,
        number: int,
        numbers: Iterable[int],
        frame_length: int,
        tick: int,
    ) -> None: ...
    def read(self, count: int) -> Packets: ...
