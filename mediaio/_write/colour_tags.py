"""Which colour tags a stream gets, and the matrix that takes an array's values to its samples."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from mediaio._demux.picture_format import HDR_TRANSFERS
from mediaio._errors import ArgumentError
from mediaio_ext.core.descriptions import Colour, MuxerInfo, PixelLayout

_RGB, _BT709, _BT470BG, _BT601, _BT2020 = 0, 1, 5, 6, 9
LIMITED, FULL = 1, 2
LEFT, _CENTRE = 1, 2  # chroma locations
MATRICES = {"bt601": _BT601, "bt709": _BT709, "bt2020": _BT2020}
SCALER_NAMES = {_BT709: "bt709", _BT470BG: "bt470", _BT601: "smpte170m", _BT2020: "bt2020"}
_FCC, _SMPTE240M, _BT2020_CL = 4, 7, 10
_WEIGHTS = {
    _BT709: (0.2126, 0.0722),
    _FCC: (0.30, 0.11),
    _SMPTE240M: (0.212, 0.087),
    **dict.fromkeys((_BT2020, _BT2020_CL), (0.2627, 0.0593)),
}
_BT601_WEIGHTS = (0.299, 0.114)
# Other codecs leave the tags to the container, which may drop them; and what has no tags is read as BT.601.
_SELF_DESCRIBING = {"h264", "hevc", "av1", "vp9", "prores", "mpeg2video"}
# Their decoders name this matrix, whatever the container says.
_FIXED_MATRIX = {
    **dict.fromkeys(("mjpeg", "ljpeg", "amv", "vp8", "webp", "theora", "speedhq"), _BT470BG),
    "dnxhd": _BT709,
}
# For the rest of those, another `color_matrix` is only warned of.
_REFUSE_OTHERS = {"mjpeg", "vp8", "webp", "theora"}
# These have a code for BT.709, and are otherwise read as BT.601.
_BT709_OR_BT601 = {"utvideo", "dirac"}
_ALWAYS_FULL = {"mjpeg", "ljpeg", "amv"}
_SAY_RANGE = {"h264", "hevc", "av1", "vp9"}
_MATROSKA = {"matroska", "webm"}


def matrix_as_read(code: int) -> int:
    """No tag, and both tags for BT.601, mean the same to a reader."""
    return _BT601 if code in (Colour().matrix, _BT470BG) else code


def _container_tags(container: MuxerInfo, colour: Colour) -> bool:
    """FFmpeg gives an MP4 its colour box only if all three tags are known."""
    complete = Colour().matrix not in (colour.matrix, colour.primaries, colour.transfer)
    return container.name in _MATROSKA or (container.name in ("mp4", "mov") and complete)


def _keeps_matrix(codec: str, container: MuxerInfo, colour: Colour) -> bool:
    if matrix_as_read(colour.matrix) == _BT601 or codec in _SELF_DESCRIBING or codec in _FIXED_MATRIX:
        return True
    return colour.matrix == _BT709 if codec in _BT709_OR_BT601 else _container_tags(container, colour)


def lost_tag(codec: str, container: MuxerInfo, colour: Colour) -> str | None:
    """The first of a YUV stream's tags that its readers need and will not find, if any."""
    in_bitstream = codec in _SELF_DESCRIBING - {"vp9"}
    if colour.transfer in HDR_TRANSFERS.values() and not (in_bitstream or _container_tags(container, colour)):
        return "HDR transfer"
    if not _keeps_matrix(codec, container, colour):
        return "colour matrix"
    says_range = codec in _SAY_RANGE | _ALWAYS_FULL or container.name in (*_MATROSKA, "yuv4mpegpipe")
    return "full range" if colour.range == FULL and not says_range else None


def check_matrix(color_matrix: object) -> None:
    if color_matrix not in (None, *MATRICES):
        raise ArgumentError(f"color_matrix={color_matrix!r} is not one of {', '.join(map(repr, MATRICES))}")


def target_colour(
    codec: str,
    container: MuxerInfo,
    source: PixelLayout,
    tags: Colour,
    target: PixelLayout,
    color_matrix: str | None,
    name: str,
) -> Colour:
    """The tags of a stream in `target`, made from pictures in `source` that are tagged `tags`.

    YUV keeps its own matrix and range wherever the file can name them, so that its samples need not change. Elsewhere
    it gets those that a reader assumes.
    """
    if color_matrix is not None and target.family != "yuv":
        raise ArgumentError(f"{name}: {target.name} is not YUV, so it has no matrix; leave color_matrix out")
    fixed = _FIXED_MATRIX.get(codec)
    if color_matrix not in (None, "bt601") and codec in _REFUSE_OTHERS:
        raise ArgumentError(f"{name}: {codec} is always BT.601; leave color_matrix out")
    if target.family != "yuv":
        # FFmpeg takes grey as full range whatever its tag, and H.264's decoder gives it out as YUV with that tag.
        return Colour(_RGB if target.family == "rgb" else Colour().matrix, FULL, tags.primaries, tags.transfer)
    full = target.name.startswith("yuvj") or codec in _ALWAYS_FULL
    if source.family == "yuv":
        own = tags.matrix if _keeps_matrix(codec, container, tags) else _BT470BG
        matrix = fixed or MATRICES.get(color_matrix or "", own)
        says_range = codec in _SAY_RANGE or (codec == "ffv1" and container.name in _MATROSKA)
        full = full or ((tags.range == FULL or source.name.startswith("yuvj")) and says_range)
        return tags._replace(matrix=matrix, range=FULL if full else tags.range and LIMITED)
    matrix = fixed or MATRICES.get(color_matrix or "", _BT709 if codec in _SELF_DESCRIBING else _BT470BG)
    # Arrays are taken to be sRGB, whose primaries are BT.709's, and which players show unchanged under its curve.
    primaries = tags.primaries if tags.primaries != Colour().primaries else _BT2020 if matrix == _BT2020 else _BT709
    transfer = tags.transfer if tags.transfer != Colour().transfer else _BT709
    # Chroma is the mean of the pixels that share it. AV1 has no way to say so.
    location = _CENTRE if codec in ("h264", "hevc") and target.chroma_shift == (1, 1) else 0
    return Colour(matrix, FULL if full else LIMITED, primaries, transfer, location)


def as_bt709(colour: Colour) -> Colour:
    return Colour(_BT709, LIMITED, _BT709, _BT709, colour.chroma_location)


def after_rgb(source: Colour, rgb: Colour) -> Colour:
    """The tags for YUV that was tagged `source`, has been worked on as RGB that is tagged `rgb`, and goes back."""
    primaries = source.primaries if rgb.primaries == Colour().primaries else rgb.primaries
    transfer = source.transfer if rgb.transfer == Colour().transfer else rgb.transfer
    matrix = source.matrix
    if primaries != source.primaries or matrix not in (Colour().matrix, *SCALER_NAMES):  # or it can't be applied
        matrix = _BT2020 if primaries == _BT2020 else _BT709
    return source._replace(matrix=matrix, primaries=primaries, transfer=transfer)


def _to_samples(family: str, colour: Colour, depth: int) -> NDArray[np.float64]:
    """From (R, G, B, 1), each from 0 to 1, to (the three samples, 1)."""
    peak, unit = 2**depth - 1, 2 ** (depth - 8)
    if family == "rgb":
        return np.diag([peak, peak, peak, 1.0])
    red, blue = _WEIGHTS.get(colour.matrix, _BT601_WEIGHTS)
    luma = np.array([red, 1 - red - blue, blue])
    chroma = (np.eye(3)[[2, 0]] - luma) / (2 - 2 * np.array([[blue], [red]]))
    full = colour.range == FULL
    matrix = np.eye(4)
    matrix[0] = [*luma * (peak if full else 219 * unit), 0 if full else 16 * unit]
    matrix[1:3, :3], matrix[1:3, 3] = chroma * (peak if full else 224 * unit), 128 * unit
    return matrix


def packing_matrix(
    source: PixelLayout, tags: Colour, peak: float, target: PixelLayout, colour: Colour
) -> list[list[float]]:
    """What a Packer takes, for an array whose values go up to `peak`. A grey pixel is read as three equal values."""
    to_rgb = np.diag([1 / peak, 1 / peak, 1 / peak, 1])
    if source.family == "yuv":
        # Bytes are shifted to a greater depth. The readers stretch samples over a wider type, which this undoes.
        depth = 8 if peak == 255 else target.depth if target.family == "yuv" else 16
        stretch = (2**depth - 1) / peak
        to_rgb = np.linalg.inv(_to_samples("yuv", tags, depth)) @ np.diag([stretch, stretch, stretch, 1])
    matrix = _to_samples(target.family, colour, target.depth) @ to_rgb
    opaque = 2**target.depth - 1
    matrix[3] = [opaque / peak, 0, 0, 0] if source.alpha else [0, 0, 0, opaque]
    return [[float(value) for value in row] for row in matrix.round(12)]
