"""Write an HLS ladder: a master playlist, and segments in several sizes."""

from __future__ import annotations

import argparse
import os

from mediaio._cli import arguments, edit_options
from mediaio._edit.write_hls import write_hls


def _sizes(text: str) -> list[int | tuple[int, int]]:
    return [arguments.size(word.removesuffix("p")) for word in text.split(",")]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_one_output(parser, "the master playlist, such as out/master.m3u8, or a directory for it")
    add = parser.add_argument
    add("--sizes", type=_sizes, nargs="+", metavar="SIZE", help="short sides, or WIDTHxHEIGHT (default: 360 720)")
    add("--segment-seconds", type=arguments.seconds, default=4, metavar="TIME", help="default: %(default)s")
    edit_options.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    settings, master = edit_options.settings(options), arguments.one_output(options)
    if os.path.isdir(master) or not os.path.splitext(master)[1]:
        master = os.path.join(master, "master.m3u8")
    if options.sizes:
        settings["sizes"] = [size for group in options.sizes for size in group]
    elif settings["codec"] in ("copy", "smart") or options.resize or options.fit:
        settings["sizes"] = None
    settings["web"] = options.web or None
    source = arguments.source_of(options.source)
    write_hls(source, master, segment_seconds=options.segment_seconds, **settings)
    return 0
