"""An edit is a list of pieces. Each is a span of an input, with a route for each of the streams that it keeps."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mediaio._decode.open_video import OpenVideo
from mediaio._demux.packet_reader import PacketReader
from mediaio._demux.stream_packets import StreamPackets
from mediaio._edit.open_gops import LOOK_BACK
from mediaio._edit.route_choice import RouteChoice
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._edit.video_stretches import Splicing, VideoStretch
from mediaio._errors import ClosedError
from mediaio._index.display_order import MOST_REORDER
from mediaio._index.excerpt import index_of_span
from mediaio._index.frame_index import Index
from mediaio._index.video_track import VideoTrack
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import Source, SourceOptions
from mediaio._io.source_opening import open_source

_FILTER_COST = "filter= runs on the CPU, so decoding does too"
# Seconds by which a piece's ends may yet move, as they do to its frames' edges.
_MARGIN = 0.5
# Indexing from the cues reads whole packets, so it pays where so many times as much lies before the pieces as in them.
_LATE = 4
# A copy that begins at an open GOP goes by so many frames before its keyframe.
_BEFORE = LOOK_BACK + MOST_REORDER


class Input:
    """A source of an edit, and what is known of it. Between its pieces it may `rest`, so that few are open at once."""

    def __init__(self, source: object, options: SourceOptions) -> None:
        self.given, self._options = source, options
        self.since, self.until = math.inf, 0.0
        """No piece goes beyond these times, so no index need. One that begins late does not number frames truly."""
        self._source: Source | None = None
        self._reader: PacketReader | None = None
        self._tracks: dict[int, VideoTrack] = {}
        self._indexes: dict[int, Index] = {}
        self._indexed: tuple[float, float] | None = None
        self.stays_open = False
        self._closed = False
        try:
            reader = self.reader
        except BaseException:
            self.close()
            raise
        self.name, self.can_index, self.chapters = reader.name, reader.can_index, reader.container.chapters()
        self.zero = float(reader.start or 0)
        """The container's time at the source's time 0."""
        self.duration = reader.duration or math.inf

    @property
    def reader(self) -> PacketReader:
        if self._reader is None:
            self._source = source = open_source(self.given, self._options)
            if self._closed:
                source.close()
                raise ClosedError(f"{source.name}: the edit has ended")
            with translated(source.name):
                self._reader = PacketReader(source)
        return self._reader

    def track(self, stream: int) -> VideoTrack:
        """A video stream with its index, and a reader of its own."""
        if self._indexed is None:
            self._indexed = self.since - _MARGIN, self.until + _MARGIN
        elif self._has_outgrown_indexes:
            self._tracks, self._indexes, self._indexed = {}, {}, (-math.inf, math.inf)
        if stream not in self._tracks:
            packets, (since, until) = StreamPackets.open(self.reader.source, "video", stream), self._indexed
            index = self._indexes.get(stream)
            if index is None and not self.reader.is_mp4 and since > _LATE * (min(until, self.duration) - since) > 0:
                index = index_of_span(packets, since, until, _BEFORE)
            self._tracks[stream] = VideoTrack(packets, index, until)
        return self._tracks[stream]

    @property
    def _has_outgrown_indexes(self) -> bool:
        """Whether they were made for earlier pieces, and leave out some of the later ones."""
        return self._indexed is not None and not self._indexed[0] <= self.since <= self.until <= self._indexed[1]

    def video(self, stream: int, request: TranscodeRequest) -> OpenVideo:
        """A video stream, ready to be decoded as a request says. The caller closes it."""
        options = request.decoding
        if request.filter is not None and request.gpu is not None:
            options = dataclasses.replace(options, software_reason=_FILTER_COST)
        return OpenVideo(StreamPackets(self.reader, stream), options)

    def index(self, stream: int) -> Index | None:
        """If one has been made that goes far enough."""
        if self._has_outgrown_indexes:
            return None
        return self._tracks[stream].index if stream in self._tracks else self._indexes.get(stream)

    def rest(self) -> None:
        """Close what can be opened again by its name."""
        source = self._source
        if source is not None and (source.path or source.url) and self.can_index and not self.stays_open:
            self._indexes |= {stream: track.index for stream, track in self._tracks.items()}
            self._release()

    def interrupt(self) -> None:
        """End a read that is waiting. Any thread may."""
        self._closed = True
        if (source := self._source) is not None:
            source.close()

    def close(self) -> None:
        self._closed = True
        self._release()

    def _release(self) -> None:
        opened, self._reader, self._source, self._tracks = self._reader or self._source, None, None, {}
        if opened is not None:
            opened.close()


@dataclass(frozen=True, eq=False)
class Piece:
    """The span of `input` from `request.start` until `request.stop`."""

    input: Input
    request: TranscodeRequest
    choices: Mapping[int, RouteChoice]
    """By the number of the destination's track."""
    lasts: float | None = None
    """How many seconds of a join it takes, if its last picture is to stay until then."""
    stretches: Sequence[VideoStretch] = ()
    splicing: Splicing | None = None
    """With `stretches`, where its video is not simply copied or fed to one encoder."""
    reason: str | None = None
    """Why its video is encoded, if a copy was tried."""
    accompanies: int | None = None
    """For one that plays beside a join, the number of the only piece that it goes with."""

    def __post_init__(self) -> None:
        input, request = self.input, self.request
        input.since = min(input.since, 0.0 if request.editing else request.start)  # `fn` is told frames' numbers.
        input.until = max(input.until, request.stop)

    @property
    def length(self) -> float:
        """In seconds, as far as headers tell."""
        return min(self.request.stop, self.input.duration) - self.request.start

    @property
    def video(self) -> RouteChoice | None:
        """The first video stream's."""
        return next((one for one in self.choices.values() if one.plays and one.header.media_type == "video"), None)
