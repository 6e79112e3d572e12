"""Signs that a file ends before it should, from its container's own structure."""

from __future__ import annotations

from typing import Protocol

from mediaio._demux import mp4
from mediaio._demux.demuxer import Demuxer
from mediaio._demux.sources import Source
from mediaio_ext.container import Container

_TS_PACKET, _TS_SYNC = 188, 0x47
_TS_TAIL = 1 << 16
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


class Opened(Protocol):
    source: Source

    @property
    def container(self) -> Container: ...


def ends_early(demuxer: Opened) -> bool:
    size, read = demuxer.source.size, demuxer.container.read_bytes
    if size is None:
        return False
    match demuxer.container.format_name.split(",")[0]:
        case "mov":
            return any(end > size for kind, (_, end) in mp4.boxes(read, (0, size)) if kind in (b"mdat", b"moof"))
        case "avi" | "wav":
            return size < 8 + int.from_bytes(read(4, 4), "little") < 0xFFFFFFFF
        case "matroska":
            return size < _matroska_end(read(0, 1024))
        case "flv":  # each tag is followed by its length
            length = int.from_bytes(read(max(size - 4, 0), 4), "big")
            return not 11 <= length < size - 4 or int.from_bytes(read(size - 3 - length, 3), "big") != length - 11
        case "mpegts":
            packets = _last_ts_packets(demuxer)
            return bool(packets) and len(packets[-1]) < _TS_PACKET
    return False


def _matroska_end(head: bytes) -> int:
    """Where the segment says that it ends; 0 for a live recording, which does not say."""
    at = head.find(_MATROSKA_SEGMENT) + 4
    if not 4 <= at < len(head) or not head[at]:
        return 0
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[at : at + width], "big") & unknown
    return 0 if length == unknown else at + width + length


def _last_ts_packets(demuxer: Opened) -> list[bytes]:
    size = demuxer.source.size or 0
    tail = demuxer.container.read_bytes(max(size - _TS_TAIL, 0), _TS_TAIL)
    for spacing in (_TS_PACKET, 192, 204):
        for start in range(spacing):
            if set(tail[start::spacing]) == {_TS_SYNC}:
                return [tail[at : at + _TS_PACKET] for at in range(start, len(tail), spacing)]
    return []


def last_packet_may_be_partial(demuxer: Demuxer) -> bool:
    """In MPEG-TS a frame has no stated length, but its last piece is nearly always stuffed to fill the packet."""
    if demuxer.container.format_name != "mpegts":
        return False
    for packet in reversed(_last_ts_packets(demuxer)):
        if len(packet) < 3 or (packet[1] & 31) << 8 | packet[2] != demuxer.header.id:
            continue
        if len(packet) < _TS_PACKET:
            return not packet[1] & 0x40  # the piece that was cut off began another frame, or it didn't
        if packet[3] & 0x10:
            return not (packet[3] & 0x20 and (packet[4] == 0 or packet[5] == 0 or packet[4 + packet[4]] == 0xFF))
    return False
