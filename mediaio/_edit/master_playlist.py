"""An HLS master playlist, from what its media playlists and their segments hold."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Sequence

from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import DecodeError
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import open_source
from mediaio_ext.demux.stream_header import StreamHeader

VIDEO_CODECS = ("h264", "hevc", "av1")
AUDIO_CODECS = {
    "aac": "mp4a.40.2", "mp3": "mp4a.40.34", "ac3": "ac-3", "eac3": "ec-3", "opus": "Opus", "flac": "fLaC",
    "alac": "alac",
}  # fmt: skip
_SHORTEST_RECORDS = {"h264": 4, "hevc": 13, "av1": 3}
_RANGES = {"smpte2084": "PQ", "arib-std-b67": "HLG"}
_SEGMENT = re.compile(r"#EXTINF:([\d.]+),\n(.+)")
_SPS = re.compile(rb"\x00\x00\x01[\x07\x27\x47\x67](...)", re.DOTALL)


def master_playlist(name: str, playlists: Sequence[str], subtitles: str | None, language: str | None) -> str:
    """`name` is for messages. `playlists` are the variants' paths, and `subtitles` that of a WebVTT rendition."""
    lines, group = ["#EXTM3U", "#EXT-X-VERSION:3"], ""
    if subtitles is not None:
        known = language is not None and re.fullmatch(r"[A-Za-z0-9-]+", language) and language != "und"
        named = f'NAME="{language}",LANGUAGE="{language}"' if known else 'NAME="Subtitles"'
        group = ',SUBTITLES="text"'
        lines.append(
            f'#EXT-X-MEDIA:TYPE=SUBTITLES,GROUP-ID="text",{named},AUTOSELECT=YES,URI="{os.path.basename(subtitles)}"'
        )
    for path in playlists:
        lines += [f"#EXT-X-STREAM-INF:{_bandwidths(path)},{_formats(path, name)}{group}", os.path.basename(path)]
    return "\n".join(lines) + "\n"


def _bandwidths(path: str) -> str:
    """The peak is that of RFC 8216, 4.1: a segment under half the target duration counts with its neighbours."""
    with open(path, encoding="utf-8") as file:
        found = _SEGMENT.findall(file.read())
    lengths = [float(seconds) for seconds, _ in found]
    bits = [8 * os.path.getsize(os.path.join(os.path.dirname(path), name)) for _, name in found]
    average = sum(bits) / max(sum(lengths), 1e-3)
    rates, least = [average], max(lengths) / 2
    for last in range(len(found)):
        first = next((first for first in range(last, 0, -1) if sum(lengths[first : last + 1]) >= least), 0)
        if (seconds := sum(lengths[first : last + 1])) >= least > 0:
            rates.append(sum(bits[first : last + 1]) / seconds)
    return f"BANDWIDTH={math.ceil(max(rates))},AVERAGE-BANDWIDTH={math.ceil(average)}"


def _formats(path: str, name: str) -> str:
    with contextlib.closing(open_source(path, SourceOptions())) as source, translated(path):
        headers = [header for header in PacketReader(source).headers if header.media_type in ("video", "audio")]
    if any(len(header.extradata) < _SHORTEST_RECORDS.get(header.codec, 0) for header in headers):
        raise DecodeError(f"{name} was not written, because the headers of its source's video are missing or damaged")
    attributes = [f'CODECS="{",".join(map(_codec, headers))}"']
    for video in (header for header in headers if header.media_type == "video"):
        attributes.append(f"RESOLUTION={round(video.width * (video.sample_aspect_ratio or 1))}x{video.height}")
        attributes += [f"FRAME-RATE={float(video.frame_rate):.3f}"] if video.frame_rate else []
        attributes += [f"VIDEO-RANGE={name}" for key, name in _RANGES.items() if key == video.color_transfer]
    return ",".join(attributes)


def _codec(header: StreamHeader) -> str:
    """As RFC 6381, ISO/IEC 14496-15 annex E and AV1's binding to MP4 spell it."""
    record = header.extradata
    if header.codec == "h264":
        return "avc1." + (found[1] if record[0] != 1 and (found := _SPS.search(record)) else record[1:4]).hex()
    if header.codec == "hevc":
        compatible = int(f"{int.from_bytes(record[2:6]):032b}"[::-1], 2)
        constraints = "".join(f".{byte:02X}" for byte in record[6:12].rstrip(b"\0"))
        return f"{header.codec_tag}.{record[1] & 31}.{compatible:X}.{'LH'[record[1] >> 5 & 1]}{record[12]}{constraints}"
    if header.codec == "av1":
        depth = 12 if record[2] & 0x20 else 10 if record[2] & 0x40 else 8
        return f"av01.{record[1] >> 5}.{record[1] & 31:02}{'MH'[record[2] >> 7]}.{depth:02}"
    return AUDIO_CODECS[header.codec]
