"""Walks the EBML elements of a Matroska or WebM file's header, for what libavformat does not tell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mediaio._demux.mp4_boxes import Read, Span
from mediaio_ext.demux.stream_header import StreamHeader

_SEGMENT, _SEEK_HEAD, _TRACKS, _CLUSTER = 0x18538067, 0x114D9B74, 0x1654AE6B, 0x1F43B675
_SEEK, _SEEK_ID, _SEEK_POSITION = 0x4DBB, 0x53AB, 0x53AC
_TRACK_ENTRY, _TRACK_TYPE, _CODEC_ID, _VIDEO = 0xAE, 0x83, 0x86, 0xE0
_TRACK_NUMBER, _DEFAULT_DURATION, _CODEC_DELAY, _ENCODINGS = 0xD7, 0x23E383, 0x56AA, 0x6D80
_TRACK_SCALE = 0x23314F
_ONE = 0x3F800000, 0x3FF0000000000000  # as either kind of float
# A walk gives up on an element that has more children than this.
_MOST_CHILDREN = 256
_LONGEST_CODEC_ID = 64


class MatroskaEntry(NamedTuple):
    """What a track's entry says."""

    number: int
    is_video: bool  # and libavformat makes a stream of it
    is_audio: bool  # likewise
    is_plain: bool  # its blocks are neither compressed nor encrypted, and only sound's times have a delay
    frame_nanoseconds: int
    picture: Span
    codec: str


def elements(read: Read, span: Span) -> Iterator[tuple[int, Span]]:
    """The id and content of each element in a span. One of unknown or excessive size ends with the span."""
    at, end = span
    for _ in range(_MOST_CHILDREN):
        head = read(at, 12) if at < end else b""
        # Each of the two numbers starts with as many zero bits as it has further bytes.
        id_size = 9 - int.from_bytes(head[:1]).bit_length()
        length_size = 9 - int.from_bytes(head[id_size : id_size + 1]).bit_length()
        start = at + id_size + length_size
        if id_size > 4 or length_size > 8 or start > min(end, at + len(head)):
            return
        unknown = (1 << 7 * length_size) - 1
        length = int.from_bytes(head[id_size : id_size + length_size]) & unknown
        at = end if length == unknown else min(start + length, end)
        yield int.from_bytes(head[:id_size]), (start, at)


def _number(read: Read, span: Span | None) -> int:
    return 0 if span is None else int.from_bytes(read(span[0], min(span[1] - span[0], 8)))


def _tracks(read: Read, segment: Span) -> Span | None:
    """An editor that adds a crop in place may move the tracks behind the clusters, and the seek head with them."""
    places = [segment[0]]
    for place in places:
        for kind, content in elements(read, (place, segment[1])):
            if kind == _TRACKS:
                return content
            if kind == _CLUSTER:
                break
            for child, seek in elements(read, content) if kind == _SEEK_HEAD else ():
                fields = dict(elements(read, seek)) if child == _SEEK else {}
                if _number(read, fields.get(_SEEK_ID)) in (_TRACKS, _SEEK_HEAD) and len(places) < 4:
                    places.append(segment[0] + _number(read, fields.get(_SEEK_POSITION)))
    return None


def tracks(read: Read, size: int) -> Iterator[MatroskaEntry]:
    segment = next((content for kind, content in elements(read, (0, size)) if kind == _SEGMENT), None)
    entries = segment and _tracks(read, segment)
    for kind, entry in elements(read, entries) if entries else ():
        if kind == _TRACK_ENTRY:
            fields = dict(elements(read, entry))
            number, kind, delay, duration = (
                _number(read, fields.get(each))
                for each in (_TRACK_NUMBER, _TRACK_TYPE, _CODEC_DELAY, _DEFAULT_DURATION)
            )
            start, end = fields.get(_CODEC_ID, (0, 0))
            codec = read(start, min(end - start, _LONGEST_CODEC_ID)).rstrip(b"\0").decode("ascii", "replace")
            is_video, is_audio = kind == 1 and codec.startswith("V"), kind == 2 and codec.startswith("A")
            scaled = _TRACK_SCALE in fields and _number(read, fields[_TRACK_SCALE]) not in _ONE
            is_plain = not ((delay and not is_audio) or scaled or _ENCODINGS in fields)
            yield MatroskaEntry(number, is_video, is_audio, is_plain, duration, fields.get(_VIDEO, (0, 0)), codec)


def unknown_codecs(read: Read, size: int, headers: Sequence[StreamHeader]) -> Iterator[tuple[int, str]]:
    """The index and CodecID of each audio or video stream for which libavformat has neither a codec nor a tag."""
    for media_type in {each.media_type for each in headers if each.codec == "unknown"} & {"video", "audio"}:
        ids = [track.codec for track in tracks(read, size) if track.codec.startswith(media_type[0].upper())]
        streams = [each for each in headers if each.media_type == media_type and not each.attached_picture]
        for header, codec in zip(streams, ids, strict=False):
            if header.codec == "unknown" and not header.codec_tag:
                yield header.index, codec


def video_settings(read: Read, size: int) -> Iterator[dict[int, int]]:
    """For each video track that libavformat makes a stream of, the children of its Video element as numbers."""
    for track in tracks(read, size):
        if track.is_video:
            yield {child: _number(read, content) for child, content in elements(read, track.picture)}
