"""What the decoder factory asks of a kind of video decoder."""

from __future__ import annotations

from typing import Protocol

from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio_ext.core.scheduler import SlotPool
from mediaio_ext.decode.decoder import Setup
from mediaio_ext.decode.decoder_cache import DecoderCache
from mediaio_ext.demux.codec import Codec


class Backend(Protocol):
    """A kind of video decoder. Only it and the sinks know where its pictures lie. Its failures raise DriverError."""

    name: str
    title: str
    """Its name in messages."""
    hardware: bool
    libavcodec: bool
    """Whether its pictures are libavcodec's frames in the host's memory, which filters and encoders can take."""
    flows: bool
    """Whether its decoders should go from one run straight on to the next, as starting afresh costs them much."""

    def obstacle(self, codec: str, section: Section) -> str | None:
        """Why it can't decode a section, if it can't."""

    def pool(self) -> SlotPool:
        """The scheduler's slots that its decoders take."""

    def width(self, codec: str, picture: PictureFormat) -> int:
        """How many of its decoders can work side by side at full speed."""

    def decoder_bytes(self, codec: str, picture: PictureFormat) -> int:
        """Roughly how much memory one more decoder takes."""

    def cache(self) -> DecoderCache:
        """Where its decoders come from."""

    def setup(self, codec: Codec, section: Section, reorder: int, *, careful: bool) -> Setup:
        """`reorder` is how many pictures a decoder must hold back, where the stream's headers may not say."""
