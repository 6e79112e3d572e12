"""Parses the command line, and turns whatever goes wrong into one line."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

from mediaio._cli import concat, doctor, frames, hls, index, messages, probe, sheet, shots, split, transcode
from mediaio._cli.messages import complain, say
from mediaio._cli.wording import Wording
from mediaio._errors import MediaError, MediaWarning

_COMMANDS = {
    "probe": probe, "frames": frames, "sheet": sheet, "shots": shots, "transcode": transcode, "concat": concat,
    "split": split, "hls": hls, "index": index, "doctor": doctor,
}  # fmt: skip
_USAGE = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message}; see `{self.prog} --help`")
        sys.exit(_USAGE)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *arguments: object, **options: object) -> None:
        print(f"mediaio {doctor.version()}")
        parser.exit()


class _Terminated(KeyboardInterrupt):
    """So that `kill` leaves no temporary file, as Ctrl-C leaves none."""


def _terminate(*arguments: object) -> NoReturn:
    raise _Terminated


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        "mediaio", description="Look into, sample, convert and edit video and audio files.", allow_abbrev=False
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    if arguments and arguments[0] in _COMMANDS:
        own = commands.choices[arguments[0]]
        # Options may stand between file names, but argparse's way of allowing that forgets a "--".
        return own.parse_args(arguments[1:]) if "--" in arguments else own.parse_intermixed_args(arguments[1:])
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments, messages.wording = sys.argv[1:] if arguments is None else arguments, Wording()
    try:
        options = _parse(arguments)
    except SystemExit as exit:
        return int(exit.code or 0)
    messages.wording = Wording(options)
    messages.wording.keep(arguments)
    handles_signals = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, _terminate) if handles_signals else None
    try:
        return _run(options)
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)


def _run(options: argparse.Namespace) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", MediaWarning)
            warnings.showwarning = lambda message, *where, **more: say(f"warning: {message}")
            status = int(options.run(options))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (MediaError, OSError, MemoryError) as error:
        complain(error)
        return 1
    except Exception as error:
        say(f"error: unexpected {type(error).__name__}: {error}")
        return 1
    except KeyboardInterrupt as error:
        say(". ".join(["interrupted", *getattr(error, "__notes__", ())]))
        return 128 + (signal.SIGTERM if isinstance(error, _Terminated) else signal.SIGINT)
