"""Whether a file of one of the formats that hold only sound is shorter than its own headers say."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import Literal

from mediaio._demux.long_wav import find_chunk, is_placeholder

Read = Callable[[int, int], bytes]

_TAIL = 1 << 16
_MOST_BLOCKS = 64
_UNKNOWN_64 = 1 << 62
_ID3V1 = 128
_XING = re.compile(rb"\xff[\xe0-\xff]..\0{9,34}(?:Xing|Info)\0\0\0(.)(.{4})(.{4})", re.DOTALL)
_MAJOR_SYNC = re.compile(rb"\xf8\x72\x6f[\xba\xbb]")
_TAGS = (b"TAG", b"ID3", b"APETAGEX")
# An access unit has up to 160 samples, but its time is that of its arrival, which a full buffer may put off.
_LONGEST_UNIT_STEP = 1024
_GSM_FRAME, _ADX_BLOCK = 33, 18


def is_cut(kind: str, read: Read, size: int) -> bool:
    """`kind` is the demuxer's name. False where the format gives no sign."""
    match kind:
        case "wav":
            return _wav_is_cut(read, size)
        case "aiff":
            return _chunk_is_cut(read, size, b"SSND", "big")
        case "w64":
            return size + 7 < int.from_bytes(read(16, 8), "little") < _UNKNOWN_64  # chunks are aligned to 8 bytes
        case "au":
            start, length = struct.unpack(">II", read(4, 8).ljust(8, b"\0"))
            return not is_placeholder(length) and size < start + length
        case "caf":
            return _caf_is_cut(read, size)
        case "sox":
            head = read(0, 16).ljust(16, b"\0")
            start, samples = struct.unpack("<4xIQ" if head.startswith(b".SoX") else ">4xIQ", head)
            return bool(size < start + 4 * samples)
        case "ast":
            return size < int.from_bytes(read(4, 4))
        case "voc":
            return _voc_is_cut(read, size)
        case "gsm":
            return size % _GSM_FRAME > 0
        case "adx":
            head = read(0, 8).ljust(8, b"\0")
            return (size - 4 - int.from_bytes(head[2:4])) % _ADX_BLOCK > 0
        case "mp3":
            return _mp3_is_cut(read, size)
        case "truehd" | "mlp":
            return _access_unit_is_cut(read(max(size - _TAIL, 0), _TAIL))
    return False


def _wav_is_cut(read: Read, size: int) -> bool:
    head = read(0, 36)
    if head[:4] in (b"RF64", b"BW64"):
        data, length = find_chunk(read, b"data", "little"), int.from_bytes(head[28:36], "little")
        return data is not None and size < data[0] + length < _UNKNOWN_64
    order: Literal["little", "big"] = "big" if head[:4] == b"RIFX" else "little"
    # Many writers get the outer size slightly wrong, so only that of the samples counts.
    return size != 8 + int.from_bytes(head[4:8], order) and _chunk_is_cut(read, size, b"data", order)


def _chunk_is_cut(read: Read, size: int, name: bytes, order: Literal["little", "big"]) -> bool:
    chunk = find_chunk(read, name, order)
    return chunk is not None and not is_placeholder(chunk[1]) and size < sum(chunk)


def _caf_is_cut(read: Read, size: int) -> bool:
    at = 8
    for _ in range(_MOST_BLOCKS):
        if len(header := read(at, 12)) < 12 or (length := int.from_bytes(header[4:], signed=True)) < 0:
            break
        at += 12 + length
        if header.startswith(b"data"):
            return size < at
    return False


def _voc_is_cut(read: Read, size: int) -> bool:
    """Its blocks end with a zero, which some writers leave out."""
    at = int.from_bytes(read(20, 2), "little")
    if read(size - 1, 1) == b"\0" and size > _TAIL * _MOST_BLOCKS:  # not worth a read for each block
        return False
    while len(header := read(at, 4)) == 4 and header[0]:
        at += 4 + int.from_bytes(header[1:], "little")
    return size < at


def _after_id3(read: Read) -> int:
    head = read(0, 10)
    if len(head) < 10 or not head.startswith(b"ID3"):
        return 0
    return 10 + (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]) + 10 * bool(head[5] & 16)


def _mp3_is_cut(read: Read, size: int) -> bool:
    """By the byte count of its Xing header, which some encoders take to include the tags."""
    start = _after_id3(read)
    if (found := _XING.match(read(start, 64))) is None or not found[1][0] & 2:
        return False
    stated = int.from_bytes(found[3 if found[1][0] & 1 else 2])
    return stated != size and size + _ID3V1 < start + stated


def _access_unit_is_cut(tail: bytes) -> bool:
    """TrueHD's parser drops a partial one without a word."""
    syncs = [found.start() - 4 for found in _MAJOR_SYNC.finditer(tail, 4)]
    at, last = syncs[-1] if syncs else len(tail), None
    while at < len(tail) and not tail.startswith(_TAGS, at):
        length, time = struct.unpack(">HH", tail[at : at + 4].ljust(4, b"\xff"))
        follows = last is None or at + 4 > len(tail) or 0 < (time - last) % (1 << 16) <= _LONGEST_UNIT_STEP
        if not (length & 0xFFF and follows):  # junk
            break
        at, last = at + 2 * (length & 0xFFF), time
    return at > len(tail)


def flac_blocks(read: Read, start: int) -> list[tuple[int, int, int]]:
    """The type, start and end of each metadata block of a FLAC stream; none if they have no end."""
    blocks, at = [], start + 4
    for _ in range(_MOST_BLOCKS):
        if len(header := read(at, 4)) < 4:
            break
        blocks.append((header[0] & 0x7F, at + 4, at := at + 4 + int.from_bytes(header[1:])))
        if header[0] & 0x80:
            return blocks
    return []


def has_flac_frames(read: Read) -> bool:
    blocks = flac_blocks(read, _after_id3(read))
    return bool(blocks and (rest := read(blocks[-1][2], 8)) and not rest.startswith(_TAGS))
