from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio_ext.core.item_job import ItemJob
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets
from mediaio_ext.io.bytestream import ByteSource

_Ints = NDArray[np.int64]

class Mp4Track:
    codec: Codec
    examined: bool
    trusted: bool
    truncated: bool
    oriented: bool
    reorder: int
    samples: int
    has_offsets: bool
    fragmented: bool
    clock: tuple[int, float | None, float]
    display_matrix: tuple[int, ...] | None
    first_packet: Packets
    section: tuple[bytes, bytes, int, int, bool, int]
    format: tuple[Any, ...] | None
    def __init__(self, source: ByteSource, remote: bool, codec: Codec | None = None, track_id: int = 0) -> None: ...
    def examine(self) -> bool: ...
    def arrays(
        self,
    ) -> tuple[_Ints, _Ints, _Ints, _Ints, tuple[_Ints, _Ints, _Ints, NDArray[np.bool_], _Ints, bool]]: ...

class OpeningJob(ItemJob):
    def __init__(self, tracks: Iterable[Mp4Track]) -> None: ...

def has_plain_tables(source: ByteSource, track_id: int) -> bool: ...
