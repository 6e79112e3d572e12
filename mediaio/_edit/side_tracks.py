"""Audio and subtitles that come from another source than the video, as pieces beside an edit's own."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass

from mediaio._arrays.foreign_arrays import is_array
from mediaio._demux.stream_choice import choose_stream
from mediaio._edit.edit_output import EditOutput
from mediaio._edit.pieces import Input, Piece
from mediaio._edit.retouching import check_cues
from mediaio._edit.route_choice import Chooser
from mediaio._edit.running_piece import indexed_start, start_of
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._errors import ArgumentError, ArgumentTypeError, NotSeekableError, OutOfRangeError
from mediaio._index.timeline import bounds
from mediaio._io.source import SourceOptions
from mediaio._io.source_opening import check_source
from mediaio._read.segments import Segment, as_segment
from mediaio._write.audio_encoder import AudioEncoding
from mediaio._write.output_file import OutputFile
from mediaio_ext.encode.subtitles import is_text

# Sound that was made for a video may outlast it by its encoder's padding.
_PADDING = 0.05
_ORDER = {"video": 0, "audio": 1, "subtitle": 2}


@dataclass(frozen=True)
class SideTrack:
    media_type: str
    segment: Segment
    request: TranscodeRequest
    """For this track alone."""


class SideTracks:
    """From transcode's `audio` and `subtitles`, and a request that still has the arguments for that audio."""

    def __init__(self, audio: object, subtitles: object, request: TranscodeRequest, timeout: float | None) -> None:
        self._opening, self._tracks, self._pipes = SourceOptions(timeout=timeout), list[SideTrack](), set[str]()
        self.rest = request
        """What is left to ask of the main sources."""
        no_audio = {"audio": False, "audio_streams": None, "audio_encoding": AudioEncoding()}
        if not isinstance(audio, bool):
            sound = dataclasses.replace(request.without_video(), subtitles=False)
            self._tracks.append(SideTrack("audio", _segment("audio", audio), sound))
            self.rest = dataclasses.replace(self.rest, **no_audio)  # type: ignore[arg-type]
        if not isinstance(subtitles, bool):
            if isinstance(subtitles, Segment):
                raise ArgumentError("subtitles keep the source's clock and are cut with it, so pass the file itself")
            text = dataclasses.replace(request.without_video(), **no_audio)  # type: ignore[arg-type]
            self._tracks.append(SideTrack("subtitle", _segment("subtitles", subtitles), text))
            self.rest = dataclasses.replace(self.rest, subtitles=False)
        self.sources = [track.segment.source for track in self._tracks]

    def beside(
        self, file: OutputFile, pieces: Sequence[Piece], *, by_source: bool
    ) -> tuple[Sequence[Piece], list[Piece]]:
        """The pieces, and those that play beside them, with the tracks numbered in the usual order.

        `by_source` says that subtitles go by the clock of the pieces' one source, and not by that of their join.
        """
        if not self._tracks:
            return pieces, []
        groups = [("own", piece) for piece in pieces]
        for track in self._tracks:
            groups += [(track.media_type, side) for side in self._pieces(track, file, pieces, by_source)]
        ranks = {
            (group, number): _ORDER.get(choice.header.media_type, 3) + 3 * choice.header.attached_picture
            for group, piece in groups
            for number, choice in piece.choices.items()
        }
        numbers = {key: number for number, key in enumerate(sorted(ranks, key=ranks.__getitem__))}
        made = [
            dataclasses.replace(piece, choices={numbers[group, old]: choice for old, choice in piece.choices.items()})
            for group, piece in groups
        ]
        return made[: len(pieces)], made[len(pieces) :]

    def _pieces(self, track: SideTrack, file: OutputFile, pieces: Sequence[Piece], by_source: bool) -> list[Piece]:
        if track.media_type in self._pipes:
            raise _needed_again(track)
        input, length = Input(track.segment.source, self._opening), sum(piece.lasts or piece.length for piece in pieces)
        try:
            main = choose_stream(input.reader.headers, track.media_type, None, input.name)
            if track.media_type == "audio":
                sides = [self._sound(track, input, main.index, file, length)]
            else:
                if isinstance(track.segment.source, str | os.PathLike) and is_text(input.reader.codecs[main.index]):
                    check_cues(track.segment.source)
                spans = [_span_of(piece, file) for piece in pieces] if by_source else [(0.0, length)]
                sides = _subtitles(track, input, file, spans)
        except BaseException:
            input.close()
            raise
        self._pipes |= set() if input.can_index else {track.media_type}
        input.rest()
        return sides

    def _sound(self, track: SideTrack, input: Input, main: int, file: OutputFile, length: float) -> Piece:
        start, stop = bounds(track.segment.start, track.segment.stop)
        if (start := max(start, 0.0)) >= input.duration:
            raise OutOfRangeError(f"{input.name} has no sound from {start:g} s on; it lasts {input.duration:g} s")
        streams = track.request.audio_streams or (main,)
        request = dataclasses.replace(track.request, start=start, stop=stop, audio_streams=streams)
        # Only an encoder cuts sound exactly where the video turns out to end.
        outlasts = min(stop, input.duration) - start > length + _PADDING or self.rest.filter is not None
        return Piece(
            input, request, dict(enumerate(Chooser(input.reader, file, request, cuts_audio=outlasts).routes()))
        )


def _span_of(piece: Piece, file: OutputFile) -> tuple[float, float]:
    """In its source. A copy may begin before the piece's start."""
    start = start_of(piece, EditOutput(file, [piece], {}), indexed_start(piece))
    return start, max(piece.request.start + piece.length, start + _PADDING)


def _subtitles(track: SideTrack, input: Input, file: OutputFile, spans: list[tuple[float, float]]) -> list[Piece]:
    if spans[1:] and not input.can_index:
        raise _needed_again(track)
    choices, sides = dict(enumerate(Chooser(input.reader, file, track.request).routes())), []
    for number, (start, stop) in enumerate(spans):
        request = dataclasses.replace(track.request, start=start, stop=stop)
        sides.append(Piece(input, request, choices, accompanies=number if spans[1:] else None))
        choices = {key: choice for key, choice in choices.items() if choice.header.media_type == "subtitle"}  # no fonts
    return sides


def _needed_again(track: SideTrack) -> NotSeekableError:
    return NotSeekableError(f"The {track.media_type} track is read more than once, so its source can't be a pipe")


def _segment(name: str, given: object) -> Segment:
    if is_array(given) and (getattr(given, "dtype", None), getattr(given, "ndim", None)) != ("uint8", 1):
        raise ArgumentTypeError(
            f"{name} must be True or False, or a file, not an array; write_audio makes one of samples"
        )
    if not isinstance(given, Segment):
        check_source(given, f"{name}, which is not True or False,")
    return as_segment(given)
