"""What the commands print."""

from __future__ import annotations

import sys

from mediaio._cli.wording import Wording
from mediaio._errors import DestinationExistsError

wording = Wording()
"""Of the command that is running."""


def printable(text: object) -> str:
    """On one line, and without the control characters that a file's name or tags could steer a terminal with."""
    return "".join(char if char.isprintable() else " " if char.isspace() else ascii(char)[1:-1] for char in str(text))


def say(message: str) -> None:
    line = f"mediaio: {printable(wording(message))}"
    if (bars := sys.modules.get("tqdm")) is not None:
        bars.tqdm.write(line, sys.stderr)  # above a bar, not into it
    else:
        print(line, file=sys.stderr)


def complain(error: BaseException, if_it_exists: str = "pass --overwrite") -> None:
    message = str(error) or type(error).__name__
    if isinstance(error, DestinationExistsError):
        message = message.replace("allow it to be overwritten", if_it_exists)
    say(". ".join([f"error: {message}", *getattr(error, "__notes__", ())]))
