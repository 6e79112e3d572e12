"""Makes pieces fit end to end: on the same tracks, cut at their frames' edges, and at one rate."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from mediaio._demux.picture_format import HDR_TRANSFERS
from mediaio._edit.pieces import Piece
from mediaio._edit.route_choice import LOSSLESS_AUDIO, TEXT_SUBTITLES, Chooser, RouteChoice
from mediaio._edit.splice_plan import has_same_rate
from mediaio._edit.transcode_request import COPY
from mediaio._edit.video_stretches import checked_entries
from mediaio._errors import ArgumentError, NoSuchStreamError, OutOfRangeError, warn
from mediaio._index.frame_clock import USUAL_RATE
from mediaio._index.timeline import LONG_WAIT, TOLERANCE
from mediaio._write.encoders import all_encoders, software_encoders
from mediaio._write.output_file import OutputFile
from mediaio._write.video_stream import checked_fps

_KINDS = ("video", "audio", "subtitle", "extra")


def _with(piece: Piece, **changes: Any) -> Piece:
    return dataclasses.replace(piece, request=dataclasses.replace(piece.request, **changes))


def joinable(piece: Piece, file: OutputFile) -> Piece:
    """Sound is joined sample by sample, since packets of a lossy codec overlap, and begin and end with padding."""
    choices, settings = dict(piece.choices), piece.request.audio_encoding
    piece = _with(piece, audio_encoding=dataclasses.replace(settings, codec=None)) if settings.codec == COPY else piece
    chooser = Chooser(piece.input.reader, file, piece.request, cuts_audio=True)
    for number, choice in choices.items():
        if _kind(choice) == "audio" and choice.how == "copy":
            if settings.codec == COPY and not choice.header.codec.startswith(LOSSLESS_AUDIO):
                raise ArgumentError(
                    f"The {choice.header.codec} of {piece.input.name} can't be joined by copying without drifting from "
                    "the picture; leave out audio_codec='copy'"
                )
            choices[number] = chooser.audio_route(choice.header)
    return _snapped(dataclasses.replace(piece, choices=choices))


def _snapped(piece: Piece) -> Piece:
    """It begins with its first frame and ends with its last, so that frames stay evenly spaced across a join."""
    input, start, stop = piece.input, piece.request.start, piece.request.stop
    if piece.video is None or not input.can_index:
        return piece
    track = input.track(piece.video.header.index)
    checked_entries(track, start, stop)
    line = track.timeline
    if not (span := line.trim(start, stop)):
        raise OutOfRangeError(f"{input.name} has no frames from {start:g} s to {stop:g} s; it ends at {line.end:g} s")
    first, end = float(line.timestamps[span.start]), float(line.window(span).end)
    is_long = (float(line.timestamps[span.start + 1]) if len(span) > 1 else end) - first > LONG_WAIT
    start = first if abs(first - start) <= LONG_WAIT and not (is_long and first < start) else start
    # Sound that goes on well after the last picture is kept, and a still picture is cut.
    stop = end if abs(min(stop, input.duration) - end) <= LONG_WAIT and end > start else stop
    return _with(piece, start=max(start, 0.0), stop=stop)


def within(pieces: Sequence[Piece], start: float, stop: float, name: str) -> list[Piece]:
    """What is left of them in a span of their join."""
    if pieces and not start and stop == math.inf:
        return list(pieces)
    kept, offset = [], 0.0
    for piece in pieces:
        length = piece.lasts or piece.length
        if length == math.inf:
            raise ArgumentError(f"{piece.input.name} does not say how long it is; give each piece a span of its own")
        low, high, own = max(start - offset, 0.0), min(stop - offset, length), piece.request.start
        if high - low > TOLERANCE + 1e-3 * (low > 0 or high < length):
            skipped = low if low < piece.length else 0.0  # or its last picture is only being held
            part = _with(piece, start=own + skipped, stop=min(own + skipped + high - low, piece.request.stop))
            part = _snapped(part) if low or high < length else part
            kept.append(dataclasses.replace(part, lasts=piece.lasts and high - low))
        offset += length
    if not kept:
        raise OutOfRangeError(f"{name} has nothing from {start:g} s to {stop:g} s; it is {offset:g} s long")
    return kept


def _kind(choice: RouteChoice) -> str:
    return choice.header.media_type if choice.plays or choice.header.media_type == "subtitle" else "extra"


def aligned(pieces: Sequence[Piece], file: OutputFile) -> list[Piece]:
    """The first audio stream of each goes to one track, the second to another, and so on for each kind of stream."""
    if lacking := [piece for piece in pieces if piece.video is None] if any(piece.video for piece in pieces) else []:
        has_sound = any(_kind(choice) == "audio" for choice in lacking[0].choices.values())
        cure = "pass video=False to join the sound alone" if has_sound else "leave it out"
        raise NoSuchStreamError(f"{lacking[0].input.name} has no video to join; {cure}")
    places: list[dict[tuple[int, int], RouteChoice]] = []
    models: dict[tuple[int, int], RouteChoice] = {}
    for piece in pieces:
        places.append(own := {})
        for rank, kind in enumerate(_KINDS if piece is pieces[0] else _KINDS[:-1]):
            for count, choice in enumerate(choice for choice in piece.choices.values() if _kind(choice) == kind):
                model = models.setdefault((rank, count), choice)
                if like := _subtitles_like(model, choice, piece, file) if kind == "subtitle" else choice:
                    own[rank, count] = like
    numbers = {place: number for number, place in enumerate(sorted(models))}
    return [
        dataclasses.replace(piece, choices={numbers[place]: one for place, one in own.items()})
        for piece, own in zip(pieces, places, strict=True)
    ]


def _subtitles_like(model: RouteChoice, choice: RouteChoice, piece: Piece, file: OutputFile) -> RouteChoice | None:
    wanted, own = (all_encoders()[one.codec].codec if one.codec else one.header.codec for one in (model, choice))
    if own == wanted:
        return choice
    if {choice.header.codec, wanted} <= TEXT_SUBTITLES and (encoders := software_encoders(wanted)):
        return RouteChoice(choice.header, "convert", encoders[0].name)
    warn(f"{file.name} lacks the {own} subtitles of {piece.input.name}, which can't follow those in {wanted}")
    return None


def fitted(pieces: Sequence[Piece]) -> list[Piece]:
    """For pieces that are encoded. Their sizes and colours are fitted frame by frame."""
    headers = [piece.video.header for piece in pieces if piece.video is not None]
    request, changes = pieces[0].request, dict[str, Any]()
    indexes = [piece.input.index(header.index) for piece, header in zip(pieces, headers, strict=True)]
    moving = [header for header, index in zip(headers, indexes, strict=True) if index is None or len(index) > 1]
    if request.fps is None and request.filter is None and not all(has_same_rate(moving[0], one) for one in moving):
        changes["fps"] = checked_fps(moving[0].frame_rate or USUAL_RATE)
    shapes = {(one.height, one.width, one.sample_aspect_ratio or 1, one.display_matrix, one.crop) for one in headers}
    if len(shapes) > 1 and any(one.sample_aspect_ratio not in (None, 1) for one in headers):
        changes["square_pixels"] = True
    transfers = {
        (index.sections[0].format if index else header).color_transfer
        for header, index in zip(headers, indexes, strict=True)
    }
    if len(transfers) > 1 and transfers & HDR_TRANSFERS.keys() and request.tone_map is None:
        changes["tone_map"] = True
    if len({header.field_order or "progressive" for header in headers}) > 1:
        changes["decoding"] = dataclasses.replace(request.decoding, deinterlace=True)
    return [_with(piece, **changes) for piece in pieces]
