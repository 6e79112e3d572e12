"""The last steps before the video encoder: what `web` still needs, overlays, a ladder's size, and subtitles."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from mediaio._demux.picture_format import HDR_TRANSFERS
from mediaio._edit.overlay import LoadedOverlay
from mediaio._errors import ArgumentError, ArgumentTypeError, FilterError, FormatError, warn
from mediaio._filters.graph_description import Filter, describe, uses
from mediaio._filters.running_graph import EXACT_SCALING, Graph, VideoFormat, scaling_flags
from mediaio._io.source_opening import scheme_of
from mediaio._read.subtitles import read_subtitles
from mediaio._write.colour_tags import FULL, LIMITED, MATRICES
from mediaio._write.packing import whole_format
from mediaio._write.pixel_formats import layout_of
from mediaio_ext.convert.blend import blended
from mediaio_ext.convert.frame import Frame
from mediaio_ext.core.descriptions import Colour

_MICROSECOND = Fraction(1, 1_000_000)
# The subtitles filter rounds a frame's time down to milliseconds, and so might miss a cue that starts with it.
_LATER = 1e-4
# BT.2020, DCI-P3 and Display P3. Players show standard definition's primaries as BT.709's.
_WIDE_GAMUTS = {9: "bt2020", 11: "smpte431", 12: "smpte432"}
# The white of ITU-R BT.2408 for graphics. Peak white would dazzle.
_HDR_WHITE = {HDR_TRANSFERS["smpte2084"]: "&H949494", HDR_TRANSFERS["arib-std-b67"]: "&HBFBFBF"}
_RETIMERS = {"setpts", "reverse", "loop", "tpad", "shuffleframes", "zoompan"}


@dataclass(frozen=True, kw_only=True)
class Retouching:
    """What a transcode asks of a `Retoucher`."""

    overlays: tuple[LoadedOverlay, ...] = ()
    subtitles: str | None = None
    """A local file's absolute path."""
    early_subtitles: str | None = None
    """The same, where the caller's filter changes times, and they must therefore be drawn before it."""
    web: bool = False
    even: bool = False
    """Whether an odd last row or column is cut off, as it is for `web`."""
    size: int | tuple[int, int] | None = None
    """The short side or the size to scale to, with square pixels."""
    by_source: bool = True
    """Whether times are the source's. Otherwise they are the destination's."""

    @classmethod
    def of(cls, overlay: Any, burn_subtitles: Any, web: bool, filter: str | None) -> Retouching:
        """From transcode's arguments. Their files are read now, before anything is written."""
        overlays = overlay if isinstance(overlay, list) else [] if overlay is None else [overlay]
        path = None if burn_subtitles is None else _checked_subtitles(burn_subtitles)
        early = filter is not None and any(use.name in _RETIMERS for use in uses(filter))
        return cls(
            overlays=tuple(map(LoadedOverlay, overlays)),
            subtitles=None if early else path,
            early_subtitles=path if early else None,
            web=web,
        )

    def before(self, filter: str, origin: float) -> str:
        """The caller's filter, whose time 0 is the source's `origin`, with any subtitles that must precede it."""
        if self.early_subtitles is None:
            return filter
        shift = f"round({(origin if self.by_source else 0) + _LATER:.6f}/TB)"
        return describe(
            [f"setpts=PTS+{shift}", Filter("subtitles", self.early_subtitles), f"setpts=PTS-{shift}", filter]
        )

    def size_after(self, size: tuple[int, int], aspect: Fraction) -> tuple[int, int]:
        if self.size is None:
            return self._cropped(size)
        if isinstance(self.size, tuple):
            return self.size
        shown = Fraction(size[0]), size[1] * aspect
        height, width = (max(round(side * self.size / min(shown) / 2), 1) * 2 for side in shown)
        return height, width

    def _cropped(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[0] & ~1 or 1, size[1] & ~1 or 1) if (self.web or self.even) and self.size is None else size

    def is_idle(self, size: tuple[int, int], aspect: Fraction, colour: Colour) -> bool:
        recolours = self.web and colour.primaries in _WIDE_GAMUTS
        return not (self.overlays or self.subtitles or recolours or self.size_after(size, aspect) != size)


def _checked_subtitles(source: object) -> str:
    from mediaio_ext.filter.graph import option_names

    if not isinstance(source, str | os.PathLike):
        raise ArgumentTypeError(
            f"burn_subtitles must be a file's path, not a {type(source).__name__}; it may be the source's own"
        )
    if isinstance(source, str) and scheme_of(source) is not None:
        raise ArgumentError("burn_subtitles must be a local file, not a URL; download it first")
    if option_names("subtitles") is None:
        raise FilterError("burn_subtitles needs the filter 'subtitles', and this FFmpeg was built without libass")
    check_cues(source)
    return os.path.abspath(os.fsdecode(source))


def check_cues(path: str | os.PathLike[str]) -> None:
    """The subtitles filter would skip those that it can't decode, and a copy would keep them, without an error."""
    try:
        read_subtitles(path)
    except FormatError as error:
        problem, advice, _ = str(error).partition("; name a subtitle file's encoding")
        raise FormatError(problem + "; convert it, as `iconv -f cp1252 -t utf-8` does" * bool(advice)) from None


class Retoucher:
    """Takes frames as `given`, in `colour`, and gives each back as `output`, leaving the given one as it is."""

    def __init__(self, wanted: Retouching, given: VideoFormat, colour: Colour, name: str) -> None:
        self._by_source, self._name, size = wanted.by_source, name, (given.height, given.width)
        self.output, layout = dataclasses.replace(given, time_base=_MICROSECOND), layout_of(given.format)
        full = given.colour[1] == FULL or layout.family != "yuv" or layout.name.startswith("yuvj")
        colour = colour._replace(matrix=given.colour[0], range=FULL if full else LIMITED)
        steps, cropped = [], wanted._cropped(size)
        if cropped != size:
            steps.append(f"crop={cropped[1]}:{cropped[0]}:0:0:exact=1")
        if wanted.web and colour.primaries in _WIDE_GAMUTS:
            steps += _to_bt709(_WIDE_GAMUTS[colour.primaries])
            colour, layout = Colour(MATRICES["bt709"], LIMITED), layout_of("yuv420p")
        elif (wanted.overlays or wanted.subtitles) and not layout.direct:
            layout = layout_of(whole_format(layout.family, layout.alpha, layout.depth > 8))
            steps.append(
                f"scale=flags={EXACT_SCALING}:in_range={'pc' if full else 'tv'}:out_range={'pc' if full else 'tv'}"
            )
        self._first = self._graph(steps, layout.name, colour)
        self._overlays = [(overlay, overlay.patches(cropped, layout, colour)) for overlay in wanted.overlays]
        if not all(patches for _, patches in self._overlays):
            warn(f"{name}: the overlay lies outside the frames, which are {cropped[1]} wide and {cropped[0]} high")
        steps, (height, width) = [], wanted.size_after(size, Fraction(*given.aspect))
        if (height, width) != cropped:
            span = "pc" if colour.range == FULL else "tv"
            steps += [f"scale={width}:{height}:flags=bicubic:in_range={span}:out_range={span}", "setsar=1"]
        if wanted.subtitles is not None:
            white = _HDR_WHITE.get(colour.transfer)
            steps.append(str(Filter("subtitles", wanted.subtitles, force_style=white and f"PrimaryColour={white}")))
        self._last = self._graph(steps, layout.name, colour)
        self.output = dataclasses.replace(self.output, time_base=given.time_base)

    def _graph(self, steps: list[str], format: str, colour: Colour) -> Graph | None:
        """Follows what has been set up so far."""
        if not steps:
            return None
        graph = Graph(scaling_flags("") + ",".join(steps), [self.output], [[("format", format)]], self._name)
        (made,) = graph.outputs
        assert isinstance(made, VideoFormat)
        self.output = dataclasses.replace(
            self.output, height=made.height, width=made.width, format=format, aspect=made.aspect, colour=colour[:2]
        )
        return graph

    def __call__(self, frame: Frame, seconds: float, origin: float) -> Frame:
        """`seconds` is the destination's time, whose 0 is the source's `origin`."""
        seconds += (origin if self._by_source else 0) + _LATER
        frame = _through(self._first, frame, seconds)
        patches = [patch for overlay, its in self._overlays if its and overlay.is_shown(seconds) for patch in its]
        return _through(self._last, blended(frame, patches) if patches else frame, seconds)


def _through(graph: Graph | None, frame: Frame, seconds: float) -> Frame:
    if graph is None:
        return frame
    frame.pts = round(seconds / _MICROSECOND)
    graph.push(frame)
    return next(graph.ready())


def _to_bt709(primaries: str) -> list[str]:
    """The colorspace filter knows few pixel formats and matrices, so frames are first brought to one."""
    tags = f"ispace=bt709:irange=tv:itrc=bt709:iprimaries={primaries}:all=bt709:range=tv"
    return [
        f"scale=flags={EXACT_SCALING}:out_color_matrix=bt709:out_range=tv",
        "format=yuv444p12",
        f"colorspace={tags}:format=yuv420p",
    ]
