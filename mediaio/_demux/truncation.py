"""Signs that a file ends before it should, from its container's own structure."""

from __future__ import annotations

from mediaio._demux import mp4_boxes
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_packets import PacketMap
from mediaio_ext.demux.stream_header import StreamHeader

_TS_PACKET, _TS_SYNC = 188, 0x47
_TAIL = 1 << 16  # holds the largest Ogg page
_END_UNMARKED = {"mpeg", "nut", "h264", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe"}
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_OGG_PAGE, _OGG_HEADER = b"OggS\0", 27


def ends_early(reader: PacketReader, packets: PacketMap | None = None) -> bool:
    size, read = reader.source.size, reader.container.read_bytes
    if reader.was_cut or size is None or not reader.source.seekable:
        return reader.was_cut
    match reader.kind:
        case "mov":
            return any(end > size for kind, (_, end) in mp4_boxes.boxes(read, (0, size)) if kind in (b"mdat", b"moof"))
        case "avi" | "wav":
            return size < 8 + int.from_bytes(read(4, 4), "little") < 0xFFFFFFFF
        case "matroska":
            return size < _matroska_end(read(0, 1024))
        case "flv":  # each tag is followed by its length
            length = int.from_bytes(read(max(size - 4, 0), 4), "big")
            return not 11 <= length < size - 4 or int.from_bytes(read(size - 3 - length, 3), "big") != length - 11
        case "mpegts":
            pieces = _last_ts_packets(reader)
            return bool(pieces) and len(pieces[-1]) < _TS_PACKET
        case "asf":
            return size < _asf_end(read(0, 4096))
        case "ogg":
            return _ogg_page_is_cut(read(max(size - _TAIL, 0), _TAIL))
        case "gif":  # its last byte is a trailer, which some writers leave out after a block's closing zero
            return read(size - 1, 1) not in (b";", b"\0")
        case "yuv4mpegpipe" if packets is not None and len(packets.sizes):
            return bool(packets.positions[-1] + packets.sizes[-1] < size)
    return False


def _asf_end(head: bytes) -> int:
    """The size that the header states; 0 for a broadcast, which does not know."""
    properties = head.partition(_ASF_PROPERTIES)[2]
    return 0 if len(properties) < 73 or properties[72] & 1 else int.from_bytes(properties[24:32], "little")


def _ogg_page_is_cut(tail: bytes) -> bool:
    page = tail[max(tail.rfind(_OGG_PAGE), 0) :]
    if not page.startswith(_OGG_PAGE):
        return False
    body = _OGG_HEADER + sum(page[_OGG_HEADER - 1 : _OGG_HEADER])
    return len(page) < body + sum(page[_OGG_HEADER:body])


def _matroska_end(head: bytes) -> int:
    """Where the segment says that it ends; 0 for a live recording, which does not say."""
    at = head.find(_MATROSKA_SEGMENT) + 4
    if not 4 <= at < len(head) or not head[at]:
        return 0
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[at : at + width], "big") & unknown
    return 0 if length == unknown else at + width + length


def _last_ts_packets(reader: PacketReader) -> list[bytes]:
    size = reader.source.size or 0
    tail = reader.container.read_bytes(max(size - _TAIL, 0), _TAIL)
    for spacing in (_TS_PACKET, 192, 204):
        for start in range(spacing):
            if set(tail[start::spacing]) == {_TS_SYNC}:
                return [tail[at : at + _TS_PACKET] for at in range(start, len(tail), spacing)]
    return []


def last_packet_may_be_partial(reader: PacketReader, header: StreamHeader, ends_early: bool) -> bool:
    """Whether the demuxer could have handed out the start of a frame without flagging it."""
    kind = reader.kind
    if kind != "mpegts":
        return kind in _END_UNMARKED or (ends_early and kind == "asf")
    # In MPEG-TS a frame has no stated length, but its last piece is nearly always stuffed to fill the packet.
    for packet in reversed(_last_ts_packets(reader)):
        if len(packet) < 3 or (packet[1] & 31) << 8 | packet[2] != header.id:
            continue
        if len(packet) < _TS_PACKET:
            return not packet[1] & 0x40  # the piece that was cut off began another frame, or it didn't
        if packet[3] & 0x10:
            return not (packet[3] & 0x20 and (packet[4] == 0 or packet[5] == 0 or packet[4 + packet[4]] == 0xFF))
    return False
