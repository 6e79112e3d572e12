"""Where a muxer's bytes go."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping
from typing import Any

from mediaio._errors import (
    ClosedError,
    DestinationError,
    DestinationExistsError,
    DestinationNotFoundError,
    DestinationPermissionError,
    DestinationTimeoutError,
    MediaError,
)
from mediaio_ext.io.bytestream import CallbackGuard
from mediaio_ext.io.outlet import Outlet


class Destination:
    """Base class of a muxer's destinations.

    This base is a name that FFmpeg opens itself. It ends with one call of `commit`, `keep_partial` or `discard`.
    """

    rereadable = False
    """Whether what was written can be read back, which moving an index to the front takes."""

    def __init__(self, name: str, url: str = "") -> None:
        self.name = name
        self.url = url

    def open(self, guard: CallbackGuard, options: Mapping[str, Any]) -> tuple[Outlet | None, dict[str, Any]]:
        """The outlet, or None to have FFmpeg open `url`; and the options that are not meant for the destination."""
        return None, dict(options)

    def flush(self) -> None:
        """Pass on what has been written."""

    def commit(self) -> None:
        """Put the complete file in its place."""

    def keep_partial(self) -> str | None:
        """Keep a well-formed but incomplete file, and say where, if that is not the destination itself."""
        self.discard()
        return None

    def discard(self) -> None:
        """Let go of everything. It never raises."""


def failure(name: str, number: int | None) -> MediaError:
    """The error for an errno."""
    error: DestinationError
    reason = os.strerror(number or errno.EIO)
    match number:
        case errno.EBADF:
            return ClosedError(f"{name} is closed.")
        case errno.EEXIST:
            error = DestinationExistsError(f"{name} exists. Choose another name, or allow it to be overwritten.")
        case errno.ENOENT | errno.ENOTDIR:
            error = DestinationNotFoundError(f"{name}: its directory does not exist. Create it, or check the name.")
        case errno.EISDIR:
            error = DestinationError(f"{name} is a directory. Name a file in it.")
        case errno.EACCES | errno.EPERM | errno.EROFS:
            error = DestinationPermissionError(f"{name}: {reason}. Check who may write to it and to its directory.")
        case errno.ETIMEDOUT:
            error = DestinationTimeoutError(f"{name} took nothing for too long. If it is only slow, raise `timeout`.")
        case errno.ENOSPC | errno.EDQUOT | errno.EFBIG:
            error = DestinationError(f"{name} could not be written: {reason}. Make room, or write elsewhere.")
        case _:
            error = DestinationError(f"{name} could not be written: {reason}.")
    error.errno = number
    return error
