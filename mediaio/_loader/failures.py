"""Sources that could not be read, and when there are too many of them to go on."""

from __future__ import annotations

import logging
import traceback
from dataclasses import dataclass

from mediaio._errors import MediaError, SourceError
from mediaio._public import public

MOST_TRIES = 128
"""For one place."""
MOST_TIMEOUTS_IN_A_ROW = 32
"""Of stand-ins, while no source at all answers."""
_NEARLY_ALL = 0.9
# Fewer failures than this say little about a long list. After so many successes, a list is known to be sound.
_ENOUGH_FAILED, _ENOUGH_READ = 64, 1024

_logger = logging.getLogger("mediaio.loader")


@public
@dataclass(frozen=True)
class Failure:
    """A source that a loader skipped."""

    index: int
    """Its number in `sources`."""
    source: str
    """Its name, without any credentials."""
    error: Exception


def lighten(error: Exception) -> Exception:
    """The error without what its tracebacks hold: readers, indexes and whole batches."""
    if error.__traceback__ is None:  # Several clips may have failed with it.
        return error
    if not isinstance(error, MediaError):  # probably from the caller's own code
        error.add_note("".join(["It was raised here:\n", *traceback.format_tb(error.__traceback__, -3)]).rstrip())
    link: BaseException | None = error
    seen = set()
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        link.__traceback__, link = None, link.__cause__ or link.__context__
    return error


def hopeless(count: str, example: Failure) -> SourceError:
    cause = str(example.error)
    cause = cause if example.source in cause else f"{example.source}: {cause}"
    error = SourceError(
        f"Nearly every source fails ({count}); `loader.failures` lists them. "
        f"For example, {type(example.error).__name__}: {cause}"
    )
    error.__cause__ = example.error
    return error


class Tally:
    """Counts an iteration's failed sources.

    One iteration's outcomes, in the order of delivery, so that it gives up at the same step every time.

    Every failure is followed by stand-ins from all over the list, so a bad stretch in a sound list is no reason to.
    """

    def __init__(self, sources: int, failures: dict[int, Failure]) -> None:
        self._sources, self._failures = sources, failures
        self._failed: set[int] = set()
        self._read: set[int] = set()

    def add(self, failures: list[Failure], read: int | None) -> None:
        """One place's failures, and the source that filled it if any did. Raises if that is one too many."""
        for failure in failures:
            if self._failures.setdefault(failure.index, failure) is failure and read is not None:
                _logger.warning("Skipped source %d: %s", failure.index, failure.error)
            if len(self._read) < _ENOUGH_READ:
                self._failed.add(failure.index)
        if read is not None and len(self._read) < _ENOUGH_READ:
            self._read.add(read)
        if not failures:
            return
        failed = len(self._failed - self._read) if len(self._read) < _ENOUGH_READ else 0
        tried = failed + len(self._read)
        if read is None or (failed > _NEARLY_ALL * tried and failed > min(_ENOUGH_FAILED, _NEARLY_ALL * self._sources)):
            raise hopeless(f"{failed} of the {tried} tried" if failed else f"{len(failures)} in a row", failures[0])
