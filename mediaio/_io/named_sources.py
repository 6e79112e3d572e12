"""Sources that a demuxer opens by name: picture sequences, lavfi graphs, devices and RTSP."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._io.local_sources import printable
from mediaio._io.redaction import redact
from mediaio._io.source import Source, failures
from mediaio_ext.demux.container import demuxer_named
from mediaio_ext.io.bytestream import ByteSource


def find_demuxer(container: str) -> tuple[str, int]:
    """The full name and the flags of the demuxer that the caller asked for."""
    if not isinstance(container, str):
        raise ArgumentTypeError(f'container must be the name of a demuxer, such as "mp4", not {container!r}.')
    found = demuxer_named(container)
    if found is None:
        from mediaio_ext.core import libraries

        libraries.register_devices()
        found = demuxer_named(container)
    if found is None:
        raise ArgumentError(f"FFmpeg has no demuxer named {container!r}. `ffmpeg -demuxers` lists them.")
    return found


def open_pictures(pattern: str, options: Mapping[str, object]) -> Source:
    """Numbered pictures, or with FFmpeg's pattern_type option, those that match a glob."""
    full = pattern
    if not os.path.isabs(pattern):
        full = os.path.join(_escaped(os.getcwd(), options.get("pattern_type")), pattern)
    name = printable(pattern)
    content = ByteSource(failures(name), seekable=True)
    return Source(name, content, path=full, url=full, demuxer="image2", portable=lambda: full)


def open_live(address: str, demuxer: str, timeout: float | None) -> Source:
    """A device, a generated source or a network session."""
    name = redact(printable(address))
    content = ByteSource(failures(name, timeout))
    return Source(name, content, remote=True, url=address, demuxer=demuxer, portable=lambda: address)


def _escaped(folder: str, pattern_type: object) -> str:
    if pattern_type == "glob":
        return glob.escape(folder)
    return folder if pattern_type == "none" else folder.replace("%", "%%")
