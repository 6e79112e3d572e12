from collections.abc import Callable
from typing import Protocol, type_check_only

from mediaio_ext.convert.sink import Sink
from mediaio_ext.cuda.driver import Context

@type_check_only
class _Memory(Protocol):
    @property
    def ptr(self) -> int: ...

class CudaSink(Sink):
    def __init__(
        self,
        context: Context,
        kernel: int,
        adjusting_kernel: int,
        allocate: Callable[[int], _Memory],
        allocate_pinned: Callable[[int], _Memory],
    ) -> None: ...
