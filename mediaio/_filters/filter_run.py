"""One pass of arrays through a filter graph."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.cuda_device import device_of
from mediaio._arrays.device import HOST, Array
from mediaio._errors import ArgumentError, FilterError, LimitError
from mediaio._filters import array_feeds
from mediaio._filters.array_feeds import Feed
from mediaio._filters.graph_wiring import Wiring
from mediaio._filters.running_graph import AudioFormat, Graph, Steps, VideoFormat, as_bytes, sample_dtype, scaling_flags
from mediaio._public import public
from mediaio._runtime import machine
from mediaio_ext.convert.frame import Frame

_NAME = "FilterGraph"
# What a run in pieces takes at a time from a graph that has more ready.
_PIECE_BYTES = 32 << 20


@public
@dataclass(frozen=True, eq=False)
class FilterOutput:
    """One output of a graph, as of the arrays that were returned last."""

    label: str | None
    media_type: str
    fps: float | None
    sample_rate: int | None
    pts: NDArray[np.float64]
    """In seconds: for video the time of each frame, for audio that of the first sample."""


@dataclass(frozen=True)
class ArraySettings:
    """A FilterGraph's formats.

    The fields are named as FilterGraph's arguments are, and its pickles hold them by those names.
    """

    fps: float | None
    sample_rate: int | None
    format: str
    output_format: str | None

    def __post_init__(self) -> None:
        if self.format not in ("rgb", "bgr"):
            raise ArgumentError(
                f"format={self.format!r} is not 'rgb' or 'bgr'; 1 or 4 channels are known by their number"
            )
        if self.output_format not in (None, *array_feeds.PIXELS):
            choices = ", ".join(map(repr, array_feeds.PIXELS))
            raise ArgumentError(f"output_format={self.output_format!r} is not one of {choices}")
        if self.sample_rate is not None and array_feeds.rate("sample_rate", self.sample_rate).denominator != 1:
            raise ArgumentError(f"sample_rate must be a whole number, not {self.sample_rate!r}")


class FilterRun:
    """Pushes arrays through a filter graph.

    If it is `in_pieces`, it stops collecting output when it has enough; otherwise too much is an error.
    """

    def __init__(self, wiring: Wiring, settings: ArraySettings, *, in_pieces: bool = False) -> None:
        fps, sample_rate = settings.fps, settings.sample_rate
        rates = None if fps is None else array_feeds.rate("fps", fps), None if sample_rate is None else int(sample_rate)
        self.feeds = [
            Feed(f"input {f'[{label}]' if label else index} of the graph", kind, settings.format == "bgr", *rates)
            for index, (label, kind) in enumerate(wiring.inputs)
        ]
        self._wiring, self._settings, self._in_pieces = wiring, settings, in_pieces
        self._graph: Graph | None = None
        self._early: list[tuple[int, Frame]] = []
        self._ended: set[int] = set()
        self._collected: list[list[Frame]] = [[] for _ in wiring.outputs]
        self._bytes, self._limit = 0, 0

    @property
    def started(self) -> bool:
        return self._graph is not None

    @property
    def finished(self) -> bool:
        return self._graph is not None and self._graph.finished

    @property
    def has_output(self) -> bool:
        return any(self._collected)

    def _first(self, media_type: str) -> Feed | None:
        return next((feed for feed in self.feeds if feed.media_type == media_type), None)

    def _start(self) -> None:
        wiring, video, audio = self._wiring, self._first("video"), self._first("audio")
        self._pixels = self._settings.output_format or (video.pixels if video else self._settings.format)
        self._dtype = video.dtype if video else np.dtype(np.uint8)
        samples = audio.format.format if audio and audio.format else "flt"
        tails: dict[str, Steps] = {
            "video": [("format", array_feeds.pixels(self._pixels, self._dtype)[0])],
            "audio": [("aformat", f"sample_fmts={samples}")],
        }
        formats = [format for index in wiring.input_of_pad if (format := self.feeds[index].format)]
        text = wiring.description
        text = scaling_flags(text) + text
        self._graph = Graph(text, formats, [tails[kind] for _, kind in wiring.outputs])
        early, self._early = self._early, []
        for index, frame in early:
            self._send(index, frame)
        for index in self._ended:
            self._close(index)

    def _pads(self, index: int) -> list[int]:
        return [pad for pad, source in enumerate(self._wiring.input_of_pad) if source == index]

    def _send(self, index: int, frame: Frame) -> None:
        if self._graph is None:
            self._early.append((index, frame))
        elif not self._graph.finished:
            for pad in self._pads(index):
                self._graph.push(frame, pad)

    def _close(self, index: int) -> None:
        if self._graph is not None:
            for pad in self._pads(index):
                self._graph.end(self.feeds[index].position, pad)

    def push(self, pieces: Sequence[Any]) -> None:
        timed = [
            zip(self.feeds[index].frames(piece), itertools.repeat(index))
            for index, piece in enumerate(pieces)
            if piece is not None
        ]
        if self._graph is None and all(feed.format for feed in self.feeds):
            self._start()
        # In the order of time, so that the graph need not queue one input while it waits for another.
        for (_, frame), index in heapq.merge(*timed, key=lambda item: item[0][0]):
            self._send(index, frame)
            self.collect()
        self.collect()

    def end(self, index: int) -> None:
        if index not in self._ended:
            self._ended.add(index)
            self._close(index)
            self.collect()

    def end_all(self) -> None:
        if self._graph is None:
            if missing := [feed.what for feed in self.feeds if feed.format is None]:
                raise ArgumentError(f"{missing[0]} {self._wiring.description!r} was given nothing")
            self._start()
        for index in range(len(self.feeds)):
            self.end(index)
        self.collect()

    def collect(self) -> None:
        found = self._graph is not None
        while found and not (self._in_pieces and self._bytes >= _PIECE_BYTES):
            assert self._graph is not None
            found = False
            for index, frames in enumerate(self._collected):
                if (frame := self._graph.pull(index)) is not None:
                    frames.append(frame)
                    found = True
                    self._count(frame)

    def _count(self, frame: Frame) -> None:
        self._bytes += 4096 + 4 * (frame.height * frame.width * self._dtype.itemsize + frame.samples * frame.channels)
        if self._bytes > 2 * _PIECE_BYTES and not self._in_pieces:
            self._limit = self._limit or machine.available_memory() // 2
            if self._bytes > self._limit:
                self._collected = [[] for _ in self._collected]
                raise LimitError(
                    f"the output of {self._wiring.description!r} does not fit in memory. If the graph never ends, give "
                    "its sources a duration or its overlay shortest=1; otherwise use `stream`"
                )

    def take(self, *, whole: bool) -> tuple[list[Array], tuple[FilterOutput, ...]]:
        """What has been collected for each output. If that is the `whole`, one frame in may give one frame out."""
        assert self._graph is not None
        collected, self._collected, self._bytes = self._collected, [[] for _ in self._collected], 0
        arrays, outputs = [], []
        for frames, format, (label, kind) in zip(collected, self._graph.outputs, self._wiring.outputs, strict=True):
            pts = np.array([math.nan if frame.pts is None else float(frame.pts * format.time_base) for frame in frames])
            like = self._first(kind)
            if isinstance(format, VideoFormat):
                array = self._video(frames, format)
                single = whole and like is not None and like.single and len(array) == 1
                array = array[0] if single else array
                outputs.append(FilterOutput(label, kind, float(format.frame_rate or 0) or None, None, pts))
            else:
                array = _audio(frames, format)
                array = array[:, 0] if like is not None and like.single and format.channels == 1 else array
                outputs.append(FilterOutput(label, kind, None, format.sample_rate, pts[:1]))
            arrays.append(_on_device(array, like.gpu if like else None))
        return arrays, tuple(outputs)

    def _video(self, frames: list[Frame], format: VideoFormat) -> Array:
        sizes = {(frame.height, frame.width) for frame in frames} or {(format.height, format.width)}
        if len(sizes) > 1:
            raise FilterError(f"{self._wiring.description!r} gives frames of several sizes; end it with scale or pad")
        array = HOST.empty((len(frames), *array_feeds.picture_shape(*sizes.pop(), self._pixels)), self._dtype, _NAME)
        for slot in array[::-1]:
            array_feeds.copy_picture(frames.pop(), self._pixels, slot)
        return array


def _audio(frames: list[Frame], format: AudioFormat) -> Array:
    array = HOST.empty((sum(frame.samples for frame in frames), format.channels), sample_dtype(format.format), _NAME)
    start = 0
    for frame in frames:
        frame.copy_to(as_bytes(array[start : start + frame.samples]))
        start += frame.samples
    return array


def _on_device(array: Array, gpu: int | None) -> Array:
    if gpu is None:
        return array
    import cupy

    with device_of(gpu):
        copy = cupy.asarray(array)
        cupy.cuda.get_current_stream().synchronize()
    return copy
