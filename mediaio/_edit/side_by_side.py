"""Where one encoder can't keep the cores busy, divides a piece into stretches for several."""

from __future__ import annotations

import dataclasses
import re
from itertools import pairwise

import numpy as np

from mediaio._edit.frame_editor import size_after
from mediaio._edit.frame_writer import subdivided
from mediaio._edit.pieces import Piece
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._edit.video_stretches import Splicing, VideoStretch, checked_entries
from mediaio._errors import MediaError
from mediaio._filters.filter_dependence import is_stateless, objection
from mediaio._filters.graph_pictures import PictureGraph, stored_format
from mediaio._index.frame_index import Index
from mediaio._runtime import scheduler
from mediaio._types import Ints
from mediaio._write import nvenc
from mediaio._write.containers import has_even_rate
from mediaio._write.output_file import OutputFile
from mediaio._write.video_encoder import interval_at
from mediaio._write.video_plan import FINEST_CLOCK, check_video

# For each encoder: its longest GOP by default, and the rows of a picture that keep one more of its threads busy.
_ENCODERS = {"libx264": (250, 72), "libx265": (250, 96), "libvpx-vp9": (128, 180)}
# With any other option, a stretch might depend on those before it, as under rate control or in a second pass.
_LOCAL_OPTIONS = {
    "preset",
    "tune",
    "profile",
    "level",
    "crf",
    "qp",
    "g",
    "bf",
    "refs",
    "deadline",
    "cpu-used",
    "row-mt",
}
# A join may cost a keyframe, and rate control starts afresh there. Among so many, that is lost in the size.
_GOPS_IN_A_STRETCH = 5
_FEWEST_FRAMES = 1000
# Longer stretches gain nothing, and all their packets wait in memory.
_LONGEST_SHARE = 4
# The depth of x264's and x265's pyramids of B-frames.
_REORDER = 2
_FEWEST_THREADS = 2
_LONG_GOP = 48


def side_by_side(piece: Piece, file: OutputFile) -> Piece:
    """The same piece, with stretches if that is faster and gives as good a file."""
    request, choice, cores = piece.request, piece.video, scheduler.cores().fair_share()
    cores = min(cores, request.decoding.threads or cores)
    if cores < 2 * _FEWEST_THREADS or choice is None or choice.how != "encode" or not _is_divisible(piece, file):
        return piece
    traits, header = check_video(request.encoding, file)[0], choice.header
    if traits.name not in _ENCODERS or not (gop := _gop(request, _ENCODERS[traits.name][0])):
        return piece
    shortest = max(_GOPS_IN_A_STRETCH * gop, _FEWEST_FRAMES)
    if piece.length * float(header.frame_rate or 0) < 1.5 * shortest:
        return piece
    checked_entries(track := piece.input.track(header.index), request.start, request.stop)
    index, span = track.index, track.timeline.trim(request.start, request.stop)
    try:
        stored = stored_format(header, index.sections[0].format)
        shown = stored.orientation.displayed(stored.height, stored.width)
        if request.filter is not None:
            filtered = PictureGraph(request.filter, stored, piece.input.name).output
            shown = filtered.height, filtered.width
        height = size_after(shown, request.transforms, request.seed)[0]
    except MediaError:
        return piece  # Its route will say what is wrong.
    encoders = min(cores // max(height // _ENCODERS[traits.name][1], _FEWEST_THREADS), round(len(span) / shortest))
    time_base = subdivided(header.time_base)
    if encoders < 2 or not index.has_one_format or time_base.denominator > FINEST_CLOCK:
        return piece
    count = encoders * max(len(span) // (encoders * _LONGEST_SHARE * shortest), 1)
    edges = _edges(index, span, count, gop, request)
    # They are seldom all busy at once, so each gets more threads than its share.
    options = {"threads": str(2 * cores // encoders), **request.encoding.options}
    reorder = _REORDER if traits.codec in ("h264", "hevc") else 0
    request = dataclasses.replace(request, encoding=dataclasses.replace(request.encoding, options=options))
    splicing = Splicing(time_base=time_base, reorder=reorder, encoders=encoders)
    # A GOP keeps the threads that it starts with. If slots ran out, a long one would get one, and hold up its stretch.
    if request.gpu is None and len(index) >= _LONG_GOP * len(index.layout.entry_frames):
        threads = 2 * (cores // encoders)  # Two frame threads take one slot.
        request = dataclasses.replace(request, decoding=dataclasses.replace(request.decoding, threads=threads))
        splicing = dataclasses.replace(splicing, one_decoder=True)
    return dataclasses.replace(
        piece,
        request=request,
        stretches=[VideoStretch(range(*pair)) for pair in pairwise(edges)],
        splicing=splicing,
    )


def _is_divisible(piece: Piece, file: OutputFile) -> bool:
    """`fn` is promised its frames in order, and a live receiver wants them as they come."""
    request, encoding = piece.request, piece.request.encoding
    may_be_nvenc = request.gpu is not None and not (encoding.codec or encoding.options) and nvenc.probe(request.gpu)[0]
    return (
        piece.input.can_index
        and not piece.input.reader.source.remote
        and not (
            has_even_rate(file.container)
            or may_be_nvenc
            or request.editing
            or request.fps
            or request.size
            or encoding.bit_rate
        )
        and encoding.options.keys() <= _LOCAL_OPTIONS
        and (request.filter is None or (is_stateless(request.filter) and objection(request.filter) is None))
    )


def _gop(request: TranscodeRequest, usual: int) -> int | None:
    given = request.encoding.options.get("g", str(usual))
    return int(given) if re.fullmatch(r"[1-9]\d{0,5}", given) else None


def _edges(index: Index, span: range, count: int, gop: int, request: TranscodeRequest) -> list[int]:
    """Stretches begin where one encoder would have a keyframe anyway, and of those where decoding costs least."""
    keyframes, edges = _likely_keyframes(index, span, gop, request), [span.start]
    for part in range(1, count):
        ideal = span.start + part * len(span) // count
        later = keyframes[keyframes > edges[-1]]
        if len(later):
            edges.append(
                int(
                    later[
                        (abs(later - ideal) + later - index.layout.entry_frames[index.layout.entry_of(later)]).argmin()
                    ]
                )
            )
    return [*edges, span.stop]


def _likely_keyframes(index: Index, span: range, gop: int, request: TranscodeRequest) -> Ints:
    if (interval := request.encoding.keyframe_interval) is not None:
        times = index.timestamps[span.start : span.stop]
        numbers = [interval_at(time, interval) for time in (times - min(times[0], request.start)).tolist()]
        return span.start + 1 + np.flatnonzero(np.diff(numbers))
    # A GOP of the source that is shorter than its others was ended by a change of scene.
    entries = index.layout.entry_frames
    lengths = np.diff(entries)
    cuts = entries[1:][lengths < lengths.max(initial=0) - _REORDER - 1]
    scenes = [span.start, *cuts[(cuts > span.start) & (cuts < span.stop)].tolist(), span.stop]
    return np.concatenate([np.arange(first, stop, gop) for first, stop in pairwise(scenes)])
