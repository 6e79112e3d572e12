"""From pictures with times in seconds to a video track."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from mediaio._arrays.device import Array
from mediaio._edit.retouching import Retoucher
from mediaio._edit.stages import Stage
from mediaio._edit.transcode_request import TranscodeRequest
from mediaio._errors import ArgumentError, warn
from mediaio._filters.graph_pictures import Leveller
from mediaio._filters.running_graph import VideoFormat
from mediaio._index.timeline import LONG_WAIT
from mediaio._write.colour_tags import after_rgb
from mediaio._write.containers import PICTURES
from mediaio._write.encoders import EncoderInfo
from mediaio._write.output_file import OutputTrack
from mediaio._write.packing import Packing, Pictures
from mediaio._write.pixel_formats import warn_of_lost_depth
from mediaio._write.signalling import Signals
from mediaio._write.video_encoder import VideoEncoder
from mediaio._write.video_plan import VideoPlan, check_video, plan_video
from mediaio_ext.convert.frame import Frame
from mediaio_ext.core.descriptions import Colour, PixelLayout

# A frame that moves by no more than this was only rounded by its container.
_ROUNDING = 1.5e-3


@dataclass(frozen=True, kw_only=True)
class PictureProperties:
    """What a stream is like, and should be like again in the destination."""

    layout: PixelLayout
    colour: Colour
    aspect: Fraction
    fps: Fraction
    time_base: Fraction
    signals: Signals


def subdivided(time_base: Fraction) -> Fraction:
    """One with the same ticks, and enough between them to place a cut."""
    return time_base if time_base <= Fraction(1, 1000) else time_base / math.ceil(time_base * 10_000)


class Ticks:
    """Turns seconds into ticks of a time base.

    Rounds from the first time on, so that even steps stay even wherever they begin.
    """

    def __init__(self, time_base: Fraction) -> None:
        self.time_base = time_base
        self.tick = float(time_base)
        self._first: float | None = None

    def of(self, seconds: float) -> int:
        first = self._first = seconds if self._first is None else self._first
        return round(first / self.tick) + round((seconds - first) / self.tick)


class FrameWriter:
    """Encodes an edit's video track.

    For each piece, open it for frames or for arrays, add them, and `end`. Later pieces are brought to the first one's
    format. The encoder runs on `stage`.
    """

    def __init__(self, track: OutputTrack, request: TranscodeRequest, stage: Stage) -> None:
        settings, threads = request.encoding, request.decoding.threads
        if threads and request.gpu is None:  # On a GPU, any option would be taken to rule out NVENC.
            settings = dataclasses.replace(settings, options={"threads": str(threads), **settings.options})
        check_video(settings, track.output)
        self.track, self._settings, self._gpu, self.stage, self._fps = track, settings, request.gpu, stage, request.fps
        self.fit = request.size if isinstance(request.size, tuple) else None
        """The size that all pieces' pictures are brought to, before `fn`. By default the first one's."""
        self.origin = 0.0
        """The present piece's source's time at the destination's 0."""
        self.extradata = b""
        self._opened: tuple[VideoPlan, VideoFormat] | None = None
        self._leveller: Leveller | None = None
        self._resident, self._resizes, self._end = False, request.size is not None, 0.0
        self.info: EncoderInfo | None = None
        self._encoder: VideoEncoder | None = None
        self._packing: Packing | None = None
        even, self._is_sized = request.retouching.even and self.needs_even_size(), request.sets_size
        self._retouching = dataclasses.replace(request.retouching, even=even)
        self._retoucher: Retoucher | None = None
        self._held: tuple[Frame, int, float] | None = None
        self._warned = False

    def needs_even_size(self) -> bool:
        encoder = check_video(self._settings, self.track.output)[0]
        return encoder.codec in ("h264", "hevc", "av1") and "444" not in (self._settings.pixel_format or "")

    def needs_arrays(self, size: tuple[int, int]) -> bool:
        """Whether pictures of this size must be fitted, or uploaded, on their way."""
        return self._resident or (self._resizes if self.fit is None else self.fit != size)

    def open_for_frames(self, properties: PictureProperties, first: Frame) -> None:
        self.fit = first.height, first.width
        if self._opened is not None:
            self._leveller = Leveller(self._opened[1], self.track.output.name, colours=True)
            return
        given = VideoFormat(first.height, first.width, first.format, properties.time_base, colour=first.colour)
        self._plan(properties, (first.height, first.width)).carry_out(lambda plan: self._start(plan, properties, given))

    def open_for_arrays(self, properties: PictureProperties, pictures: Pictures, gpu: int | None) -> None:
        """`gpu` is where the arrays are."""
        given, source = pictures.layout, properties.layout
        if source.family != "yuv" or (given.alpha and not source.alpha):
            stays_grey = source.family == given.family == "gray"
            layout = source if stays_grey else dataclasses.replace(given, depth=source.depth)
            properties = dataclasses.replace(properties, layout=layout)
        elif given.family != "yuv":
            properties = dataclasses.replace(properties, colour=after_rgb(properties.colour, pictures.colour))
        if self._opened is not None:
            self._pack_as_before(pictures, gpu, *self._opened)
            return
        self._gpu = self._gpu if gpu is None else gpu

        def start(plan: VideoPlan) -> None:
            packing = self._packing = Packing.for_plan(self._fed(plan), pictures, gpu, self.track.output.name)
            packed = VideoFormat(*pictures.size, packing.target.name, properties.time_base, colour=plan.colour[:2])
            self._start(plan, properties, packed)

        self._plan(properties, pictures.size).carry_out(start)

    def _pack_as_before(self, pictures: Pictures, gpu: int | None, plan: VideoPlan, given: VideoFormat) -> None:
        name = self.track.output.name
        if pictures.size != (given.height, given.width):
            raise ArgumentError(f"{name}: fn must return frames of one size, {given.height}x{given.width}")
        self._packing = Packing.for_plan(self._fed(plan), pictures, self._gpu if self._resident else gpu, name)
        packed = self._packing.target.name, tuple(plan.colour[:2])
        self._leveller = None if packed == (given.format, given.colour) else Leveller(given, name, colours=True)

    def _fed(self, plan: VideoPlan) -> VideoPlan:
        """Frames are retouched on the host, so NVENC must then take them from there."""
        return dataclasses.replace(plan, gpu=None) if self._retouches else plan

    def _plan(self, properties: PictureProperties, size: tuple[int, int]) -> VideoPlan:
        self._retouches = not self._retouching.is_idle(size, properties.aspect, properties.colour)
        size = self._retouching.size_after(size, properties.aspect)
        plan = partial(self._plan_for, tags=properties.colour, size=size)
        if properties.layout.family == "rgb" and (kept := plan(source=properties.layout)).layout.family == "rgb":
            return kept
        # RGB that must become YUV is treated as an array is, and gets the 4:2:0 that plays everywhere.
        return plan(
            source=dataclasses.replace(properties.layout, name="")
            if properties.layout.family == "rgb"
            else properties.layout
        )

    def _plan_for(self, source: PixelLayout, tags: Colour, size: tuple[int, int]) -> VideoPlan:
        try:
            return plan_video(self._settings, self.track.output, source, tags, size, self._gpu)
        except ArgumentError as error:
            problem, is_odd, advice = str(error).partition(", and the frames are ")
            if not (is_odd and self._is_sized):
                raise
        # The usual advice is to pad them with a filter, which would come too early.
        other = "".join(advice.partition(", or pass ")[1:])
        raise ArgumentError(
            f"{problem}, and the frames are made {size[1]} wide and {size[0]} high. Ask for an even size{other}"
        )

    def _start(self, plan: VideoPlan, properties: PictureProperties, given: VideoFormat) -> None:
        container = self.track.output.container
        # The average of a variable rate is no round number, and some codecs have only 16 bits for it.
        fps = (
            properties.fps
            if properties.fps.numerator < 1 << 16
            else properties.fps.limit_denominator(max(60000 // properties.fps, 1))
        )
        time_base = plan.time_base(container, fps, subdivided(properties.time_base))
        fps, time_base = (self._fps, 1 / self._fps) if self._fps else (fps, time_base)
        aspect = properties.aspect.limit_denominator(65535).as_integer_ratio()
        given = dataclasses.replace(given, time_base=time_base, frame_rate=fps, aspect=aspect)
        if not self._settings.pixel_format:
            warn_of_lost_depth(plan.traits, properties.layout.depth, plan.layout, self.track.output.name)
        pool = self._packing.pool if self._packing else None
        encoded, signals, name = given, properties.signals, self.track.output.name
        if self._retouches:
            self._retoucher = Retoucher(self._retouching, given, properties.colour, name)
            encoded = self._retoucher.output
            signals = signals if encoded.height == given.height else signals.with_rows_moved(name)
        self._encoder = VideoEncoder(self.track, plan, encoded, pool, signals=signals)
        self.extradata = self._encoder.codec.extradata
        self._ticks, self._even = Ticks(time_base), plan.needs_even_rate(container) or self._fps is not None
        self._opened, self._resident, self.info = (plan, given), pool is not None, plan.info
        # With no sound to keep in step with, it is better to lose the times than any frames.
        self._counted = self._even and len(self.track.output.tracks) == 1 and self._fps is None
        self._warned = container.name in PICTURES or self._fps is not None
        # GIFs and PNGs often have an alpha plane that is all opaque, but YUV has one only for a reason.
        if (
            properties.layout.family == "yuv"
            and properties.layout.alpha
            and not (plan.layout.alpha or self._settings.pixel_format)
        ):
            warn(f"{self.track.output.name} loses its transparency; 'png', 'ffv1', 'vp9' and 'prores' keep it")

    def add_array(self, picture: Array, seconds: float) -> None:
        """The array may be reused as soon as this returns."""
        assert self._packing is not None
        self.add(self._packing.pack(picture), seconds)

    def add(self, frame: Frame, seconds: float) -> None:
        """A frame is held until the next, whose time says how long it lasts."""
        wanted = self._ticks.of(seconds)
        frame = frame if self._leveller is None else self._leveller.level(frame, seconds)
        if self._held is None:
            self._held, self._began = (frame, wanted, self.origin), (wanted, seconds)
            return
        held, last, origin = self._held
        tick = last + 1 if self._counted else wanted if self._even else max(wanted, last + 1)
        if self._even and abs((tick - self._began[0]) * self._ticks.tick - seconds + self._began[1]) > _ROUNDING:
            self._warn_of_rate()
        self._show(held, last, origin, tick)
        self._held = frame, max(tick, last), self.origin

    def _show(self, frame: Frame, tick: int, origin: float, end: int) -> None:
        """At a constant rate, each tick shows the last frame that has appeared by then."""
        for at in range(tick, end) if self._even else (tick,):
            self.stage.put(partial(self._encode, frame, at, origin, 1 if self._even else end - tick))

    def _warn_of_rate(self) -> None:
        if not self._warned:
            self._warned = True
            how = "spaced evenly" if self._counted else "repeated or dropped"
            warn(
                f"{self.track.output.name}: this codec or container has a constant rate and the source does not, so "
                f"frames are {how}. H.264 in .mp4 or .mkv keeps their times"
            )

    def end(self, seconds: float) -> None:
        """When the piece's last frame leaves the screen."""
        self._end = seconds

    def finish(self) -> None:
        if self._held is not None:
            (frame, tick, origin), self._held = self._held, None
            length = max(self._ticks.of(self._end) - tick, 1)
            if self._even and (length - 1) * self._ticks.tick > LONG_WAIT:
                self._warn_of_rate()
                length = 1 if self._counted else length
            elif self._even and self._fps is None:
                length = 1
            self._show(frame, tick, origin, tick + length)
            self.stage.put(self.close)

    def _encode(self, frame: Frame, tick: int, origin: float, length: int | None) -> None:
        assert self._encoder is not None
        if self._retoucher is not None:
            frame = self._retoucher(frame, tick * self._ticks.tick, origin)
        frame.pts = tick
        self._encoder.write(frame, length)

    def close(self) -> None:
        """After a failure, a frame may still be held."""
        try:
            if self._encoder is not None:
                if self._held is not None:
                    self._encode(*self._held, None)
                self._encoder.finish()
        finally:
            self._encoder = self._packing = self._retoucher = self._held = None
