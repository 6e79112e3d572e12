"""Edits to the bytes of streams and images, for what the ffmpeg command can't write."""

import re
import struct

from tests.media.makers import Edit, ffmpeg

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


def restamped(packets: slice, milliseconds: int) -> Edit:
    """Move the times of some of a transport stream's video packets, which no muxer would write out of order."""

    def edit(data: bytes) -> bytes:
        out = bytearray(data)
        for header in list(re.finditer(b"\0\0\1\xe0", data))[packets]:
            at = header.start() + 10
            high, low = struct.unpack_from(">HH", data, at)
            ticks = (high >> 1 << 15 | low >> 1) + 90 * milliseconds
            struct.pack_into(">HH", out, at, ticks >> 15 << 1 | 1, (ticks & 0x7FFF) << 1 | 1)
        return bytes(out)

    return edit


def sps_bit_cleared(field: str, bit: int = 0) -> Edit:
    """Clear one bit of a field in each of an H.264 stream's sequence parameter sets."""

    def edit(data: bytes) -> bytes:
        arguments = "-i pipe:0 -c copy -bsf:v h264_mp4toannexb,trace_headers -frames:v 1 -f h264 pipe:1"
        bare, log = ffmpeg(*arguments.split(), data=data, log="info")
        sps = re.search(rb"\x00\x00\x01(\x67.+?)\x00\x00[\x00\x01]", bare, re.DOTALL)[1]
        at = int(re.search(rf"(\d+) +{field} ", log)[1]) + bit
        for escape in re.finditer(b"\0\0\3", sps):
            at += 8 * ((escape.end() - 1) * 8 <= at)
        changed = bytearray(sps)
        changed[at // 8] &= ~(0x80 >> at % 8)
        assert changed != sps
        return data.replace(sps, changed)

    return edit


def old_x264(data: bytes) -> bytes:
    """Sign a stream as x264's of 2014. Decoders predict that one's lossless blocks otherwise, to match a bug in it."""
    signed, count = re.subn(rb"x264 - core \d{3}", b"x264 - core 142", data)
    assert count == 1
    return signed
