"""Rewrites H.264 and HEVC packets, so that those of several encoders can follow one another in one stream."""

from __future__ import annotations

from collections.abc import Sequence

from mediaio._edit.h264_slices import IDR, NON_IDR, HeaderPatch
from mediaio_ext.demux import bitstream as bits

NAL_CODECS = ("h264", "hevc")
_START_CODE = b"\0\0\1"
_SETS = {"h264": (7, 8), "hevc": (32, 33, 34)}
_CRA, _BLA_N_LP = 21, 18
_NO_OUTPUT_OF_PRIOR_PICTURES = 0x40


def split_units(data: bytes, length_size: int) -> list[bytes]:
    """Each unit follows a length of so many bytes or, with 0, a start code."""
    if not length_size:
        return [unit for part in data.split(_START_CODE)[1:] if (unit := part.rstrip(b"\0"))]
    units, at = [], 0
    while at + length_size < len(data):
        size, at = int.from_bytes(data[at : at + length_size]), at + length_size
        units += [data[at : at + size]] if size else []
        at += size
    return units


def join_units(units: Sequence[bytes], length_size: int) -> bytes:
    return b"".join((len(unit).to_bytes(length_size) if length_size else b"\0" + _START_CODE) + unit for unit in units)


def _type(codec: str, unit: bytes) -> int:
    return unit[0] & 31 if codec == "h264" else unit[0] >> 1


def with_headers(codec: str, units: list[bytes], earlier: Sequence[bytes]) -> list[bytes]:
    """Units with the headers that came before them in their stream, less those that they repeat or replace."""
    delimiter, sequence = (9, 7) if codec == "h264" else (35, 33)
    own = [unit for unit in units if _type(codec, unit) == sequence]
    if own and not any(unit in earlier for unit in own):
        earlier = [unit for unit in earlier if _type(codec, unit) not in _SETS[codec]]
    first = [unit for unit in units if _type(codec, unit) == delimiter][:1]  # It must stay first.
    rest = [unit for unit in units if _type(codec, unit) != delimiter]
    return [*first, *(() if all(unit in rest for unit in earlier) else earlier), *rest]


def parameter_sets(codec: str, units: list[bytes]) -> list[bytes]:
    """Each once, in the order of their last appearances."""
    return [*dict.fromkeys(unit for unit in reversed(units) if _type(codec, unit) in _SETS[codec])][::-1]


def section_headers(codec: str, extradata: bytes, preamble: bytes) -> list[bytes]:
    """All that a new decoder needs of a section."""
    length_size, stated = bits.read_framing(codec, extradata)
    return with_headers(codec, split_units(preamble, length_size), split_units(stated, 0))


def patched(units: list[bytes], patches: Sequence[HeaderPatch]) -> list[bytes]:
    """With a new header for each of H.264's slices."""
    each = iter(patches)
    return [next(each).apply(unit) if _type("h264", unit) in (NON_IDR, IDR) else unit for unit in units]


def as_splice_point(codec: str, units: list[bytes]) -> list[bytes]:
    """Makes HEVC's CRA picture a BLA picture, which starts a new sequence. Its leading pictures must be left out."""
    return [
        bytes([_BLA_N_LP << 1 | unit[0] & 1, unit[1], unit[2] & ~_NO_OUTPUT_OF_PRIOR_PICTURES]) + unit[3:]
        if codec == "hevc" and len(unit) > 2 and _type(codec, unit) == _CRA
        else unit
        for unit in units
    ]
