"""transcode's arguments, checked."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from mediaio._arrays.device import Device
from mediaio._convert import ArrayFormat, Chain
from mediaio._decode.decode_options import DecodeOptions
from mediaio._edit.retouching import Retouching
from mediaio._errors import ArgumentError
from mediaio._io.source_opening import scheme_of, unwrapped
from mediaio._read.frames import Frames
from mediaio._types import Format, Layout
from mediaio._write.audio_encoder import AudioEncoding
from mediaio._write.video_plan import VideoEncoding

COPY, SMART = "copy", "smart"


@dataclass(frozen=True, kw_only=True)
class Editing:
    """The caller's function, and the arrays that it is to be given."""

    fn: Callable[[Frames], Any]
    format: Format
    dtype: str | None
    layout: Layout
    chunk_size: int | None


@dataclass(frozen=True, kw_only=True)
class TranscodeRequest:
    """transcode's arguments. `start` is 0, and `stop` infinite, where the caller gave none."""

    start: float
    stop: float
    video: bool
    filter: str | None
    transforms: Chain
    seed: int | None
    tone_map: bool | None
    square_pixels: bool
    fps: Fraction | None
    size: int | tuple[int, int] | None = None
    """What all pictures are fitted to, after `transforms`; or the first piece's shorter side."""
    editing: Editing | None
    retouching: Retouching = dataclasses.field(compare=False)
    """Requests that differ only in this want the same pictures of a decoder."""
    encoding: VideoEncoding
    device: Device
    decoding: DecodeOptions
    audio: bool
    audio_streams: tuple[int, ...] | None
    audio_encoding: AudioEncoding
    subtitles: bool
    web: bool

    def __post_init__(self) -> None:
        if self.stop <= self.start:
            raise ArgumentError(f"stop={self.stop:g} is not after start={self.start:g}; both are times in the source")
        for media_type, wanted, copied, changes in (
            ("video", self.video, self.encoding.codec == COPY, self.video_changes),
            ("audio", self.audio, self.audio_encoding.codec == COPY, self.audio_changes),
        ):
            if changes and (copied or not wanted):
                why = "is to be copied as it is" if wanted else "is to be left out"
                raise ArgumentError(f"{changes[0]} would change the {media_type}, which {why}; drop one of the two")
        if self.editing is not None:
            ArrayFormat(self.editing.format, tone_map=bool(self.tone_map))  # refuses a pair that can't go together
        if self.filter is not None and self.decoding.demands_hardware:
            raise ArgumentError("filter= runs on the CPU, so it can't follow NVDEC; use transforms=, or decoder='auto'")

    def without_video(self) -> TranscodeRequest:
        return dataclasses.replace(
            self, video=False, filter=None, transforms=(), tone_map=None, square_pixels=False, fps=None, size=None,
            editing=None, retouching=Retouching(), encoding=VideoEncoding(), decoding=DecodeOptions(),
        )  # fmt: skip

    @property
    def gpu(self) -> int | None:
        return None if self.device.context is None else self.device.context.device

    @property
    def sets_size(self) -> bool:
        """Whether the frames' size is settled after `filter`, by what the caller has given."""
        return bool(self.transforms or self.editing or self.size)

    @property
    def is_trimmed(self) -> bool:
        return self.start > 0 or self.stop < float("inf")

    @property
    def video_changes(self) -> list[str]:
        """The arguments that were given, of those that need the video to be encoded."""
        how, last = self.encoding, self.retouching
        return _given(
            web=last.web or None,  # before those that it implies
            sizes=last.size,
            overlay=last.overlays or None,
            burn_subtitles=last.subtitles or last.early_subtitles,
            keyframe_interval=how.keyframe_interval,
            fn=self.editing,
            filter=self.filter,
            transforms=self.transforms or None,
            fps=self.fps,
            size=self.size,
            tone_map=self.tone_map or None,
            deinterlace=self.decoding.deinterlace or None,
            square_pixels=self.square_pixels or None,
            color_matrix=self.decoding.color_matrix,
            codec=None if how.codec == COPY else how.codec,
            crf=how.crf,
            bit_rate=how.bit_rate,
            pixel_format=how.pixel_format,
            options=how.options or None,
        )

    def idle_video_arguments(self, how: str | None) -> list[str]:
        """Those that were given and can have no effect, where the video's route is `how`, or there is none."""
        options, decodes = self.decoding, how == "encode"
        return _given(
            stream=options.stream if how is None else None,
            decoder=None if decodes or options.decoder == "auto" else options.decoder,
            device=None if decodes else self.gpu,
        )

    @property
    def audio_changes(self) -> list[str]:
        how = self.audio_encoding
        return _given(
            audio_filter=how.filter,
            audio_codec=None if how.codec == COPY else how.codec,
            audio_bit_rate=how.bit_rate,
            audio_options=how.options or None,
            sample_rate=how.sample_rate,
            channels=how.channels,
        )


def _given(**arguments: object) -> list[str]:
    return [name for name, value in arguments.items() if value is not None]


def identity(place: Any) -> object:
    """What is equal for two names, or open files, that lead to the same bytes."""
    place = unwrapped(place)
    with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
        if isinstance(place, str) and (scheme := scheme_of(place)) is not None:
            if scheme != "file":
                return place
            from mediaio._io.url_sources import path_of

            place = path_of(place)
        if isinstance(place, str | os.PathLike) and not os.path.exists(place):
            return os.path.realpath(place)  # a pattern for numbered pictures, perhaps
        found = os.stat(place if isinstance(place, str | os.PathLike) else place.fileno())
        return found.st_dev, found.st_ino
    return id(place)
