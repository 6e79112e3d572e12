"""The border with mediaio_ext: its errors become public ones, and FFmpeg's messages go to `logging`."""

from __future__ import annotations

import errno
import logging
from types import TracebackType

from mediaio._errors import FormatError, HardwareError, LimitError, MediaError
from mediaio._io.redaction import redact
from mediaio_ext.core import log
from mediaio_ext.core.errors import DriverError, FFmpegError

_logger = logging.getLogger("mediaio.ffmpeg")
_logger.addHandler(logging.NullHandler())


def _python_level(level: int) -> int:
    # FFmpeg's AV_LOG_ERROR, AV_LOG_WARNING and AV_LOG_INFO.
    if level <= 16:
        return logging.ERROR
    if level <= 24:
        return logging.WARNING
    return logging.INFO if level <= 32 else logging.DEBUG


def forward_log(least: int = logging.ERROR) -> list[str]:
    """Hand FFmpeg's queued messages to `logging`, and return those of the level `least` and above."""
    if not (queued := log.drain()):
        return []
    messages = [(_python_level(level), redact(line)) for level, line in queued]
    for level, line in messages:
        _logger.log(level, "%s", line)
    return [line for level, line in messages if level >= least]


class translated:
    """Around native calls: raises FFmpeg's errors as `kind` and the driver's as HardwareError, naming the source."""

    __slots__ = ("_kind", "_name")

    def __init__(self, name: str, kind: type[MediaError] = FormatError) -> None:
        self._name = name
        self._kind = kind

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        forward_log()
        if error is None:
            return
        if isinstance(error, FFmpegError):
            # It stays in the chain of causes, where a traceback shows it.
            error.message = redact(error.message)
            error.args = (error.code, error.message)
            public = LimitError if error.code == -errno.ENOMEM else self._kind
            raise public(f"{self._name}: {error}") from error
        if isinstance(error, DriverError):
            raise HardwareError(f"{self._name}: {error}") from error
