from collections.abc import Mapping
from fractions import Fraction

from mediaio_ext.decode.audio_block import AudioBlock, Decoded
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.packets import Packets

class AudioDecoder:
    def __init__(
        self, codec: Codec, name: str, time_base: Fraction, options: Mapping[str, str] | None = None
    ) -> None: ...
    @property
    def unused_options(self) -> list[str]: ...
    @property
    def delay(self) -> int: ...
    def decode(self, packets: Packets, start: int = 0) -> Decoded: ...
    def drain(self) -> list[AudioBlock]: ...
