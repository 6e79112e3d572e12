"""What a container says about one of its streams."""

from dataclasses import dataclass
from fractions import Fraction

Crop = tuple[int, int, int, int]
NO_CROP: Crop = (0, 0, 0, 0)


@dataclass(frozen=True, kw_only=True)
class MasteringDisplay:
    """The display that HDR video was graded on (SMPTE ST 2086). What the stream leaves out is 0.

    Colours are CIE 1931 chromaticities, and luminances are in nits.
    """

    red_x: float
    red_y: float
    green_x: float
    green_y: float
    blue_x: float
    blue_y: float
    white_point_x: float
    white_point_y: float
    min_luminance: float
    max_luminance: float


@dataclass(frozen=True, kw_only=True)
class ContentLightLevel:
    """The brightest pixel (MaxCLL) and the brightest frame's average (MaxFALL) of HDR video, in nits; 0 if unknown."""

    max_content: int
    max_average: int


@dataclass(frozen=True, kw_only=True)
class DolbyVision:
    """Dolby Vision's configuration record."""

    version_major: int
    version_minor: int
    profile: int
    level: int
    rpu_present: bool
    el_present: bool
    bl_present: bool
    bl_signal_compatibility_id: int
    """What the base layer is to other players: 0 for nothing that they can show, 1 HDR10, 2 SDR, 4 HLG."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamHeader:
    """A copy of an AVStream's fields. Unknown counts and sizes are 0; other unknowns are None.

    Names are FFmpeg's, times are in ticks of `time_base`, and the size is the stored one, before crop and rotation.
    """

    index: int
    id: int
    media_type: str
    codec: str
    codec_long_name: str
    codec_tag: str = ""
    """The container's code for the codec (its FourCC), as ffprobe prints it; empty without one."""
    time_base: Fraction
    start_time: int | None
    duration: int | None
    frame_count: int
    bit_rate: int
    bits_per_sample: int
    extradata: bytes
    attached_picture: bool
    default: bool
    best: bool = False
    """Whether `av_find_best_stream` picks it among those of its type. That counts the frames that probing has seen."""
    metadata: dict[str, str]
    encrypted: bool = False
    """Whether some of its packets may be, as they lie in the file."""

    width: int = 0
    height: int = 0
    pixel_format: str | None = None
    frame_rate: Fraction | None = None
    base_frame_rate: Fraction | None = None
    """FFmpeg's `r_frame_rate`: its guess at the lowest rate on whose grid all frames lie."""
    sample_aspect_ratio: Fraction | None = None
    codec_aspect_ratio: Fraction | None = None
    """The bitstream's own, which the container's overrides in `sample_aspect_ratio`."""
    color_space: str | None = None
    color_range: str | None = None
    color_primaries: str | None = None
    color_transfer: str | None = None
    display_matrix: tuple[int, ...] | None = None
    crop: Crop = NO_CROP
    """The rows and columns that the container hides: top, bottom, left and right of the stored picture."""
    field_order: str | None = None
    """As ffprobe names it: "progressive", "tt", "bb", "tb" or "bt"."""
    mastering_display: MasteringDisplay | None = None
    content_light_level: ContentLightLevel | None = None
    dolby_vision: DolbyVision | None = None
    hdr10_plus: bool = False
    """Whether its first packet has the dynamic metadata of SMPTE ST 2094-40."""

    sample_rate: int = 0
    channels: int = 0
    sample_format: str | None = None
    channel_layout: str | None = None
    """Such as "5.1(side)". None where the stream gives only a count."""

    @property
    def cropped_size(self) -> tuple[int, int]:
        """The height and width that the crop leaves, before any rotation."""
        top, bottom, left, right = self.crop
        return self.height - top - bottom, self.width - left - right
