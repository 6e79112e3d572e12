"""Frames to packets."""

from __future__ import annotations

import logging
import math
import re
from fractions import Fraction

from mediaio._errors import ArgumentError, EncodeError, HardwareError, LimitError
from mediaio._filters.running_graph import EXACT_SCALING, Graph, VideoFormat
from mediaio._io.ffmpeg_errors import forward_log, translated
from mediaio._write import nvenc, quality, signalling
from mediaio._write.colour_tags import FULL, LEFT, SCALER_NAMES, matrix_as_read
from mediaio._write.containers import MP4_FAMILY
from mediaio._write.decode_times import DecodeTimes, reach_the_end
from mediaio._write.encoders import new_encoder
from mediaio._write.output_file import OutputTrack
from mediaio._write.pixel_formats import layout_of
from mediaio._write.signalling import Signals
from mediaio._write.video_plan import VideoPlan
from mediaio_ext.convert.frame import Frame
from mediaio_ext.decode.software import LIBRARY_VERSION
from mediaio_ext.encode.encoder import Hardware

_logger = logging.getLogger("mediaio")

# A palette for each frame. One for the whole video would hold every frame in memory until the end.
_PALETTE = "split[frames][copy];[copy]palettegen=stats_mode=single[palette];[frames][palette]paletteuse=new=1"
# GIF counts in hundredths of a second, and players take anything under two for ten.
_FASTEST_GIF = 50
# Containers round times to milliseconds.
_EARLY = 1e-3
# The scale filter has this option from FFmpeg 7.1 on.
_LEFT_SITED = "out_chroma_loc=left" if LIBRARY_VERSION >= (61 << 8 | 19) else "out_h_chr_pos=0"


def interval_at(seconds: float, interval: float) -> int:
    """The number of the interval, counted from time 0, in which a frame appears."""
    return math.floor((seconds + _EARLY) / interval)


def _conversion(plan: VideoPlan, source: VideoFormat, *, interlaced: bool) -> str | None:
    """The filters that bring frames to the plan's format and colour, if they are not in it."""
    target = plan.colour
    same_matrix = plan.layout.family != "yuv" or matrix_as_read(source.colour[0]) == matrix_as_read(target.matrix)
    same_range = plan.layout.family != "yuv" or _is_full(source.format, source.colour[1]) == (target.range == FULL)
    if source.format == plan.layout.name and same_matrix and same_range:
        return None
    if plan.layout.name == "pal8" and plan.traits.codec != "smc":  # Its files hold one palette, so it gets a fixed one.
        return _PALETTE
    scale = f"scale=flags={EXACT_SCALING}"
    if source.width % 2:
        scale += "+full_chroma_inp"  # Or RGB is read in pairs, and the last pixel is mixed with what follows the row.
    if target.chroma_location == LEFT and not layout_of(source.format).chroma_shift[1]:
        scale += f"{'' if source.width % 2 else '+full_chroma_inp'}:{_LEFT_SITED}"
    if interlaced and not source.height % 4:
        scale += ":interl=1"  # Or chroma is averaged across the two fields.
    if layout_of(source.format).family == "gray":
        scale += ":in_range=pc"
    if plan.layout.family != "rgb":
        scale += f":out_range={'pc' if target.range == FULL else 'tv'}"
    if plan.layout.family == "yuv" and target.matrix in SCALER_NAMES:
        scale += f":out_color_matrix={SCALER_NAMES[target.matrix]}"
    return scale


def _check_parameters(plan: VideoPlan, name: str) -> None:
    """Of a mistake in a library's own parameters, such as "x264-params", FFmpeg only warns."""
    for line in forward_log(logging.WARNING):
        if re.match(rf"{re.escape(plan.traits.name)}: (Error parsing option|Unknown option|Invalid value for)", line):
            raise ArgumentError(f"{name}: {line}")


def _is_full(pixel_format: str, range: int) -> bool:
    return range == FULL or pixel_format.startswith("yuvj")


class VideoEncoder:
    """Encodes frames into a track, which it makes ready. Any thread may call it, but not two at once.

    `source` describes the frames that will be written, with a frame rate, and a time base that the plan allows. They
    are converted only if they are not in the plan's format. `pool` is for frames that are on the plan's GPU. `steady`
    says that the frames are expected to come at the frame rate. `signals` are put into the bitstream and the container.
    """

    def __init__(
        self,
        track: OutputTrack,
        plan: VideoPlan,
        source: VideoFormat,
        pool: Hardware | None = None,
        *,
        steady: bool = False,
        signals: Signals | None = None,
    ) -> None:
        assert source.frame_rate is not None
        output = track.output
        self._track, self._source, self._name = track, source, output.name
        self._errors = translated(
            f"{output.name}: {plan.traits.name}", HardwareError if plan.traits.hardware else EncodeError
        )
        self._usual_duration = max(1, round(1 / (source.frame_rate * source.time_base)))
        self._durations: dict[int, int] = {}
        self._last: int | None = None
        self._end = 0
        self._lead: int | None = None
        self._keyframe_interval, self._keyed = plan.keyframe_interval, -1
        self._is_x265 = plan.traits.name == "libx265"
        mended = plan.traits.name in ("h264_nvenc", "hevc_nvenc")
        self._decode_times = DecodeTimes(self._usual_duration) if mended else None
        if plan.traits.codec == "gif" and source.frame_rate > _FASTEST_GIF:
            raise ArgumentError(
                f"{self._name}: a GIF plays at most {_FASTEST_GIF} frames a second; pass filter='fps=50'"
            )
        signals = signals or Signals()
        conversion = _conversion(plan, source, interlaced=signalling.is_interlaced(signals.field_order))
        self._graph = (conversion and Graph(conversion, [source], [[("format", plan.layout.name)]], self._name)) or None
        if pool is None and plan.gpu is not None:
            pool = nvenc.shared_context(plan.gpu, self._name)
        options = quality.merge(
            quality.timing_options(plan.traits, self._usual_duration, steady),
            quality.keyframe_options(plan.traits, math.ceil(plan.keyframe_interval * source.frame_rate))
            if plan.keyframe_interval
            else {},
            signalling.encoder_options(signals, plan, source.height, output.container, self._name),
            plan.options,
        )
        self._encoder = new_encoder(plan.traits, options, output.container, self._name)
        if field_order := signalling.encoded_field_order(signals, plan.traits.codec):
            self._encoder.set_field_order(field_order)
        size = source.height, source.width
        try:
            with self._errors:
                self._encoder.open_video(
                    plan.layout.name, size, source.time_base, source.frame_rate, source.aspect, plan.colour, pool
                )
                _check_parameters(plan, self._name)
                self.codec = self._encoder.codec()
                track.stream.set_codec(self.codec, source.time_base, source.frame_rate)
                track.stream.set_light(signals.mastering_display, signals.content_light_level)
        except LimitError as error:
            if plan.gpu is None:
                raise
            # NVENC says "out of memory" too when the driver allows no more sessions.
            raise HardwareError(f"{error}. The GPU's memory or its sessions are all taken; close others") from error
        if plan.traits.codec == "hevc" and output.container.name in MP4_FAMILY | {"hls"}:
            track.stream.set_codec_tag(b"hvc1")  # Apple's players refuse the other tag.
        track.ready()
        _logger.info("%s is encoded by %s: %s", self._name, plan.info.name, plan.info.reason)

    @property
    def time_base(self) -> Fraction:
        return self._source.time_base

    def write(self, frame: Frame, duration: int | None = None) -> None:
        """Each pts must be after the one before. A frame lasts until the next, and the last one for its `duration`."""
        source, pts = self._source, frame.pts
        if (frame.height, frame.width) != (source.height, source.width):
            raise EncodeError(
                f"{self._name}: the frames change from {source.height}x{source.width} to {frame.height}x{frame.width}; "
                "a stream has one size, so scale or pad them to it"
            )
        if pts is None or (self._last is not None and pts <= self._last):
            raise EncodeError(f"{self._name}: the frames' times must increase, and tick {pts} follows {self._last}")
        if self._last in self._durations:
            self._durations[self._last] = pts - self._last
        self._durations[pts] = duration or self._usual_duration
        self._last, self._end = pts, pts + self._durations[pts]
        if self._decode_times is not None:
            self._decode_times.expect(pts)
        if self._graph is None:
            self._encode(frame)
        else:
            self._graph.push(frame)
            self._encode_converted(self._graph)

    def finish(self) -> None:
        if self._graph is not None:
            self._graph.end(self._end)
            self._encode_converted(self._graph)
        self._encode(None)

    def _encode_converted(self, graph: Graph) -> None:
        for frame in graph.ready():
            frame.pts = round((frame.pts or 0) * graph.outputs[0].time_base / self.time_base)
            self._encode(frame)

    def _opens_interval(self, frame: Frame | None) -> bool:
        if frame is None or self._keyframe_interval is None:
            return False
        seconds = float((frame.pts or 0) * self.time_base)
        before, self._keyed = self._keyed, interval_at(seconds, self._keyframe_interval)
        return self._keyed != before

    def _encode(self, frame: Frame | None) -> None:
        try:
            with self._errors:
                packets = self._encoder.encode(frame, key=self._opens_interval(frame))
        except EncodeError as error:
            if "EncodeFrame failed" in str(error):  # all that OpenH264 says of a frame that outgrows its buffer
                raise EncodeError(f"{error}. It refuses frames that barely compress; use a crf of 23 or more") from None
            raise
        if frame is None and self._lead is None and len(packets) < 3 and self._is_x265:
            # It sets its delay at the third frame, and until then uses whatever was in memory.
            for packet in packets:
                packet.dts = packet.pts
        for packet in packets:
            # Few encoders pass durations on, and without one the last frame is lost from the file's length.
            packet.duration = self._durations.pop(packet.pts or 0, packet.duration)
            if self._decode_times is not None:
                self._decode_times.stamp(packet)
            if self._lead is None:
                self._lead = (packet.pts or 0) - (packet.dts or 0)
            if frame is None and packet is packets[-1] and self._track.output.container.name in MP4_FAMILY:
                reach_the_end(packet, self._lead, self._end)
            self._track.write(packet)
