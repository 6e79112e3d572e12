"""Describe files and their streams."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Mapping

from mediaio._cli.arguments import SOURCE_HELP, add_opening, opening, source_of
from mediaio._cli.messages import complain, printable
from mediaio._demux.probing import AudioInfo, MediaInfo, StreamInfo, VideoInfo, codec_name, probe
from mediaio._errors import MediaError
from mediaio._io.redaction import redact
from mediaio._views.contact_sheet import clock

# Muxers write these into every file.
_DULL_TAGS = {"major_brand", "minor_version", "compatible_brands", "handler_name", "vendor_id", "language", "duration"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="source", help=SOURCE_HELP)
    parser.add_argument("--json", action="store_true", help="print an object, or for several files one on each line")
    add_opening(parser)


def run(options: argparse.Namespace) -> int:
    failed, several = False, len(options.sources) > 1
    for name in options.sources:
        try:
            info = probe(source_of(name), **opening(options))
        except MediaError as error:
            complain(error)
            failed = True
            continue
        if not options.json:
            print(*map(printable, _lines(redact(name), info)), sep="\n")
        elif several:
            print(json.dumps({"source": redact(name), **info.to_dict()}))
        else:
            print(json.dumps(info.to_dict(), indent=2))
    return failed


def _rate(bit_rate: int | None) -> str | None:
    return None if bit_rate is None else f"{bit_rate / 1000:,.0f} kb/s"


def _joined(*facts: object) -> str:
    return ", ".join(str(fact) for fact in facts if fact)


def _lines(name: str, info: MediaInfo) -> Iterator[str]:
    yield f"{name}: {_joined(info.format, info.duration is not None and clock(info.duration), _rate(info.bit_rate))}"
    yield from _tags(info.metadata, "  ")
    for stream in info.streams:
        cover = isinstance(stream, VideoInfo) and stream.attached_picture
        language = stream.metadata.get("language", "und")
        codec, encrypted = codec_name(stream), stream.encrypted and "encrypted"
        facts = _joined(codec, encrypted, *_details(stream), _rate(stream.bit_rate), language != "und" and language)
        yield f"  stream {stream.index}: {'cover art' if cover else stream.media_type}, {facts}"
        yield from _tags(stream.metadata, "    ")


def _tags(tags: Mapping[str, str], indent: str) -> Iterator[str]:
    return (f"{indent}{key}: {value}" for key, value in tags.items() if key.lower() not in _DULL_TAGS)


def _details(stream: StreamInfo) -> list[object]:
    if isinstance(stream, AudioInfo):
        return [
            f"{stream.sample_rate} Hz",
            stream.channel_layout or {1: "mono", 2: "stereo"}.get(stream.channels, f"{stream.channels} channels"),
        ]
    if not isinstance(stream, VideoInfo):
        return []
    tags = stream.color_space, stream.color_primaries, stream.color_transfer, stream.color_range
    display, light, dolby = stream.mastering_display, stream.content_light_level, stream.dolby_vision
    return [
        f"{stream.width}x{stream.height}",
        stream.fps and not stream.attached_picture and f"{stream.fps:.5g} fps",
        stream.frame_count and f"{stream.frame_count:,} frames",
        stream.pixel_format and f"{stream.pixel_format} ({stream.bit_depth}-bit)",
        "/".join(dict.fromkeys(filter(None, tags))),
        stream.field_order not in (None, "progressive") and f"interlaced ({stream.field_order})",
        display and f"mastered at {display.min_luminance:g} to {display.max_luminance:g} nits",
        light and light.max_content and f"MaxCLL {light.max_content}",
        light and light.max_average and f"MaxFALL {light.max_average}",
        dolby and f"Dolby Vision profile {dolby.profile}.{dolby.bl_signal_compatibility_id}",
        stream.rotation and f"rotated by {stream.rotation} degrees",
        stream.mirrored and "mirrored",
        stream.pixel_aspect_ratio != 1 and f"pixel aspect {stream.pixel_aspect_ratio:.4g}",
    ]
