"""A running filter graph: frames in, frames out. Everything that filters is built on this."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mediaio._convert.orientation import Orientation
from mediaio._errors import FilterError
from mediaio._filters.graph_description import failure, parse
from mediaio._io.ffmpeg_errors import forward_log
from mediaio_ext.convert.frame import Frame
from mediaio_ext.core.errors import FFmpegError

Steps: TypeAlias = Sequence[tuple[str, str]]
"""Filters in a row, each with its arguments."""

SAMPLE_TYPES = {"u8": "uint8", "s16": "int16", "s32": "int32", "s64": "int64", "flt": "float32", "dbl": "float64"}
# Some filters, and `enable=`, work frame by frame. So frames are short, however much the caller gives or reads at once.
FRAME_SAMPLES = 1024
UNSPECIFIED_COLOUR = (2, 0)
# FFmpeg's default conversion between RGB and YUV is a level or two too dark.
EXACT_SCALING = "bicubic+accurate_rnd+full_chroma_int"


def scaling_flags(description: str) -> str:
    """What to put before a graph so that its conversions are exact, unless it chooses for itself."""
    return "" if description.lstrip().startswith("sws_flags=") else f"sws_flags={EXACT_SCALING};"


@dataclass(frozen=True)
class VideoFormat:
    """What goes into or comes out of one end of a graph. `colour` is as `Frame.colour`, and is known only of inputs."""

    height: int
    width: int
    format: str
    time_base: Fraction
    frame_rate: Fraction | None = None
    aspect: tuple[int, int] = (1, 1)
    colour: tuple[int, int] = UNSPECIFIED_COLOUR
    orientation: Orientation = Orientation()  # noqa: RUF009
    """How an input is cropped, turned and stretched before the graph sees it."""

    media_type = "video"

    def head(self) -> Steps:
        from mediaio_ext.filter.graph import option_names

        arguments = (
            f"video_size={self.width}x{self.height}:pix_fmt={self.format}:time_base={self.time_base}"
            f":pixel_aspect={self.aspect[0]}/{self.aspect[1] or 1}"
        )
        if self.frame_rate:
            arguments += f":frame_rate={self.frame_rate}"
        # Newer releases settle colours when a graph is configured; older ones read them from each frame.
        if "colorspace" in (option_names("buffer") or ()):
            arguments += f":colorspace={self.colour[0]}:range={self.colour[1]}"
        turn = self.orientation
        top, left, height, width = turn.window(self.height, self.width)
        steps = (
            ("crop", f"{width}:{height}:{left}:{top}:exact=1", any(turn.crop)),
            ("transpose", "cclock_flip", turn.transpose),
            ("vflip", "", turn.flip_y),
            ("hflip", "", turn.flip_x),
            ("scale", f"{turn.displayed(self.height, self.width)[1]}:ih:flags={EXACT_SCALING}", turn.stretch != 1),
            ("setsar", "1", turn.stretch != 1),
        )
        return [("buffer", arguments), *((name, options) for name, options, wanted in steps if wanted)]


@dataclass(frozen=True)
class AudioFormat:
    """The samples at one end of a filter graph.

    `layout` is FFmpeg's name, as `mediaio_ext.convert.frame.default_layout` gives. An input's pts count samples.
    """

    sample_rate: int
    channels: int
    layout: str
    format: str
    time_base: Fraction

    media_type = "audio"

    def head(self) -> Steps:
        rate = f"sample_rate={self.sample_rate}:time_base={self.time_base}"
        return [("abuffer", f"{rate}:sample_fmt={self.format}:channel_layout={self.layout}")]


Format: TypeAlias = VideoFormat | AudioFormat


class Graph:
    """A configured libavfilter graph.

    `tails` are further filters for each output, such as [("aformat", "flt")]. `name` is the source's, for errors.
    """

    def __init__(
        self,
        description: str,
        inputs: Sequence[Format],
        tails: Sequence[Steps],
        name: str | None = None,
        threads: int = 1,
    ) -> None:
        self._description, self._name = description, name
        self._native = parse(description, name, threads)
        self._ended = [False] * len(tails)
        try:
            self._native.configure([source.head() for source in inputs], tails)
        except FFmpegError as error:
            raise failure(error, description, name) from error
        self.outputs = [_format(self._native.describe(index)) for index in range(len(tails))]

    @classmethod
    def simple(cls, description: str, source: Format, tail: Steps = (), name: str | None = None) -> Graph:
        """A graph with one input, and one output of the same type."""
        check_simple(description, source.media_type, name)
        return cls(description, [source], [tail], name)

    @property
    def finished(self) -> bool:
        """Whether every output has given its last frame."""
        return all(self._ended)

    def push(self, frame: Frame, index: int = 0) -> None:
        """The frame must be of the input's format, with a pts in its time base. It may be filled again at once."""
        try:
            self._native.push(index, frame)
        except FFmpegError as error:
            raise failure(error, self._description, self._name) from error

    def end(self, pts: int, index: int = 0) -> None:
        """Close an input, whose last frame lasts until `pts`."""
        try:
            self._native.close_input(index, pts)
        except FFmpegError as error:
            raise failure(error, self._description, self._name) from error

    def pull(self, index: int = 0) -> Frame | None:
        """An output's next frame, if it is ready."""
        frame = Frame()
        try:
            found = None if self._ended[index] else self._native.pull(index, frame)
        except FFmpegError as error:
            raise failure(error, self._description, self._name) from error
        self._ended[index] = found is None
        if not found:
            forward_log()
        return frame if found else None

    def ready(self, index: int = 0) -> Iterator[Frame]:
        """The frames that an output has ready. A graph with a source in it may never run out."""
        while (frame := self.pull(index)) is not None:
            yield frame


def check_simple(description: str, media_type: str, name: str | None = None) -> None:
    graph = parse(description, name)
    ends = [[pad.media_type for pad in pads] for pads in (graph.inputs, graph.outputs)]
    if ends != [[media_type], [media_type]]:
        takes, gives = (" and ".join(types) or "nothing" for types in ends)
        raise FilterError(
            f"{f'{name}: ' if name else ''}the filter graph {description!r} takes {takes} and gives {gives}, but here "
            f"it needs one {media_type} input and one {media_type} output; mediaio.FilterGraph runs any graph"
        )


def _format(found: dict[str, Any]) -> Format:
    found["time_base"] = Fraction(*found["time_base"])
    if "sample_rate" in found:
        return AudioFormat(**found)
    found["frame_rate"] = Fraction(*found["frame_rate"]) if min(found["frame_rate"]) > 0 else None
    return VideoFormat(**found)


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A flat view of an array if it is compact, and of a copy otherwise."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def sample_dtype(sample_format: str) -> np.dtype[Any]:
    return np.dtype(SAMPLE_TYPES[sample_format.removesuffix("p")])


def audio_frame(samples: NDArray[Any], format: AudioFormat, pts: int) -> Frame:
    """From an array of (samples, channels) that is not empty, in the dtype of the sample format."""
    frame = Frame()
    frame.set_samples(as_bytes(samples), format.format, format.layout, format.sample_rate)
    frame.pts = pts
    return frame


def samples_of(frame: Frame) -> NDArray[Any]:
    """An array of (samples, channels), in the dtype of the frame's sample format."""
    samples = np.empty((frame.samples, frame.channels), sample_dtype(frame.format))
    frame.copy_to(as_bytes(samples))
    return samples
