"""Which pictures a `PictureJob` can read with a reader's settings, and how they are converted."""

from __future__ import annotations

import numpy as np

from mediaio._convert import Chain, Conversion, Orientation
from mediaio._demux.mp4_packets import needs_demuxer
from mediaio._demux.picture_orientation import EXIF_TURNS, display_matrix
from mediaio._io.source import Source
from mediaio._read.conversions import new_conversion
from mediaio._read.video_settings import VideoSettings
from mediaio_ext.decode.software import LARGEST_SIDE
from mediaio_ext.demux.picture_header import PictureHeader

_ORIENTATIONS = {number: Orientation.from_matrix(display_matrix(turn)) for number, turn in EXIF_TURNS.items()}


def suit_plain_pictures(settings: VideoSettings) -> bool:
    """Whether they ask for nothing that depends on more than a picture's header."""
    return (
        settings.decoder in ("auto", "software", "nvjpeg")
        and not (settings.filter or settings.color_matrix or settings.square_pixels or settings.deinterlace)
        and not needs_demuxer(settings.opening, settings.stream)
    )


def is_plain(header: PictureHeader) -> bool:
    """Whether it leaves nothing to refuse, to mark or to warn of."""
    fits = header.height <= LARGEST_SIDE >= header.width
    # A GIF's decoder must be told the colour of transparent pixels.
    return header.trusted and fits and not (header.cut or header.has_transfer or header.kind == "gif")


def plain_header(source: Source) -> PictureHeader | None:
    """For a source that can seek."""
    if source.demuxer is not None:
        return None
    return header if is_plain(header := PictureHeader(source.content).examine()) else None


def picture_conversion(
    name: str,
    size: tuple[int, int],
    orientation: int,
    settings: VideoSettings,
    chain: Chain,
    rng: np.random.Generator | None,
) -> Conversion:
    """`orientation` is EXIF's. `rng` is None unless the `chain` is random."""
    output = settings.output if chain is settings.transforms else settings.output_for(chain)
    return new_conversion(name, size, _ORIENTATIONS[orientation], chain, output, rng)
