"""Names for annotating your own functions that take mediaio's arguments."""

from mediaio._edit.edit_keywords import TranscodeOptions
from mediaio._io.source_opening import SourceLike
from mediaio._loader.loader_keywords import AudioLoaderOptions, ClipLoaderOptions
from mediaio._read.reader_keywords import AudioReaderOptions, VideoReaderOptions
from mediaio._types import (
    AudioDType,
    AudioOnError,
    ColorMatrix,
    Format,
    Interpolation,
    Layout,
    OnFailure,
    Pixels,
    VideoDType,
    VideoOnError,
)

__all__ = [
    "AudioDType",
    "AudioLoaderOptions",
    "AudioOnError",
    "AudioReaderOptions",
    "ClipLoaderOptions",
    "ColorMatrix",
    "Format",
    "Interpolation",
    "Layout",
    "OnFailure",
    "Pixels",
    "SourceLike",
    "TranscodeOptions",
    "VideoDType",
    "VideoOnError",
    "VideoReaderOptions",
]
