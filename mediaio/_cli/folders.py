"""The media files in a folder that is given as a source."""

from __future__ import annotations

import os
import re

from mediaio._edit.transcode_request import identity
from mediaio._errors import SourceError, SourceNotFoundError

_VIDEO = frozenset(
    """3g2 3gp asf avi divx dv f4v flv gif h264 h265 hevc ivf m2t m2ts m2v m4v mjpeg mkv mod mov mp4 mpeg mpg mts mxf
    nut ogv qt rm rmvb tod ts vob webm wmv wtv y4m""".split()  # noqa: SIM905
)
_AUDIO = frozenset(
    """aac ac3 aif aifc aiff amr ape au caf dts eac3 flac m4a m4b mka mp2 mp3 oga ogg opus spx tta w64 wav wma
    wv""".split()  # noqa: SIM905
)
_PARTIAL = re.compile(r"\.partial\d*\.\w+$")


def _in_order(names: list[str]) -> list[str]:
    """Not hidden ones, and clip2 before clip10."""
    shown = sorted(name for name in names if not name.startswith("."))
    return sorted(shown, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()))


def _unreadable(error: OSError) -> None:
    raise SourceError(f"{error.filename} can't be listed: {error.strerror}")


def _kind(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()


def is_sound(path: str) -> bool:
    return _kind(path) in _AUDIO


def media_in(folder: str, destination: str, *, audio: bool) -> list[str]:
    """The paths of its videos, and with `audio` of its sound files, at any depth. None lies in the `destination`."""
    kinds, written, found = _VIDEO | _AUDIO if audio else _VIDEO, identity(destination), []
    for directory, directories, names in os.walk(folder, onerror=_unreadable):
        directories[:] = [name for name in _in_order(directories) if identity(os.path.join(directory, name)) != written]
        for name in _in_order(names):
            path = os.path.join(directory, name)
            if _kind(name) in kinds and not _PARTIAL.search(name) and identity(path) != written:
                found.append(path)
    if not found:
        raise SourceNotFoundError(
            f"{folder} has no {'video or audio' if audio else 'video'} files, to judge by their extensions. "
            "Name the files themselves"
        )
    return found
