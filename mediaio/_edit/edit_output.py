"""One destination of an edit: its pieces, its tracks, and the encoders that last from one piece to the next."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from mediaio._decode.decoder_factory import DecoderInfo
from mediaio._edit import tags
from mediaio._edit.audio_copy import AudioCopy
from mediaio._edit.copy_routes import StillCopy, SubtitleCopy
from mediaio._edit.frame_editor import MOST_IN_A_CHUNK
from mediaio._edit.frame_writer import FrameWriter
from mediaio._edit.pieces import Piece
from mediaio._edit.route import Route
from mediaio._edit.route_choice import RouteChoice
from mediaio._edit.sample_writer import SampleWriter, common_format
from mediaio._edit.splicer import Splicer
from mediaio._edit.stages import StagePipeline
from mediaio._edit.video_copy import VideoCopy
from mediaio._errors import EncodeError, OutOfRangeError, warn
from mediaio._index.timeline import LONG_WAIT
from mediaio._io.ffmpeg_options import ffmpeg_options
from mediaio._public import public
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputFile, OutputTrack

_NOTICEABLE = 1e-3
_DEPTH = 8


@public
@dataclass(frozen=True)
class Transcoded:
    """What `transcode`, `concat` or `split` has written to one destination."""

    start: float
    """The source's time, in seconds, at which the destination begins. For several pieces, 0."""
    stop: float
    """The source's time at which it ends. For several pieces, their whole length."""
    frames: int
    """How many video frames were written. Those of a copy include any that its edit list hides."""
    decoder: DecoderInfo | None
    """What decoded the video, and why; None if it was copied or left out."""
    encoder: EncoderInfo | None
    """What encoded it, and why."""
    streams: dict[int, str] = dataclasses.field(hash=False)
    """For each stream that was kept, by its number in the (first) source: "copy", "encode", "smart" or "convert"."""


class SidePass(Protocol):
    """The reading of a piece that plays beside the others."""

    @property
    def has_ended(self) -> bool: ...

    def keep_up(self, seconds: float) -> None: ...

    def stop(self) -> None: ...


class EditOutput:
    """`pieces` follow one another. Those `beside` them fill other tracks, from 0 until the others have ended.

    The reading thread begins and ends the pieces. `complete` and `abandon` are for the caller's.
    """

    def __init__(
        self, file: OutputFile, pieces: Sequence[Piece], metadata: Mapping[str, Any], beside: Sequence[Piece] = ()
    ) -> None:
        self.file, self.pieces, self.beside, self._metadata = file, pieces, beside, metadata
        self.is_join = len(pieces) > 1
        self.tracks: dict[int, OutputTrack] = {}
        self.frame_writers: dict[int, FrameWriter] = {}
        self.sample_writers: dict[int, SampleWriter] = {}
        self.splicers: dict[int, Splicer] = {}
        self.side_passes: dict[Piece, SidePass] = {}
        self.offset = 0.0
        """The destination's time at which the next piece begins."""
        self.result: Transcoded | None = None
        self._all = (*pieces, *beside)
        self._piece = pieces[0]
        self._routes: list[Route] = []
        self._leaders: list[Route] = []
        self._silent: list[SampleWriter] = []
        self._decoder: DecoderInfo | None = None
        self._opened = False
        self._span = 0.0, 0.0

    @property
    def track_count(self) -> int:
        return len({number for piece in self._all for number in piece.choices})

    def open(self) -> None:
        """Create the temporary file, or connect."""
        if not self._opened:
            self._opened = True
            if any(choice.header.attached_picture for choice in self.pieces[0].choices.values()):
                self.file.options.setdefault("max_interleave_delta", 10_000_000)  # or all would wait for its second
            self.file.open()

    def add_tracks(self, start: float, pipeline: StagePipeline) -> None:
        """`start` is the first source's time at the destination's 0."""
        self.open()
        file, first, offset = self.file, self.pieces[0], 0.0
        file.in_background = pipeline.mux
        file.metadata = ffmpeg_options(tags.file_tags(first.input.reader, self._metadata))
        file.metadata = tags.without_timecode(file.metadata) if start else file.metadata
        for piece in self.pieces:
            zero, begin = piece.input.zero, start if piece is first else piece.request.start
            if offset < math.inf:
                file.chapters += tags.chapters_within(
                    piece.input.chapters, zero + begin, zero + piece.request.stop, offset
                )
            offset += piece.lasts or piece.length
        users: dict[int, list[tuple[Piece, RouteChoice]]] = {}
        for piece in self._all:
            for number, choice in piece.choices.items():
                users.setdefault(number, []).append((piece, choice))
        self.tracks = {number: file.add_track(users[number][0][1].header.media_type) for number in sorted(users)}
        for number, track in self.tracks.items():
            piece, choice = users[number][0]
            header, reader, copied = choice.header, piece.input.reader, choice.how in ("copy", "splice")
            track.stream.inherit(reader.container, header.index, side_data=copied)
            track.stream.set_metadata(tags.stream_tags(header.metadata, copied=copied, moved=start > 0))
            if header.media_type == "subtitle":
                SubtitleCopy.describe(track, reader, header, choice.codec)
            elif choice.how == "encode" and header.media_type == "audio":
                self.sample_writers[number] = self._sample_writer(track, users[number], pipeline)
            elif piece.splicing is not None and choice is piece.video:
                self.splicers[number] = Splicer(track, piece.splicing)
            elif choice.how == "encode":
                # While `fn` works on one chunk, the encoder must have all of the one before to get on with.
                editing = piece.request.editing
                depth = (editing.chunk_size or MOST_IN_A_CHUNK) if editing else _DEPTH
                self.frame_writers[number] = FrameWriter(track, piece.request, pipeline.encoder(depth))
        for piece in self.pieces[1:]:
            if piece.input is not first.input:
                piece.input.rest()

    def _sample_writer(
        self, track: OutputTrack, users: list[tuple[Piece, RouteChoice]], pipeline: StagePipeline
    ) -> SampleWriter:
        (first, choice), (widest, most) = users[0], max(users, key=lambda user: user[1].header.channels)
        settings, layout = first.request.audio_encoding, widest.input.reader.codecs[most.header.index].layout
        rate = settings.sample_rate if self.is_join and settings.filter is None else None
        format = common_format([choice.header for _, choice in users], layout, rate)
        settings = dataclasses.replace(settings, codec=settings.codec or choice.codec)
        return SampleWriter(track, settings, format, pipeline, fitted=self.is_join or first in self.beside)

    def begin_piece(self, piece: Piece, routes: list[Route]) -> None:
        if piece not in self.beside:
            playing = [route for route in routes if not isinstance(route, SubtitleCopy | StillCopy)]
            self._piece, self._routes = piece, playing
            self._leaders = [route for route in playing if route.header.media_type == "video"][:1] or playing[:1]
            taken = {number for one in (piece, *self.beside) for number in one.choices}
            self._silent = [writer for number, writer in self.sample_writers.items() if number not in taken]

    @property
    def elapsed(self) -> float:
        """The destination's time up to which its pieces have been taken."""
        done = (min(route.position, route.cut.stop) - route.cut.start for route in self._leaders)
        return self.offset + max(0.0, *done, 0.0)

    @property
    def frames(self) -> int:
        """How many have been written."""
        return next((track.packets for track in self.tracks.values() if track.media_type == "video"), 0)

    def keep_up(self) -> None:
        """The tracks that the piece does not fill follow it, so that the muxer need not hold it whole."""
        for writer in self._silent:
            writer.end_at(self.elapsed)
        for piece, side in self.side_passes.items():
            side.keep_up(self.elapsed)
            for number in piece.choices.keys() & self.sample_writers.keys() if side.has_ended else ():
                self.sample_writers[number].pad_until(self.elapsed)

    def end_piece(self, piece: Piece) -> None:
        """Its routes have finished."""
        if piece in self.beside:
            return
        filled = self._filled()
        start = min((route.start for route in filled), default=piece.request.start)
        stop = max((route.position for route in filled), default=start)
        self._warn_of_inexact_copy(filled, start, stop)
        leader = next(iter(self._leaders), None)
        # Encoders pad sound to whole packets, which must not put a gap between two pieces' pictures.
        if self.is_join and leader in filled and leader is not None and stop < leader.position + LONG_WAIT:
            stop = leader.position
        stop = stop if piece.lasts is None else start + piece.lasts
        self._decoder = self._decoder or (leader.decoder if leader else None)
        self.offset, self._leaders = self.offset + stop - start, []
        self._span = (0.0, self.offset) if self.is_join else (start, stop)
        self.keep_up()
        is_last = piece is self.pieces[-1]
        for side in [side for side in self.side_passes if is_last or side.accompanies is not None]:
            self.side_passes.pop(side).stop()
        beside = {number for one in self.beside for number in one.choices}
        for number, writer in self.sample_writers.items():
            if is_last if number in beside else self.is_join:
                writer.end_at(self.offset)

    def _filled(self) -> list[Route]:
        request, name, routes = self._piece.request, self._piece.input.name, self._routes
        filled = [route for route in routes if route.position > request.start and route.has_output]
        span = f"from {request.start:g} s" + (f" until {request.stop:g} s" if request.stop < math.inf else " on")
        if routes and not filled:
            if request.is_trimmed:
                raise OutOfRangeError(f"{name} has nothing {span}; `mediaio.probe` tells how long it is")
            raise EncodeError(f"{self.file.name} was not created, because {name} gave no frames or samples")
        if any(route.header.media_type == "video" and route not in filled for route in self._leaders):
            warn(f"{self.file.name} has no video, because {name} gave no frames {span}")
        return filled

    def _warn_of_inexact_copy(self, filled: list[Route], start: float, stop: float) -> None:
        request, name = self._piece.request, self._piece.input.name
        late = request.start > 0 and abs(start - request.start) > _NOTICEABLE
        is_inexact = (late or stop > request.stop + _NOTICEABLE) and self._piece.splicing is None
        if is_inexact and any(isinstance(o, VideoCopy | AudioCopy) for o in filled):
            warn(
                f"{self.file.name} runs from {start:.3f} s to {stop:.3f} s of {name}, because a copy is cut between "
                "packets, and video starts at a keyframe. For an exact cut, write an .mp4 file or encode"
            )

    def complete(self, pipeline: StagePipeline) -> None:
        """Once the last piece has ended: wait for the encoders, and put the file in its place."""
        encoders: list[FrameWriter | SampleWriter] = [*self.frame_writers.values(), *self.sample_writers.values()]
        for frames in self.frame_writers.values() if self.pieces[-1].lasts else ():
            frames.end(self.offset)
        for one in encoders:
            one.finish()
        pipeline.finish([one.stage for one in encoders])
        for writer in self._writers():
            writer.close()
        if not any(track.packets for track in self.tracks.values()) and self._routes:
            raise EncodeError(f"{self.file.name} was not created, because {self._piece.input.name} gave no frames")
        encoder = next((one.info for one in self._writers() if not isinstance(one, SampleWriter)), None)
        if encoder is not None and (why := self.pieces[0].reason) is not None:
            encoder = dataclasses.replace(encoder, reason=f"{encoder.reason}; nothing was copied, because {why}")
        spliced = "copy" if encoder is None else "smart"
        choices = self.pieces[0].choices.values()
        streams = {one.header.index: spliced if one.how == "splice" else one.how for one in choices}
        start, stop = (round(seconds, 9) for seconds in self._span)  # They are sums, of other terms in each pass.
        result = Transcoded(start, stop, self.frames, self._decoder, encoder, streams)
        self._forget()
        self.file.finish()
        self.result = result

    def abandon(self, error: BaseException, *, idle: bool) -> None:
        """`idle` says that no other thread is at work: an encoder takes one call at a time."""
        if self.result is not None:
            return
        try:
            for writer in self._writers() if idle else ():
                with contextlib.suppress(Exception):  # An encoder that has failed may do so again, in any way.
                    writer.close()
        finally:
            begun = all(route.position > self._piece.request.start and route.track.packets for route in self._leaders)
            if not (self.offset or (begun and self._routes)):
                self.file.tracks.clear()  # Nothing is worth keeping as a partial file.
            self._forget()
            self.file.abandon(error)

    def _writers(self) -> list[FrameWriter | Splicer | SampleWriter]:
        return [*self.frame_writers.values(), *self.splicers.values(), *self.sample_writers.values()]

    def _forget(self) -> None:
        self.frame_writers, self.splicers, self.sample_writers, self.side_passes = {}, {}, {}, {}
        self._routes, self._leaders, self._silent = [], [], []
