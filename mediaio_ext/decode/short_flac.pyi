from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mediaio_ext.core.item_job import ItemJob
from mediaio_ext.io.bytestream import ByteSource

MOST_BYTES: int

class ShortFlac:
    sample_rate: int
    channels: int
    samples: int
    trusted: bool
    def __init__(self, source: ByteSource) -> None: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def examine(self) -> Self: ...

class FlacDecoding:
    succeeded: bool
    def __init__(self, flac: ShortFlac, out: NDArray[Any], first: int = 0) -> None: ...
    def run(self) -> bool: ...

class FlacHeaderJob(ItemJob):
    def __init__(self, flacs: Iterable[ShortFlac]) -> None: ...

class FlacJob(ItemJob):
    def __init__(
        self, decodings: Iterable[FlacDecoding], trace: Callable[[FlacDecoding, float], None] | None = None
    ) -> None: ...
