from collections.abc import Mapping
from fractions import Fraction

from mediaio_ext.convert.frame import Frame
from mediaio_ext.core.descriptions import Colour, EncoderTraits
from mediaio_ext.demux.codec import Codec
from mediaio_ext.encode.packet import Packet

class Hardware: ...

class Encoder:
    position: int
    def __init__(self, name: str, options: Mapping[str, str], global_header: bool) -> None: ...
    def open_video(
        self,
        format: str,
        size: tuple[int, int],
        time_base: Fraction,
        frame_rate: Fraction,
        aspect: tuple[int, int],
        colour: Colour,
        hardware: Hardware | None = None,
    ) -> None: ...
    def open_audio(self, format: str, layout: str, sample_rate: int) -> None: ...
    def codec(self) -> Codec: ...
    def encode(self, frame: Frame | None) -> list[Packet]: ...

def colour_of(frame: Frame) -> Colour: ...
def encoders() -> list[EncoderTraits]: ...
