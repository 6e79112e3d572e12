"""From the caller's sources and Segments to an edit's pieces. All are opened before anything is written."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Sequence

from mediaio._edit import joining
from mediaio._edit.concat_script import read_script
from mediaio._edit.edit_options import EditOptions
from mediaio._edit.edit_output import EditOutput
from mediaio._edit.pieces import Input, Piece
from mediaio._edit.route_choice import Chooser
from mediaio._edit.side_by_side import side_by_side
from mediaio._edit.splice_plan import SMART_CODECS, CannotSplice, spliced
from mediaio._edit.transcode_request import COPY, SMART, TranscodeRequest, identity
from mediaio._errors import ArgumentError, DecodeError, FormatError, MediaError, warn
from mediaio._io.ffmpeg_errors import translated
from mediaio._io.source import SourceOptions
from mediaio._read.segments import Segment
from mediaio._write.audio_encoder import AudioEncoding
from mediaio._write.destination_opening import DestinationLike
from mediaio._write.output_file import OutputFile
from mediaio._write.video_plan import VideoEncoding, check_video

# These say how the frames at a cut are encoded, and leave the others as they are.
_FOR_THE_CUTS = {"codec", "crf", "bit_rate", "options"}
_MOST_NESTED_SCRIPTS = 4
# Any further sources are closed between their checks and their turn.
_KEPT_OPEN = 16


class EditPlanner(contextlib.ExitStack):
    """Opens each source once, and closes them all when it is left."""

    def __init__(self, edit: EditOptions) -> None:
        super().__init__()
        self._edit = edit
        self._inputs: dict[object, Input] = {}
        self._destinations: dict[object, str] = {}

    def file(self, destination: DestinationLike) -> OutputFile:
        """Nothing is created yet. Name every destination before any source."""
        file = self._edit.output_file(destination, ())
        if (key := identity(destination)) in self._destinations:
            raise ArgumentError(f"{file.name} is the destination of two spans; give each its own")
        self._destinations[key] = file.name
        return file

    def _open(self, source: object, *, again: bool, listed: bool) -> Input:
        """With `again`, it is read once more if it has been before. One that is `listed` in a script has no options."""
        if (key := identity(source)) in self._destinations:
            name = self._destinations[key]
            raise ArgumentError(f"{name} is the source itself. Write to another name, and rename that afterwards")
        if (input := self._inputs.get(key)) is None:
            input = self._inputs[key] = Input(source, SourceOptions()) if listed else self._edit.open(source)
            self.callback(input.close)
            input.stays_open = len(self._inputs) <= _KEPT_OPEN
        elif again and not input.can_index:
            raise ArgumentError(f"{input.name} can't seek, so it can be read for only one piece")
        return input

    def pieces(self, segment: Segment, file: OutputFile, *, joined: bool = False, depth: int = 0) -> list[Piece]:
        """One, or for an ffconcat script any number. With `joined`, the call's span is the join's and not theirs."""
        request = dataclasses.replace(self._edit.request, start=0.0, stop=math.inf) if joined else self._edit.request
        request, input = for_segment(request, segment), self._open(segment.source, again=joined, listed=depth > 0)
        if input.reader.kind == "concat":
            listed = self._listed(input, file, request.transforms, depth)
            return joining.within(listed, request.start, request.stop, input.name)
        if not joined:
            return [self._edit.piece(input, file, request)]
        piece = self._edit.piece(input, file, _for_a_join(input, request))
        with translated(input.name, DecodeError):
            input.reader.select(choice.header.index for choice in piece.choices.values())  # refuses encrypted ones
            piece = joining.joinable(dataclasses.replace(piece, request=request), file)
        input.rest()
        return [piece]

    def _listed(self, script: Input, file: OutputFile, transforms: object, depth: int) -> list[Piece]:
        if depth >= _MOST_NESTED_SCRIPTS:
            raise FormatError(f"{script.name} names itself, or scripts that are nested over {depth} deep")
        pieces = []
        for entry in read_script(script.reader):
            zero = self._open(entry.path, again=True, listed=True).zero
            start = 0.0 if entry.inpoint is None else max(entry.inpoint - zero, 0.0)
            stop = min(
                math.inf if entry.outpoint is None else entry.outpoint - zero, start + (entry.duration or math.inf)
            )
            if stop <= start:
                raise FormatError(f"{script.name}: the outpoint of {entry.path} is not after its inpoint")
            found = self.pieces(
                Segment(entry.path, start, stop, transforms=transforms), file, joined=True, depth=depth + 1
            )
            pieces += [dataclasses.replace(found[0], lasts=entry.duration)] if len(found) == 1 else found
        return pieces

    def output(
        self, file: OutputFile, pieces: Sequence[Piece], *, copies: bool = False, alone: bool = True
    ) -> EditOutput:
        """With `copies`, video is copied wherever nothing needs it encoded. `alone` says that it is the only one."""
        is_join, codec = len(pieces) > 1, pieces[0].request.encoding.codec
        with translated(pieces[0].input.name, DecodeError):
            pieces = joining.aligned(pieces, file) if is_join else pieces
            unchanged = not any(piece.request.video_changes for piece in pieces)
            if (video := pieces[0].video) is None:
                return self._edit.output(file, pieces)
            is_loose = video.how != "copy"  # as a piece of a join is, until all have been compared
            if codec == SMART or (unchanged and (is_loose if codec == COPY else copies)):
                pieces = _spliced_if_possible(pieces, file)
            if pieces[0].splicing is None and (is_join or copies or codec == SMART):
                pieces = [_made_even(piece) for piece in pieces]
            if pieces[0].splicing is None and is_join:
                pieces = joining.fitted(pieces)
            elif pieces[0].splicing is None and alone:
                pieces = [side_by_side(pieces[0], file)]
            return self._edit.output(file, pieces)


def for_segment(request: TranscodeRequest, segment: Segment) -> TranscodeRequest:
    """With the span that both have, and the Segment's transforms if it has any."""
    if segment.sampler is not None:
        raise ArgumentError(f"{segment!r} has a sampler, which is for reading; to change the rate, pass fps")
    return dataclasses.replace(
        request,
        start=max(request.start, segment.start or 0.0),
        stop=min(request.stop, math.inf if segment.stop is None else segment.stop),
        transforms=request.transforms if segment.transforms is None else segment.transforms,
    )


def _made_even(piece: Piece) -> Piece:
    """For one that is encoded to fit others, or for want of a copy. An odd size of its own is then no mistake."""
    request = piece.request
    retouching = dataclasses.replace(request.retouching, even=not (request.sets_size or request.filter))
    return dataclasses.replace(piece, request=dataclasses.replace(request, retouching=retouching))


def _for_a_join(input: Input, request: TranscodeRequest) -> TranscodeRequest:
    """The request by which a piece's streams are chosen. Whether they can be copied depends on the other pieces."""
    has_sound = any(header.media_type == "audio" for header in input.reader.headers)
    if request.encoding.codec == COPY:
        request = dataclasses.replace(request, encoding=VideoEncoding())
    return request if has_sound else dataclasses.replace(request, audio_streams=None, audio_encoding=AudioEncoding())


def _spliced_if_possible(pieces: Sequence[Piece], file: OutputFile) -> Sequence[Piece]:
    codec = pieces[0].request.encoding.codec
    try:
        if change := next((one for p in pieces for one in p.request.video_changes if one not in _FOR_THE_CUTS), None):
            raise CannotSplice(f"{change} changes every frame")
        result = spliced(pieces, file)
    except CannotSplice as why:
        if codec == COPY:
            raise ArgumentError(
                f"{file.name} can't be joined by copying, because {why}. Pass codec='smart' to encode only what must be"
            ) from None
        if codec != SMART:
            return [dataclasses.replace(piece, reason=str(why)) for piece in pieces]
        warn(f"{file.name} is encoded whole, because {why}")
        settings = _like_the_source(pieces[0], file)
        return [
            dataclasses.replace(piece, request=dataclasses.replace(piece.request, encoding=settings), reason=str(why))
            for piece in pieces
        ]
    return result if len(result) > 1 or codec != SMART else [_with_sound_copied(result[0], file)]


def _like_the_source(piece: Piece, file: OutputFile) -> VideoEncoding:
    """Its codec, if that is one that "smart" would have kept and the file can hold."""
    assert piece.video is not None
    settings = dataclasses.replace(piece.request.encoding, codec=piece.video.header.codec)
    with contextlib.suppress(MediaError):
        if settings.codec in SMART_CODECS and not piece.request.web and check_video(settings, file):
            return settings
    return dataclasses.replace(settings, codec=None)


def _with_sound_copied(piece: Piece, file: OutputFile) -> Piece:
    """Beside copied video, lossy sound is cut between packets rather than encoded again."""
    request = dataclasses.replace(piece.request, encoding=VideoEncoding(codec=COPY))
    chooser, choices = Chooser(piece.input.reader, file, request), dict(piece.choices)
    for number, choice in choices.items():
        if choice.header.media_type == "audio" and choice.codec is None:
            choices[number] = chooser.audio_route(choice.header)
    return dataclasses.replace(piece, choices=choices)
