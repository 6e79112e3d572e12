"""Video and audio to NumPy and CuPy arrays, and back."""

import importlib.machinery
import sys
import types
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
    from mediaio._analyse.shots import find_shots
    from mediaio._decode.decoder_factory import DecoderInfo
    from mediaio._demux.probing import AudioInfo, MediaInfo, StreamInfo, VideoInfo, probe
    from mediaio._edit.concat import concat
    from mediaio._edit.edit_output import Transcoded
    from mediaio._edit.overlay import Overlay
    from mediaio._edit.progress import Progress
    from mediaio._edit.split import split
    from mediaio._edit.transcode import transcode
    from mediaio._edit.write_hls import write_hls
    from mediaio._filters.filter_graph import FilterGraph
    from mediaio._filters.filter_run import FilterOutput
    from mediaio._filters.graph_description import Filter
    from mediaio._io.tar_members import TarMember
    from mediaio._loader.audio_loader import AudioLoader
    from mediaio._loader.batch import AudioBatch, Batch
    from mediaio._loader.clip_loader import ClipLoader
    from mediaio._loader.failures import Failure
    from mediaio._loader.loader_stats import LoaderStats
    from mediaio._loader.read_images import read_image, read_images
    from mediaio._loader.read_many import read_many
    from mediaio._loader.tar_shards import TarShards
    from mediaio._loader.windows import windows
    from mediaio._read.audio_reader import AudioReader, read_audio
    from mediaio._read.frames import Frames
    from mediaio._read.read_clip import Clip, read_clip
    from mediaio._read.read_video import read_video
    from mediaio._read.samples import Samples
    from mediaio._read.segments import Group, Segment
    from mediaio._read.subtitles import Cue, read_subtitles
    from mediaio._read.video_reader import VideoReader
    from mediaio._runtime.tracing import trace
    from mediaio._torchaudio.codec_config import CodecConfig
    from mediaio._torchaudio.stream_reader import StreamReader
    from mediaio._torchaudio.stream_writer import StreamWriter
    from mediaio._write.audio_stream import AudioStream
    from mediaio._write.encoders import EncoderInfo
    from mediaio._write.video_stream import VideoStream
    from mediaio._write.write_functions import write_audio, write_video
    from mediaio._write.write_image import write_image
    from mediaio._write.writer import Writer
    from mediaio_ext.demux.stream_header import ContentLightLevel, DolbyVision, MasteringDisplay

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "AudioBatch",
    "AudioInfo",
    "AudioLoader",
    "AudioReader",
    "AudioStream",
    "Batch",
    "Clip",
    "ClipLoader",
    "ClosedError",
    "CodecConfig",
    "ContentLightLevel",
    "Cue",
    "DecodeError",
    "DecoderInfo",
    "DestinationError",
    "DestinationExistsError",
    "DestinationNotFoundError",
    "DestinationPermissionError",
    "DestinationTimeoutError",
    "DolbyVision",
    "EncodeError",
    "EncoderInfo",
    "Failure",
    "Filter",
    "FilterError",
    "FilterGraph",
    "FilterOutput",
    "FormatError",
    "Frames",
    "Group",
    "HardwareError",
    "LimitError",
    "LoaderStats",
    "MasteringDisplay",
    "MediaError",
    "MediaInfo",
    "MediaWarning",
    "NoSuchEncoderError",
    "NoSuchStreamError",
    "NotSeekableError",
    "OutOfRangeError",
    "Overlay",
    "Progress",
    "Samples",
    "Segment",
    "SourceError",
    "SourceIsDirectoryError",
    "SourceNotFoundError",
    "SourcePermissionError",
    "SourceTimeoutError",
    "StateError",
    "StreamInfo",
    "StreamReader",
    "StreamWriter",
    "TarMember",
    "TarShards",
    "Transcoded",
    "VideoInfo",
    "VideoReader",
    "VideoStream",
    "Writer",
    "concat",
    "cuda",
    "ffmpeg_utils",
    "find_shots",
    "probe",
    "read_audio",
    "read_clip",
    "read_image",
    "read_images",
    "read_many",
    "read_subtitles",
    "read_video",
    "samplers",
    "split",
    "trace",
    "transcode",
    "transforms",
    "windows",
    "write_audio",
    "write_hls",
    "write_image",
    "write_video",
]

# Loading a distribution's FFmpeg takes longer than importing NumPy, so each name is imported when it is first used.
_MODULES = ("cuda", "ffmpeg_utils", "samplers", "transforms")
_HOMES = {
    "AudioBatch": "_loader.batch",
    "AudioInfo": "_demux.probing",
    "AudioLoader": "_loader.audio_loader",
    "AudioReader": "_read.audio_reader",
    "AudioStream": "_write.audio_stream",
    "Batch": "_loader.batch",
    "Clip": "_read.read_clip",
    "ClipLoader": "_loader.clip_loader",
    "CodecConfig": "_torchaudio.codec_config",
    "ContentLightLevel": "_demux.probing",
    "Cue": "_read.subtitles",
    "DecoderInfo": "_decode.decoder_factory",
    "DolbyVision": "_demux.probing",
    "EncoderInfo": "_write.encoders",
    "Failure": "_loader.failures",
    "Filter": "_filters.graph_description",
    "FilterGraph": "_filters.filter_graph",
    "FilterOutput": "_filters.filter_run",
    "Frames": "_read.frames",
    "Group": "_read.segments",
    "LoaderStats": "_loader.loader_stats",
    "MasteringDisplay": "_demux.probing",
    "MediaInfo": "_demux.probing",
    "Overlay": "_edit.overlay",
    "Progress": "_edit.progress",
    "Samples": "_read.samples",
    "Segment": "_read.segments",
    "StreamInfo": "_demux.probing",
    "StreamReader": "_torchaudio.stream_reader",
    "StreamWriter": "_torchaudio.stream_writer",
    "TarMember": "_io.tar_members",
    "TarShards": "_loader.tar_shards",
    "Transcoded": "_edit.edit_output",
    "VideoInfo": "_demux.probing",
    "VideoReader": "_read.video_reader",
    "VideoStream": "_write.video_stream",
    "Writer": "_write.writer",
    "find_shots": "_analyse.shots",
    "probe": "_demux.probing",
    "read_audio": "_read.audio_reader",
    "read_clip": "_read.read_clip",
    "read_image": "_loader.read_images",
    "read_images": "_loader.read_images",
    "read_many": "_loader.read_many",
    "read_subtitles": "_read.subtitles",
    "read_video": "_read.read_video",
    "trace": "_runtime.tracing",
    "concat": "_edit.concat",
    "split": "_edit.split",
    "transcode": "_edit.transcode",
    "windows": "_loader.windows",
    "write_audio": "_write.write_functions",
    "write_hls": "_edit.write_hls",
    "write_image": "_write.write_image",
    "write_video": "_write.write_functions",
}

# Users' pickles name these private modules. The second of each pair has what they held.
_NEW_HOMES = {
    "mediaio._decode.pool": "mediaio.cuda",
    "mediaio._decode.selection": "mediaio.cuda",
    "mediaio._filters.chain": "mediaio._convert.transform_chain",
    "mediaio._streaming": "mediaio._torchaudio",
    "mediaio._streaming.chunks": "mediaio._torchaudio.chunk_buffer",
    "mediaio._streaming.info": "mediaio._torchaudio.stream_info",
}


class _MovedModules:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name in _NEW_HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__getattr__"] = importlib.import_module(_NEW_HOMES[module.__name__]).__getattribute__


sys.meta_path.append(_MovedModules())

if not TYPE_CHECKING:  # Type checkers would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES and name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # It imports one of its own modules, which could deadlock with a thread that had begun at one of them.
        importlib.import_module("mediaio_ext")
        if name in _MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
