"""One transcode, from an opened source to a finished file."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mediaio._audio.audio_run import TRUNCATED
from mediaio._decode.decoder_factory import DecoderInfo
from mediaio._demux import truncation
from mediaio._demux.packet_reader import BATCH_BYTES, BATCH_PACKETS, PacketReader
from mediaio._demux.stream_packets import StreamPackets
from mediaio._edit import tags
from mediaio._edit.audio_copy import AudioCopy
from mediaio._edit.audio_route import EncodedAudio
from mediaio._edit.copy_routes import StillCopy, SubtitleCopy
from mediaio._edit.progress import Progress, ProgressMeter
from mediaio._edit.route import Cut, Route
from mediaio._edit.route_choice import Chooser, RouteChoice
from mediaio._edit.stages import StagePipeline
from mediaio._edit.timed_seek import read_up_to, seconds_of, seek_before
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._edit.video_copy import VideoCopy, has_display_times
from mediaio._edit.video_route import EncodedVideo
from mediaio._errors import DecodeError, EncodeError, OutOfRangeError, Problems, warn
from mediaio._index.video_track import VideoTrack
from mediaio._io.ffmpeg_errors import translated
from mediaio._public import public
from mediaio._write.containers import MP4_FAMILY
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputFile, OutputTrack
from mediaio_ext.demux import bitstream as bits
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import times_of

# Seconds by which a subtitle's packet may trail those of the video, and any packet those of a live source.
_SUBTITLE_LAG, _LIVE_LAG = 2.0, 10.0
_NOTICEABLE = 1e-3
_BESIDE_ENCODER = 32


@public
@dataclass(frozen=True)
class Transcoded:
    """What `transcode` has written."""

    start: float
    """The source's time, in seconds, at which the destination begins."""
    stop: float
    """The source's time at which it ends."""
    frames: int
    """How many video frames were written. Those of a copy include any that its edit list hides."""
    decoder: DecoderInfo | None
    """What decoded the video, and why; None if it was copied or left out."""
    encoder: EncoderInfo | None
    """What encoded it, and why."""
    streams: dict[int, str] = dataclasses.field(hash=False)
    """For each of the source's streams that was kept, by its number: "copy", "encode" or "convert"."""


class TranscodeJob:
    def __init__(self, source: PacketReader, output: OutputFile, request: TranscodeRequest) -> None:
        self._source, self._output, self._request = source, output, request
        self._choices = Chooser(source, output, request).routes()
        video = next((c.how for c in self._choices if c.plays and c.header.media_type == "video"), None)
        for argument in request.idle_video_arguments(video):
            warn(f"{output.name}: {argument} has no effect, as {'the video is copied' if video else 'it has no video'}")
        self._encodes = any(choice.how == "encode" for choice in self._choices)
        self._problems, self._backlog = Problems(source.name), deque[Packets]()
        self._pipeline = StagePipeline(source.source.close)
        self._routes: list[Route] = []
        self._playing: list[Route] = []
        self._video: Route | None = None

    def run(self, report: Callable[[Progress], object] | None) -> Transcoded:
        source, output = self._source, self._output
        if any(choice.header.attached_picture for choice in self._choices):
            output.options.setdefault("max_interleave_delta", 10_000_000)  # or all would wait for its second packet
        output.open()
        try:
            with translated(source.name, DecodeError):
                cut = self._cut = self._add_routes()
            stated = source.container.duration
            duration = min(cut.stop, stated / 1e6 if stated and stated > 0 else math.inf) - cut.start
            meter = report and ProgressMeter(report, duration if 0 < duration < math.inf else None)
            self._pipeline.run(self._read, lambda: meter.update(*self._progress()) if meter else None)
            for route in self._routes:
                route.close()
            result = self._result()
        except BaseException as error:
            self._abandon(error)
            raise
        output.finish()
        if meter is not None:
            meter.update(result.stop - cut.start, result.frames, final=True)
        return result

    def _abandon(self, error: BaseException) -> None:
        try:
            for route in () if self._pipeline.is_running else self._routes:  # An encoder takes one call at a time.
                with contextlib.suppress(Exception):  # An encoder that has failed may do so again, in any way.
                    route.close()
        finally:
            begun = all(route.position > self._request.start and route.track.packets for route in self._leaders())
            if not begun or not self._routes:
                self._output.tracks.clear()  # Nothing is worth keeping as a partial file.
            self._output.abandon(error)

    def _leaders(self) -> Sequence[Route]:
        return [self._video] if self._video else self._playing[:1]

    def _is_independent(self, choice: RouteChoice) -> bool:
        """Whether a stream is read through its index, beside the shared pass."""
        source, header = self._source, choice.header
        if not choice.plays or not source.can_index:
            return False
        if choice.how == "encode":
            # A remote file that is wanted from its start is fetched once, in order, and not once for each stream.
            # A filter may want only the first seconds, which is not worth a scan.
            scans_in_vain = header.media_type == "video" and self._request.filter is not None and not source.is_mp4
            return self._request.start > 0 or not (source.source.remote or scans_in_vain)
        if header.media_type == "video" and not self._request.start:
            return header.codec in bits.SYNTAXES and not has_display_times(source, header.index)
        return header.media_type == "video"

    def _add_routes(self) -> Cut:
        source, output, request = self._source, self._output, self._request
        shared = [choice.header.index for choice in self._choices if not self._is_independent(choice)]
        source.select(shared)
        copies = [
            c.header.index for c in self._choices if c.plays and c.how == "copy" and c.header.media_type == "video"
        ]
        indexed = {
            stream: VideoTrack(StreamPackets.open(source.source, "video", stream), until=request.stop)
            for stream in copies
            if stream not in shared
        }
        first, keyframe, shift = 0, None, 0.0
        if request.start and copies and indexed:
            first, keyframe = indexed[copies[0]].entry_at(request.start, on_screen=True)
            keyframe = keyframe if keyframe <= indexed[copies[0]].timeline.snap(request.start) else None
        elif request.start and copies:
            self._backlog, keyframe, shift = read_up_to(source, copies[0], request.start)
            first, keyframe = keyframe is not None, keyframe or 0.0
        start = request.start if output.container.name in MP4_FAMILY or not copies else max(keyframe or 0.0, 0.0)
        if start and source.can_index:
            seek_before(source, shared, start)
        cut = Cut(source, self._problems, start, request.stop, len(self._choices) == 1, shift)
        output.metadata = tags.without_timecode(output.metadata) if start else output.metadata
        zero = float(source.start or 0)
        output.chapters = tags.chapters_within(source.container.chapters(), zero + start, zero + cut.stop)
        tracks = [output.add_track(choice.header.media_type) for choice in self._choices]
        for choice, track in zip(self._choices, tracks, strict=True):
            header, copied = choice.header, choice.how == "copy"
            track.stream.inherit(source.container, header.index, side_data=copied)
            track.stream.set_metadata(tags.stream_tags(header.metadata, copied=copied, moved=start > 0))
            route: Route
            if header.index in copies:
                route = VideoCopy(header, track, cut, indexed.get(header.index), first)
            else:
                route = self._other_route(choice, track, cut, independent=header.index not in shared)
            self._routes.append(route)
        self._playing = [route for route in self._routes if not isinstance(route, SubtitleCopy | StillCopy)]
        self._video = next((route for route in self._playing if route.header.media_type == "video"), None)
        return cut

    def _other_route(self, choice: RouteChoice, track: OutputTrack, cut: Cut, *, independent: bool) -> Route:
        header, request = choice.header, self._request
        if header.media_type == "subtitle":
            return SubtitleCopy(header, track, cut, choice.codec)
        if choice.how == "copy":
            return (AudioCopy if choice.plays else StillCopy)(header, track, cut)
        if header.media_type == "video":
            return EncodedVideo(header, track, cut, request, self._pipeline, independent=independent)
        settings = dataclasses.replace(request.audio_encoding, codec=request.audio_encoding.codec or choice.codec)
        return EncodedAudio(header, track, cut, settings, self._pipeline, independent=independent)

    def _read(self) -> None:
        source, stop = self._source, self._cut.stop
        routes = {route.header.index: route for route in self._routes if not route.independent and not route.done}
        waiting = set(routes) & {route.header.index for route in self._playing}
        beside = [route for route in self._routes if route.independent]
        # Batches make copying cheap. Beside an encoder they must be short, and from a live source they would be late.
        count = 1 if not source.can_index or not waiting else _BESIDE_ENCODER if self._encodes else BATCH_PACKETS
        lag, more = _SUBTITLE_LAG if source.can_index else _LIVE_LAG, True
        with translated(source.name, DecodeError):
            while routes and more:
                self._pipeline.check()
                batch = self._backlog.popleft() if self._backlog else Packets(count)
                more = bool(batch) or source.read_on(batch, -1, BATCH_BYTES)
                # A stream may fall silent for good, and must not keep the others reading.
                if batch and (not waiting or not source.can_index) and (beside or stop < math.inf):
                    # Video ends by itself: a late frame may still be followed by B-frames that are wanted.
                    is_video = self._video is not None and routes.get(batch.stream(0)) is self._video
                    if (seconds := seconds_of(source, batch)) > stop + lag and not is_video:
                        break
                    self._catch_up(beside, seconds)
                for route in _hand_out(batch, routes):
                    if route.done:
                        del routes[route.header.index]
                        waiting.discard(route.header.index)
                    self._catch_up(beside, route.position)
                self._problems.report()
            self._catch_up(beside, math.inf)
            for route in self._routes:
                route.finish()
            if (not more or stop == math.inf) and truncation.ends_early(source):
                self._problems.add(TRUNCATED)
            self._problems.report()

    def _catch_up(self, routes: list[Route], time: float) -> None:
        """They take turns, so that the muxer need not hold one of them whole."""
        while behind := [route for route in routes if not route.done and route.position < time]:
            self._pipeline.check()
            min(behind, key=lambda route: route.position).step()
            self._problems.report()

    def _progress(self) -> tuple[float, int]:
        position = max((route.position for route in self._leaders()), default=0.0)
        return min(position, self._cut.stop) - self._cut.start, self._video.track.packets if self._video else 0

    def _result(self) -> Transcoded:
        request, video, name = self._request, self._video, self._source.name
        filled = [route for route in self._playing if route.position > request.start and route.track.packets]
        span = f"from {request.start:g} s" + (f" until {request.stop:g} s" if request.stop < math.inf else " on")
        if self._playing and not filled:
            if request.is_trimmed:
                raise OutOfRangeError(f"{name} has nothing {span}; `mediaio.probe` tells how long it is")
            raise EncodeError(f"{self._output.name} was not created, because {name} gave no frames or samples")
        if video is not None and video not in filled:
            warn(f"{self._output.name} has no video, because {name} gave no frames {span}")
        start = min((route.start for route in filled), default=self._cut.start)
        stop = max((route.position for route in filled), default=start)
        late = request.start > 0 and abs(start - request.start) > _NOTICEABLE
        if (late or stop > request.stop + _NOTICEABLE) and any(isinstance(o, VideoCopy | AudioCopy) for o in filled):
            warn(
                f"{self._output.name} runs from {start:.3f} s to {stop:.3f} s of {name}, because a copy is cut between "
                "packets, and video starts at a keyframe. For an exact cut, write an .mp4 file or encode"
            )
        encoded = video if isinstance(video, EncodedVideo) else None
        return Transcoded(
            start,
            stop,
            video.track.packets if video else 0,
            encoded.decoder if encoded else None,
            encoded.writer.info if encoded else None,
            {choice.header.index: choice.how for choice in self._choices},
        )


def _hand_out(batch: Packets, routes: dict[int, Route]) -> list[Route]:
    """Returns the routes that got a packet."""
    if len(batch) < 2:
        if not batch or (route := routes.get(batch.stream(0))) is None:
            return []
        route.feed(batch)
        return [route]
    rows, fed = times_of(batch), []
    for stream, route in routes.items():
        if len(positions := np.flatnonzero(rows[0] == stream)):
            route.feed_many(batch, positions, rows[:, positions])
            fed.append(route)
    return fed
