"""One GPU's NVDEC engines. Only `limits` and its decoders touch the driver."""

from __future__ import annotations

import functools
import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

from mediaio._convert.conversion import new_sink
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._errors import HardwareError
from mediaio._io.ffmpeg_errors import translated
from mediaio._public import public_in_cuda
from mediaio._runtime import scheduler
from mediaio_ext.convert.picture import layout
from mediaio_ext.core.scheduler import SlotPool
from mediaio_ext.decode.decoder import Decoder, Setup
from mediaio_ext.decode.decoder_cache import DecoderCache
from mediaio_ext.demux.bitstream import read_framing
from mediaio_ext.demux.codec import Codec

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

Kind = tuple[str, str, int]
"""A codec, a chroma format and a bit depth."""

MOST_IDLE, _MOST_IDLE_BYTES = 16, 2 << 30
_SAMPLES_PER_PIXEL = {"gray": 1.5, "4:2:0": 1.5, "4:2:2": 2.0, "4:4:4": 3.0}
_CHROMA = {(1, 1): "4:2:0", (1, 0): "4:2:2", (0, 0): "4:4:4"}
# A decoder is created at least this large, so that the next file rarely needs another.
_ROOMY_SIZE = (1088, 1920)
_USUAL_SURFACES = 17


@public_in_cuda
@dataclass(frozen=True)
class DecodeLimits:
    """One kind of stream that a GPU can decode. Sizes are (height, width)."""

    codec: str
    chroma: str
    """One of "gray", "4:2:0", "4:2:2" and "4:4:4"."""
    bit_depth: int
    min_size: tuple[int, int]
    max_size: tuple[int, int]
    max_macroblocks: int
    engines: int


@public_in_cuda
@dataclass(frozen=True)
class CacheInfo:
    """The NVDEC decoders of one GPU."""

    decoders: int = 0
    """Idle, and kept for reuse."""
    in_use: int = 0
    capacity: int = MOST_IDLE
    """The most that are kept idle."""
    bytes: int = 0
    """An estimate of the GPU memory that the idle ones hold."""
    created: int = 0
    """How often, since the process began, a decoder had to be created."""
    reconfigured: int = 0
    """How often one was changed to another size."""
    reused: int = 0
    """How often one was taken from the cache."""


@functools.cache
def kind_of(codec: str, pixel_format: str) -> Kind:
    family, depth, shift_x, shift_y, _ = layout(pixel_format)
    return codec, _CHROMA.get((shift_x, shift_y), pixel_format) if family == "yuv" else family, depth


def decoder_slots(engines: int) -> int:
    """How many decoders may work at once on a GPU.

    While one is being set up, or its thread waits for the GIL, another keeps the engine busy. Also, all the decoders
    at work advance at the pace of the slowest picture among them, so mixed sizes need more than one for each engine.
    """
    return 2 * engines + 2


class NvdecBackend:
    name, title, hardware, flows, libavcodec = "nvdec", "NVDEC", True, True, False

    def __init__(self, context: Context) -> None:
        self._cache = DecoderCache(self._new_decoder, MOST_IDLE, _MOST_IDLE_BYTES)
        self._context, self._device = context, f"cuda:{context.device}"
        self._limits: dict[Kind, DecodeLimits | None] = {}

    def limits(self, kind: Kind) -> DecodeLimits | None:
        if kind not in self._limits:
            # A build without NVIDIA's headers lacks this module.
            from mediaio_ext.cuda import session

            found = None
            if kind[0] in session.CODECS and kind[1] in session.CHROMAS and kind[2] >= 8:
                with translated(self._device):
                    found = session.limits(self._context, *kind)
            self._limits[kind] = found and DecodeLimits(*kind, found[1:3], found[3:5], found[5], found[0])
        return self._limits[kind]

    def obstacle(self, codec: str, section: Section) -> str | None:
        picture = section.format
        if layout(picture.pixel_format)[4]:
            return "NVDEC does not decode alpha planes"
        # The GPUs that take these profiles exclude MBAFF, and the driver's query can't say so.
        _, chroma, depth = kind_of(codec, picture.pixel_format)
        if codec == "h264" and section.interlaced and (depth > 8 or chroma == "4:2:2"):
            return f"NVDEC does not decode interlaced H.264 in {picture.pixel_format}"
        try:
            limits = self.limits(kind_of(codec, picture.pixel_format))
        except HardwareError as error:
            return str(error)
        if limits is None:
            return f"this GPU can't decode {codec} in {picture.pixel_format}"
        height, width = picture.height, picture.width
        (low_height, low_width), (high_height, high_width) = limits.min_size, limits.max_size
        fits = low_height <= height <= high_height and low_width <= width <= high_width
        if fits and -(-height // 16) * -(-width // 16) <= limits.max_macroblocks:
            return None
        return (
            f"this GPU decodes {codec} from {low_height}x{low_width} to {high_height}x{high_width} "
            f"(at most {limits.max_macroblocks} macroblocks), not {height}x{width}"
        )

    def engines(self, kind: Kind = ("h264", "4:2:0", 8)) -> int:
        limits = self.limits(kind)
        return limits.engines if limits else 1

    def pool(self) -> SlotPool:
        engines = self.engines()
        return scheduler.pool(self._device, decoder_slots(engines), engines)

    def width(self, codec: str, picture: PictureFormat) -> int:
        return self.engines(kind_of(codec, picture.pixel_format))

    def decoder_bytes(self, codec: str, picture: PictureFormat) -> int:
        _, chroma, depth = kind_of(codec, picture.pixel_format)
        return int(_USUAL_SURFACES * picture.height * picture.width * _SAMPLES_PER_PIXEL[chroma] * (1 + (depth > 8)))

    def cache(self) -> DecoderCache:
        return self._cache

    def cache_info(self) -> CacheInfo:
        return CacheInfo(**{name: count for name, count in self._cache.counts().items() if name != "packets"})

    def _new_decoder(self) -> Decoder:
        decoder: Decoder = _nvdec().NvdecDecoder(new_sink(self._context), self._context)
        return decoder

    def setup(self, codec: Codec, section: Section, reorder: int, *, careful: bool) -> Setup:
        picture, (length_size, header) = section.format, read_framing(codec.name, section.extradata)
        limits = self.limits(kind := kind_of(codec.name, picture.pixel_format))
        assert limits is not None
        height, width = map(min, _ROOMY_SIZE, limits.max_size)
        room = (height, width) if height * width <= 256 * limits.max_macroblocks else (0, 0)
        setup: Setup = _nvdec().NvdecSetup(kind, header, length_size, picture.height, picture.width, room)
        return setup


@functools.cache
def _nvdec() -> ModuleType:
    """A build without NVIDIA's headers lacks this module."""
    return importlib.import_module("mediaio_ext.cuda.nvdec")


_backends: dict[int, NvdecBackend] = {}


def nvdec_of(context: Context) -> NvdecBackend:
    return _backends.get(context.device) or _backends.setdefault(context.device, NvdecBackend(context))
