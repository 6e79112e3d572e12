"""Which tags and chapters carry over."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from mediaio._demux.packet_reader import PacketReader
from mediaio_ext.core.descriptions import Chapter

# These describe the bytes that were in the source, and the muxer writes its own.
_OF_THE_FILE = {"encoder", "major_brand", "minor_version", "compatible_brands", "duration", "itunsmpb"}
_STATISTICS = ("duration", "bps", "number_of_frames", "number_of_bytes", "_statistics_")
_OF_THE_CODEC = ("encoder", "vendor_id", "alpha_mode", "rotate")


def file_tags(reader: PacketReader, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tags are matched without regard to case, and a change to None removes one."""
    found = reader.container.metadata()
    if reader.kind == "ogg" and len(sound := [h for h in reader.headers if h.sample_rate]) == 1:
        found = sound[0].metadata | found  # Ogg has tags only in its streams.
    replaced = _OF_THE_FILE | {str(key).lower() for key in changes}
    kept = {key: value for key, value in found.items() if key.lower() not in replaced}
    return kept | {key: value for key, value in changes.items() if value is not None}


def stream_tags(found: Mapping[str, str], *, copied: bool, moved: bool) -> dict[str, str]:
    stale = _STATISTICS if copied else _STATISTICS + _OF_THE_CODEC
    kept = {key: value for key, value in found.items() if not key.lower().startswith(stale)}
    return without_timecode(kept) if moved else kept


def without_timecode(found: Mapping[str, str]) -> dict[str, str]:
    """It is that of the source's first frame."""
    return {key: value for key, value in found.items() if key.lower() != "timecode"}


def chapters_within(chapters: Iterable[Chapter], start: float, stop: float, offset: float) -> list[Chapter]:
    """Cut to a span of the container's clock, which is moved to begin at `offset`."""
    zero = start - offset
    return [
        Chapter(max(chapter.start, start) - zero, min(chapter.stop, stop) - zero, chapter.metadata)
        for chapter in chapters
        if chapter.start < stop and (chapter.stop > start or chapter.start >= start)
    ]
