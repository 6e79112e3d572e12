"""How a stream is to be decoded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from mediaio._arguments import positive
from mediaio._arrays.device import parse_device
from mediaio._errors import ArgumentError, ArgumentTypeError, HardwareError
from mediaio._runtime.fork import lazy_property

# ITU-T H.273 codes, under the usual names and FFmpeg's.
MATRICES = {
    "bt601": 6, "bt709": 1, "bt2020": 9,
    "smpte170m": 6, "bt470bg": 5, "bt2020nc": 9, "fcc": 4, "smpte240m": 7, "ycgco": 8,
}  # fmt: skip
HWACCELS = ("vaapi", "vulkan", "vdpau", "videotoolbox", "cuda")


@dataclass(frozen=True, kw_only=True)
class DecodeOptions:
    """The choice of stream, decoder and device. Fields that the readers have as arguments are named as those are."""

    stream: int | None = None
    decoder: str = "auto"
    codec_options: Mapping[str, str] = field(default_factory=dict)
    """For FFmpeg's decoder."""
    device: str = "cpu"
    threads: int | None = None
    color_matrix: str | None = None
    deinterlace: bool = False
    alpha: bool | None = False
    """Whether to decode an alpha plane that lies beside the packets. None: if this FFmpeg can."""
    software_reason: str | None = None
    """Why the pictures must come from libavcodec, if they must."""
    motion_vectors: bool = False
    """Have libavcodec export them with each picture."""
    first_picture: bool = False
    """Of a GIF or an animated WebP, only the first picture is wanted."""
    rough: bool = False
    """For pictures that nobody sees: libavcodec skips the deblocking filter of H.264 and HEVC."""
    continuous: bool = False
    """Never restart an audio decoder."""

    def __post_init__(self) -> None:
        on_gpu = parse_device(self.device)[0]
        if not isinstance(self.decoder, str):
            raise ArgumentTypeError(f"decoder must be 'auto', 'nvdec', 'software' or a name, not {self.decoder!r}")
        if self.decoder == "nvjpeg":  # It concerns only batches of pictures.
            if not on_gpu:
                raise HardwareError("decoder='nvjpeg' needs device='cuda'; decoder='auto' works on any device")
            object.__setattr__(self, "decoder", "auto")
        if self.threads is not None:
            positive("threads", self.threads)
        if self.color_matrix not in (None, "auto", *MATRICES):
            choices = ", ".join(map(repr, ["auto", *MATRICES]))
            raise ArgumentError(f"color_matrix={self.color_matrix!r} is not one of {choices}")

    @lazy_property
    def demands_hardware(self) -> bool:
        return self.decoder == "nvdec" or self.decoder.endswith("_cuvid")

    @lazy_property
    def names_hwaccel(self) -> bool:
        return self.decoder.partition(":")[0] in HWACCELS

    @lazy_property
    def allows_hardware(self) -> bool:
        return self.decoder == "auto" or self.demands_hardware or self.names_hwaccel
