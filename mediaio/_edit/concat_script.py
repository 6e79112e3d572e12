"""Reads an ffconcat script as a list of pieces. FFmpeg's demuxer would join them neither exactly nor in sync."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass

from mediaio._demux.packet_reader import PacketReader
from mediaio._errors import FormatError
from mediaio._io.source_opening import scheme_of

_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?)(s|ms|us)?")
_UNITS = {None: 1.0, "s": 1.0, "ms": 1e-3, "us": 1e-6}
_TIMES = ("inpoint", "outpoint", "duration")


@dataclass
class ScriptEntry:
    """Its points are times of the file's container, which need not start at 0."""

    path: str
    inpoint: float | None = None
    outpoint: float | None = None
    duration: float | None = None


def read_script(reader: PacketReader) -> list[ScriptEntry]:
    """FFmpeg has opened it, and so has already refused the names that its option `safe` forbids."""
    source, entries = reader.source, list[ScriptEntry]()

    def refusal(what: str) -> FormatError:
        return FormatError(f"{reader.name} can't be joined exactly, because {what}. Give its files to mediaio.concat")

    if source.path is None or source.size is None:
        raise refusal("it is not a file on disk")
    for line in re.split(r"[\r\n]+", os.fsdecode(source.content.read(0, source.size))):
        lexer = shlex.shlex(line, posix=True)
        lexer.quotes, lexer.commenters, lexer.whitespace_split = "'", "", True
        try:
            word, value = ("", "") if line.lstrip().startswith("#") else (lexer.get_token(), lexer.get_token() or "")
        except ValueError:
            raise refusal(f"of the quotes in {line!r}") from None
        if word == "file" and scheme_of(value) is None:
            entries.append(ScriptEntry(os.path.join(os.path.dirname(source.path), value.removeprefix("file:"))))
        elif word in _TIMES and entries and (time := _TIME.fullmatch(value)):
            seconds = 3600 * int(time[1] or 0) + 60 * int(time[2] or 0) + float(time[3]) * _UNITS[time[4]]
            setattr(entries[-1], word, seconds)
        elif word and word != "ffconcat":
            raise refusal("it names an address" if word == "file" else f"of its line {word!r}")
    return entries
