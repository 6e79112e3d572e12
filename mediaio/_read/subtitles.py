"""read_subtitles."""

from __future__ import annotations

import html
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS, PacketReader
from mediaio._demux.stream_choice import choose_stream, default_stream
from mediaio._errors import ArgumentError, FormatError, LimitError, warn
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import Source, SourceOptions, read_pieces
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._public import public
from mediaio_ext.core.errors import FFmpegError
from mediaio_ext.demux.packets import Packets
from mediaio_ext.demux.stream_header import StreamHeader
from mediaio_ext.encode.packet import Packet
from mediaio_ext.encode.subtitles import SubtitleDecoder, is_text

_LARGEST_RECODED = 256 << 20
# FFmpeg's demuxers for these don't end a line at a carriage return alone. See also `_only_cues`.
_MISREAD = re.compile(rb"(\xef\xbb\xbf)?(WEBVTT|\[Script Info\]\r[^\n])")
_WEBVTT_TIMES = re.compile(r"\s*(\d+:){1,2}\d+\.\d+\s*-->\s*(\d+:){1,2}\d+\.\d+")
# In a real ASS script, whatever is in braces is hidden. Other formats' own braces come through their decoders as text.
_ASS_MARKUP = re.compile(r"\\[Nnh{}]|\{[^{}]*\}")
_MARKUP = {"ass": _ASS_MARKUP, "ssa": _ASS_MARKUP, "webvtt": re.compile(r"\\\{\{\}|\\[Nh{}\u2060]|\{\\[^{}]*\}")}
_OTHER_MARKUP = re.compile(r"\\N|\\h(?![a-z])|\{\\[^{}]*\}")
_ESCAPES = {r"\N": "\n", r"\n": " ", r"\h": "\xa0", r"\{": "{", r"\{{}": "{", r"\}": "}", "\\\u2060": "\\"}
# From {\p1} to {\p0}, the text is the outline of a shape.
_DRAWING = re.compile(r"\{[^{}]*\\p[1-9][^{}]*\}.*?(?=\{[^{}]*\\p0|$)")
# FFmpeg's WebVTT decoder replaces only a few of HTML's character references.
_OTHER_REFERENCE = re.compile(r"&(?!(?:lt|gt|amp|nbsp);)#?\w+;")


@public
class Cue(NamedTuple):
    """One subtitle."""

    start: float
    """When it appears, in seconds on the clock of the file's frames and samples."""
    stop: float
    text: str
    """Without styles or tags. Lines are separated by "\\n"."""


def read_subtitles(
    source: SourceLike,
    stream: int | None = None,
    *,
    encoding: str | None = None,
    container: str | None = None,
    options: Mapping[str, Any] | None = None,
    timeout: float | None = 30.0,
) -> list[Cue]:
    """The cues of a subtitle file, or of a container's subtitle stream, in the order in which they appear.

    Args:
        source: A path, a URL, bytes or another buffer, or an object with `read`.
        stream: The container's number of the stream. By default, the main one that is text.
        encoding: Python's name for that of a subtitle file that is not in UTF-8, such as "cp1252".
        container: The name of FFmpeg's demuxer, where the bytes don't tell.
        options: Options for the demuxer and the source.
        timeout: How many seconds the source may send nothing for.
    """
    with closing(open_source(source, SourceOptions(container, options, timeout))) as opened, translated(opened.name):
        tidied = encoding is not None or (opened.demuxer is None and _MISREAD.match(opened.content.read(0, 32)))
        reader = PacketReader(_as_text(opened, "utf-8" if encoding is None else encoding) if tidied else opened)
        cues = sorted(_cues(reader, _text_stream(reader, stream)), key=lambda cue: cue.start)
    if reader.was_cut:
        warn(f"{reader.name} is truncated; the {len(cues)} cues before the cut have been read")
    return cues


def _as_text(source: Source, encoding: str) -> Source:
    """A subtitle file in UTF-8, with line feeds."""
    data = bytearray()
    for piece in read_pieces(source, BATCH_BYTES):
        data += piece
        if len(data) > _LARGEST_RECODED:
            raise LimitError(f"{source.name} is too large for a subtitle file; leave out encoding= for a video")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except (LookupError, TypeError):
        raise ArgumentError(f"encoding={encoding!r} is not the name of a text encoding, as 'cp1252' is") from None
    except UnicodeError as error:
        raise FormatError(
            f"{source.name} is not a subtitle file in {encoding}: {error}; name its own with encoding="
        ) from None
    text = _only_cues(text, source.name) if text.startswith("WEBVTT") else text
    recoded = open_source(text.encode(), SourceOptions(source.opening.container))
    recoded.name = source.name
    return recoded


def _only_cues(webvtt: str, name: str) -> str:
    """FFmpeg's demuxer silently stops at a block that it does not know, such as STYLE or REGION."""
    lines, inside = ["WEBVTT"], False
    for line in webvtt.split("\n"):
        if _WEBVTT_TIMES.match(line):
            lines += ["", line.lstrip()]
            inside = True
        elif "-->" in line and not inside and not line.startswith("NOTE"):
            raise FormatError(f"{name}: {line[:80]!r} does not have the form of a cue's times, 00:01.000 --> 00:02.000")
        elif inside := inside and bool(line):
            lines.append(line)
    return "\n".join([*lines, ""])


def _text_stream(reader: PacketReader, stream: int | None) -> StreamHeader:
    texts = [header for header in reader.headers if is_text(reader.codecs[header.index])]
    main = default_stream(texts, "subtitle") if stream is None else None
    header = main or choose_stream(reader.headers, "subtitle", stream, reader.name)
    if header not in texts or not reader.codecs[header.index].decoders():
        raise FormatError(
            f"{reader.name}: its subtitles in stream {header.index} are {header.codec}, "
            "which are pictures or which FFmpeg can't turn into text"
        )
    return header


def _cues(reader: PacketReader, header: StreamHeader) -> Iterator[Cue]:
    decoder, origin, more = SubtitleDecoder(reader.codecs[header.index], header.time_base), reader.start or 0, True
    reader.select([header.index])
    while more:
        more = reader.read_on(batch := Packets(BATCH_PACKETS), header.index, BATCH_BYTES)
        for packet in (Packet.of(batch, position) for position in range(len(batch))):
            if packet.pts is None:
                continue
            start = packet.pts * header.time_base - origin
            stop = start + max(packet.duration, 0) * header.time_base
            try:
                events = decoder.events(packet)
            except FFmpegError as error:
                problem = f"can't be decoded: {error}"
                if "UTF-8" in error.message:
                    problem = "is not in UTF-8; name a subtitle file's encoding, as with encoding='cp1252'"
                raise FormatError(f"{reader.name}: the cue at {float(start):.3f} s {problem}") from None
            for event in events if start >= 0 or stop > 0 else ():
                if text := _plain(event.decode().split(",", 8)[-1], header.codec):
                    yield Cue(max(float(start), 0.0), float(stop), text)


def _plain(text: str, codec: str) -> str:
    """From the text of an ASS event, into which FFmpeg has decoded a cue of this codec."""
    text = _MARKUP.get(codec, _OTHER_MARKUP).sub(lambda found: _ESCAPES.get(found[0], ""), _DRAWING.sub("", text))
    if codec == "webvtt":
        text = _OTHER_REFERENCE.sub(lambda found: html.unescape(found[0]), text)
    return "\n".join(filter(None, (line.strip() for line in text.splitlines())))
