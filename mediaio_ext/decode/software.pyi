from collections.abc import Mapping
from typing import Any

from mediaio_ext.decode.decoder import Decoder, Setup
from mediaio_ext.decode.hardware_device import HardwareDevice
from mediaio_ext.demux.codec import Codec

LARGEST_SIDE: int
HEVC_NEEDS_REFERENCES: bool
LIBRARY_VERSION: int

def accelerated_decoders(device: HardwareDevice) -> dict[str, str]: ...

class SoftwareSetup(Setup):
    def __init__(
        self,
        codec: Codec,
        name: str,
        reorder: int = 0,
        options: Mapping[str, str] | None = None,
        *,
        most_threads: int = 64,
        rough: bool = False,
        headers_only: bool = False,
        trusting: bool = False,
        device: HardwareDevice | None = None,
        pixel_format: str = "",
    ) -> None: ...

class SoftwareDecoder(Decoder):
    last_error: str
    @property
    def unused_options(self) -> list[str]: ...
    @property
    def reorder(self) -> int: ...
    @property
    def is_key(self) -> bool: ...
    @property
    def has_type(self) -> bool: ...
    def describe(self) -> dict[str, Any] | None: ...
