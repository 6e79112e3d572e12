"""Video to NumPy and CuPy arrays."""

from mediaio import cuda, ffmpeg_utils, samplers, transforms
from mediaio._decode.selection import DecoderInfo
from mediaio._demux.info import AudioInfo, MediaInfo, StreamInfo, VideoInfo, probe
from mediaio._errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DecodeError,
    EncodeError,
    FilterError,
    FormatError,
    HardwareError,
    LimitError,
    MediaError,
    MediaWarning,
    NoSuchStreamError,
    NotSeekableError,
    OutOfRangeError,
    SourceError,
    SourceIsDirectoryError,
    SourceNotFoundError,
    SourcePermissionError,
    SourceTimeoutError,
)
from mediaio._filters.arrays import FilterGraph, FilterOutput
from mediaio._filters.description import Filter
from mediaio._read.audio import AudioReader, read_audio
from mediaio._read.clip import Clip, read_clip
from mediaio._read.frames import Frames
from mediaio._read.functions import read_video
from mediaio._read.samples import Samples
from mediaio._read.video import VideoReader

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "AudioInfo",
    "AudioReader",
    "Clip",
    "ClosedError",
    "DecodeError",
    "DecoderInfo",
    "EncodeError",
    "Filter",
    "FilterError",
    "FilterGraph",
    "FilterOutput",
    "FormatError",
    "Frames",
    "HardwareError",
    "LimitError",
    "MediaError",
    "MediaInfo",
    "MediaWarning",
    "NoSuchStreamError",
    "NotSeekableError",
    "OutOfRangeError",
    "Samples",
    "SourceError",
    "SourceIsDirectoryError",
    "SourceNotFoundError",
    "SourcePermissionError",
    "SourceTimeoutError",
    "StreamInfo",
    "VideoInfo",
    "VideoReader",
    "cuda",
    "ffmpeg_utils",
    "probe",
    "read_audio",
    "read_clip",
    "read_video",
    "samplers",
    "transforms",
]

# Pickles name the class where users import it from, so that the private modules are free to move.
for _public in (AudioReader, Clip, DecoderInfo, Filter, FilterGraph, Frames, Samples, VideoReader):
    _public.__module__ = __name__
