"""What a container says about one of its streams."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamHeader:
    """A copy of an AVStream's fields. Unknown counts and sizes are 0; other unknowns are None.

    Names are FFmpeg's, times are in ticks of `time_base`, and the size is the stored one, before any rotation.
    """

    index: int
    id: int
    media_type: str
    codec: str
    codec_long_name: str
    time_base: Fraction
    start_time: int | None
    duration: int | None
    frame_count: int
    bit_rate: int
    bits_per_sample: int
    extradata: bytes
    attached_picture: bool
    default: bool
    metadata: dict[str, str]

    width: int = 0
    height: int = 0
    pixel_format: str | None = None
    frame_rate: Fraction | None = None
    sample_aspect_ratio: Fraction | None = None
    color_space: str | None = None
    color_range: str | None = None
    color_primaries: str | None = None
    color_transfer: str | None = None
    display_matrix: tuple[int, ...] | None = None
    crop: tuple[int, int, int, int] = (0, 0, 0, 0)
    """The rows and columns that the container hides: top, bottom, left and right of the stored picture."""

    sample_rate: int = 0
    channels: int = 0
    sample_format: str | None = None
