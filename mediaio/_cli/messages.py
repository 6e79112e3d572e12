"""What the commands print."""

from __future__ import annotations

import re
import sys

from mediaio._errors import DestinationExistsError

# The library's messages name its arguments, and here the way out is an option.
_ARGUMENT = re.compile(
    r"(?<= )(audio_codec|codec|pixel_format|filter|stream|device|crf)="
    r"(?![^\s']*(?:/|\.[A-Za-z]))"  # but a file may be called crf=23.mp4
    r"(?:'([^']*)'|(\d+))?"
)


def printable(text: object) -> str:
    """On one line, and without the control characters that a file's name or tags could steer a terminal with."""
    return "".join(char if char.isprintable() else " " if char.isspace() else ascii(char)[1:-1] for char in str(text))


def _as_option(found: re.Match[str]) -> str:
    value = found[2] or found[3] or ""
    quoted = value if re.fullmatch(r"[\w:.]*", value) else f"'{value}'"
    return f"--{found[1].replace('_', '-')} {quoted}".rstrip()


def say(message: str) -> None:
    line = f"mediaio: {printable(_ARGUMENT.sub(_as_option, message))}"
    if (bars := sys.modules.get("tqdm")) is not None:
        bars.tqdm.write(line, sys.stderr)  # above a bar, not into it
    else:
        print(line, file=sys.stderr)


def complain(error: BaseException) -> None:
    message = str(error) or type(error).__name__
    if isinstance(error, DestinationExistsError):
        message = message.replace("allow it to be overwritten", "pass --overwrite")
    say(". ".join([f"error: {message}", *getattr(error, "__notes__", ())]))


def clock(seconds: float, decimals: int = 3) -> str:
    """As [H:]MM:SS.mmm."""
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours = f"{minutes // 60:.0f}:" if minutes >= 60 else ""
    return f"{hours}{minutes % 60:02.0f}:{rest:0{2 + decimals + bool(decimals)}.{decimals}f}"
