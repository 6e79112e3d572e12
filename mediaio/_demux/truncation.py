"""Signs that a file ends before it should, from its container's own structure."""

from __future__ import annotations

from mediaio._demux import long_wav, mp4_boxes, sound_files
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_packets import PacketMap
from mediaio._errors import NotSeekableError
from mediaio._io.forward_only import HEAD_SIZE
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader

UNREAD = "is a WAV that is longer than its header can say, and the rest was not read. Pass a source that can seek"
SIZED_PACKETS = frozenset({"mov", "wv", "tta", "ape", "mpc", "mpc8", "rm", "ast", "nut"})
"""The containers that state each packet's size, so that a last one which the demuxer calls corrupt was cut."""

_STATE_LENGTH = {"flac", "wv", "tta", "ape", "tak"}
_PACK = b"\0\0\1\xba"
_TS_PACKET, _TS_SYNC = 188, 0x47
_TAIL = 1 << 16  # holds the largest Ogg page
_END_UNMARKED = {"mpeg", "nut", "h264", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe"}
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_NUT_INDEX = bytes.fromhex("4e58dd672f23e64e")
_OGG_PAGE, _OGG_HEADER = b"OggS\0", 27


def ends_early(reader: PacketReader, packets: PacketMap | None = None) -> bool:
    """A source that can't seek shows it only once it has been read to its end."""
    source = reader.source
    if reader.was_cut or source.demuxer is not None:
        return reader.was_cut
    if source.seekable:
        return source.size is not None and _is_cut(reader, source.size, packets)
    try:
        size = reader.container.position or 0
        return _is_cut(reader, size, packets) and not source.content.read(size, 1)
    except NotSeekableError:
        return False


def _is_cut(reader: PacketReader, size: int, packets: PacketMap | None) -> bool:
    content = reader.source.content

    def read(at: int, count: int) -> bytes:  # Reading any further could wait for a live source.
        if not reader.source.seekable and HEAD_SIZE <= at < size - _TAIL:  # A server would be asked for all again.
            return b""
        return content.read(at, min(count, size - at)) if at < size else b""

    match reader.kind:
        case "mov":
            return any(end > size for kind, (_, end) in mp4_boxes.boxes(read, (0, size)) if kind in (b"mdat", b"moof"))
        case "avi":
            return size < 8 + int.from_bytes(read(4, 4), "little") < 0xFFFFFFFF
        case "matroska":
            return size < _matroska_end(read(0, 1024))
        case "flv":  # each tag is followed by its length
            length = int.from_bytes(read(max(size - 4, 0), 4), "big")
            if not reader.source.seekable and _TAIL - 4 < length < min(size, 1 << 24):
                return False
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
        case "nut":  # It ends with its index, and that with its own length and a checksum.
            start = size - int.from_bytes(read(max(size - 12, 0), 8))
            is_too_far = not reader.source.seekable and start < size - _TAIL
            return start < 0 or not (is_too_far or read(start, 8) == _NUT_INDEX)
        case "mpeg":
            return _pes_packet_is_cut(read(max(size - _TAIL, 0), _TAIL))
    return sound_files.is_cut(reader.kind, read, size)


def falls_short(reader: PacketReader, header: StreamHeader, seconds: float) -> bool:
    """Whether an audio stream that ends after so many seconds is shorter than the exact length that it states."""
    return reader.kind in _STATE_LENGTH and seconds < (header.duration or 0) * header.time_base - 1e-6


def has_flac_frames(reader: PacketReader) -> bool:
    """Whether the source is a FLAC file in which anything but a tag follows the metadata."""
    return reader.kind == "flac" and sound_files.has_flac_frames(reader.source.content.read)


def splits_frames(reader: PacketReader, header: StreamHeader) -> bool:
    """Whether the container holds the stream as plain bytes, so that a whole file may end within a frame."""
    return reader.kind in ("avi", "wav", "mpeg") and header.codec in ("mp1", "mp2", "mp3", "ac3", "dts")


def is_unmarked_stump(reader: PacketReader, batch: Packets, position: int) -> bool:
    """Whether a packet reaches the very end of a NUT file, whose demuxer hands out what there is of a cut one."""
    if reader.kind != "nut":
        return False
    row = bits.describe(batch.slice(position, position + 1), "", 0)[0]
    end = int(row["position"] + row["size"])
    return end == reader.container.position and not reader.source.content.read(end, 1)


def ends_within_block(size: int, block: int) -> bool:
    """Given the bytes of a stream's last packets. RIFF and IFF add one to an odd number."""
    return size % block > block % 2


def goes_on_unread(reader: PacketReader) -> bool:
    """Whether the demuxer has passed over the rest of a piped WAV, as its sizes had wrapped around."""
    if reader.kind != "wav" or reader.source.seekable:
        return False
    return long_wav.outgrown_length(reader.source.content.read, reader.container.position or 0, piped=True) is not None


def _pes_packet_is_cut(tail: bytes) -> bool:
    """Walks the last pack of a program stream."""
    at = tail.rfind(_PACK)
    while 0 <= at < len(tail) and tail.startswith(_PACK[:3], at):
        header = tail[at : at + 14].ljust(14, b"\0")
        if header[3] == _PACK[3]:
            at += 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12
        elif header[3] > _PACK[3]:
            at += 6 + int.from_bytes(header[4:6])
        else:
            break
    return at > len(tail)


def _asf_end(head: bytes) -> int:
    """The size that the header states; 0 for a broadcast, which does not know."""
    properties = head.partition(_ASF_PROPERTIES)[2]
    return 0 if len(properties) < 73 or properties[72] & 1 else int.from_bytes(properties[24:32], "little")


def _ogg_page_is_cut(tail: bytes) -> bool:
    page = tail[max(tail.rfind(_OGG_PAGE), 0) :]
    if not page.startswith(_OGG_PAGE):
        return False
    body = _OGG_HEADER + sum(page[_OGG_HEADER - 1 : _OGG_HEADER])
    end = body + sum(page[_OGG_HEADER:body])
    return len(page) < end or (len(page) > end and _OGG_PAGE.startswith(page[end:]))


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
    size = (reader.source.size if reader.source.seekable else reader.container.position) or 0
    tail = reader.source.content.read(max(size - _TAIL, 0), min(size, _TAIL))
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
