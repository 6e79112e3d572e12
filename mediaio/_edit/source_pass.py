"""One reading of a source, for any number of pieces of it."""

from __future__ import annotations

import contextlib
import math
from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mediaio._audio.audio_run import TRUNCATED
from mediaio._demux import truncation
from mediaio._demux.packet_reader import BATCH_BYTES
from mediaio._edit.audio_route import AudioFeed, EncodedAudio
from mediaio._edit.edit_output import EditOutput
from mediaio._edit.pieces import Piece
from mediaio._edit.route import Route, StreamFeed, StreamTaker
from mediaio._edit.route_choice import RouteChoice
from mediaio._edit.running_piece import CopyStart, RunningPiece, indexed_start, start_of
from mediaio._edit.stages import StagePipeline
from mediaio._edit.timed_seek import PRE_ROLL, Lookout, reach_of, seconds_of, seek_before
from mediaio._edit.video_copy import has_display_times
from mediaio._edit.video_feed import VideoFeed
from mediaio._edit.video_route import EncodedVideo
from mediaio._errors import DecodeError, Problems
from mediaio._io.ffmpeg_errors import translated
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.container import TS_DISCONT
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import times_of

# Seconds by which a subtitle's packet may trail those of the video, and any packet those of a live source.
_SUBTITLE_LAG, _LIVE_LAG = 2.0, 10.0
_COPIED_AT_ONCE, _BESIDE_ENCODER = 1024, 32
# Reading past so many seconds of packets costs about as much as a seek.
_NEAR = 70.0


class SourcePass:
    """Reads and decodes each stream once, and begins each piece only when it is reached, so that few are open at once.

    Streams that have an index are read through it. The others share one demuxer.
    """

    def __init__(self, parts: Sequence[tuple[Piece, EditOutput]], pipeline: StagePipeline) -> None:
        self._parts, self._pipeline, self.input = parts, pipeline, parts[0][0].input
        self._problems = Problems(self.input.name)
        self._coming: deque[tuple[float, CopyStart, Piece, EditOutput]] = deque()
        self._active: list[RunningPiece] = []
        self._feeds: dict[tuple[int, RunningPiece | None], StreamFeed[Any]] = {}
        self._sides: list[SourcePass] = []
        self._lookout: Lookout | None = None
        self._started = self._at_end = self._replays = False
        self._read_to, self._count = -math.inf, 2 * _BESIDE_ENCODER
        self._regroup()

    def start(self) -> None:
        """Make the indexes that say where pieces begin, and begin the first."""
        self._started, (first, output) = True, min(self._parts, key=lambda part: part[0].request.start)
        output.open()
        self._reader = reader = self.input.reader
        ways = {(one.header.index, one.how): one for piece, _ in self._parts for one in piece.choices.values()}
        with translated(reader.name, DecodeError):
            self._independent = {way for way, choice in ways.items() if self._has_own_reader(choice)}
            shared = [choice for choice in ways.values() if not self._is_independent(choice)]
            self._shared = [choice.header.index for choice in shared]
            if shared and reader.can_index and not reader.fresh:
                reader.rewind()
            reader.select(self._shared)
            for piece, its_output in self._parts:
                entry = indexed_start(piece)
                start = start_of(piece, its_output, entry) if reader.can_index else piece.request.start
                self._coming.append((start, entry, piece, its_output))
            self._coming = deque(sorted(self._coming, key=lambda one: one[0]))
            self._post_lookout([choice for choice in shared if choice.plays and choice.how == "copy"])
            if not self._replays or not first.request.start:
                self._begin_next()
                self._reach(self._active[0].cut.start)

    def _is_independent(self, choice: RouteChoice) -> bool:
        return (choice.header.index, choice.how) in self._independent

    def _has_own_reader(self, choice: RouteChoice) -> bool:
        """Whether a stream is read through its index, beside the shared pass."""
        source, header, request = self._reader, choice.header, self._parts[0][0].request
        late = any(piece.request.start > 0 for piece, _ in self._parts)
        if not choice.plays or not source.can_index:
            return False
        if choice.how == "splice" or (header.media_type == "video" and self._parts[0][0].splicing is not None):
            return True
        if choice.how == "encode":
            # A remote file that is wanted from its start is fetched once, in order, and not once for each stream.
            # A filter may want only the first seconds, which is not worth a scan.
            scans_in_vain = header.media_type == "video" and request.filter is not None and not source.is_mp4
            return late or not (source.source.remote or scans_in_vain)
        if header.media_type == "video" and not late:
            return header.codec in bits.SYNTAXES and not has_display_times(source, header.index)
        return header.media_type == "video"

    def _post_lookout(self, copies: list[RouteChoice]) -> None:
        """A copy that begins in mid-pass needs the packets since its keyframe, and to know of a restarted clock."""
        video = next((choice for choice in copies if choice.header.media_type == "video"), None)
        if video is not None and any(piece.request.start for piece, _ in self._parts):
            self._lookout, self._replays = Lookout(self._reader, video.header.index), True
        elif copies and self._parts[1:] and self._reader.container.format_flags & TS_DISCONT:
            self._lookout = Lookout(self._reader, copies[0].header.index)

    def _reach(self, time: float) -> None:
        """Begin the pieces that start by then."""
        while self._coming and self._coming[0][0] <= time and not self._replays:
            self._begin_next()

    def _begin_next(self) -> None:
        (_, entry, piece, output), lookout = self._coming.popleft(), self._lookout
        if lookout is not None and self._replays:
            entry = CopyStart(lookout.entry is not None, lookout.entry or 0.0)
        shift = lookout.shift if lookout else 0.0
        running = RunningPiece(piece, output, entry, shift, self._is_independent, self._problems, self._pipeline)
        self._active.append(running)
        for route in running.routes:
            if route.is_decoded:
                self._attach(route, running)
        for side in output.beside:
            if piece is output.pieces[side.accompanies or 0]:
                self._sides.append(its_pass := SourcePass([(side, output)], self._pipeline))
                output.side_passes[side] = its_pass
                its_pass.start()
        self._regroup()
        if lookout is not None:
            feeds = [feed for (_, owner), feed in self._feeds.items() if owner is running]
            takers = _by_stream(taker for taker in (*running.routes, *feeds) if taker.needs_packets)
            for batch in lookout.kept:
                _hand_out(batch, takers, shared=True)
        running.deaf = self._at_end

    def _attach(self, route: Route, running: RunningPiece) -> None:
        key = route.header.index, running if self._replays else None
        if (feed := self._feeds.get(key)) is not None:
            feed.attach(route)
        elif isinstance(route, EncodedAudio):
            self._feeds[key] = AudioFeed(route, self._reach, independent=route.independent)
        else:
            assert isinstance(route, EncodedVideo)
            requests = [piece.request for piece, _ in self._parts if piece.video and piece.video.how == "encode"]
            self._feeds[key] = VideoFeed(route, self._reach, self.input, requests, independent=route.independent)

    def _regroup(self) -> None:
        """After a piece has begun or ended, or a route has all that it needs."""
        self._listening = [running for running in self._active if running.listens]
        self._unfinished = [route for running in self._active for route in running.routes if not route.done]
        self._waiting = any(running.waits for running in self._active)
        feeds = [feed for feed in self._feeds.values() if feed.is_wanted or (self._coming and not feed.independent)]
        listeners = (*(route for running in self._listening for route in running.routes), *feeds)
        self._takers = _by_stream(taker for taker in listeners if taker.needs_packets)
        self._steppers = [taker for taker in (*self._unfinished, *feeds) if taker.reads_alone]
        self._followed = [one.output for one in self._active if one.piece not in one.output.beside]

    def keep_up(self, seconds: float) -> None:
        """Go on until this time of the destination; with infinity, until all have ended."""
        if not self._started:
            self.start()
        with translated(self.input.name, DecodeError):
            while not self.has_ended and (seconds == math.inf or self._elapsed() < seconds):
                self._pipeline.check()
                if self._listening or (self._replays and self._coming and not self._at_end):
                    self._read_batch()
                elif self._steppers:
                    self._step(self._steppers)
                elif not self._active:
                    self._begin_next()
                self._end_those_over()

    @property
    def has_ended(self) -> bool:
        return self._started and not (self._active or self._coming)

    def _elapsed(self) -> float:
        routes = [route for running in self._active for route in running.routes if not route.done]
        return min((route.position - route.cut.start + route.cut.offset for route in routes), default=-math.inf)

    def stop(self) -> None:
        """End the pieces where they are."""
        for running in self._active.copy():
            for route in running.routes:
                route.done = True
            self._end(running)

    def _read_batch(self) -> None:
        source, listening = self._reader, self._listening
        if source.can_index and not any(running.heard for running in listening):
            start = min(running.cut.start for running in listening)
            if start > max(self._read_to + _NEAR, 0) and all(feed.independent for feed in self._feeds.values()):
                seek_before(source, self._shared, start)
        # Batches make copying cheap. Beside an encoder they must be short, and from a live source they would be late.
        # They also begin short, since the packets of the first are taken one by one.
        count = _BESIDE_ENCODER if self._feeds else self._count
        is_side = self._parts[0][0] in self._parts[0][1].beside
        singly = not source.can_index or not self._waiting or is_side or (self._lookout is not None and self._coming)
        batch = Packets(1 if singly else count)
        more = source.read_on(batch, -1, BATCH_BYTES)
        self._count = self._next_count(batch, count)
        if batch:
            self._take(batch)
        if not more:
            self._at_end = True
            if self._lookout is not None:
                self._lookout.end()
            for feed in list(self._feeds.values()):
                if feed.needs_packets and (feed.is_wanted or self._coming):
                    feed.feed(None)
            for running in self._active:
                running.deaf = True
            self._regroup()

    def _next_count(self, batch: Packets, count: int) -> int:
        """A batch is written stream by stream, so it must not last longer than the muxers wait."""
        most = min(2 * count, _COPIED_AT_ONCE)
        leeway = min((running.output.file.leeway for running in self._active), default=math.inf)
        if leeway == math.inf or len(batch) < 2:
            return most
        seconds = reach_of(self._reader, batch) - seconds_of(self._reader, batch)
        return max(min(int(len(batch) * leeway / seconds), most), 2) if seconds > 0 else most

    def _take(self, batch: Packets) -> None:
        source, several = self._reader, len(self._parts) > 1
        if several and self._lookout is None:
            self._read_to = max(self._read_to, reach := reach_of(source, batch))
            self._reach(reach + 2 * PRE_ROLL)
        # A stream may fall silent for good, and must not keep the others reading.
        if (several or not self._waiting or not source.can_index) and (self._steppers or self.input.until < math.inf):
            seconds, lag = seconds_of(source, batch), _SUBTITLE_LAG if source.can_index else _LIVE_LAG
            # Video ends by itself: a late frame may still be followed by B-frames that are wanted.
            is_video = any(taker.header.media_type == "video" for taker in self._takers.get(batch.stream(0), ()))
            for running in () if is_video else self._listening:
                if seconds > running.cut.stop + running.cut.shift + lag and not (source.can_index and running.waits):
                    running.deaf = True
                    self._regroup()
            if not self._waiting and self._listening:
                self._catch_up(seconds)
        for running in self._listening:
            running.heard = True
        for taker in _hand_out(batch, self._takers, shared=several):
            self._catch_up(taker.position)
        if self._coming and (lookout := self._lookout) is not None:
            lookout.add(batch)
            while self._coming and lookout.is_past(self._coming[0][0] - (0.0 if self._replays else 2 * PRE_ROLL)):
                self._begin_next()
        self._moved_on()

    def _catch_up(self, time: float) -> None:
        """They take turns, so that the muxer need not hold one of them whole."""
        while behind := [taker for taker in self._steppers if taker.position < time]:
            self._pipeline.check()
            self._step(behind)
            self._end_those_over()

    def _step(self, takers: Iterable[StreamTaker]) -> None:
        min(takers, key=lambda taker: (taker.position, not isinstance(taker, AudioFeed))).step()
        self._moved_on()

    def _moved_on(self) -> None:
        self._problems.report()
        if any(route.done for route in self._unfinished):
            self._regroup()
        for output in self._followed:
            output.keep_up()

    def _end_those_over(self) -> None:
        for running in [running for running in self._active if running.is_over]:
            self._end(running)

    def _end(self, running: RunningPiece) -> None:
        is_last = not self._coming and len(self._active) == 1
        for key, feed in list(self._feeds.items()):
            if is_last or key[1] is running:
                feed.finish()
                self._feeds.pop(key).close()
        for route in running.routes:
            route.finish()
        if is_last and (self._at_end or running.cut.stop == math.inf) and truncation.ends_early(self._reader):
            self._problems.add(TRUNCATED)
        self._problems.report()
        running.close()
        self._active.remove(running)
        self._regroup()
        output, caller = running.output, self._pipeline.caller
        output.end_piece(running.piece)
        if running.piece is output.pieces[-1]:
            caller.put(partial(output.complete, self._pipeline))
        elif running.piece not in output.beside:
            caller.drain()  # The next piece's frames may go to the encoder without passing through it.
        else:
            self.input.rest()

    def close(self) -> None:
        """After a failure."""
        parts: list[StreamTaker | RunningPiece | SourcePass] = [*self._feeds.values(), *self._active, *self._sides]
        for opened in parts:
            with contextlib.suppress(Exception):
                opened.close()
        self._feeds, self._active, self._sides = {}, [], []
        self._regroup()


def _by_stream(takers: Iterable[StreamTaker]) -> dict[int, list[StreamTaker]]:
    found: dict[int, list[StreamTaker]] = {}
    for taker in takers:
        found.setdefault(taker.header.index, []).append(taker)
    return found


def _hand_out(batch: Packets, takers: dict[int, list[StreamTaker]], *, shared: bool) -> list[StreamTaker]:
    """Returns those that got a packet. Each gets its own copy of a `shared` batch."""
    if len(batch) == 1:
        fed = [taker for taker in takers.get(batch.stream(0), ()) if not taker.done]
        for taker in fed:
            taker.feed(batch.slice(0, 1) if shared else batch)
        return fed
    rows, fed = times_of(batch), []
    for stream, wanting in takers.items():
        if len(positions := np.flatnonzero(rows[0] == stream)):
            for taker in wanting:
                taker.feed_many(batch.slice(0, len(batch)) if shared else batch, positions, rows[:, positions])
                fed.append(taker)
    return fed
