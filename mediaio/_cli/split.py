"""Cut a file into parts, reading it once."""

from __future__ import annotations

import argparse
import itertools
import math
import os
from typing import Any

from mediaio._cli import arguments, edit_options
from mediaio._cli.messages import printable
from mediaio._demux.probing import probe
from mediaio._edit.split import split
from mediaio._errors import ArgumentError, LimitError
from mediaio._io.file_destinations import is_pattern, numbered

# A last part that is shorter is only the sound's padding, and is left with the one before.
_SHORTEST = 0.1
_MOST_PARTS = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_one_output(
        parser, "a name with a field for the part's number, such as part_%%03d.mp4, or a directory"
    )
    which = parser.add_argument_group("which parts").add_mutually_exclusive_group(required=True).add_argument
    which("--at", type=arguments.seconds, nargs="+", metavar="TIME", help="cut at these times")
    which("--every", type=arguments.seconds, metavar="TIME", help="parts of this length")
    which("--span", type=arguments.span, nargs="+", action="extend", metavar="START-STOP", help="only these")
    parser.add_argument("--ext", help="the extension of the files written to a directory; by default the source's")
    edit_options.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    settings, pattern = edit_options.settings(options), _pattern(options)
    with arguments.seekable(options.source) as source:
        spans = _spans(source, options)
        del settings["start"], settings["stop"]
        arguments.make_directory(os.path.dirname(pattern))
        for number, part in enumerate(split(source, spans, pattern, **settings)):
            print(f"{part.start:.3f}\t{part.stop:.3f}\t{printable(numbered(pattern, number))}")
    return 0


def _pattern(options: argparse.Namespace) -> str:
    name = arguments.one_output(options)
    if is_pattern(name) and not options.ext:
        return name
    if os.path.splitext(name)[1] and not os.path.isdir(name):
        cure = "leave out --ext" if is_pattern(name) else "write it as in part_%03d.mp4, or end a directory with /"
        raise ArgumentError(
            f"{name} is no directory{' and has no field for a number' * (not is_pattern(name))}; {cure}"
        )
    own = arguments.file_name(options.source, options.ext or ("mp4" if options.web else None))
    return os.path.join(name, "_%03d".join(os.path.splitext(own.replace("%", "%%"))))


def _spans(source: Any, options: argparse.Namespace) -> list[tuple[float | None, float | None]]:
    start, stop = options.start or 0.0, options.stop
    if options.span:
        if options.start is not None or stop is not None:
            raise ArgumentError(
                f"--span names the parts themselves, so leave out --{'start' if stop is None else 'stop'}"
            )
        return list(options.span)
    cuts = sorted(set(options.at)) if options.at else _even_cuts(source, start, options)
    return list(itertools.pairwise([start, *(cut for cut in cuts if start < cut < (stop or math.inf)), stop]))


def _even_cuts(source: Any, start: float, options: argparse.Namespace) -> list[float]:
    info = probe(source, **arguments.opening(options))
    if options.source == "-":
        source.seek(0)
    end = min(options.stop or math.inf, (info.video and info.video.duration) or info.duration or math.inf)
    if end == math.inf:
        raise ArgumentError(f"{options.source} does not say how long it is; pass --stop")
    if end - start > options.every * _MOST_PARTS:
        raise LimitError(f"--every {options.every:g} would make over {_MOST_PARTS:,} parts")
    count = math.ceil((end - start - min(_SHORTEST, options.every / 2)) / options.every)
    return [start + number * options.every for number in range(1, count)]
