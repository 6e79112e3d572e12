import numpy as np
from numpy.typing import NDArray

from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

ENTRY: int
RESTART: int
DISPOSABLE: int
BIDIRECTIONAL: int
HIDDEN: int
BROKEN: int
IRREGULAR: int
TWO_PICTURES: int
TOP_FIELD: int
BOTTOM_FIELD: int
INTERLACED: int
SEQUENCE_END: int
ORIENTED: int
KEY: int
CORRUPT: int
DISCARD: int
PALETTE: int
EXTRADATA: int
LACKS_REFERENCE: int
NO_TIME: int
NO_ORDER: int
SYNTAXES: dict[str, int]
ROW: np.dtype[np.void]

class OrderParser:
    def __init__(self, codec: Codec) -> None: ...

class FrameNumbers:
    def __init__(self, bits: int, signature: int) -> None: ...
    def mark(self, rows: NDArray[np.void]) -> None: ...

def describe(
    packets: Packets, codec: str, length_size: int, parser: OrderParser | None = None
) -> NDArray[np.void]: ...
def prime(codec: str, section: object, batch: Packets) -> None: ...
def disposable(codec: str, section: object, batch: Packets) -> bool: ...
def read_framing(codec: str, extradata: bytes) -> tuple[int, bytes]: ...
def checksums(data: bytes, sizes: NDArray[np.int64]) -> NDArray[np.uint32]: ...
def describe_bytes(data: bytes, codec: str, length_size: int) -> tuple[int, int, int, int, int]: ...
def light_messages(codec: Codec, batch: Packets) -> tuple[bytes | None, bytes | None]: ...
def field_order(codec: Codec, batch: Packets) -> str | None: ...
def preamble(data: bytes, codec: str, length_size: int) -> bytes: ...
def is_monochrome_h264(section: object) -> bool: ...
def h264_sequence(unit: bytes) -> tuple[int, int, int, int, int, bool]: ...
