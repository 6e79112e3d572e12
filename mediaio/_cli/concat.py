"""Join files, or spans of them, end to end."""

from __future__ import annotations

import argparse
import os
from typing import Any

from mediaio._cli import arguments, edit_options, messages
from mediaio._cli.folders import is_sound, media_in
from mediaio._edit.concat import concat


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] source[@START-STOP]... destination"
    arguments.add_many_sources(parser, "files, folders or URLs, and last the destination; a.mp4@5-1:30 is a span")
    edit_options.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    settings = edit_options.settings(options)
    sources, target = arguments.sources_and_output(options, "concat a.mp4 b.mp4 out.mp4")
    pieces: list[Any] = []
    for source in sources:
        if os.path.isdir(source):
            pieces += (found := media_in(source, target, audio=is_sound(target)))
            messages.wording.keep(found)
        else:
            pieces.append(arguments.piece(source))
    if options.copy:  # Packets of lossy sound overlap, so only its samples can be joined.
        settings["audio_codec"] = options.audio_codec
    if options.fit:
        settings |= {"size": options.fit, "transforms": []}
    destination, settings["container"] = edit_options.one_file(target, options.container)
    concat(pieces, destination, **settings)
    return 0
