"""A decoder's pictures on their way into a filter graph."""

from __future__ import annotations

import dataclasses
import math
from collections import deque
from collections.abc import Iterator

from mediaio._convert.orientation import Orientation
from mediaio._demux.picture_format import PictureFormat
from mediaio._filters.filter_dependence import ignores_size
from mediaio._filters.running_graph import Graph, VideoFormat
from mediaio_ext.convert.frame import Frame
from mediaio_ext.demux.stream_header import StreamHeader

# The scale filter's names for FFmpeg's codes.
_MATRICES = {1: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020", 10: "bt2020"}
_RANGES = ("auto", "tv", "pc")
# A filter's pace is judged by the first frame and so many of the last, to within two ticks of the coarsest clock.
_COMPARED, _ROUNDING = 32, 2e-3


def stored_format(header: StreamHeader, picture: PictureFormat | None) -> VideoFormat:
    """What a stream's first picture is like or, until one has been decoded, what its container says."""
    known = picture or header
    aspect = header.sample_aspect_ratio
    return VideoFormat(
        known.height,
        known.width,
        known.pixel_format or "yuv420p",
        header.time_base,
        header.frame_rate,
        aspect.as_integer_ratio() if aspect else picture.aspect if picture and min(picture.aspect) > 0 else (1, 1),
        orientation=Orientation.from_matrix(known.display_matrix or header.display_matrix, header.crop),
    )


def at_size_of(first: VideoFormat, frame: Frame) -> VideoFormat:
    """What a graph is to get for a later picture: a stream may change its size, and its pixels' shape with it."""
    if (frame.height, frame.width) == (first.height, first.width):
        return first
    aspect = frame.aspect if min(frame.aspect) > 0 else first.aspect
    turn = first.orientation.with_square_pixels(aspect) if first.orientation.stretch != 1 else first.orientation
    return dataclasses.replace(first, height=frame.height, width=frame.width, aspect=aspect, orientation=turn)


class Leveller:
    """Scales pictures to one size and pixel format, as a graph or an encoder needs.

    With `colours`, they are also brought to one matrix and range, as for an encoder, which tags all alike.
    """

    def __init__(self, wanted: VideoFormat, name: str, *, colours: bool = False) -> None:
        self._wanted, self._name, self._colours = wanted, name, colours
        self._tick = float(wanted.time_base)
        self._scaler: tuple[VideoFormat, Graph] | None = None

    def level(self, frame: Frame, seconds: float) -> Frame:
        wanted = self._wanted
        frame.pts = round(seconds / self._tick)
        recolour = self._colours and frame.colour != wanted.colour
        if recolour or (frame.height, frame.width, frame.format) != (wanted.height, wanted.width, wanted.format):
            found = dataclasses.replace(
                wanted,
                height=frame.height,
                width=frame.width,
                format=frame.format,
                colour=frame.colour,
                orientation=Orientation(),
            )
            if self._scaler is None or self._scaler[0] != found:
                text = f"scale={wanted.width}:{wanted.height}:flags=bilinear+accurate_rnd"
                for side, (matrix, span) in (("in", found.colour), ("out", wanted.colour)) if self._colours else ():
                    text += f":{side}_color_matrix={_MATRICES.get(matrix, 'bt601')}:{side}_range={_RANGES[span]}"
                text += f",format={wanted.format}"
                self._scaler = found, Graph(text, [found], [()], self._name)
            self._scaler[1].push(frame)
            frame = next(self._scaler[1].ready())
            frame.colour = wanted.colour if self._colours else frame.colour
        frame.aspect = wanted.aspect
        return frame


class Retiming:
    """Tells from frames' times whether a filter only shifts time and changes its speed, as `setpts` may."""

    def __init__(self) -> None:
        self._given: deque[float] = deque(maxlen=_COMPARED)
        self._made: deque[float] = deque(maxlen=2 * _COMPARED)
        self._firsts: list[float] = []
        self._given_count = self._made_count = 0

    def given(self, seconds: float) -> None:
        self._firsts = self._firsts or [seconds]
        self._given.append(seconds)
        self._given_count += 1

    def made(self, seconds: float) -> None:
        self._firsts += [seconds] if len(self._firsts) == 1 else []
        self._made.append(seconds)
        self._made_count += 1

    def after(self, seconds: float) -> float | None:
        """What becomes of one of the source's times, once all frames are out. None if the filter does more."""
        each, rest = divmod(self._made_count, max(self._given_count, 1))
        if rest or each not in (1, 2) or len(self._firsts) < 2:  # A deinterlacer may make a frame of each field.
            return None
        (start, new_start), given, made = self._firsts, list(self._given), list(self._made)[::each]
        speed = (made[-1] - new_start) / (given[-1] - start) if given[-1] > start else 1.0
        pairs = zip(given, made[-len(given) :], strict=True)
        if any(abs(new_start + (old - start) * speed - new) > _ROUNDING * max(speed, 1) for old, new in pairs):
            return None
        return new_start + (seconds - start) * speed


class PictureGraph:
    """A filter graph over a stream's pictures, which sees each at its real size.

    A graph takes one size, so it is ended and made anew when that changes, as in the ffmpeg command. What the later
    ones give is scaled to the first one's `output`, and its times go on from that one's. Filters to which the size
    makes no difference keep their graph, and so their state. `colours` is as in `Leveller`.
    """

    def __init__(
        self, description: str, first: VideoFormat, name: str, threads: int = 1, *, colours: bool = False
    ) -> None:
        self._description, self._first, self._name = description, first, name
        self._threads, self._colours = threads, colours
        self._follows_size = not ignores_size(description)
        self._start(first)
        self.output = self._output
        self._restarted: Leveller | None = None
        self._step = float(1 / (self.output.frame_rate or first.frame_rate or 25))
        self._last, self._shift = -math.inf, 0.0
        self.pace = Retiming()

    def _start(self, source: VideoFormat) -> None:
        self._graph = Graph(self._description, [source], [()], self._name, self._threads)
        (output,) = self._graph.outputs
        assert isinstance(output, VideoFormat)
        self._source, self._output, self._is_new = source, output, True
        self._leveller = Leveller(source, self._name, colours=self._colours)

    @property
    def finished(self) -> bool:
        return self._graph.finished

    def push(self, frame: Frame, seconds: float) -> Iterator[tuple[Frame, float | None]]:
        """The frames that are ready once this one is in, with their times if they have any."""
        resized = (frame.height, frame.width) != (self._source.height, self._source.width)
        if resized and self._follows_size and not self.finished:
            yield from self.end(seconds)
            self._start(at_size_of(self._first, frame))
            self._restarted = Leveller(self.output, self._name)
        if not self.finished:
            self._graph.push(self._leveller.level(frame, seconds))
            self.pace.given(seconds)
        yield from self._ready()

    def end(self, seconds: float) -> Iterator[tuple[Frame, float | None]]:
        """The rest, given when the last picture leaves the screen."""
        self._graph.end(round(seconds / self._source.time_base))
        yield from self._ready()

    def _ready(self) -> Iterator[tuple[Frame, float | None]]:
        for frame in self._graph.ready():
            seconds = None if frame.pts is None else float(frame.pts * self._output.time_base)
            if seconds is not None:
                if self._is_new and seconds + self._shift <= self._last:  # as after setpts=PTS-STARTPTS
                    self._shift = self._last + self._step - seconds
                seconds = self._last = seconds + self._shift
                self.pace.made(seconds)
            self._is_new = False
            yield frame if self._restarted is None else self._restarted.level(frame, seconds or 0), seconds
