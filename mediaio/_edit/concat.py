"""concat."""

from __future__ import annotations

import dataclasses
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from mediaio._arguments import positive
from mediaio._edit import joining
from mediaio._edit.edit_job import run_edit
from mediaio._edit.edit_keywords import ConcatKeywords
from mediaio._edit.edit_output import Transcoded
from mediaio._edit.planning import EditPlanner
from mediaio._edit.transcode import edit_options
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.source_opening import SourceLike, check_source
from mediaio._read.segments import Segment, as_segment
from mediaio._write.destination_opening import DestinationLike


def concat(
    pieces: Iterable[SourceLike | Segment],
    destination: DestinationLike,
    *,
    size: int | Sequence[int] | None = None,
    fps: float | None = None,
    **transcode_options: Unpack[ConcatKeywords],
) -> Transcoded:
    """Join files, or spans of them, end to end.

    Video is copied if the pieces match and are cut at keyframes. Otherwise it is encoded, and fitted to one size and
    rate. Sound is joined sample by sample, with silence for a piece that has none.

    Args:
        pieces: Sources or `Segment`s. All are opened and checked before anything is written.
        destination: As in `transcode`.
        size: (height, width), which pictures are fitted into with black bars; or the first piece's shorter side. By
            default, the first piece's size.
        fps: The frame rate. By default frames keep their times, or if the pieces' rates differ get the first one's.
        transcode_options: `transcode`'s other keywords. `start` and `stop` are times of the join.
    """
    if (
        isinstance(pieces, str | os.PathLike | bytes | Mapping)
        or hasattr(pieces, "read")
        or not isinstance(pieces, Iterable)
    ):
        raise ArgumentTypeError(f"pieces must be a list of sources or Segments, not a {type(pieces).__name__}")
    if not (pieces := list(pieces)):
        raise ArgumentError("There are no pieces to join")
    for number, piece in enumerate(pieces):
        if not isinstance(piece, Segment):
            check_source(piece, f"Piece {number}")
    edit = edit_options("concat", {**transcode_options, "fps": fps})
    request = edit.request = dataclasses.replace(edit.request, size=_checked_size(size))
    with EditPlanner(edit) as planner:
        file = planner.file(destination)
        found = [one for piece in pieces for one in planner.pieces(as_segment(piece), file, joined=True)]
        found = joining.within(found, request.start, request.stop, file.name)
        return run_edit([planner.output(file, found, copies=True)], edit.progress)[0]


def _checked_size(size: Any) -> int | tuple[int, int] | None:
    if size is None or isinstance(size, numbers.Number):
        return None if size is None else positive("size", size)
    if isinstance(size, str) or not isinstance(size, Iterable) or len(sides := tuple(size)) != 2:
        raise ArgumentTypeError(f"size must be (height, width) or one number, not {size!r}")
    return positive("size's height", sides[0]), positive("size's width", sides[1])
