from collections.abc import Callable

from mediaio_ext.io.bytestream import ByteSource, CallbackGuard

class Outlet:
    def __init__(
        self,
        guard: CallbackGuard,
        target: int | Callable[[int, bytes], None],
        seekable: bool,
        written: ByteSource | None,
    ) -> None: ...
    def read(self, offset: int, size: int) -> bytes: ...
    def overwrite(self, offset: int, data: bytes) -> None: ...
