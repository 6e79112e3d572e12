"""A reader's `filter=`: a graph between the decoder and the conversion, which gives one frame for each frame."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mediaio._convert.array_format import ArrayFormat
from mediaio._convert.conversion import Conversion
from mediaio._convert.orientation import Orientation
from mediaio._convert.transform_chain import Chain
from mediaio._errors import FilterError
from mediaio._filters.filter_dependence import is_stateless, objection
from mediaio._filters.graph_pictures import Leveller, at_size_of
from mediaio._filters.running_graph import Graph, VideoFormat, as_bytes, check_simple
from mediaio_ext.convert.frame import Frame, FrameSink
from mediaio_ext.convert.sink import Sink

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

_TRIAL_FRAMES = 3


def check_per_frame(description: str, name: str) -> None:
    """What can be told without a video."""
    check_simple(description, "video", name)
    if (reason := objection(description)) is not None:
        raise _refusal(description, name, reason)


def _refusal(description: str, name: str, reason: str) -> FilterError:
    return FilterError(
        f"{name}: filter={description!r} can't be used, because {reason}, and a VideoReader makes each "
        "frame on its own. mediaio.StreamReader and mediaio.FilterGraph run any filter"
    )


class FrameFilter:
    """A graph that has been checked. `time_of` gives the seconds of the frame with a decoder's tag.

    Unless its filters are known to keep nothing, each frame gets a graph of its own, so that what was read before
    can't matter. A trial shows that this gives what playing the video through one graph would.
    """

    def __init__(self, description: str, source: VideoFormat, time_of: Callable[[int], float], name: str) -> None:
        self.source, self.time_of, self.name = source, time_of, name
        self._description = description
        check_per_frame(description, name)
        self.reusable = is_stateless(description)
        output = self.graph(source).outputs[0]
        assert isinstance(output, VideoFormat)
        self.size = output.height, output.width
        if not self.reusable:
            self._try_out()

    def graph(self, source: VideoFormat) -> Graph:
        return Graph(self._description, [source], [()], self.name)

    def format_of(self, frame: Frame) -> VideoFormat:
        return dataclasses.replace(at_size_of(self.source, frame), colour=frame.colour)

    def run(self, frames: Sequence[Frame], graph: Graph | None = None) -> list[Frame]:
        """Through a graph that stays open, or through a new one."""
        running = graph or self.graph(self.format_of(frames[0]))
        for frame in frames:
            running.push(frame)
        if graph is None:
            running.end((frames[-1].pts or 0) + self._step())
        results = list(itertools.islice(running.ready(), len(frames) + 1))
        if len(results) != len(frames):
            reason = "it changes the number of frames (an overlay on a source needs shortest=1)"
            raise _refusal(self._description, self.name, reason)
        return results

    def _step(self) -> int:
        return max(round(1 / ((self.source.frame_rate or 25) * self.source.time_base)), 1)

    def _try_out(self) -> None:
        leveller, frames = Leveller(self.source, self.name), []
        for number, picture in enumerate(np.random.default_rng(0).integers(0, 256, (_TRIAL_FRAMES, 32, 32, 3), "u1")):
            frame = Frame()
            frame.set_picture(as_bytes(picture >> number), "rgb24", 32, 32)
            frames.append(leveller.level(frame, float(number * self._step() * self.source.time_base)))
        played, alone = self.run(frames)[-1], self.run(frames[-1:])[0]
        conversion = Conversion(self.size, Orientation(), (), ArrayFormat("rgba"))
        pixels = np.empty((2, *conversion.shape), conversion.dtype)
        for frame, slot in zip((played, alone), pixels, strict=True):
            frame.convert(conversion.sink(frame.height, frame.width), slot.ctypes.data)
        if not np.array_equal(*pixels):
            raise _refusal(self._description, self.name, "its frames depend on those before them, or on chance")


class FilteredConversion(Conversion):
    """The filter, which is given frames as they are displayed, and then the transforms."""

    def __init__(self, filter: FrameFilter, chain: Chain, output: ArrayFormat, rng: np.random.Generator | None) -> None:
        super().__init__(filter.size, Orientation(), chain, output, rng)
        self._filter = filter

    def whole_plan(self, height: int, width: int) -> None:
        return None

    def sink(self, height: int, width: int, context: Context | None = None) -> Sink:
        return FrameSink(take=_Worker(self._filter, super().sink, context).take)


class _Worker:
    """What one decoder's thread keeps between frames."""

    def __init__(
        self, filter: FrameFilter, new_sink: Callable[[int, int, Context | None], Sink], context: Context | None
    ) -> None:
        self._filter, self._new_sink, self._context = filter, new_sink, context
        self._leveller = filter.source, Leveller(filter.source, filter.name)
        self._graph: tuple[VideoFormat, Graph] | None = None
        self._sink: tuple[tuple[int, int], Sink] | None = None

    def take(self, frame: Frame, tag: int, destination: int) -> None:
        filter = self._filter
        if (sized := at_size_of(filter.source, frame)) != self._leveller[0]:
            self._leveller = sized, Leveller(sized, filter.name)
        frame = self._leveller[1].level(frame, filter.time_of(tag))
        source = filter.format_of(frame)
        if filter.reusable and (self._graph is None or self._graph[0] != source):
            self._graph = source, filter.graph(source)
        (result,) = filter.run([frame], self._graph[1] if self._graph else None)
        size = result.height, result.width
        if self._sink is None or self._sink[0] != size:
            self._sink = size, self._new_sink(*size, self._context)
        result.convert(self._sink[1], destination)
