"""A decoder's pictures on their way into a filter graph."""

from __future__ import annotations

import dataclasses

from mediaio._convert.orientation import Orientation
from mediaio._demux.picture_format import PictureFormat
from mediaio._filters.running_graph import Graph, VideoFormat
from mediaio_ext.convert.frame import Frame
from mediaio_ext.demux.stream_header import StreamHeader

# The scale filter's names for FFmpeg's codes.
_MATRICES = {1: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020", 10: "bt2020"}
_RANGES = ("auto", "tv", "pc")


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
        orientation=Orientation.from_matrix(known.display_matrix or header.display_matrix),
    )


class Leveller:
    """Scales pictures to a stream's first size and pixel format.

    A graph takes pictures of one size and format, and a stream may change both.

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
