"""Edits to MP4 and MOV files. Those that change a size rely on moov being last, so that no sample offset moves."""

import re
import struct

from tests.media.makers import FPS, Edit

_KEYFRAMES = "moov/trak/mdia/minf/stbl/stss"


def _box(data: bytes, path: str) -> tuple[int, int]:
    """Start and end of the first box at a path such as moov/trak."""
    start = end = at = 0
    for name in path.encode().split(b"/"):
        while True:
            size, kind = struct.unpack_from(">I4s", data, at)
            if kind == name:
                break
            at += size
        start, end, at = at, at + size, at + 8
    return start, end


def matrix(a: int, b: int, c: int, d: int, x: int, y: int) -> Edit:
    """Set the track's display matrix."""

    def edit(data: bytes) -> bytes:
        end = _box(data, "moov/trak/tkhd")[1] - 8  # width and height follow the matrix
        values = [v << 16 for v in (a, b, 0, c, d, 0, x, y)]
        return data[: end - 36] + struct.pack(">9i", *values, 1 << 30) + data[end:]

    return edit


def cut_middle(data: bytes) -> bytes:
    """Show pictures 0-19 and 45-74 only, through a two-entry edit list."""
    (delay,) = struct.unpack_from(">i", data, _box(data, "moov/trak/edts/elst")[0] + 20)
    (scale,) = struct.unpack_from(">I", data, _box(data, "moov/trak/mdia/mdhd")[0] + 20)
    spans = [struct.pack(">IiI", n * 1000 // FPS, delay + at * scale // FPS, 1 << 16) for at, n in ((0, 20), (45, 30))]
    return with_edits(data, b"".join(spans))


def with_edits(data: bytes, entries: bytes) -> bytes:
    """Replace the edit list."""
    start, end = _box(data, "moov/trak/edts/elst")
    elst = struct.pack(">I4sII", 16 + len(entries), b"elst", 0, len(entries) // 12) + entries
    out = bytearray(data[:start] + elst + data[end:])
    for parent in ("moov", "moov/trak", "moov/trak/edts"):
        lo, hi = _box(data, parent)
        struct.pack_into(">I", out, lo, hi - lo + len(elst) - (end - start))
    return bytes(out)


def tags_first(data: bytes) -> bytes:
    """Move the tags ahead of the tracks, which makes the cover stream 0."""
    trak, (start, end) = _box(data, "moov/trak")[0], _box(data, "moov/udta")
    return data[:trak] + data[start:end] + data[trak:start] + data[end:]


def all_keyframes(data: bytes) -> bytes:
    """Hide the table of keyframes, without which every sample counts as one."""
    start = _box(data, _KEYFRAMES)[0]
    return data[: start + 4] + b"free" + data[start + 8 :]


def keyframes(*samples: int) -> Edit:
    """Flag these samples, counted from 0 in decode order, in place of the real keyframes. There must not be more."""

    def edit(data: bytes) -> bytes:
        start, end = _box(data, _KEYFRAMES)
        table = struct.pack(f">{len(samples) + 1}I", len(samples), *(sample + 1 for sample in samples))
        assert len(table) <= end - start - 12
        return data[: start + 12] + table + data[start + 12 + len(table) :]

    return edit


def index_first(data: bytes) -> bytes:
    """Move the index ahead of the samples, as a pipe needs it, and change nothing else."""
    (start, end), samples = _box(data, "moov"), _box(data, "mdat")[0]
    if start < samples:
        return data
    index = bytearray(data[start:end])
    for table in re.finditer(b"stco", data[start:end]):
        (count,) = struct.unpack_from(">I", index, table.end() + 4)
        offsets = struct.unpack_from(f">{count}I", index, table.end() + 8)
        struct.pack_into(f">{count}I", index, table.end() + 8, *(offset + len(index) for offset in offsets))
    return data[:samples] + index + data[samples:start] + data[end:]


def start_codes(*, framed: bool) -> Edit:
    """Put start codes between the units of the first sample, as some phones do. If `framed`, one length spans them."""

    def edit(data: bytes) -> bytes:
        out, start = bytearray(data), _box(data, "mdat")[0] + 8
        (size,) = struct.unpack_from(">I", data, _box(data, "moov/trak/mdia/minf/stbl/stsz")[0] + 20)
        at = start
        while at < start + size:
            out[at : at + 4] = b"\0\0\0\1"
            at += 4 + int.from_bytes(data[at : at + 4])
        if framed:
            struct.pack_into(">I", out, start, size - 4)
        return bytes(out)

    return edit
