"""libavcodec's video decoders."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mediaio._arrays.device import Device
from mediaio._convert.conversion import new_sink
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._runtime import machine, scheduler
from mediaio._runtime.fork import PerProcess
from mediaio_ext.core.scheduler import SlotPool
from mediaio_ext.decode.decoder_cache import DecoderCache
from mediaio_ext.decode.software import SoftwareDecoder, SoftwareSetup
from mediaio_ext.demux.codec import Codec

# For the readers that are open.
_MOST_WARM, _MOST_WARM_BYTES = 64, 192 << 20

_caches: PerProcess[dict[tuple[str, str], DecoderCache]] = PerProcess(dict)


def is_trusted(codec: Codec, section: Section) -> bool:
    return section.enterable and codec.name == "h264"


def software_cache(device: Device, hwaccel: str = "") -> DecoderCache:
    caches, key = _caches.get(), (device.name, hwaccel)
    return caches.get(key) or caches.setdefault(
        key, DecoderCache(lambda: SoftwareDecoder(new_sink(device.context)), _MOST_WARM, _MOST_WARM_BYTES)
    )


@dataclass
class SoftwareBackend:
    name: str
    options: Mapping[str, str]
    device: Device  # where its pictures are converted, whose memory is the one that counts
    hardware: bool = False
    flows: bool = False
    title: str = "software"
    libavcodec: bool = True

    def obstacle(self, codec: str, section: Section) -> str | None:
        return None

    def pool(self) -> SlotPool:
        return scheduler.cores()

    def width(self, codec: str, picture: PictureFormat) -> int:
        return machine.cores()

    def decoder_bytes(self, codec: str, picture: PictureFormat) -> int:
        return picture.height * picture.width * (16 if self.device.context is None else 6)

    def cache(self) -> DecoderCache:
        return software_cache(self.device)

    def setup(self, codec: Codec, section: Section, reorder: int, *, careful: bool) -> SoftwareSetup:
        trusting, threads = is_trusted(codec, section), 1 if careful else 64
        return SoftwareSetup(codec, self.name, reorder, self.options, most_threads=threads, trusting=trusting)
