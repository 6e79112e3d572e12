"""Video and audio to NumPy and CuPy arrays, and back."""

import importlib
from typing import TYPE_CHECKING

from mediaio._errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DecodeError,
    DestinationError,
    DestinationExistsError,
    DestinationNotFoundError,
    DestinationPermissionError,
    DestinationTimeoutError,
    EncodeError,
    FilterError,
    FormatError,
    HardwareError,
    LimitError,
    MediaError,
    MediaWarning,
    NoSuchEncoderError,
    NoSuchStreamError,
    NotSeekableError,
    OutOfRangeError,
    SourceError,
    SourceIsDirectoryError,
    SourceNotFoundError,
    SourcePermissionError,
    SourceTimeoutError,
    StateError,
)

if TYPE_CHECKING:
    from mediaio import cuda, ffmpeg_utils, samplers, transforms
    from mediaio._decode.selection import DecoderInfo
    from mediaio._demux.info import AudioInfo, MediaInfo, StreamInfo, VideoInfo, probe
    from mediaio._filters.description import Filter
    from mediaio._loader.batch import Batch
    from mediaio._loader.failures import Failure
    from mediaio._loader.loader import ClipLoader
    from mediaio._loader.stats import LoaderStats
    from mediaio._read.audio import AudioReader, read_audio
    from mediaio._read.clip import Clip, read_clip
    from mediaio._read.filter_run import FilterOutput
    from mediaio._read.filtering import FilterGraph
    from mediaio._read.frames import Frames
    from mediaio._read.functions import read_video
    from mediaio._read.samples import Samples
    from mediaio._read.video import VideoReader
    from mediaio._streaming.codec_config import CodecConfig
    from mediaio._streaming.reader import StreamReader
    from mediaio._streaming.writer import StreamWriter
    from mediaio._trace import trace
    from mediaio._transcode.function import transcode
    from mediaio._transcode.job import Transcoded
    from mediaio._transcode.progress import Progress
    from mediaio._write.audio_stream import AudioStream
    from mediaio._write.encoders import EncoderInfo
    from mediaio._write.functions import write_audio, write_video
    from mediaio._write.video_stream import VideoStream
    from mediaio._write.writer import Writer

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "AudioInfo",
    "AudioReader",
    "AudioStream",
    "Batch",
    "Clip",
    "ClipLoader",
    "ClosedError",
    "CodecConfig",
    "DecodeError",
    "DecoderInfo",
    "DestinationError",
    "DestinationExistsError",
    "DestinationNotFoundError",
    "DestinationPermissionError",
    "DestinationTimeoutError",
    "EncodeError",
    "EncoderInfo",
    "Failure",
    "Filter",
    "FilterError",
    "FilterGraph",
    "FilterOutput",
    "FormatError",
    "Frames",
    "HardwareError",
    "LimitError",
    "LoaderStats",
    "MediaError",
    "MediaInfo",
    "MediaWarning",
    "NoSuchEncoderError",
    "NoSuchStreamError",
    "NotSeekableError",
    "OutOfRangeError",
    "Progress",
    "Samples",
    "SourceError",
    "SourceIsDirectoryError",
    "SourceNotFoundError",
    "SourcePermissionError",
    "SourceTimeoutError",
    "StateError",
    "StreamInfo",
    "StreamReader",
    "StreamWriter",
    "Transcoded",
    "VideoInfo",
    "VideoReader",
    "VideoStream",
    "Writer",
    "cuda",
    "ffmpeg_utils",
    "probe",
    "read_audio",
    "read_clip",
    "read_video",
    "samplers",
    "trace",
    "transcode",
    "transforms",
    "write_audio",
    "write_video",
]

# Loading a distribution's FFmpeg takes longer than importing NumPy, so each name is imported when it is first used.
_MODULES = ("cuda", "ffmpeg_utils", "samplers", "transforms")
_HOMES = {
    "AudioInfo": "_demux.info",
    "AudioReader": "_read.audio",
    "AudioStream": "_write.audio_stream",
    "Batch": "_loader.batch",
    "Clip": "_read.clip",
    "ClipLoader": "_loader.loader",
    "CodecConfig": "_streaming.codec_config",
    "DecoderInfo": "_decode.selection",
    "EncoderInfo": "_write.encoders",
    "Failure": "_loader.failures",
    "Filter": "_filters.description",
    "FilterGraph": "_read.filtering",
    "FilterOutput": "_read.filter_run",
    "Frames": "_read.frames",
    "LoaderStats": "_loader.stats",
    "MediaInfo": "_demux.info",
    "Progress": "_transcode.progress",
    "Samples": "_read.samples",
    "StreamInfo": "_demux.info",
    "StreamReader": "_streaming.reader",
    "StreamWriter": "_streaming.writer",
    "Transcoded": "_transcode.job",
    "VideoInfo": "_demux.info",
    "VideoReader": "_read.video",
    "VideoStream": "_write.video_stream",
    "Writer": "_write.writer",
    "probe": "_demux.info",
    "read_audio": "_read.audio",
    "read_clip": "_read.clip",
    "read_video": "_read.functions",
    "trace": "_trace",
    "transcode": "_transcode.function",
    "write_audio": "_write.functions",
    "write_video": "_write.functions",
}

if not TYPE_CHECKING:  # Type checkers would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
