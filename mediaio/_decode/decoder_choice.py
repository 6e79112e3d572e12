"""Which decoder takes a stream, and why. Free of the driver: what the GPU can do is passed in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mediaio._demux.picture_format import PictureFormat
from mediaio._errors import ArgumentError, FormatError, HardwareError
from mediaio._public import public
from mediaio_ext.convert.picture import layout

_CHROMA = {(1, 1): "4:2:0", (1, 0): "4:2:2", (0, 0): "4:4:4"}
# FFmpeg's own VP8 and VP9 decoders ignore the alpha plane that WebM keeps beside each packet.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
MPEG4_OBSTACLE = "NVDEC numbers MPEG-4's packed B-frames and placeholders differently"


@public
@dataclass(frozen=True)
class DecoderInfo:
    """The decoder that a reader uses."""

    name: str
    """Either "nvdec" or the name of an FFmpeg decoder."""
    hardware: bool
    reason: str
    """Why this one was chosen."""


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


Kind = tuple[str, str, int]
Lookup = Callable[[Kind], DecodeLimits | None]


def demands_hardware(decoder: str) -> bool:
    return decoder == "nvdec" or decoder.endswith("_cuvid")


def kind_of(codec: str, picture: PictureFormat) -> Kind:
    family, depth, shift_x, shift_y, _ = layout(picture.pixel_format)
    return codec, _CHROMA.get((shift_x, shift_y), picture.pixel_format) if family == "yuv" else family, depth


@dataclass(frozen=True)
class Selector:
    """The facts that hold for a whole stream. `gpu` is None on the CPU."""

    name: str
    request: str
    codec: str
    software: Sequence[str]
    gpu: Lookup | None = None
    side_alpha: bool = False  # the caller wants an alpha plane that lies beside the packets

    @property
    def demands_hardware(self) -> bool:
        return demands_hardware(self.request)

    def choose(self, picture: PictureFormat, obstacle: str | None = None) -> DecoderInfo:
        """`obstacle` is a reason, known to the caller, why NVDEC can't take these pictures."""
        if self.request != "auto" and not self.demands_hardware:
            return DecoderInfo(self.software_name(), False, f"decoder={self.request!r} was asked for")
        obstacle = "NVDEC needs device='cuda'" if self.gpu is None else obstacle or self._obstacle(self.gpu, picture)
        if obstacle is None:
            return DecoderInfo("nvdec", True, f"the GPU can decode {self.codec} in {picture.pixel_format}")
        if self.demands_hardware:
            raise HardwareError(f"{self.name}: {obstacle}; decoder='auto' decodes in software where NVDEC can't")
        return DecoderInfo(self.software_name(), False, obstacle)

    def software_name(self) -> str:
        if self.request not in ("auto", "software") and not self.demands_hardware:
            if self.request not in self.software:
                names = ", ".join(map(repr, ["auto", "nvdec", "software", *self.software]))
                raise ArgumentError(f"{self.name}: decoder={self.request!r} can't decode {self.codec}; use {names}")
            return self.request
        if not self.side_alpha:
            return self.software[0]
        if _ALPHA_DECODERS[self.codec] not in self.software:
            raise FormatError(f"{self.name}: its alpha plane needs an FFmpeg with libvpx; format='rgb' leaves it out")
        return _ALPHA_DECODERS[self.codec]

    def _obstacle(self, gpu: Lookup, picture: PictureFormat) -> str | None:
        if self.side_alpha or layout(picture.pixel_format)[4]:
            return "NVDEC does not decode alpha planes"
        try:
            limits = gpu(kind_of(self.codec, picture))
        except HardwareError as error:
            return str(error)
        if limits is None:
            return f"this GPU can't decode {self.codec} in {picture.pixel_format}"
        height, width = picture.height, picture.width
        (low_height, low_width), (high_height, high_width) = limits.min_size, limits.max_size
        fits = low_height <= height <= high_height and low_width <= width <= high_width
        if fits and -(-height // 16) * -(-width // 16) <= limits.max_macroblocks:
            return None
        return (
            f"this GPU decodes {self.codec} from {low_height}x{low_width} to {high_height}x{high_width} "
            f"(at most {limits.max_macroblocks} macroblocks), not {height}x{width}"
        )


def has_side_alpha(codec: str, metadata: dict[str, str]) -> bool:
    return codec in _ALPHA_DECODERS and any(k.lower() == "alpha_mode" and v == "1" for k, v in metadata.items())


def alpha_decoder(codec: str, metadata: dict[str, str]) -> str | None:
    """The decoder that a stream needs for its alpha plane, if that is not the usual one."""
    return _ALPHA_DECODERS[codec] if has_side_alpha(codec, metadata) else None
