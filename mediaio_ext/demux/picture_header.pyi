from collections.abc import Iterable
from typing import Self

from mediaio_ext.core.item_job import ItemJob
from mediaio_ext.demux.codec import Codec
from mediaio_ext.io.bytestream import ByteSource

class PictureHeader:
    kind: str | None
    height: int
    width: int
    length: int
    first_frame: int
    orientation: int
    transparent: int
    examined: bool
    trusted: bool
    cut: bool
    animated: bool
    has_transfer: bool
    in_parts: bool
    stateless: bool
    baseline_format: str | None
    def __init__(self, source: ByteSource) -> None: ...
    def examine(self) -> Self: ...

class HeaderJob(ItemJob):
    def __init__(self, headers: Iterable[PictureHeader]) -> None: ...

def picture_codec(name: str, extradata: bytes = b"", raw: tuple[str, int, int, int, int] | None = None) -> Codec: ...
