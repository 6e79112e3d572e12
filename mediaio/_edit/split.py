"""split."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

from mediaio._audio.audio_ranges import AudioRanges
from mediaio._audio.audio_track import AudioTrack
from mediaio._decode.decode_options import DecodeOptions
from mediaio._demux.stream_packets import StreamPackets
from mediaio._edit.edit_job import run_edit
from mediaio._edit.edit_keywords import SplitKeywords
from mediaio._edit.edit_output import Transcoded
from mediaio._edit.pieces import Input, Piece
from mediaio._edit.planning import EditPlanner
from mediaio._edit.transcode import edit_options
from mediaio._errors import ArgumentError, ArgumentTypeError, DecodeError, OutOfRangeError
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.file_destinations import is_pattern, numbered
from mediaio._io.redaction import redact
from mediaio._io.source_opening import SourceLike
from mediaio._read.segments import Segment, as_segment
from mediaio._write.destination_opening import DestinationLike


def split(
    source: SourceLike | Segment,
    spans: Iterable[Sequence[float | None] | Segment],
    destinations: str | os.PathLike[str] | Iterable[DestinationLike],
    **transcode_options: Unpack[SplitKeywords],
) -> list[Transcoded]:
    """Cut spans of one source into files of their own. It is opened and decoded once, even where spans overlap.

    Each file is what `transcode` would write for its span, and is put in its place as soon as it is complete.

    Args:
        source: As in `transcode`. It need not seek.
        spans: (start, stop) in seconds, in any order, with None for the source's start or end. `Segment`s of the
            source will do too.
        destinations: One for each span; or a pattern such as "clip_%03d.mp4", in which spans are numbered from 0.
        transcode_options: `transcode`'s other keywords, but not `start` and `stop`.
    """
    for name in ("start", "stop"):
        if transcode_options.get(name) is not None:
            raise ArgumentError(f"split takes no {name}, as each span has its own")
    if isinstance(spans, str | bytes) or not isinstance(spans, Iterable):
        raise ArgumentTypeError(f"spans must be a list of (start, stop), not {spans!r}")
    segments = [_segment(as_segment(source), span) for span in spans]
    if len({segment.transforms for segment in segments}) > 1:
        raise ArgumentError("The spans are decoded once, so their Segments can't each have transforms of their own")
    edit = edit_options("split", transcode_options)
    with EditPlanner(edit) as planner:
        files = [planner.file(destination) for destination in _destinations(destinations, len(segments))]
        # An index is made for the pieces that are known by then, and all the spans must go by the same.
        found, outputs = [planner.pieces(segment, file) for segment, file in zip(segments, files, strict=True)], []
        for pieces, file in zip(found, files, strict=True):
            _check_start(pieces[0])
            outputs.append(planner.output(file, pieces, alone=len(files) == 1))
        return run_edit(outputs, edit.progress) if outputs else []


def _segment(whole: Segment, span: Any) -> Segment:
    if not isinstance(span, Segment):
        if isinstance(span, str | bytes) or not isinstance(span, Iterable) or len(times := tuple(span)) != 2:
            raise ArgumentTypeError(f"Each span must be (start, stop) in seconds, not {span!r}")
        span = Segment(whole.source, *times)
    start = max((time for time in (whole.start, span.start) if time is not None), default=None)
    stop = min((time for time in (whole.stop, span.stop) if time is not None), default=None)
    transforms = whole.transforms if span.transforms is None else span.transforms
    return Segment(whole.source, start, stop, sampler=span.sampler or whole.sampler, transforms=transforms)


def _destinations(given: Any, count: int) -> list[Any]:
    if isinstance(given, str | os.PathLike):
        pattern = os.fsdecode(given)
        if not is_pattern(pattern):
            raise ArgumentError(
                f"{redact(pattern)!r} needs one %d, or such as %03d, for the span's number; or give a list"
            )
        names = [numbered(pattern, number) for number in range(count)]
        return names if isinstance(given, str) else [*map(Path, names)]
    if hasattr(given, "write") or not isinstance(given, Iterable):
        raise ArgumentTypeError(f"destinations must be a list, or a pattern with %d, not a {type(given).__name__}")
    if len(listed := list(given)) != count:
        raise ArgumentError(f"There are {count} spans and {len(listed)} destinations; give one for each")
    return listed


def _check_start(piece: Piece) -> None:
    """A header's duration may be an estimate, so the index, or the sound itself, has the last word."""
    input, start = piece.input, piece.request.start
    if start < input.duration or not input.can_index:
        return
    sounds = [choice.header.index for choice in piece.choices.values() if choice.header.media_type == "audio"]
    if piece.video is not None:
        end = input.track(piece.video.header.index).index.end
    else:
        end = max((_sound_until(input, stream, start) for stream in sounds), default=math.inf)
    if start >= end:
        raise OutOfRangeError(f"{input.name} has nothing from {start:g} s on; it ends at {end:g} s")


def _sound_until(input: Input, stream: int, time: float) -> float:
    """When an audio stream ends, or infinity if it plays at a time or later."""
    with translated(input.name, DecodeError):
        track = AudioTrack(StreamPackets.open(input.reader.source, "audio", stream), DecodeOptions())
        ranges = AudioRanges(track, lambda problem: None)
        first = ranges.locate(time).position
        return math.inf if len(ranges.read(first, first + 1)[1]) else min(ranges.time(first), time)
