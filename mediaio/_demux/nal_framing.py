"""How H.264 and HEVC packets are divided into units, which their container's configuration record says."""

from __future__ import annotations

from dataclasses import dataclass

START_CODE = b"\0\0\1"


@dataclass(frozen=True)
class Framing:
    length_size: int  # of the prefix before each unit; 0 for start codes, and for other codecs
    header: bytes  # the record's parameter sets as they would stand in a bare stream


def read_framing(codec: str, extradata: bytes) -> Framing:
    bare = extradata.startswith((START_CODE, b"\0" + START_CODE))
    if codec == "h264" and len(extradata) >= 7 and not bare:
        sequence, at = _units(extradata, 6, extradata[5] & 31)
        picture, _ = _units(extradata, at + 1, _number(extradata, at, 1))
        return Framing((extradata[4] & 3) + 1, sequence + picture)
    if codec == "hevc" and len(extradata) >= 23 and not bare:
        header, at = b"", 23
        for _ in range(extradata[22]):
            units, at = _units(extradata, at + 3, _number(extradata, at + 1, 2))
            header += units
        return Framing((extradata[21] & 3) + 1, header)
    if codec == "av1" and extradata[:1] >= b"\x80":
        return Framing(0, extradata[4:])
    return Framing(0, extradata)


def _number(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "big")


def _units(data: bytes, at: int, count: int) -> tuple[bytes, int]:
    units: list[bytes] = []
    while len(units) < count and at + 2 < len(data):
        end = at + 2 + _number(data, at, 2)
        units.append(START_CODE + data[at + 2 : end])
        at = end
    return b"".join(units), at
