"""The library's messages name its arguments. On the command line they must name options, and those that were typed."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Iterable

# What has no counterpart here, or a different one.
_PHRASES = {
    "`mediaio.probe`": "`mediaio probe`",
    "mediaio.ffmpeg_utils.get_muxers()": "`ffmpeg -muxers`",
    "; mediaio.FilterGraph runs any graph": "",
    "raise `timeout`": "raise --timeout",
    "its format with container=": "its format with --source-container",
    "opened with container=": "opened with source_container=",
    ' and container="image2"': " and --source-container image2",
    ' with container="image2"': "",
    " (in transcode, source_options)": "",
    "; those for fsspec go in options['storage_options']": "",
    "=True to transcode": "=True",
    "audio's arguments start with audio_": "audio's options start with --audio-",
    ", or pass sizes=None": ", or --sizes",
    "overwrite=False can't be honoured": "without --overwrite nothing is written",
}
_NAME = r"(?<![^ (])[a-z_]+"
_VALUE = r"""'[^']*'|"[^"]*"|\{[^}]*\}|True|False|-?\d+(?:\.\d+)?"""
# A name with a value or an underscore is an argument's. A plain word is one only in such company.
_ARGUMENT = re.compile(
    rf"({_NAME})=(?:({_VALUE})|(?![^ ,;.]))"
    rf"|((?<![^ (])[a-z]+_[a-z_]+(?![\w/=-]|\.\w)"
    rf"|{_NAME}(?= would change the| is for video| has no effect| sets the quality| goes from| can stand for"
    r"| must be | changes every frame)"
    r"|(?<=leave )[a-z]+(?= out\b)"
    r"|(?<![^ ])[a-z]+(?=(?: and [a-z_]+)* can have no effect))"
)
_RENAMED = {"container_options": "container_option", "source_options": "source_option", "audio_options": "audio_option"}


class Wording:
    def __init__(self, options: argparse.Namespace | None = None) -> None:
        self._options = vars(options) if options else {}
        self._names: set[str] = set()

    def keep(self, names: Iterable[str]) -> None:
        """Leave these as they are: a file may be called crf=23.mp4."""
        self._names |= {name for name in names if re.search(r"[./]", name) and _ARGUMENT.search(name)}

    def __call__(self, message: str) -> str:
        names = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True))) or "(?!)"
        parts = re.split(f"({names})", message)
        parts[::2] = map(self._translated, parts[::2])
        return "".join(parts)

    def _translated(self, text: str) -> str:
        for phrase, replacement in _PHRASES.items():
            text = text.replace(phrase, replacement)
        return _ARGUMENT.sub(self._option, text)

    def _option(self, found: re.Match[str]) -> str:
        name, value, typed = found[1] or found[3], found[2], self._options.get
        if name in ("codec", "audio_codec") and not typed(name):
            for short in ("smart", "copy"):
                if typed(short) and value in (None, repr(short)):
                    return f"--{short}"
        if name in ("transforms", "size"):
            name = "fit" if typed("fit") else "resize"
        elif name == "options":
            name = "source_option" if value else "preset" if typed("preset") and not typed("option") else "option"
        name = _RENAMED.get(name, name)
        if name not in self._options:
            return found[0]
        flag = name.replace("_", "-")
        if value in (None, "True", "False"):
            return f"--no-{flag}" if value == "False" else f"--{flag}"
        if value.startswith("{"):
            value = re.sub(r"""['"]: ['"]""", "=", value[1:-1])
        return f"--{flag} " + shlex.quote(value.strip("'\""))
