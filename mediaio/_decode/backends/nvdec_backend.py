"""One GPU's NVDEC engines. Only `limits`, `_new_session` and `open` touch the driver."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from mediaio._decode.backends.backend import Release
from mediaio._decode.backends.session_cache import Kind, SessionCache, surface_bytes
from mediaio._demux.nal_framing import read_framing
from mediaio._demux.packet_inspector import Section
from mediaio._demux.picture_format import PictureFormat
from mediaio._errors import HardwareError
from mediaio._io.ffmpeg_errors import translated
from mediaio._public import public_in_cuda
from mediaio._runtime import scheduler
from mediaio_ext.convert.picture import layout
from mediaio_ext.decode.decoder import Decoder
from mediaio_ext.demux.codec import Codec

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context
    from mediaio_ext.cuda.session import NvdecSession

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


def kind_of(codec: str, picture: PictureFormat) -> Kind:
    family, depth, shift_x, shift_y, _ = layout(picture.pixel_format)
    return codec, _CHROMA.get((shift_x, shift_y), picture.pixel_format) if family == "yuv" else family, depth


def decoder_slots(engines: int) -> int:
    """How many decoders may work at once on a GPU.

    While one is being set up, or its thread waits for the GIL, another keeps the engine busy. Also, all the decoders
    at work advance at the pace of the slowest picture among them, so mixed sizes need more than one for each engine.
    """
    return 2 * engines + 2


class NvdecBackend:
    name, hardware = "nvdec", True

    def __init__(self, context: Context) -> None:
        self.sessions = SessionCache(self._new_session)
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

    def obstacle(self, codec: str, picture: PictureFormat) -> str | None:
        if layout(picture.pixel_format)[4]:
            return "NVDEC does not decode alpha planes"
        try:
            limits = self.limits(kind_of(codec, picture))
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

    def pool(self) -> scheduler.SlotPool:
        return scheduler.pool(self._device, decoder_slots(self.engines()))

    def width(self, codec: str, picture: PictureFormat) -> int:
        return self.engines(kind_of(codec, picture))

    def decoder_bytes(self, codec: str, picture: PictureFormat) -> int:
        return surface_bytes(kind_of(codec, picture), picture.height, picture.width, _USUAL_SURFACES)

    def _new_session(self, kind: Kind) -> NvdecSession:
        from mediaio_ext.cuda.session import NvdecSession

        limits = self.limits(kind)
        assert limits is not None
        height, width = map(min, _ROOMY_SIZE, limits.max_size)
        roomy = height * width <= 256 * limits.max_macroblocks
        return NvdecSession(self._context, *kind, height if roomy else 0, width if roomy else 0)

    def open(self, codec: Codec, section: Section, threads: int, reorder: int) -> tuple[Decoder, Release]:
        from mediaio_ext.cuda.nvdec import NvdecDecoder

        picture, framing = section.format, read_framing(codec.name, section.extradata)
        lease = self.sessions.acquire(kind_of(codec.name, picture), picture.height, picture.width)
        decoder = NvdecDecoder(lease.session, framing.header, framing.length_size, picture.height, picture.width)
        return decoder, partial(self.sessions.release, lease)


_backends: dict[int, NvdecBackend] = {}


def nvdec_of(context: Context) -> NvdecBackend:
    return _backends.get(context.device) or _backends.setdefault(context.device, NvdecBackend(context))
