"""One transcode, from an opened source to a finished file."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mediaio._decode.decoder_choice import DecoderInfo
from mediaio._demux import truncation
from mediaio._edit import tags
from mediaio._edit.audio_route import SoughtAudio, StreamedAudio
from mediaio._edit.copy_routes import AudioCopy, StillCopy, SubtitleCopy, VideoCopy
from mediaio._edit.progress import Progress, ProgressMeter
from mediaio._edit.route import Cut, Route
from mediaio._edit.route_choice import Chooser, RouteChoice
from mediaio._edit.stages import StagePipeline
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._edit.trimmed_source import TrimmedSource
from mediaio._edit.video_route import EncodedVideo
from mediaio._errors import DecodeError, EncodeError, OutOfRangeError, warn
from mediaio._io.ffmpeg_errors import translated
from mediaio._public import public
from mediaio._torchaudio.seeking import Landing
from mediaio._write.containers import MP4_FAMILY
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputFile
from mediaio_ext.demux.packets import Packets
from mediaio_ext.encode.packet import times_of

# Seconds by which a subtitle's packet may trail those of the video, and any packet those of a live source.
_SUBTITLE_LAG, _LIVE_LAG = 2.0, 10.0
_NOTICEABLE = 1e-3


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
    def __init__(self, source: TrimmedSource, output: OutputFile, request: TranscodeRequest) -> None:
        self._source, self._output, self._request = source, output, request
        self._routes = Chooser(source, output, request).routes()
        self._pipeline = StagePipeline(source.source.close)
        self._lanes: list[Route] = []
        self._playing: list[Route] = []
        self._video: Route | None = None

    def run(self, report: Callable[[Progress], object] | None) -> Transcoded:
        source, output = self._source, self._output
        if any(route.header.attached_picture for route in self._routes):
            output.options.setdefault("max_interleave_delta", 10_000_000)  # or all would wait for its second packet
        output.open()
        try:
            with translated(source.name, DecodeError):
                cut = self._cut = self._seek()
                self._add_lanes(cut)
            stated = source.container.duration
            duration = min(cut.stop, stated / 1e6 if stated and stated > 0 else math.inf) - cut.start
            meter = report and ProgressMeter(report, duration if 0 < duration < math.inf else None)
            self._pipeline.run(self._read, lambda: meter.update(*self._progress()) if meter else None)
            for lane in self._lanes:
                lane.close()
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
            for lane in () if self._pipeline.is_running else self._lanes:  # An encoder takes one call at a time.
                with contextlib.suppress(Exception):  # An encoder that has failed may do so again, in any way.
                    lane.close()
        finally:
            begun = all(lane.position > self._request.start and lane.track.packets for lane in self._leaders())
            if not begun or not self._lanes:
                self._output.tracks.clear()  # Nothing is worth keeping as a partial file.
            self._output.abandon(error)

    def _leaders(self) -> Sequence[Route]:
        return [self._video] if self._video else self._playing[:1]

    def _reads_beside(self, route: RouteChoice) -> bool:
        sought = self._request.start > 0 and self._source.source.seekable
        return sought and route.how == "encode" and route.header.media_type == "audio"

    def _seek(self) -> Cut:
        source, request = self._source, self._request
        routes = [route for route in self._routes if not self._reads_beside(route)]
        playing = [route.header.index for route in routes if route.plays]
        sparse = {route.header.index for route in routes if not route.plays}
        source.select([*playing, *sparse])
        copies_video = any(route.plays and route.how == "copy" and route.header.width for route in routes)
        to_keyframe = copies_video and self._output.container.name not in MP4_FAMILY
        start, landing = request.start, Landing()
        if start and playing and (source.source.seekable or copies_video):
            landing = source.go_to(start, playing, sparse, to_keyframe=to_keyframe)
            start = max(landing.start, 0.0)
        return Cut(start, request.stop, landing, alone=len(self._routes) == 1)

    def _add_lanes(self, cut: Cut) -> None:
        source, output = self._source, self._output
        output.metadata = tags.without_timecode(output.metadata) if cut.start else output.metadata
        zero = float(source.start or 0)
        output.chapters = tags.chapters_within(source.container.chapters(), zero + cut.start, zero + cut.stop)
        tracks = [output.add_track(route.header.media_type) for route in self._routes]
        for route, track in zip(self._routes, tracks, strict=True):
            header, copied, arguments = route.header, route.how == "copy", (source, route.header, track, cut)
            track.stream.inherit(source.container, header.index, side_data=copied)
            track.stream.set_metadata(tags.stream_tags(header.metadata, copied=copied, moved=cut.start > 0))
            lane: Route
            if header.media_type == "subtitle":
                lane = SubtitleCopy(*arguments, route.codec)
            elif not route.plays and copied:
                lane = StillCopy(*arguments)
            elif copied:
                lane = (VideoCopy if header.media_type == "video" else AudioCopy)(*arguments)
            elif header.media_type == "video":
                lane = EncodedVideo(*arguments, self._request, self._pipeline)
            else:
                settings = self._request.audio_encoding
                settings = dataclasses.replace(settings, codec=settings.codec or route.codec)
                kind = SoughtAudio if self._reads_beside(route) else StreamedAudio
                lane = kind(*arguments, settings, self._pipeline)
            self._lanes.append(lane)
        self._playing = [lane for lane in self._lanes if not isinstance(lane, SubtitleCopy | StillCopy)]
        self._video = next((lane for lane in self._playing if lane.header.media_type == "video"), None)

    def _read(self) -> None:
        source, stop, check = self._source, self._cut.stop, self._pipeline.check
        beside = [lane for lane in self._lanes if isinstance(lane, SoughtAudio)]
        lanes = {lane.header.index: lane for lane in self._lanes if lane not in beside and not lane.done}
        waiting = set(lanes) & {lane.header.index for lane in self._playing}
        # Batches make copying cheap. Beside an encoder they gain nothing, and from a live source they would be late.
        at_hand = source.source.seekable and not isinstance(self._video, EncodedVideo)
        read, ran_out = source.read_many if at_hand else source.read, False
        lag = _SUBTITLE_LAG if source.source.seekable else _LIVE_LAG
        with translated(source.name, DecodeError):
            while lanes and (batch := read()) is not None:
                check()
                # A stream may fall silent for good, and must not keep the others reading.
                if (not waiting or not source.source.seekable) and source.seconds(batch) > stop + lag:
                    break
                for lane in _hand_out(batch, lanes):
                    if lane.done:
                        del lanes[lane.header.index]
                        waiting.discard(lane.header.index)
                    for other in beside:
                        other.catch_up(lane.position)
            else:
                ran_out = bool(lanes)
            # Tracks that are read beside the pass take turns, so that the muxer need not hold one of them whole.
            while behind := [other for other in beside if not other.done]:
                lagging = min(behind, key=lambda other: other.position)
                lagging.catch_up(max(lagging.position, self._cut.start) + 1)
            for lane in self._lanes:
                lane.finish()
            if ran_out and self._ends_early():
                warn(f"{source.name} is truncated; what it holds before the cut has been written")

    def _ends_early(self) -> bool:
        source = self._source
        if isinstance(self._video, EncodedVideo) and self._video.truncated:
            return False  # Its decoder has said so.
        return source.gave_up or (source.source.seekable and truncation.ends_early(source))

    def _progress(self) -> tuple[float, int]:
        position = max((lane.position for lane in self._leaders()), default=0.0)
        return min(position, self._cut.stop) - self._cut.start, self._video.track.packets if self._video else 0

    def _result(self) -> Transcoded:
        request, video, name = self._request, self._video, self._source.name
        filled = [lane for lane in self._playing if lane.position > request.start and lane.track.packets]
        span = f"from {request.start:g} s" + (f" until {request.stop:g} s" if request.stop < math.inf else " on")
        if self._playing and not filled:
            if request.is_trimmed:
                raise OutOfRangeError(f"{name} has nothing {span}; `mediaio.probe` tells how long it is")
            raise EncodeError(f"{self._output.name} was not created, because {name} gave no frames or samples")
        if video is not None and video not in filled:
            warn(f"{self._output.name} has no video, because {name} gave no frames {span}")
        start = min((lane.start for lane in filled), default=self._cut.start)
        stop = max((lane.position for lane in filled), default=start)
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
            {route.header.index: route.how for route in self._routes},
        )


def _hand_out(batch: Packets, lanes: dict[int, Route]) -> list[Route]:
    """Returns the lanes that got a packet."""
    if len(batch) == 1:
        if (lane := lanes.get(batch.stream(0))) is None:
            return []
        lane.feed(batch)
        return [lane]
    rows, fed = times_of(batch), []
    for stream, lane in lanes.items():
        if len(positions := np.flatnonzero(rows[0] == stream)):
            lane.feed_many(batch, positions, rows[:, positions])
            fed.append(lane)
    return fed
