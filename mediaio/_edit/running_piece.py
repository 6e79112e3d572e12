"""A piece that has been begun: its cut, and a route for each of its streams."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mediaio._edit.audio_copy import AudioCopy
from mediaio._edit.audio_route import EncodedAudio
from mediaio._edit.copy_routes import StillCopy, SubtitleCopy
from mediaio._edit.edit_output import EditOutput
from mediaio._edit.pieces import Piece
from mediaio._edit.route import Cut, Route
from mediaio._edit.route_choice import RouteChoice
from mediaio._edit.spliced_video import SplicedVideo
from mediaio._edit.stages import StagePipeline
from mediaio._edit.video_copy import VideoCopy
from mediaio._edit.video_route import EncodedVideo
from mediaio._errors import Problems
from mediaio._write.containers import MP4_FAMILY


class CopyStart(NamedTuple):
    """Where a copy of video begins: as `VideoCopy`'s `first`, and at what time if that is not after the piece's."""

    packet: int = 0
    keyframe: float | None = None


def indexed_start(piece: Piece) -> CopyStart:
    if (video := piece.video) is None or video.how != "copy" or not piece.request.start or not piece.input.can_index:
        return CopyStart()
    track, start = piece.input.track(video.header.index), piece.request.start
    packet, keyframe = track.entry_at(start, on_screen=True)
    return CopyStart(packet, keyframe if keyframe <= track.timeline.snap(start) else None)


def start_of(piece: Piece, output: EditOutput, entry: CopyStart) -> float:
    """The source's time at which the piece begins. Without an edit list, a copy can't begin after its keyframe."""
    copied = piece.video is not None and piece.video.how == "copy"
    if copied and output.file.container.name not in MP4_FAMILY:
        return max(entry.keyframe or 0.0, 0.0)
    return piece.request.start


class RunningPiece:
    """`is_independent` says which streams are read through their indexes. `shift` is as in `Cut`."""

    def __init__(
        self,
        piece: Piece,
        output: EditOutput,
        entry: CopyStart,
        shift: float,
        is_independent: Callable[[RouteChoice], bool],
        problems: Problems,
        pipeline: StagePipeline,
    ) -> None:
        self.piece, self.output, self._pipeline = piece, output, pipeline
        start, alone = start_of(piece, output, entry), output.track_count == 1 and not output.is_join
        self.cut = Cut(piece.input.reader, problems, start, piece.request.stop, alone, shift, output.offset)
        self.heard = self.deaf = False
        """Whether the shared pass has given it any packets; and whether that has no more for it."""
        if not output.tracks:
            output.add_tracks(start, pipeline)
        self.routes: list[Route] = []
        for number, choice in piece.choices.items():
            route = self._route(number, choice, entry, independent=is_independent(choice))
            route.independent = is_independent(choice)
            self.routes.append(route)
        self._playing = [
            route for route, choice in zip(self.routes, piece.choices.values(), strict=True) if choice.plays
        ]
        output.begin_piece(piece, self.routes)

    def _route(self, number: int, choice: RouteChoice, entry: CopyStart, *, independent: bool) -> Route:
        header, track, cut, piece = choice.header, self.output.tracks[number], self.cut, self.piece
        if header.media_type == "subtitle":
            return SubtitleCopy(header, track, cut, choice.codec)
        if not choice.plays:
            return StillCopy(header, track, cut)
        if header.media_type == "audio" and choice.how == "copy":
            return AudioCopy(header, track, cut)
        if header.media_type == "audio":
            return EncodedAudio(header, track, cut, self.output.sample_writers[number])
        if piece.splicing is not None:
            return SplicedVideo(header, cut, piece, self.output.splicers[number], self._pipeline)
        if choice.how == "copy":
            return VideoCopy(header, track, cut, piece.input.track(header.index) if independent else None, entry.packet)
        return EncodedVideo(header, cut, piece.request, self.output.frame_writers[number], self._pipeline.caller)

    @property
    def listens(self) -> bool:
        """Whether it needs more of the shared pass."""
        return not self.deaf and any(not route.done and not route.independent for route in self.routes)

    @property
    def waits(self) -> bool:
        """Whether it needs more video or audio of the shared pass."""
        return not self.deaf and any(not route.done and not route.independent for route in self._playing)

    @property
    def is_over(self) -> bool:
        return all(route.done or (self.deaf and not route.independent) for route in self.routes)

    def close(self) -> None:
        for route in self.routes:
            route.close()
