"""FilterGraph."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._filters.filter_run import ArraySettings, FilterOutput, FilterRun
from mediaio._filters.graph_description import Description, describe
from mediaio._filters.graph_wiring import Wiring
from mediaio._public import public
from mediaio._runtime.fork import PerProcess

# None is a piece that holds nothing, as in `push` and from StreamReader.
_ENDED = object()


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
        format: Literal["rgb", "bgr"] = "rgb",
        output_format: Literal["rgb", "bgr", "rgba", "gray"] | None = None,
    ) -> None:
        self._settings = ArraySettings(fps, sample_rate, format, output_format)
        self.description = describe(description)
        """FFmpeg's text for the graph."""
        self._wiring = Wiring.of(self.description)
        self.outputs: tuple[FilterOutput, ...] = ()
        """The rate and the times of each array that was returned last."""
        self._pushed = FilterRun(self._wiring, self._settings)
        self._pushing = PerProcess(threading.RLock)

    @property
    def input_labels(self) -> tuple[str | None, ...]:
        """The label of each input, None where it has none."""
        return tuple(label for label, _ in self._wiring.inputs)

    @property
    def output_labels(self) -> tuple[str | None, ...]:
        """The label of each output, None where it has none."""
        return tuple(label for label, _ in self._wiring.outputs)

    def __call__(self, *inputs: Any, fps: float | None = None, sample_rate: int | None = None, **labelled: Any) -> Any:
        """Filter whole inputs. Calls are independent of one another, and of `push`."""
        settings = self._settings if fps is None else replace(self._settings, fps=fps)
        run = FilterRun(self._wiring, settings if sample_rate is None else replace(settings, sample_rate=sample_rate))
        run.push(self._arrange(inputs, labelled, complete=True))
        run.end_all()
        return self._take(run, whole=True)

    def push(self, *inputs: Any, **labelled: Any) -> Any:
        """Add the next piece of each input, or None for one that has none, and return what is ready, which may be
        empty. Until every input has had a piece, shapes are unknown and the result is None."""
        with self._pushing.get():
            self._pushed.push(self._arrange(inputs, labelled, complete=False))
            return self._take(self._pushed) if self._pushed.started else None

    def flush(self) -> Any:
        """End what was pushed, and return what the filters held back. The next `push` starts afresh."""
        with self._pushing.get():
            run, self._pushed = self._pushed, FilterRun(self._wiring, self._settings)
        run.end_all()
        return self._take(run)

    def stream(self, *inputs: Iterable[Any], **labelled: Iterable[Any]) -> Iterator[Any]:
        """Filter iterables of pieces, such as `video.chunks(32)`, in bounded memory, and yield results as they come."""
        try:
            sources = dict(enumerate(map(iter, self._arrange(inputs, labelled, complete=True))))
        except TypeError as error:
            raise ArgumentTypeError(f"each input of `stream` must be an iterable of arrays: {error}") from error
        return self._stream(sources, FilterRun(self._wiring, self._settings, in_pieces=True))

    def _stream(self, sources: dict[int, Iterator[Any]], run: FilterRun) -> Iterator[Any]:
        idle: set[int] = set()  # those that had nothing to give, and wait until another has
        while True:
            if sources and not run.has_output:
                idle = idle if sources.keys() - idle else set()
                behind = min(sources, key=lambda index: (index in idle, run.feeds[index].seconds))
                if (piece := next(sources[behind], _ENDED)) is _ENDED:
                    del sources[behind]
                    run.end(behind)
                elif piece is None:
                    idle.add(behind)
                else:
                    idle.clear()
                    run.push([piece if index == behind else None for index in range(len(run.feeds))])
            if not sources:
                if run.feeds and all(feed.format is None for feed in run.feeds):
                    return
                run.end_all()
            if run.has_output:
                yield self._take(run)
                run.collect()
            elif not sources or run.finished:
                return

    def _take(self, run: FilterRun, *, whole: bool = False) -> Any:
        arrays, self.outputs = run.take(whole=whole)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def _arrange(self, inputs: Sequence[Any], labelled: Mapping[str, Any], *, complete: bool) -> list[Any]:
        if len(inputs) == 1 and isinstance(mapping := inputs[0], Mapping):
            inputs, labelled = [], {**mapping, **labelled}
        labels = self.input_labels
        arranged = [*inputs, *(labelled.get(label) if label else None for label in labels[len(inputs) :])]
        unused = set(labelled) - set(labels[len(inputs) :])
        if unused or len(arranged) > len(labels) or (complete and any(given is None for given in arranged)):
            wanted = ", ".join(f"{kind} [{label}]" if label else kind for label, kind in self._wiring.inputs) or "none"
            given = ", ".join([f"{len(inputs)} by position", *map(repr, labelled)])
            raise ArgumentError(f"the inputs of {self.description!r} are: {wanted}; it was given {given}")
        return arranged

    def __repr__(self) -> str:
        return f"FilterGraph({self.description!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "description": self.description, "options": asdict(self._settings)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        FilterGraph.__init__(self, state["description"], **state["options"])
