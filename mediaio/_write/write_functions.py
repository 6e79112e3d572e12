"""Whole files in one call."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, Unpack

from mediaio._arrays import foreign_arrays
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._filters.graph_description import Description
from mediaio._write.audio_stream import AudioStream
from mediaio._write.destination_opening import DestinationLike
from mediaio._write.encoders import EncoderInfo
from mediaio._write.writer import Writer
from mediaio._write.writer_keywords import EncodingKeywords, PictureKeywords

_WRITER_ARGUMENTS = ("container", "metadata", "overwrite", "container_options", "timeout")
_AUDIO_ARGUMENTS = ("codec", "bit_rate", "filter", "options")
VIDEO_ARGUMENTS = (*_AUDIO_ARGUMENTS, "format", "layout", "crf", "pixel_format", "color_matrix")


def split_arguments(
    arguments: Mapping[str, Any], known: tuple[str, ...], function: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Writer's arguments, and the stream's."""
    for key in arguments.keys() - {*_WRITER_ARGUMENTS, *known}:
        raise ArgumentTypeError(
            f"{function} has no argument {key!r}. It takes {', '.join((*known, *_WRITER_ARGUMENTS))}; "
            f"an encoder's own settings go in options={{{key!r}: ...}}"
        )
    own = {key: value for key, value in arguments.items() if key in _WRITER_ARGUMENTS}
    return own, {key: value for key, value in arguments.items() if key not in own}


def _pieces(data: Any, what: str) -> Iterator[Any]:
    if foreign_arrays.is_array(data):
        return iter([data])
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise ArgumentTypeError(f"{what} must be an array or an iterable of arrays, not a {type(data).__name__}")
    return iter(data)


class _Soundtrack:
    """`write_video`'s audio. Written in step with the frames, so that neither stream waits in memory for the other."""

    def __init__(self, stream: AudioStream, audio: Any, sample_rate: int) -> None:
        self._stream, self._sample_rate = stream, sample_rate
        self._pieces = _pieces(audio, "audio")
        self._rest: Any = None
        self._written = 0

    def write_until(self, seconds: float) -> None:
        while (wanted := seconds * self._sample_rate - self._written) > 0:
            if self._rest is None:
                if (piece := next(self._pieces, None)) is None:
                    return
                self._rest = self._stream._checked(piece)
            count = math.ceil(min(wanted, len(self._rest)))
            self._stream.write(self._rest[:count])
            self._written += count
            self._rest = self._rest[count:] if count < len(self._rest) else None


def write_video(
    destination: DestinationLike,
    frames: Any,
    fps: float | Fraction,
    *,
    pts: Any = None,
    audio: Any = None,
    sample_rate: int | None = None,
    audio_codec: str | None = None,
    audio_bit_rate: int | str | None = None,
    audio_filter: Description | None = None,
    audio_options: Mapping[str, Any] | None = None,
    **arguments: Unpack[PictureKeywords],
) -> EncoderInfo:
    """Write a video, perhaps with sound, and return which encoder was chosen for the frames, and why.

    Further arguments are those of `Writer` and `Writer.add_video`.

    Args:
        frames: Any DLPack array or `Frames`; or an iterable of frames or of batches, which is taken one at a time.
        pts: When each frame appears, in seconds, for a variable rate.
        audio: An array of (samples, channels), `Samples`, or an iterable of either.
        sample_rate: That of `audio`, unless it is `Samples`.
    """
    own, video_arguments = split_arguments(arguments, VIDEO_ARGUMENTS, "write_video")
    sound = {"codec": audio_codec, "bit_rate": audio_bit_rate, "filter": audio_filter, "options": audio_options}
    if audio is None and any(value is not None for value in (sample_rate, *sound.values())):
        raise ArgumentError("write_video was given settings for the audio, but no audio=")
    pieces = _pieces(frames, "frames")
    with Writer(destination, **own) as out:
        video = out.add_video(fps, **video_arguments)
        soundtrack = None
        if audio is not None:
            rate = _rate_of(audio, sample_rate)
            soundtrack = _Soundtrack(out.add_audio(rate, **sound), audio, rate)  # type: ignore[arg-type]
        for batch, times in video._in_steps(pieces, pts):
            video.write(batch, times)
            if soundtrack is not None:
                soundtrack.write_until(video._seconds)
        if video.encoder is None:
            raise ArgumentError(f"{out._output.name} was not created, because there are no frames to write")
        if soundtrack is not None:
            soundtrack.write_until(math.inf)
        return video.encoder


def write_audio(
    destination: DestinationLike, samples: Any, sample_rate: int | None = None, **arguments: Unpack[EncodingKeywords]
) -> None:
    """Write an audio file. Further arguments are those of `Writer` and `Writer.add_audio`.

    Args:
        samples: Any DLPack array of (samples, channels) or (samples,), `Samples`, or an iterable of either.
        sample_rate: That of `samples`, unless they are `Samples`.
    """
    own, audio_arguments = split_arguments(arguments, _AUDIO_ARGUMENTS, "write_audio")
    pieces, rate = _pieces(samples, "samples"), _rate_of(samples, sample_rate)
    with Writer(destination, **own) as out:
        audio = out.add_audio(rate, **audio_arguments)
        for piece in pieces:
            audio.write(piece)


def _rate_of(samples: Any, sample_rate: int | None) -> int:
    rate: int | None = getattr(samples, "sample_rate", None) if sample_rate is None else sample_rate
    if rate is None:
        raise ArgumentError("an array does not say what its sample rate is; pass sample_rate=")
    return rate
