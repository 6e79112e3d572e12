"""libavcodec's video decoders."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._runtime import machine, scheduler
from mediaio_ext.decode.software import SoftwareDecoder
from mediaio_ext.demux.codec import Codec


@dataclass
class SoftwareBackend:
    name: str
    options: Mapping[str, str]
    uploads: bool  # its pictures are converted on a GPU, whose memory is then the one that counts
    hardware: bool = False

    def obstacle(self, codec: str, picture: PictureFormat) -> str | None:
        return None

    def pool(self) -> scheduler.SlotPool:
        return scheduler.cores()

    def width(self, codec: str, picture: PictureFormat) -> int:
        return machine.cores()

    def decoder_bytes(self, codec: str, picture: PictureFormat) -> int:
        return picture.height * picture.width * (6 if self.uploads else 16)

    def open(self, codec: Codec, section: Section, threads: int, reorder: int) -> tuple[SoftwareDecoder, None]:
        decoder = SoftwareDecoder(codec, self.name, threads, reorder, options=self.options)
        if section.enterable and codec.name == "h264":
            decoder.trust_entry_points()
        return decoder, None
