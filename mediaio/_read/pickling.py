"""What a pickled reader holds. Every later release must open what an earlier one stored."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from mediaio._demux.index import Index
from mediaio._demux.sources import Source
from mediaio._errors import FormatError
from mediaio._read.settings import Settings
from mediaio_ext.software import LIBRARY_VERSION

VERSION = 1
# The index is only a saving: one stored in another form is left unread, and the source is indexed again.
INDEX_VERSION = 2


@dataclass(frozen=True)
class Stored:
    source: object
    settings: Settings
    rng: np.random.Generator | None
    stamp: object
    index: dict[str, Any] | None

    def index_for(self, source: Source) -> Index | None:
        """The stored index, unless the source has changed since."""
        return Index.from_state(self.index) if self.index is not None and self.stamp == _stamp(source) else None


def _stamp(source: Source) -> tuple[object, ...]:
    # Another FFmpeg may cut the same bytes into other packets.
    return source.size, source.stamp(), LIBRARY_VERSION


def to_state(source: Source, settings: Settings, index: Index, rng: np.random.Generator | None) -> dict[str, Any]:
    fields = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    if settings.filter is None:
        del fields["filter"]  # so that releases without filters can open it
    return {
        "version": VERSION,
        "source": source.portable(),
        "settings": fields,
        # Without a seed, copies must not all draw the same crops.
        "rng": None if rng is None or settings.seed is None else rng.bit_generator.state,
        "stamp": _stamp(source),
        "index_version": INDEX_VERSION,
        "index": index.to_state(),
    }


def check_version(state: dict[str, Any], version: int) -> None:
    if state.get("version") != version:
        raise FormatError(
            f"this reader was pickled in format {state.get('version')!r}, and this mediaio reads format {version}; "
            "upgrade mediaio"
        )


def from_state(state: dict[str, Any]) -> Stored:
    check_version(state, VERSION)
    rng = None
    if state["rng"] is not None:
        rng = np.random.default_rng()
        rng.bit_generator.state = state["rng"]
    index = state["index"] if state["index_version"] == INDEX_VERSION else None
    return Stored(state["source"], Settings(**state["settings"]), rng, state["stamp"], index)
