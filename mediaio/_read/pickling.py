"""What a pickled reader holds. Every later release must open what an earlier one stored."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from mediaio._convert import normalise
from mediaio._errors import FormatError, MediaError
from mediaio._filters.graph_description import describe
from mediaio._index.frame_index import Index
from mediaio._io.source import Source
from mediaio._read.video_settings import VideoSettings
from mediaio_ext.decode.software import LIBRARY_VERSION

VERSION = 1
# The index is only a saving: one that is damaged or in another form is left unread, and the source is indexed again.
INDEX_VERSION = 2


@dataclass(frozen=True)
class Stored:
    source: object
    settings: VideoSettings
    rng: np.random.Generator | None
    stamp: object
    index: dict[str, Any] | None

    def index_for(self, source: Source) -> Index | None:
        """The stored index, unless the source has changed since."""
        unchanged = _checksum(self.stamp) == _checksum(_stamp(source))
        return Index.from_state(self.index) if self.index is not None and unchanged else None


def _stamp(source: Source) -> tuple[object, ...]:
    # Another FFmpeg may cut the same bytes into other packets.
    return source.size, source.stamp(), LIBRARY_VERSION


def _checksum(value: object, running: int = 0) -> int:
    """A pickle has none, and one wrong number in an index would give wrong frames without any error."""
    if isinstance(value, dict | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            running = _checksum(item, running)
        return running
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes(), _checksum((value.dtype.str, value.shape), running))
    return zlib.crc32(repr(value).encode(), running)


def to_state(
    source: Source, settings: VideoSettings, index: Index | None, rng: np.random.Generator | None
) -> dict[str, Any]:
    fields = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    stored = {} if index is None else index.to_state()
    return {
        "version": VERSION,
        "source": source.portable(),
        "settings": fields,
        # Without a seed, copies must not all draw the same crops.
        "rng": None if rng is None or settings.seed is None else rng.bit_generator.state,
        "stamp": _stamp(source),
        "index_version": INDEX_VERSION,
        "index": stored | {"checksum": _checksum(stored)},
    }


@contextmanager
def restoring(state: dict[str, Any], version: int) -> Iterator[None]:
    """Around taking a state apart: raises FormatError if it has another version, or lacks what this one holds."""
    try:
        if state.get("version") != version:
            raise FormatError(
                f"this reader was pickled in format {state.get('version')!r}, and this mediaio reads format {version}; "
                "upgrade mediaio"
            )
        yield
    except MediaError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise FormatError(f"this reader's pickle is damaged ({error!r}); open its source again") from error


def from_state(state: dict[str, Any]) -> Stored:
    with restoring(state, VERSION):
        rng = None
        if state["rng"] is not None:
            rng = np.random.default_rng()
            rng.bit_generator.state = state["rng"]
        fields = state["settings"] | {"transforms": normalise(state["settings"]["transforms"])}
        if fields.get("filter") is not None:
            fields["filter"] = describe(fields["filter"])
        index = dict(state["index"]) if state["index_version"] == INDEX_VERSION else {}
        intact = index.pop("checksum", None) == _checksum(index)
        return Stored(
            state["source"], VideoSettings(**fields), rng, state["stamp"], index if index and intact else None
        )
