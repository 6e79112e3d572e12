"""What the decoder factory asks of a kind of video decoder."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._runtime.scheduler import SlotPool
from mediaio_ext.decode.decoder import Decoder
from mediaio_ext.demux.codec import Codec

Release = Callable[[bool], None]
"""Gives back what a decoder has borrowed. It is told whether the decoder is still in working order."""


class Backend(Protocol):
    """A kind of video decoder. Only it and the sinks know where its pictures lie. Its failures raise DriverError."""

    name: str
    hardware: bool

    def obstacle(self, codec: str, picture: PictureFormat) -> str | None:
        """Why it can't decode such pictures, if it can't."""

    def pool(self) -> SlotPool:
        """The scheduler's slots that its decoders take."""

    def width(self, codec: str, picture: PictureFormat) -> int:
        """How many of its decoders can work side by side at full speed."""

    def decoder_bytes(self, codec: str, picture: PictureFormat) -> int:
        """Roughly how much memory one more decoder takes."""

    def open(self, codec: Codec, section: Section, threads: int, reorder: int) -> tuple[Decoder, Release | None]:
        """`reorder` is how many pictures it must hold back, where the stream's headers may not say."""
