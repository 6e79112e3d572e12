"""Base class of a Writer's video and audio streams."""

from __future__ import annotations

import contextlib
import errno
import threading
from collections.abc import Iterator

from mediaio._errors import ArgumentError, MediaError
from mediaio._io.destination import failure
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputFile


class Stream:
    encoder: EncoderInfo | None = None
    """Which encoder was chosen, and why. It is None until the first write."""

    def __init__(self, output: OutputFile, media_type: str) -> None:
        self._output = output
        self._track = output.add_track(media_type)
        self._lock = threading.RLock()
        self._closed = False
        self._refused = self._accepted = False
        self._failure: MediaError | None = None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """An array that is refused leaves the stream as it was. Any other failure has lost part of one."""
        self._output.check_process()
        with self._lock:
            if self._closed:
                raise failure(self._output.name, errno.EBADF)
            try:
                yield
                self._accepted = True
            except MediaError as error:
                self._refused = True
                if self._track.is_ready and not isinstance(error, ArgumentError):
                    self._failure = self._failure or error
                raise

    def _close(self) -> None:
        with self._lock:
            closed, self._closed = self._closed, True
            if not closed:
                self._finish()

    def _finish(self) -> None:
        """Write what the encoder holds, and let go of it."""
        raise NotImplementedError
