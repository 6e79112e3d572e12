"""The public errors. A message names the source, the cause and the way out."""

from __future__ import annotations

import sys
import warnings


class MediaError(Exception):
    """The base of every error that mediaio raises."""


class ArgumentError(MediaError, ValueError):
    """An argument has a value that can't work."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument is of the wrong kind."""


class OutOfRangeError(MediaError, IndexError, ValueError):
    """A frame index or a time lies outside the video."""


class ClosedError(MediaError, ValueError):
    """The reader or writer was used after `close()`."""


class StateError(MediaError, RuntimeError):
    """A call came in the wrong order, or from the wrong process."""


class SourceError(MediaError, OSError):
    """The source's bytes could not be read."""


class SourceNotFoundError(SourceError, FileNotFoundError):
    """There is no such file or URL."""


class SourceIsDirectoryError(SourceError, IsADirectoryError):
    """The path names a directory."""


class SourcePermissionError(SourceError, PermissionError):
    """The file system or the server refused access."""


class SourceTimeoutError(SourceError, TimeoutError):
    """The source sent nothing for `timeout` seconds."""


class DestinationError(MediaError, OSError):
    """The destination could not be written."""


class DestinationExistsError(DestinationError, FileExistsError):
    """The destination exists, and `overwrite` is False."""


class DestinationNotFoundError(DestinationError, FileNotFoundError):
    """The destination's directory does not exist."""


class DestinationPermissionError(DestinationError, PermissionError):
    """The file system or the server refused the write."""


class DestinationTimeoutError(DestinationError, TimeoutError):
    """The destination took nothing for `timeout` seconds."""


class NotSeekableError(MediaError, TypeError):
    """The request needs a source that can seek. It is a TypeError so that `list(video)` works on a pipe."""


class FormatError(MediaError, ValueError):
    """The bytes are not media that FFmpeg can read."""


class NoSuchStreamError(MediaError, ValueError):
    """The source has no stream of the kind or number asked for."""


class DecodeError(MediaError):
    """A frame could not be produced. `index` is its number, where one frame is to blame."""

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message)
        self.index = index


class EncodeError(MediaError):
    """Frames or samples could not be encoded."""


class NoSuchEncoderError(EncodeError, ArgumentError):
    """This FFmpeg has no such encoder, or the container can't hold what it makes."""


class FilterError(ArgumentError):
    """A filter graph can't be built, or failed on what it was given."""


class HardwareError(MediaError, RuntimeError):
    """The GPU, its driver or CuPy is missing, failed, or can't do what was asked."""


class LimitError(MediaError, MemoryError):
    """A frame or a request is too large."""


class MediaWarning(UserWarning):
    """The source is readable, but not whole; or something was left out of what was written."""


def warn(message: str) -> None:
    """Give a MediaWarning at the caller's line."""
    depth, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("mediaio."):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(message, MediaWarning, stacklevel=depth)


class Problems:
    """What is wrong with a source. Each is warned of once, between reads: a warning may be set to raise."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._known: set[str] = set()
        self._due: list[str] = []

    def add(self, problem: str) -> None:
        if problem not in self._known:
            self._known.add(problem)
            self._due.append(problem)

    def mute(self, problem: str) -> None:
        self._known.add(problem)

    def report(self) -> None:
        while self._due:
            warn(f"{self._name} {self._due.pop(0)}")


# Tracebacks and pickles name these where users import them from.
for _kind in [value for value in globals().values() if isinstance(value, type) and issubclass(value, Exception)]:
    _kind.__module__ = "mediaio"
