"""Audio and subtitles that come from another source than the video, as pieces beside an edit's own."""

from __future__ import annotations

import dataclasses
import math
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
        self._opening, self._tracks, self._spent = SourceOptions(timeout=timeout), list[SideTrack](), set[str]()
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

    def beside(self, file: OutputFile, pieces: Sequence[Piece]) -> tuple[Sequence[Piece], list[Piece]]:
        """The pieces, and those that play beside them, with the tracks numbered in the usual order."""
        if not self._tracks:
            return pieces, []
        sides = [self._piece(track, file, pieces) for track in self._tracks]
        groups = [(None, piece) for piece in pieces] + list(enumerate(sides))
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

    def _piece(self, track: SideTrack, file: OutputFile, pieces: Sequence[Piece]) -> Piece:
        if track.media_type in self._spent:
            raise NotSeekableError(f"The {track.media_type} track is for several files, so its source can't be a pipe")
        input, length = Input(track.segment.source, self._opening), sum(piece.length for piece in pieces)
        try:
            reader, request, segment = input.reader, track.request, track.segment
            main = choose_stream(reader.headers, track.media_type, None, input.name)
            if track.media_type == "audio":
                start, stop = max(segment.start or 0.0, 0.0), math.inf if segment.stop is None else segment.stop
                if start >= input.duration:
                    raise OutOfRangeError(
                        f"{input.name} has no sound from {start:g} s on; it lasts {input.duration:g} s"
                    )
                request = dataclasses.replace(request, audio_streams=request.audio_streams or (main.index,))
            else:
                if isinstance(segment.source, str | os.PathLike) and is_text(reader.codecs[main.index]):
                    check_cues(segment.source)
                start = (
                    0.0 if pieces[1:] else start_of(pieces[0], EditOutput(file, pieces, {}), indexed_start(pieces[0]))
                )
                stop = max(length + (0.0 if pieces[1:] else pieces[0].request.start), start + _PADDING)
            # Only an encoder cuts sound exactly where the video turns out to end.
            outlasts = min(stop, input.duration) - start > length + _PADDING or self.rest.filter is not None
            request = dataclasses.replace(request, start=start, stop=stop)
            routes = Chooser(reader, file, request, cuts_audio=outlasts).routes()
        except BaseException:
            input.close()
            raise
        self._spent |= set() if input.can_index else {track.media_type}
        input.rest()
        return Piece(input, request, dict(enumerate(routes)))


def _segment(name: str, given: object) -> Segment:
    if is_array(given) and (getattr(given, "dtype", None), getattr(given, "ndim", None)) != ("uint8", 1):
        raise ArgumentTypeError(
            f"{name} must be True or False, or a file, not an array; write_audio makes one of samples"
        )
    if not isinstance(given, Segment):
        check_source(given, f"{name}, which is not True or False,")
    return as_segment(given)
