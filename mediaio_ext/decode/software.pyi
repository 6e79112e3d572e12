from collections.abc import Mapping
from typing import Any

from mediaio_ext.decode.decoder import Decoder
from mediaio_ext.demux.codec import Codec

LARGEST_SIDE: int
HEVC_NEEDS_REFERENCES: bool
LIBRARY_VERSION: int

class SoftwareDecoder(Decoder):
    threads: int
    last_error: str
    unused_options: list[str]
    def __init__(
        self,
        codec: Codec,
        name: str,
        threads: int = 1,
        reorder: int = 0,
        *,
        rough: bool = False,
        headers_only: bool = False,
        options: Mapping[str, str] | None = None,
    ) -> None: ...
    @property
    def reorder(self) -> int: ...
    @property
    def is_key(self) -> bool: ...
    @property
    def has_type(self) -> bool: ...
    def trust_entry_points(self) -> None: ...
    def describe(self) -> dict[str, Any] | None: ...
