"""The caller's filter, between a video stream's arrays and its encoder."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from mediaio._arrays.device import Array
from mediaio._errors import FilterError
from mediaio._filters.running_graph import Graph, Steps, VideoFormat, as_bytes, scaling_flags
from mediaio._write.colour_tags import FULL
from mediaio._write.packing import CHANNELS, Packing, Pictures, whole_format
from mediaio._write.pixel_formats import layout_of
from mediaio._write.video_plan import fine_time_base
from mediaio_ext.core.descriptions import Colour


class PictureFilter:
    """Arrays in, and arrays of the same colours out, so that what is encoded is converted by the same kernel.

    `tail` comes after the description.
    """

    def __init__(
        self, description: str, tail: Steps, source: Pictures, fps: Fraction, gpu: int | None, name: str
    ) -> None:
        deep, layout = source.dtype != "uint8", source.layout
        whole = layout_of(whole_format(layout.family, layout.alpha, deep))
        colour = source.colour if layout.family == "yuv" else Colour(0 if layout.family == "rgb" else 2, FULL)
        self._packing = Packing(source, whole, colour, gpu, False, name)
        self._name, self._planar = name, layout.family == "yuv"
        given = VideoFormat(*source.size, whole.name, fine_time_base(fps), fps, colour=colour[:2])
        flags = scaling_flags(description)
        self._graph = Graph.simple(flags + description, given, [*tail, ("format", whole.name)], name)
        output = self._graph.outputs[0]
        assert isinstance(output, VideoFormat)
        self.output = dataclasses.replace(output, frame_rate=output.frame_rate or fps)
        format, dtype = "rgb" if source.format == "bgr" else source.format, "uint16" if deep else "uint8"
        self.pictures = Pictures((output.height, output.width), format, dtype, source.colour)

    def push(self, picture: Array, pts: int) -> Iterator[tuple[Array, Fraction]]:
        """The pictures that are then ready, each with its time in seconds."""
        if not self._graph.finished:
            frame = self._packing.pack(picture)
            frame.pts, frame.aspect = pts, (1, 1)
            self._graph.push(frame)
        return self._ready()

    def end(self, pts: int) -> Iterator[tuple[Array, Fraction]]:
        self._graph.end(pts)
        return self._ready()

    def _ready(self) -> Iterator[tuple[Array, Fraction]]:
        size, channels = self.pictures.size, CHANNELS[self.pictures.format]
        for frame in self._graph.ready():
            if (frame.height, frame.width) != size or frame.pts is None:
                raise FilterError(f"{self._name}: the filter must give frames of one size, each with a time")
            picture = np.empty((channels, *size) if self._planar else (*size, channels), self.pictures.dtype)
            frame.copy_to(as_bytes(picture))
            yield picture.transpose(1, 2, 0) if self._planar else picture, frame.pts * self.output.time_base
