"""Video to NumPy and CuPy arrays."""

from mediaio import cuda, ffmpeg_utils, samplers, transforms
from mediaio._decode.selection import DecoderInfo
from mediaio._demux.info import AudioInfo, MediaInfo, StreamInfo, VideoInfo, probe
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
from mediaio._filters.arrays import FilterGraph, FilterOutput
from mediaio._filters.description import Filter
from mediaio._loader.batch import Batch
from mediaio._loader.failures import Failure
from mediaio._loader.loader import ClipLoader
from mediaio._loader.stats import LoaderStats
from mediaio._read.audio import AudioReader, read_audio
from mediaio._read.clip import Clip, read_clip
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

# Pickles name the class where users import it from, so that the private modules are free to move.
for _public in (
    AudioReader,
    Clip,
    DecoderInfo,
    EncoderInfo,
    Filter,
    FilterGraph,
    Frames,
    Progress,
    Samples,
    Transcoded,
    VideoReader,
):
    _public.__module__ = __name__
for _loading in (Batch, ClipLoader, Failure, LoaderStats):
    _loading.__module__ = __name__
