"""VideoStream."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from mediaio._arrays import foreign_arrays
from mediaio._arrays.cuda_device import device_of
from mediaio._arrays.device import Array
from mediaio._errors import ArgumentError, ArgumentTypeError, warn
from mediaio._filters.running_graph import Steps, VideoFormat, check_simple
from mediaio._write import colour_tags, pixel_formats
from mediaio._write.output_file import OutputFile
from mediaio._write.packing import CHANNELS, Packing, Pictures
from mediaio._write.picture_filter import PictureFilter
from mediaio._write.video_encoder import VideoEncoder
from mediaio._write.video_plan import VideoEncoding, VideoPlan, check_video, fine_time_base, plan_video
from mediaio._write.written_stream import Stream
from mediaio_ext.core.descriptions import Colour

# Times that were read from a file may have been rounded to milliseconds.
_ROUNDING = 1e-3
LATEST = 1e9


def checked_fps(fps: object, name: str = "fps") -> Fraction:
    if isinstance(fps, bool) or not isinstance(fps, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a number, not {fps!r}")
    if not 1e-3 <= float(fps) <= 1e5:
        raise ArgumentError(f"{name} must be between 0.001 and 100,000, not {fps!r}")
    return (fps if isinstance(fps, Fraction) else Fraction(float(fps))).limit_denominator(1001)


class VideoStream(Stream):
    """A video stream of a `Writer`, as `add_video` returns it."""

    _tail: Steps = ()

    def __init__(
        self, output: OutputFile, fps: Fraction, format: str, layout: str, filter: str | None, settings: VideoEncoding
    ) -> None:
        if not isinstance(format, str) or format not in CHANNELS:
            raise ArgumentError(
                f"format={format!r} is not one of {', '.join(map(repr, CHANNELS))}. It says what the arrays hold; "
                "pixel_format says what the file holds, and container what kind of file it is"
            )
        if layout not in ("NHWC", "NCHW"):
            raise ArgumentError(f"layout={layout!r} is not 'NHWC' or 'NCHW'")
        if filter is not None:
            check_simple(filter, "video", output.name)
        check_video(settings, output)
        super().__init__(output, "video")
        self._fps, self._format, self._layout = fps, format, layout
        self._description, self._settings = filter, settings
        self._what = f"{output.name}: the frames"
        self._pictures: Pictures | None = None
        self._filter: PictureFilter | None = None
        self._running: tuple[Packing, VideoEncoder] | None = None
        self._gpu: int | None = None
        self._time_base = 1 / fps
        self._even = self._drops_alpha = False
        self._last: int | None = None

    def write(self, frames: Any, pts: Any = None) -> None:
        """Add frames, or one frame. The array may be reused as soon as this returns.

        Args:
            frames: Any DLPack array, or `Frames`: uint8, uint16, or floats from 0 to 1. The first fixes the size.
            pts: When each frame appears, in seconds; or one time, for the first of them. By default a frame follows
                the one before by 1 / fps.
        """
        with self._writing():
            array, gpu = foreign_arrays.as_array(frames, self._what)
            with device_of(gpu):
                array = self._batch(array)
                pictures = self._describe(array)
                seconds = self._checked_times(pts, len(array))
                if not len(array):
                    return
                self._check_against_first(pictures, gpu, len(array))
                if pictures.dtype == "float32":
                    foreign_arrays.check_floats(array, 0, self._what)
                if self._pictures is None:
                    self._start(pictures, gpu, steady=pts is None)
                self._check_alpha(array)
            for picture, tick in zip(array, self._ticks(seconds, len(array)), strict=True):
                if self._filter is None:
                    self._encode(picture, tick)
                else:
                    self._encode_filtered(self._filter.push(picture, tick))
                self._last = tick

    def _in_steps(self, pieces: Iterable[Any], pts: Any) -> Iterator[tuple[Array, Any]]:
        """The frames of all the pieces, a second's worth at a time, with their share of `pts`."""
        seconds, done, step = self._checked_times(pts, None), 0, math.ceil(self._fps)
        if seconds is not None and seconds.ndim != 1:
            raise ArgumentError(f"{self._what} need a time each, but pts has the shape {seconds.shape}")
        for piece in pieces:
            array = self._batch(foreign_arrays.as_array(piece, self._what)[0])
            array = array if self._layout == "NHWC" else array.transpose(0, 3, 1, 2)
            if seconds is not None and done + len(array) > len(seconds):
                raise ArgumentError(f"{self._what} are more than the {len(seconds)} times in pts; give one time each")
            for first in range(0, len(array), step):
                batch = array[first : first + step]
                yield batch, None if seconds is None else seconds[done : done + len(batch)]
                done += len(batch)
        if seconds is not None and done != len(seconds):
            raise ArgumentError(f"{self._what} number {done}, but pts has {len(seconds)} times; give one time each")

    @property
    def _seconds(self) -> float:
        """When the last frame ends."""
        return 0.0 if self._last is None else float((self._last + self._step) * self._time_base)

    def _batch(self, array: Array) -> Array:
        """As (frames, height, width, channels)."""
        channels, axis, given = CHANNELS[self._format], -1 if self._layout == "NHWC" else -3, tuple(array.shape)
        if channels == 1 and (array.ndim == 2 or (array.ndim == 3 and given[axis] != 1)):
            array = array[..., None] if axis == -1 else array[..., None, :, :]
        array = array[None] if array.ndim == 3 else array
        if array.ndim != 4 or array.shape[axis] != channels or 0 in array.shape[1:]:
            shape = f"height, width, {channels}" if axis == -1 else f"{channels}, height, width"
            other = "NCHW" if axis == -1 else "NHWC"
            raise ArgumentError(
                f"{self._what} must have the shape (frames, {shape}) or ({shape}), not {given}. For other arrays, pass "
                f"layout={other!r}, or a format such as 'gray' or 'rgba'"
            )
        return array if axis == -1 else array.transpose(0, 2, 3, 1)

    def _describe(self, array: Array) -> Pictures:
        dtype = "float32" if foreign_arrays.is_float(array) else array.dtype.name
        if dtype not in ("uint8", "uint16", "float32"):
            raise ArgumentTypeError(
                f"{self._what} are {array.dtype}; make them uint8 (0 to 255), uint16 (0 to 65535) or floats (0 to 1)"
            )
        return self._pictures_of(array.shape[1:3], dtype)

    def _pictures_of(self, size: tuple[int, int], dtype: str) -> Pictures:
        matrix = colour_tags.MATRICES[self._settings.color_matrix or "bt601"]
        return Pictures(
            size, self._format, dtype, Colour(matrix, colour_tags.LIMITED) if self._format == "yuv" else Colour()
        )

    def _check_against_first(self, pictures: Pictures, gpu: int | None, count: int) -> None:
        first = self._pictures or pictures
        if pictures.size != first.size:
            was, now = ("{}x{}".format(*one.size) for one in (first, pictures))
            raise ArgumentError(
                f"{self._what} were {was} and are now {now}; a stream has one size, so resize or pad them"
            )
        if pictures.dtype != first.dtype:
            raise ArgumentTypeError(f"{self._what} were {first.dtype} and are now {pictures.dtype}; keep to one dtype")
        if None not in (gpu, self._gpu) and gpu != self._gpu:
            raise ArgumentError(f"{self._what} were on cuda:{self._gpu} and are now on cuda:{gpu}; keep to one GPU")
        if self._description is None:
            self._output.check_picture_count(count + (self._last is not None))

    def _check_alpha(self, array: Array) -> None:
        if self._drops_alpha and array[..., 3].min() < (
            1 if foreign_arrays.is_float(array) else np.iinfo(array.dtype).max
        ):
            self._drops_alpha = False
            warn(f"{self._what} lose their transparency; 'png', 'ffv1', 'vp9' and 'prores' keep it")

    def _checked_times(self, pts: Any, count: int | None) -> Any:
        if pts is None:
            return None
        try:
            given = (
                foreign_arrays.on_host(foreign_arrays.as_array(pts, "pts")[0]) if foreign_arrays.is_array(pts) else pts
            )
            seconds = np.asarray(given, np.float64)
        except (TypeError, ValueError):
            raise ArgumentTypeError(f"pts must be times in seconds, not {pts!r}") from None
        if count is not None and seconds.shape not in ((), (count,)):
            raise ArgumentError(
                f"{self._what} number {count}, but pts has the shape {seconds.shape}; give one time each"
            )
        if not ((seconds >= 0) & (seconds < LATEST)).all():
            raise ArgumentError(f"{self._output.name}: pts must be seconds from the start of the file, from 0 up")
        return seconds

    @property
    def _step(self) -> int:
        return round(1 / (self._fps * self._time_base))

    def _ticks(self, seconds: Any, count: int) -> list[int]:
        if seconds is None:
            first = 0 if self._last is None else self._last + self._step
            return list(range(first, first + count * self._step, self._step))
        exact = seconds / float(self._time_base)
        exact = exact if exact.ndim else exact + np.arange(count) * self._step
        ticks = np.rint(exact).astype(np.int64)
        if self._even and abs(exact - ticks).max() * float(self._time_base) > _ROUNDING:
            raise ArgumentError(
                f"{self._output.name}: this codec or container has a constant rate, so pts must be multiples of "
                f"{1 / self._fps} s. For a variable rate, write H.264 to .mp4 or .mkv"
            )
        earlier = np.flatnonzero(np.diff(ticks, prepend=-1 if self._last is None else self._last) <= 0)
        if len(earlier):
            late = float(ticks[earlier[0]] * self._time_base)
            raise ArgumentError(f"{self._output.name}: pts must increase, but {late:g} s is not after the frame before")
        return [int(tick) for tick in ticks]

    def _plan(self, pictures: Pictures, gpu: int | None) -> VideoPlan:
        """Raises what is wrong with the settings for such frames, and writes nothing."""
        size, output = pictures.size, self._output
        if self._description is not None:
            self._filter = PictureFilter(self._description, self._tail, pictures, self._fps, gpu, output.name)
            size = self._filter.pictures.size
        return plan_video(self._settings, output, pictures.layout, pictures.colour, size, gpu)

    def _start(self, pictures: Pictures, gpu: int | None, *, steady: bool) -> None:
        output, fps, plan = self._output, self._fps, self._plan(pictures, gpu)
        encoded, aspect, wanted = pictures, (1, 1), None
        if self._format == "gray" and not self._settings.pixel_format:  # Its values are often measurements.
            pixel_formats.warn_of_lost_depth(plan.traits, pictures.layout.depth, plan.layout, output.name)
        if self._filter is not None:
            filtered = self._filter.output
            encoded, aspect, fps = self._filter.pictures, filtered.aspect, filtered.frame_rate or fps
            wanted = filtered.time_base

        def start(plan: VideoPlan) -> None:
            time_base = plan.time_base(output.container, fps, wanted)
            # Filters leave their frames on the host.
            packing = Packing.for_plan(plan, encoded, gpu if self._filter is None else None, output.name)
            source = VideoFormat(*encoded.size, packing.target.name, time_base, fps, aspect, plan.colour[:2])
            self._running = packing, VideoEncoder(self._track, plan, source, packing.pool, steady=steady)
            self._time_base = time_base if self._filter is None else fine_time_base(self._fps)
            self._even = self._filter is None and plan.needs_even_rate(output.container)
            self._drops_alpha = pictures.layout.alpha and not plan.layout.alpha and not self._settings.pixel_format
            self._pictures, self._gpu, self.encoder = pictures, gpu, plan.info

        plan.carry_out(start)

    def _encode(self, picture: Array, tick: int) -> None:
        assert self._running is not None
        packing, encoder = self._running
        frame = packing.pack(picture)
        frame.pts = tick
        encoder.write(frame)

    def _encode_filtered(self, pictures: Iterable[tuple[Array, Fraction]]) -> None:
        assert self._running is not None
        for picture, seconds in pictures:
            self._encode(picture, round(seconds / self._running[1].time_base))

    def _finish(self) -> None:
        try:
            if self._running is not None:
                if self._filter is not None:
                    self._encode_filtered(self._filter.end((self._last or 0) + self._step))
                self._running[1].finish()
        finally:
            self._running = self._filter = None
