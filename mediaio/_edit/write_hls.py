"""write_hls."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias, Unpack

from mediaio import transforms as T
from mediaio._arrays.cuda_device import device_of
from mediaio._arrays.foreign_arrays import as_array
from mediaio._demux.stream_choice import choose_stream, default_stream
from mediaio._edit.edit_job import run_edit
from mediaio._edit.edit_keywords import TranscodeOptions
from mediaio._edit.edit_options import EditOptions, checked_interval
from mediaio._edit.edit_output import EditOutput, Transcoded
from mediaio._edit.master_playlist import AUDIO_CODECS, VIDEO_CODECS, master_playlist
from mediaio._edit.pieces import Input, Piece
from mediaio._edit.planning import for_segment
from mediaio._edit.route_choice import RouteChoice
from mediaio._edit.transcode import edit_options
from mediaio._edit.transcode_request import COPY, TranscodeRequest, identity
from mediaio._errors import ArgumentError, ArgumentTypeError, warn
from mediaio._io.file_destinations import system_errors
from mediaio._io.playlist_files import PlaylistFiles
from mediaio._io.source_opening import SourceLike, scheme_of
from mediaio._read.frames import Frames
from mediaio._read.segments import Segment, as_segment
from mediaio._write.encoders import find_encoders
from mediaio._write.output_file import OutputFile, OutputTrack, checked_mapping
from mediaio._write.video_encoder import interval_at
from mediaio._write.video_plan import check_video
from mediaio_ext.encode.packet import Packet

Size: TypeAlias = int | tuple[int, int]
# At one quality, the bit rate grows about as this power of the number of pixels.
_RATE_POWER = 0.75


def write_hls(
    source: SourceLike | Segment,
    destination: str | os.PathLike[str],
    sizes: Iterable[Size] | None = (360, 720),
    segment_seconds: float = 4,
    **options: Unpack[TranscodeOptions],
) -> list[Transcoded]:
    """Write a source for HTTP Live Streaming in several sizes, decoding it once. Returns a result for each size.

    Segments start at the same frames in every size. A ladder that was there is replaced only by a complete one.

    Args:
        source: As in `transcode`.
        destination: The master playlist's path. The other files go beside it, and its directory is created.
        sizes: Short sides, or pairs of (height, width). None keeps the one size, and allows `codec="copy"`.
        segment_seconds: How long each segment is.
        options: Those of `transcode`. `web` is True unless a codec or a pixel format is named, `bit_rate` is the
            largest size's, and `keyframe_interval` must divide `segment_seconds`.
    """
    path, rungs = _checked_path(destination), _checked_sizes(sizes)
    seconds = checked_interval("segment_seconds", segment_seconds or 0) or 0
    files = PlaylistFiles(path, options.get("overwrite", True))
    muxing = _checked_muxing(options)
    if callable(fn := options.get("fn")):
        options["fn"] = _OnceForAll(fn, len(rungs))
    edit = _checked_options(dict(options), seconds, scaled=sizes is not None)
    edit.request = for_segment(edit.request, segment := as_segment(source))
    if {identity(one) for one in (segment.source, *edit.other_sources)} & set(map(identity, files.listed())):
        raise ArgumentError(f"{path} is the source itself, or lists it. Write to another directory")
    stem = os.path.splitext(files.master)[0]
    # A playlist's lines are URLs, which only these characters may stand in as they are.
    prefix = re.sub(r"[^\w-]", "_", stem[:100], flags=re.ASCII)
    prefix += "_" if prefix == stem else f"_{zlib.crc32(os.fsencode(stem)):08x}_"
    with contextlib.closing(edit.open(segment.source)) as input, contextlib.closing(files):
        has_video = edit.request.video and default_stream(input.reader.headers, "video") is not None
        base, outputs = os.path.join(files.open(), prefix), list[EditOutput]()
        for size in rungs if has_video else [None]:
            label = "main" if size is None else f"{size}p" if isinstance(size, int) else f"{size[1]}x{size[0]}"
            file = _Variant(base + label, path, muxing)
            piece = edit.piece(input, file, _request_for(size, rungs, edit.request, input, file))
            outputs.append(edit.output(file, [piece], partial(_one_of_each, name=path, is_first=not outputs)))
            file.lay_out(outputs[-1], seconds)
        results = run_edit(outputs, edit.progress)
        with system_errors(path):
            variants = [output.file for output in outputs if isinstance(output.file, _Variant)]
            text = master_playlist(path, [variant.playlist for variant in variants], *variants[0].subtitles)
            with open(os.path.join(files.staging, files.master), "w", encoding="utf-8") as master:
                master.write(text)
        files.commit(prefix)
    return results


class _Variant(OutputFile):
    """One size's playlist and segments, whose paths start with `base`. Messages call it by the ladder's `name`."""

    def __init__(self, base: str, name: str, options: Mapping[str, Any]) -> None:
        self._base, self.playlist = base, f"{base}.m3u8"
        super().__init__(self.playlist, options=options)
        self.name, self._seconds, self._segment = name, math.inf, -1
        self.subtitles: tuple[str | None, str | None] = None, None
        """Their playlist and their language."""

    def lay_out(self, output: EditOutput, seconds: float) -> None:
        codecs, layout = {}, {"hls_time": f"{seconds:f}", "hls_playlist_type": "vod"}
        for piece in (*output.pieces, *output.beside):
            for choice in piece.choices.values():
                kind, codec = choice.header.media_type, choice.header.codec
                if kind == "subtitle":
                    self.subtitles = f"{self._base}_vtt.m3u8", choice.header.metadata.get("language")
                    continue
                if choice.how == "encode" and kind == "video":
                    codec = check_video(piece.request.encoding, self)[0].codec
                    # The muxer is to cut at every keyframe that `write` leaves marked.
                    self._seconds, layout["hls_time"], layout["hls_flags"] = seconds, "0.0001", "independent_segments"
                elif choice.how == "encode":
                    named = piece.request.audio_encoding.codec or choice.codec
                    codec = find_encoders(named, kind, self.container, self.name)[0].codec
                if codec not in (known := VIDEO_CODECS if kind == "video" else AUDIO_CODECS):
                    argument = "codec" if kind == "video" else "audio_codec"
                    raise ArgumentError(f"{self.name}: HLS holds {', '.join(known)}, not {codec}; leave {argument} out")
                codecs[kind] = codec
        fits_ts = set(codecs.values()) <= {"h264", "aac", "mp3", "ac3", "eac3"}
        kind = self.options.setdefault("hls_segment_type", "mpegts" if fits_ts else "fmp4")
        self.options = layout | self.options
        self.options["hls_segment_filename"] = f"{self._base}_%05d.{'m4s' if kind == 'fmp4' else 'ts'}"
        self.options["hls_fmp4_init_filename"] = f"{os.path.basename(self._base)}_init.mp4"

    def write(self, track: OutputTrack, packets: list[Packet]) -> None:
        """The muxer counts from its first packet, and so might put a cut at another keyframe in each size."""
        if self._has_header and track.media_type == "video" and self._seconds < math.inf:
            for packet in (packet for packet in packets if packet.key):
                segment = interval_at(float((packet.pts or 0) * track.stream.time_base), self._seconds)
                packet.key, self._segment = segment > self._segment, segment
        super().write(track, packets)


class _OnceForAll:
    """Calls `fn` once for each chunk, though each size asks for it."""

    def __init__(self, fn: Callable[[Frames], Any], sizes: int) -> None:
        self._fn, self._others = fn, sizes - 1
        self._results: dict[int, list[Any]] = {}

    def __call__(self, frames: Frames) -> Any:
        if (waiting := self._results.get(first := int(frames.indices[0]))) is not None:
            return waiting.pop() if waiting[1:] else self._results.pop(first)[0]
        if (result := self._fn(frames)) is not None and self._others:
            # `fn` may use its array again, before the last size has taken it.
            array, gpu = as_array(result, "what fn returns")
            with device_of(gpu):
                self._results[first] = [array.copy()] * self._others
        return result


def _checked_path(destination: object) -> str:
    if not isinstance(destination, str | os.PathLike) or scheme_of(path := os.fsdecode(destination)) is not None:
        raise ArgumentTypeError("HLS is many files, so its destination is a local path such as 'out/master.m3u8'")
    if not path.lower().endswith(".m3u8") or "\0" in path:
        raise ArgumentError(f"{path!r} is not the name of a playlist, such as 'out/master.m3u8'")
    return path


def _checked_sizes(sizes: Any) -> list[Size | None]:
    if sizes is None:
        return [None]
    if not isinstance(sizes, Iterable) or isinstance(sizes, str):
        raise ArgumentTypeError(f"sizes must be a list such as [360, 720], not {sizes!r}")
    checked: list[Any] = [T.Resize(size).size for size in sizes]
    if not checked or any(side % 2 for size in checked for side in (size if isinstance(size, tuple) else [size])):
        raise ArgumentError("sizes must be one or more, and all even, such as 360 and 720")
    return list(dict.fromkeys(checked))


def _checked_muxing(options: Mapping[str, Any]) -> dict[str, Any]:
    muxing = checked_mapping("container_options", options.get("container_options"))
    if options.get("container") not in (None, "hls"):
        raise ArgumentError(f"the container is HLS, so leave out container={options['container']!r}")
    if laid_out := [key for key in muxing if key not in ("hls_segment_type", "hls_segment_options")]:
        raise ArgumentError(
            f"a ladder's playlists are laid out for it, so {laid_out[0]!r} can't be set, but only hls_segment_type and "
            "hls_segment_options. A transcode to one .m3u8 file takes all of the muxer's options"
        )
    return muxing


def _checked_options(options: dict[str, Any], seconds: float, *, scaled: bool) -> EditOptions:
    if options.get("codec") == "smart":
        raise ArgumentError("HLS is either encoded or copied whole, so leave out codec='smart'")
    if scaled and options.get("codec") == COPY:
        raise ArgumentError("sizes would change the video, so leave out codec='copy', or pass sizes=None")
    if options.get("web") is None:
        plain = all(options.get(name) is None for name in ("codec", "pixel_format")) and options.get("tone_map") is None
        options = options | {"web": plain and options.get("video") is not False}
    interval = checked_interval("keyframe_interval", options.get("keyframe_interval"))
    if interval is not None and abs(math.remainder(seconds, interval)) > 1e-9:
        raise ArgumentError(f"keyframe_interval={interval:g} does not divide segment_seconds={seconds:g}")
    if options.get("codec") != COPY and options.get("video") is not False:
        options = options | {"keyframe_interval": interval or seconds}
    return edit_options("write_hls", options)


def _request_for(
    size: Size | None, sizes: list[Size | None], request: TranscodeRequest, input: Input, file: OutputFile
) -> TranscodeRequest:
    if default_stream(input.reader.headers, "video") is None:
        return request.without_video()
    if size is None:
        return request
    encoding = request.encoding
    if encoding.bit_rate is not None:
        header = choose_stream(input.reader.headers, "video", request.decoding.stream, input.name)
        shape = max(header.width, header.height, 1) / max(min(header.width, header.height), 1)
        pixels = {one: one * one * shape if isinstance(one, int) else math.prod(one) for one in sizes if one}
        check_video(encoding, file)
        share = (pixels[size] / max(pixels.values())) ** _RATE_POWER
        encoding = dataclasses.replace(encoding, bit_rate=round(_bits_per_second(encoding.bit_rate) * share))
    return dataclasses.replace(
        request, encoding=encoding, retouching=dataclasses.replace(request.retouching, size=size)
    )


def _bits_per_second(rate: int | str) -> float:
    if not isinstance(rate, str):
        return rate
    if (found := re.fullmatch(r"(\d*\.?\d+(?:e\d+)?)([kKMG]?)", rate)) is None:
        raise ArgumentError(f"bit_rate must be a number of bits per second, such as '2M', not {rate!r}")
    return float(found[1]) * 10.0 ** {"": 0, "K": 3, "M": 6, "G": 9}[found[2].upper()]


def _one_of_each(piece: Piece, name: str, *, is_first: bool) -> Piece:
    """Players take one track of each kind from a variant. Subtitles get a playlist of their own, from the first."""
    headers, kept = [choice.header for choice in piece.choices.values()], dict[int, RouteChoice]()
    for number, choice in piece.choices.items():
        kind = choice.header.media_type
        if choice.header is default_stream(headers, kind):
            kept |= {number: choice} if is_first or kind != "subtitle" else {}
        elif is_first:
            cure = "; audio_stream= chooses it" * (kind == "audio")
            warn(f"{name} lacks stream {choice.header.index} of {piece.input.name}: one {kind} track is taken{cure}")
    return dataclasses.replace(piece, choices=kept)
