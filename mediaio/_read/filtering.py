"""FilterGraph."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._decode import machine
from mediaio._decode.device import HOST, Array
from mediaio._errors import ArgumentError, ArgumentTypeError, FilterError, LimitError
from mediaio._filters import feeds
from mediaio._filters.description import Description, describe, parse
from mediaio._filters.feeds import Feed
from mediaio._filters.graph import AudioFormat, Graph, Steps, VideoFormat, as_bytes, sample_dtype
from mediaio._public import public
from mediaio_ext.frame import Frame

_NAME = "FilterGraph"
# What `stream` takes at a time from a graph that has more ready.
_STREAM_BYTES = 32 << 20
# FFmpeg's default conversion between RGB and YUV is a level or two too dark.
_EXACT_SCALING = "sws_flags=bicubic+accurate_rnd+full_chroma_int;"


@dataclass(frozen=True, eq=False)
class FilterOutput:
    """One output of a graph, as of the arrays that were returned last."""

    label: str | None
    media_type: str
    fps: float | None
    sample_rate: int | None
    pts: NDArray[np.float64]
    """In seconds: for video the time of each frame, for audio that of the first sample."""


@public
class FilterGraph:
    """Any FFmpeg filter graph, applied to arrays.

        side_by_side = FilterGraph("hstack")(left, right)
        mixed = FilterGraph("amix", sample_rate=16000)(voice, music)

    Video is (frames, height, width, channels) or one frame, with 1, 3 or 4 channels of uint8, uint16 or float32. Audio
    is (samples, channels) or (samples,). `Frames` and `Samples` bring their own times. Inputs are given in the order
    of `input_labels`, or by label. The result is an array, or a tuple of them if the graph has several outputs, with
    the channels, dtype and device of the first input of its type. Filters run on the CPU.

    Args:
        description: FFmpeg's text, a `Filter`, or a list of them.
        fps: The rate of video inputs. By default that of their `Frames`, or 25.
        sample_rate: The rate of audio that is given as plain arrays.
        format: "rgb" or "bgr": what three channels hold.
        output_format: "rgb", "bgr", "rgba" or "gray", in place of the first input's.
    """

    def __init__(
        self,
        description: Description,
        *,
        fps: float | None = None,
        sample_rate: int | None = None,
        format: str = "rgb",
        output_format: str | None = None,
    ) -> None:
        if format not in ("rgb", "bgr"):
            raise ArgumentError(f"format={format!r} is not 'rgb' or 'bgr'; 1 or 4 channels are known by their number")
        if output_format not in (None, *feeds.PIXELS):
            raise ArgumentError(f"output_format={output_format!r} is not one of {', '.join(map(repr, feeds.PIXELS))}")
        self.description = describe(description)
        """FFmpeg's text for the graph."""
        self._options: dict[str, Any] = {
            "fps": fps, "sample_rate": sample_rate, "format": format, "output_format": output_format,
        }  # fmt: skip
        parsed = parse(self.description)
        if not parsed.outputs:
            raise FilterError(f"the filter graph {self.description!r} has no output")
        self._outputs = [(pad.label, pad.media_type) for pad in parsed.outputs]
        # A label that is used twice is one input. Numbered labels are in the order of their numbers.
        keys = [pad.label or position for position, pad in enumerate(parsed.inputs)]
        types = dict(zip(keys, (pad.media_type for pad in parsed.inputs), strict=True))
        order = list(types)
        if all(isinstance(key, str) and key.partition(":")[0].isdecimal() for key in order):
            order.sort(key=lambda key: int(str(key).partition(":")[0]))
        self._inputs = [(key if isinstance(key, str) else None, types[key]) for key in order]
        self._input_of_pad = [order.index(key) for key in keys]
        self.outputs: tuple[FilterOutput, ...] = ()
        """The rate and the times of each array that was returned last."""
        self._pushed = _Run(self)

    @property
    def input_labels(self) -> tuple[str | None, ...]:
        """The label of each input, None where it has none."""
        return tuple(label for label, _ in self._inputs)

    @property
    def output_labels(self) -> tuple[str | None, ...]:
        """The label of each output, None where it has none."""
        return tuple(label for label, _ in self._outputs)

    def __call__(self, *inputs: Any, fps: float | None = None, sample_rate: int | None = None, **labelled: Any) -> Any:
        """Filter whole inputs. Calls are independent of one another, and of `push`."""
        run = _Run(self, fps, sample_rate)
        run.push(self._arrange(inputs, labelled, complete=True))
        run.end_all()
        return run.take(whole=True)

    def push(self, *inputs: Any, **labelled: Any) -> Any:
        """Add the next piece of each input, or None for one that has none, and return what is ready, which may be
        empty. Until every input has had a piece, shapes are unknown and the result is None."""
        self._pushed.push(self._arrange(inputs, labelled, complete=False))
        return self._pushed.take() if self._pushed.started else None

    def flush(self) -> Any:
        """End what was pushed, and return what the filters held back. The next `push` starts afresh."""
        run, self._pushed = self._pushed, _Run(self)
        run.end_all()
        return run.take()

    def stream(self, *inputs: Iterable[Any], **labelled: Iterable[Any]) -> Iterator[Any]:
        """Filter iterables of pieces, such as `video.chunks(32)`, in bounded memory, and yield results as they come."""
        try:
            sources = dict(enumerate(map(iter, self._arrange(inputs, labelled, complete=True))))
        except TypeError as error:
            raise ArgumentTypeError(f"each input of `stream` must be an iterable of arrays: {error}") from error
        return self._stream(sources, _Run(self, most_bytes=_STREAM_BYTES))

    def _stream(self, sources: dict[int, Iterator[Any]], run: _Run) -> Iterator[Any]:
        while True:
            if sources and not run.has_output:
                behind = min(sources, key=lambda index: run.feeds[index].seconds)
                if (piece := next(sources[behind], None)) is None:
                    del sources[behind]
                    run.end(behind)
                else:
                    run.push([piece if index == behind else None for index in range(len(run.feeds))])
            if not sources:
                if run.feeds and all(feed.format is None for feed in run.feeds):
                    return
                run.end_all()
            if run.has_output:
                yield run.take()
                run.collect()
            elif not sources or run.finished:
                return

    def _arrange(self, inputs: Sequence[Any], labelled: Mapping[str, Any], *, complete: bool) -> list[Any]:
        if len(inputs) == 1 and isinstance(mapping := inputs[0], Mapping):
            inputs, labelled = [], {**mapping, **labelled}
        labels = self.input_labels
        arranged = [*inputs, *(labelled.get(label) if label else None for label in labels[len(inputs) :])]
        unused = set(labelled) - set(labels[len(inputs) :])
        if unused or len(arranged) > len(labels) or (complete and any(given is None for given in arranged)):
            wanted = ", ".join(f"{kind} [{label}]" if label else kind for label, kind in self._inputs) or "none"
            given = ", ".join([f"{len(inputs)} by position", *map(repr, labelled)])
            raise ArgumentError(f"the inputs of {self.description!r} are: {wanted}; it was given {given}")
        return arranged

    def __repr__(self) -> str:
        return f"FilterGraph({self.description!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "description": self.description, "options": self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        FilterGraph.__init__(self, state["description"], **state["options"])


class _Run:
    """One pass of data through a graph. With `most_bytes`, it stops collecting there; without, too much is an error."""

    def __init__(
        self, owner: FilterGraph, fps: float | None = None, sample_rate: int | None = None, most_bytes: int = 0
    ) -> None:
        options = owner._options
        fps = options["fps"] if fps is None else fps
        sample_rate = options["sample_rate"] if sample_rate is None else sample_rate
        if sample_rate is not None and feeds.rate("sample_rate", sample_rate).denominator != 1:
            raise ArgumentError(f"sample_rate must be a whole number, not {sample_rate!r}")
        rates = None if fps is None else feeds.rate("fps", fps), None if sample_rate is None else int(sample_rate)
        self.feeds = [
            Feed(f"input {f'[{label}]' if label else index} of the graph", kind, options["format"] == "bgr", *rates)
            for index, (label, kind) in enumerate(owner._inputs)
        ]
        self._owner, self._most_bytes = owner, most_bytes
        self._graph: Graph | None = None
        self._early: list[tuple[int, Frame]] = []
        self._ended: set[int] = set()
        self._collected: list[list[Frame]] = [[] for _ in owner._outputs]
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
        owner, video, audio = self._owner, self._first("video"), self._first("audio")
        self._pixels = owner._options["output_format"] or (video.pixels if video else owner._options["format"])
        self._dtype = video.dtype if video else np.dtype(np.uint8)
        samples = audio.format.format if audio and audio.format else "flt"
        tails: dict[str, Steps] = {
            "video": [("format", feeds.pixels(self._pixels, self._dtype)[0])],
            "audio": [("aformat", f"sample_fmts={samples}")],
        }
        formats = [format for index in owner._input_of_pad if (format := self.feeds[index].format)]
        text = owner.description
        text = text if text.lstrip().startswith("sws_flags=") else _EXACT_SCALING + text
        self._graph = Graph(text, formats, [tails[kind] for _, kind in owner._outputs])
        early, self._early = self._early, []
        for index, frame in early:
            self._send(index, frame)
        for index in self._ended:
            self._close(index)

    def _pads(self, index: int) -> list[int]:
        return [pad for pad, source in enumerate(self._owner._input_of_pad) if source == index]

    def _send(self, index: int, frame: Frame) -> None:
        if self._graph is None:
            self._early.append((index, frame))
        elif not self._graph.finished:
            for pad in self._pads(index):
                self._graph.push(frame, pad)

    def _close(self, index: int) -> None:
        for pad in self._pads(index) if self._graph else ():
            assert self._graph is not None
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
                raise ArgumentError(f"{missing[0]} {self._owner.description!r} was given nothing")
            self._start()
        for index in range(len(self.feeds)):
            self.end(index)
        self.collect()

    def collect(self) -> None:
        found = self._graph is not None
        while found and not 0 < self._most_bytes <= self._bytes:
            assert self._graph is not None
            found = False
            for index, frames in enumerate(self._collected):
                if (frame := self._graph.pull(index)) is not None:
                    frames.append(frame)
                    found = True
                    self._count(frame)

    def _count(self, frame: Frame) -> None:
        self._bytes += 4096 + 4 * (frame.height * frame.width * self._dtype.itemsize + frame.samples * frame.channels)
        if self._bytes > 2 * _STREAM_BYTES and not self._most_bytes:
            self._limit = self._limit or machine.available_memory() // 2
            if self._bytes > self._limit:
                self._collected = [[] for _ in self._collected]
                raise LimitError(
                    f"the output of {self._owner.description!r} does not fit in memory. If the graph never ends, give "
                    "its sources a duration or its overlay shortest=1; otherwise use `stream`"
                )

    def take(self, *, whole: bool = False) -> Any:
        assert self._graph is not None
        collected, self._collected, self._bytes = self._collected, [[] for _ in self._collected], 0
        arrays, outputs = [], []
        for frames, format, (label, kind) in zip(collected, self._graph.outputs, self._owner._outputs, strict=True):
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
        self._owner.outputs = tuple(outputs)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def _video(self, frames: list[Frame], format: VideoFormat) -> Array:
        sizes = {(frame.height, frame.width) for frame in frames} or {(format.height, format.width)}
        if len(sizes) > 1:
            raise FilterError(f"{self._owner.description!r} gives frames of several sizes; end it with scale or pad")
        array = HOST.empty((len(frames), *feeds.picture_shape(*sizes.pop(), self._pixels)), self._dtype, _NAME)
        for slot in array[::-1]:
            feeds.copy_picture(frames.pop(), self._pixels, slot)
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

    with cupy.cuda.Device(gpu):
        copy = cupy.asarray(array)
        cupy.cuda.get_current_stream().synchronize()
    return copy
