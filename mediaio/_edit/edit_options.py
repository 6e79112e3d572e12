"""Checks the options that `transcode`, `concat` and `split` share, and makes an edit's parts from them."""

from __future__ import annotations

import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from mediaio import transforms as T
from mediaio._arguments import generator, optional_seconds, positive
from mediaio._arrays.cuda_device import get_device
from mediaio._convert import ArrayFormat, Chain, normalise
from mediaio._decode.decode_options import DecodeOptions
from mediaio._edit.edit_output import EditOutput
from mediaio._edit.pieces import Input, Piece
from mediaio._edit.progress import Progress, check_progress
from mediaio._edit.retouching import Retouching
from mediaio._edit.route_choice import Chooser
from mediaio._edit.side_tracks import SideTracks
from mediaio._edit.transcode_request import Editing, TranscodeRequest, identity
from mediaio._errors import ArgumentError, ArgumentTypeError, warn
from mediaio._filters.graph_description import describe
from mediaio._index.timeline import bounds
from mediaio._io.source import SourceOptions
from mediaio._read.picture_switches import check_picture_switches
from mediaio._types import Format, Layout
from mediaio._write.audio_encoder import AudioEncoding
from mediaio._write.audio_stream import MOST_CHANNELS, MOST_RATE, checked_count
from mediaio._write.destination_opening import DestinationLike
from mediaio._write.output_file import OutputFile, checked_mapping
from mediaio._write.video_plan import VideoEncoding
from mediaio._write.video_stream import checked_fps
from mediaio._write.writer import encoder_options


class EditOptions:
    """`arguments` are all of `transcode`'s keywords."""

    def __init__(self, **arguments: Any) -> None:
        self._given = given = SimpleNamespace(**arguments)
        check_progress(given.progress)
        check_picture_switches(given.tone_map, given.deinterlace, given.square_pixels)
        if _switch("web", given.web):
            _set_for_web(given)
        generator(given.seed)  # refuses a bad one
        low, high = bounds(optional_seconds("start", given.start), optional_seconds("stop", given.stop))
        settings = encoder_options(given.options)
        chain = normalise(given.transforms)
        filter = None if given.filter is None else describe(given.filter)
        request = TranscodeRequest(
            start=max(low, 0.0),
            stop=high,
            video=_switch("video", given.video),
            filter=filter,
            transforms=chain,
            seed=int.from_bytes(os.urandom(8)) if given.seed is None else given.seed,
            tone_map=None if given.tone_map is None else bool(given.tone_map),
            square_pixels=given.square_pixels,
            fps=None if given.fps is None else checked_fps(given.fps),
            editing=_editing(given.fn, given.format, given.dtype, given.layout, given.chunk_size, chain),
            retouching=Retouching.of(given.overlay, given.burn_subtitles, given.web, filter),
            encoding=VideoEncoding(
                codec=given.codec,
                crf=given.crf,
                bit_rate=given.bit_rate,
                pixel_format=given.pixel_format,
                options=settings,
                keyframe_interval=checked_interval("keyframe_interval", given.keyframe_interval),
                bt709=given.web,
            ),
            device=(chosen := get_device(given.device)),
            decoding=DecodeOptions(
                stream=given.stream,
                decoder=given.decoder,
                device=chosen.name,
                threads=given.threads,
                color_matrix=given.color_matrix,
                deinterlace=given.deinterlace,
                alpha=None,
            ),
            audio=given.audio is not False,
            audio_streams=_stream_numbers(given.audio_stream),
            audio_encoding=AudioEncoding(
                codec=given.audio_codec,
                bit_rate=given.audio_bit_rate,
                filter=None if given.audio_filter is None else describe(given.audio_filter),
                options=encoder_options(given.audio_options),
                sample_rate=_count("sample_rate", given.sample_rate, MOST_RATE),
                channels=_count("channels", given.channels, MOST_CHANNELS),
            ),
            subtitles=given.subtitles is not False,
            web=given.web,
        )
        self._sides = SideTracks(given.audio, given.subtitles, request, given.timeout)
        self.request, self.other_sources = self._sides.rest, self._sides.sources
        self.progress: bool | Callable[[Progress], object] = given.progress
        self._metadata = checked_mapping("metadata", given.metadata)
        if given.seed is not None and not chain:
            warn("seed has no effect, as there are no transforms")

    def output_file(self, destination: DestinationLike, sources: Iterable[object]) -> OutputFile:
        """Nothing is created yet."""
        given = self._given
        file = OutputFile(
            destination,
            container=given.container,
            overwrite=given.overwrite,
            options=given.container_options,
            timeout=given.timeout,
        )
        if identity(destination) in map(identity, (*sources, *self.other_sources)):
            raise ArgumentError(f"{file.name} is the source itself. Write to another name, and rename that afterwards")
        return file

    def open(self, source: object) -> Input:
        given = self._given
        return Input(source, SourceOptions(given.source_container, given.source_options, given.timeout))

    def piece(self, input: Input, file: OutputFile, request: TranscodeRequest) -> Piece:
        """With a route for each stream that the file can take. What has no effect is warned of."""
        if input.reader.kind == "concat":
            raise ArgumentError(f"{input.name} is an ffconcat script; join it into a file with transcode first")
        piece = Piece(input, request, dict(enumerate(Chooser(input.reader, file, request).routes())))
        video = piece.video.how if piece.video else None
        for argument in request.idle_video_arguments(video):
            warn(f"{file.name}: {argument} has no effect, as {'the video is copied' if video else 'it has no video'}")
        return piece

    def output(
        self, file: OutputFile, pieces: Sequence[Piece], narrow: Callable[[Piece], Piece] = lambda piece: piece
    ) -> EditOutput:
        """With the tracks that come from other sources. `narrow` may drop tracks of each piece."""
        by_source = len({identity(piece.input.given) for piece in pieces}) == 1
        if not by_source:  # They have no one clock but the result's.
            retouching = dataclasses.replace(pieces[0].request.retouching, by_source=False)
            requests = (dataclasses.replace(piece.request, retouching=retouching) for piece in pieces)
            pieces = [dataclasses.replace(piece, request=new) for piece, new in zip(pieces, requests, strict=True)]
        pieces, beside = self._sides.beside(file, pieces, by_source=by_source)
        beside = [piece for piece in map(narrow, beside) if piece.choices]
        return EditOutput(file, [*map(narrow, pieces)], self._metadata, beside)


def _set_for_web(given: SimpleNamespace) -> None:
    for name, needed in (("pixel_format", "yuv420p"), ("tone_map", True)):
        if getattr(given, name) not in (None, needed):
            raise ArgumentError(f"web=True writes SDR in yuv420p, so leave out {name}={getattr(given, name)!r}")
        setattr(given, name, needed)
    given.deinterlace = given.square_pixels = True
    given.color_matrix = given.color_matrix or "auto"


def checked_interval(name: str, value: object) -> float | None:
    seconds = optional_seconds(name, value)
    if seconds is not None and (isinstance(value, bool) or not 1e-3 <= seconds < math.inf):
        raise ArgumentError(f"{name} must be a number of seconds above 0, not {value!r}")
    return seconds


def _count(name: str, value: object, most: int) -> int | None:
    return None if value is None else checked_count(name, value, most)


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ArgumentTypeError(f"{name} must be True or False, not a {type(value).__name__}")
    return value


def _stream_numbers(value: Any) -> tuple[int, ...] | None:
    if value is None:
        return None
    several = isinstance(value, Iterable) and not isinstance(value, str | numbers.Number)
    return tuple(dict.fromkeys(value)) if several else (value,)


def _editing(
    fn: Any, format: Format, dtype: Any, layout: Layout, chunk_size: int | None, chain: Chain
) -> Editing | None:
    if fn is None:
        if (format, layout) != ("rgb", "NHWC") or dtype is not None or chunk_size is not None:
            raise ArgumentError(
                "format, dtype, layout and chunk_size describe the arrays that fn is given, and there is no fn. "
                "pixel_format says what the file holds, and container what kind of file it is"
            )
        if any(isinstance(step, T.Normalize) for step in chain):
            raise ArgumentError("Normalize makes values that no file can hold; it is for an fn that undoes it")
        return None
    if not callable(fn):
        raise ArgumentTypeError(f"fn must be a function from Frames to an array, not {fn!r}")
    if layout == "CNHW":
        raise ArgumentError("layout='CNHW' is for the readers; fn is given 'NHWC' or 'NCHW'")
    checked = ArrayFormat(format, "uint8" if dtype is None else dtype, layout)
    return Editing(
        fn=fn,
        format=format,
        dtype=None if dtype is None else checked.dtype,
        layout=layout,
        chunk_size=None if chunk_size is None else positive("chunk_size", chunk_size),
    )
