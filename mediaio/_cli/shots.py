"""List a video's shots, and draw a contact sheet of them."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

import numpy as np

from mediaio._analyse.shots import find_shots
from mediaio._analyse.transitions import THRESHOLD
from mediaio._cli import arguments, sheet
from mediaio._errors import OutOfRangeError
from mediaio._read.segments import Segment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", help=arguments.SOURCE_HELP)
    add("destination", nargs="?", help="an image, such as shots.jpg, for the middle frame and start time of each shot")
    add("-o", "--output", "--sheet", metavar="DESTINATION", help="another way to give it")
    add("--threshold", type=float, help=f"lower finds more (default: {THRESHOLD})")
    add("--min-seconds", type=arguments.seconds, default=0.5, metavar="TIME", help="the shortest shot (default: 0.5)")
    add("--json", action="store_true", help="print a list of objects")
    add("--progress", action=argparse.BooleanOptionalAction, help="draw a bar; by default, on a terminal")
    sheet.add_layout(parser)


def run(options: argparse.Namespace) -> int:
    destination = arguments.one_output(options) if options.destination or options.output else None
    if destination:
        arguments.check_destination(destination, options.source, options.overwrite)
    with arguments.seekable(options.source) as source:
        spans = _spans(source, options)
        if options.json:
            print(json.dumps([{"start": start, "stop": stop} for start, stop in spans], indent=2))
        else:
            print(*(f"{number}\t{start:.3f}\t{stop:.3f}" for number, (start, stop) in enumerate(spans)), sep="\n")
        if destination:
            starts = [start for start, _ in spans]
            sheet.draw(source, lambda video: video._timeline("a sheet").at(np.mean(spans, 1)), starts, options)
    return 0


def _spans(source: Any, options: argparse.Namespace) -> list[tuple[float, float]]:
    shots = find_shots(
        Segment(source, options.start, options.stop),
        threshold=options.threshold,
        min_seconds=options.min_seconds,
        device=options.device,
        decoder=options.decoder,
        progress=sys.stderr.isatty() if options.progress is None else options.progress,
        stream=options.stream,
        on_error="repeat",
        **arguments.opening(options),
    )
    if not shots:
        raise OutOfRangeError(f"{options.source} has no frames in that span")
    return [(shot.start or 0.0, shot.stop or 0.0) for shot in shots]
