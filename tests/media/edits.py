"""Edits to the bytes of streams and images, for what the ffmpeg command can't write."""

import re
import struct

from tests.media.makers import Edit

_TS_PACKET = 188


def keep_start(share: float) -> Edit:
    """An unfinished download."""
    return lambda data: data[: int(len(data) * share)]


def tune_in(share: float) -> Edit:
    """A transport stream that was joined after this share of it had gone by."""
    return lambda data: data[int(len(data) // _TS_PACKET * share) * _TS_PACKET :]


def headers_once(data: bytes) -> bytes:
    """Blank every H.264 SPS and PPS but the first. Zeros may pad a stream, so a container around it stays valid."""
    headers = re.search(rb"\x00\x00\x01\x67.+?\x00\x00\x01\x68.+?(?=\x00\x00[\x00\x01])", data, re.DOTALL)
    assert headers and data.count(headers[0]) > 1
    return data[: headers.end()] + data[headers.end() :].replace(headers[0], bytes(len(headers[0])))


def not_coded(numbers: range) -> Edit:
    """Turn these pictures of a bare MPEG-4 stream at 25 frames/s into N-VOPs: packets that give no frame."""

    def edit(data: bytes) -> bytes:
        units = re.split(rb"(?=\x00\x00\x01)", data)
        pictures = [at for at, unit in enumerate(units) if unit.startswith(b"\0\0\1\xb6")]
        for at in (pictures[number] for number in numbers):
            # A P-VOP's type, whole seconds, marker, five bits of time and marker come before vop_coded.
            header = re.match(r"011*01[01]{5}1", f"{int.from_bytes(units[at][4:8]):032b}")
            assert header
            bits = header[0] + "00"
            bits += "1" * (-len(bits) % 8)
            units[at] = units[at][:4] + int(bits, 2).to_bytes(len(bits) // 8)
        return b"".join(units)

    return edit


def exif_orientation(value: int) -> Edit:
    """Give a JPEG an EXIF block with this orientation, from 1 to 8."""
    block = b"Exif\0\0MM" + struct.pack(">HIHHHIHHI", 42, 8, 1, 0x0112, 3, 1, value, 0, 0)
    return lambda data: data[:2] + struct.pack(">HH", 0xFFE1, len(block) + 2) + block + data[2:]
