"""The video of an ordinary MP4, whose own tables say all that decoding needs."""

from __future__ import annotations

from fractions import Fraction
from typing import Self

from mediaio._demux.deferred_packets import DeferredPackets
from mediaio._io.source import SOURCE_OPTIONS, Source, SourceOptions
from mediaio_ext.demux.codec import Codec
from mediaio_ext.demux.mp4_track import Mp4Track
from mediaio_ext.demux.stream_header import NO_CROP, Crop


def needs_demuxer(opening: SourceOptions, stream: int | None) -> bool:
    """Whether the caller asks for what only libavformat can tell or do."""
    return stream is not None or opening.container is not None or not SOURCE_OPTIONS.issuperset(opening.options or ())


class Mp4Packets(DeferredPackets):
    def __init__(self, source: Source, track: Mp4Track) -> None:
        self._attach(source)
        self.track = track

    @classmethod
    def find(cls, source: Source, stream: int | None, track: Mp4Track | None = None) -> Self | None:
        """`track` is one that an OpeningJob has examined."""
        if not source.seekable or source.demuxer is not None or needs_demuxer(source.opening, stream):
            return None
        track = track or Mp4Track(source.content, source.remote)
        return cls(source, track) if track.examine() else None

    @property
    def time_base(self) -> Fraction:
        return Fraction(1, self.track.clock[0])

    @property
    def codec(self) -> Codec:
        return self._demuxed.codec if "_demuxed" in self.__dict__ else self.track.codec

    @property
    def display_matrix(self) -> tuple[int, ...] | None:
        return self.track.display_matrix

    @property
    def crop(self) -> Crop:
        return NO_CROP  # The parser declines a sample entry with any box that it does not know, such as `clap`.
