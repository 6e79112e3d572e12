"""Frames together with the audio that plays while they are on screen."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from mediaio._arguments import optional_seconds
from mediaio._arrays.device import HOST
from mediaio._arrays.torch_collation import collated
from mediaio._decode.open_video import OpenVideo
from mediaio._demux.picture_packets import PicturePackets
from mediaio._demux.stream_choice import default_stream
from mediaio._errors import NotSeekableError, warn
from mediaio._filters.graph_description import Filter
from mediaio._io.forward_only import in_memory
from mediaio._io.source import Source, SourceOptions
from mediaio._io.source_opening import SourceLike, open_source
from mediaio._public import public
from mediaio._read.audio_reader import AudioReader
from mediaio._read.audio_settings import AudioSettings
from mediaio._read.frames import Frames
from mediaio._read.reader_keywords import VideoReaderOptions
from mediaio._read.samples import Samples
from mediaio._read.shown import Shown
from mediaio._read.video_reader import VideoReader
from mediaio._runtime import machine
from mediaio.samplers import All, Sampler


@public
@collated()
@dataclass(frozen=True, eq=False)
class Clip(Shown):
    """What `read_clip` returns."""

    video: Frames
    audio: Samples | None
    """From the first frame's time to the end of the last; silence where the track has none. None without a track."""


def read_clip(
    source: SourceLike,
    sampler: Sampler | None = None,
    *,
    start: float | None = None,
    stop: float | None = None,
    sample_rate: int | None = None,
    channels: int | None = None,
    audio_stream: int | None = None,
    audio_filter: str | Filter | None = None,
    **video_reader_options: Unpack[VideoReaderOptions],
) -> Clip:
    """The frames that `read_video` gives, and the audio of the same span, from one open source.

    `sample_rate`, `channels`, `audio_stream` and `audio_filter` are as in `AudioReader`, and the other arguments are
    `VideoReader`'s. The audio is float32 and on the host. A source that can't seek is first read into memory.
    """
    start, stop = optional_seconds("start", start), optional_seconds("stop", stop)
    options: dict[str, Any] = {**video_reader_options}
    names = (field.name for field in dataclasses.fields(SourceOptions))
    opening = SourceOptions(**{name: options[name] for name in names if name in options})
    settings = AudioSettings(audio_stream, sample_rate, channels, filter=audio_filter)
    with (
        contextlib.closing(open_source(source, opening)) as opened,
        VideoReader(spooled(opened), **video_reader_options) as video,  # type: ignore[arg-type]
        open_soundtrack(video._open_access().video, settings, video._settings.on_error)
        or contextlib.nullcontext() as audio,
    ):
        frames = video._sample(All() if sampler is None else sampler, None, start, stop)
        given = {"sample_rate": sample_rate, "channels": channels, "audio_filter": audio_filter}
        if audio is None and (idle := [name for name, value in given.items() if value is not None]):
            warn(f"{opened.name} has no audio, so {' and '.join(idle)} can have no effect")
        return Clip(frames, None if audio is None else audio_during(audio, frames))


def open_soundtrack(video: OpenVideo, settings: AudioSettings, on_error: str) -> AudioReader | None:
    """A reader of the audio in the source that `video` has open, which closes with it. None if there is no audio."""
    is_picture = isinstance(video.packets, PicturePackets)  # which libavformat may be unable to open
    if settings.stream is None and (is_picture or default_stream(video.reader.headers, "audio") is None):
        return None
    on_error = "raise" if on_error == "raise" else "silence"
    return AudioReader._over(video.packets.source, dataclasses.replace(settings, on_error=on_error))


def audio_during(
    audio: AudioReader, frames: Frames, length: int | None = None, out: NDArray[Any] | None = None
) -> Samples:
    """The audio of each clip in `frames`, whose last axis is time.

    All get one length: that of `out`, which is (..., samples, channels), or `length`, or else the longest clip's.
    Audio is cut to it, and is followed by silence where its clip is shorter.
    """
    if frames.pts.size:
        starts, ends = frames.pts.min(-1), (frames.pts + frames.duration).max(-1)
    else:
        starts = ends = np.zeros(frames.pts.shape[:-1])
    counts = np.rint((ends - starts) * audio.sample_rate).astype(np.int64)
    if out is None:
        shape = (*counts.shape, int(counts.max(initial=0)) if length is None else length, audio.channels)
        out = HOST.empty(shape, np.dtype(audio._settings.dtype), audio._name)
    for clip in sorted(np.ndindex(counts.shape), key=starts.__getitem__):
        audio._timed(float(starts[clip]), out[clip][: counts[clip]])
        out[clip][counts[clip] :] = 0
    return Samples(out, audio.sample_rate, starts if starts.ndim else float(starts))


def spooled(source: Source) -> Source:
    """Video and audio are each read at their own pace, so both have to be able to go back."""
    if source.seekable:
        return source
    if source.demuxer is not None:
        raise NotSeekableError(f"{source.name} is live, and `read_clip` needs to seek. Use StreamReader.")
    return in_memory(source, machine.available_memory() // 4)
