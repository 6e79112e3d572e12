"""`torchcodec.decoders`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from mediaio._errors import ArgumentError
from mediaio.integrations._errors import not_offered
from mediaio.integrations.torchcodec._audio_decoder import AudioDecoder, WavDecoder
from mediaio.integrations.torchcodec._image_decoder import ImageReadMode, decode_image
from mediaio.integrations.torchcodec._metadata import (
    AudioStreamHeaderMetadata,
    AudioStreamMetadata,
    ContainerMetadata,
    DemuxerMetadata,
    StreamMetadata,
    VideoStreamHeaderMetadata,
    VideoStreamMetadata,
    get_container_metadata,
)
from mediaio.integrations.torchcodec._video_decoder import CpuFallbackStatus, VideoDecoder

__all__ = [
    "AudioDecoder",
    "AudioStreamHeaderMetadata",
    "AudioStreamMetadata",
    "ContainerMetadata",
    "CpuFallbackStatus",
    "DemuxerMetadata",
    "ImageReadMode",
    "SimpleVideoDecoder",
    "StreamMetadata",
    "VideoDecoder",
    "VideoStreamHeaderMetadata",
    "VideoStreamMetadata",
    "WavDecoder",
    "decode_image",
    "get_container_metadata",
    "set_cuda_backend",
]

SimpleVideoDecoder = VideoDecoder

_STAGES = (
    "AudioCodecParameters", "AudioConverter", "AudioPacketDecoder", "AudioStream", "ColorConverter", "Demuxer",
    "FrameIndex", "Packet", "RawAudioSamples", "RawFrame", "VideoCodecParameters", "VideoPacketDecoder", "VideoStream",
)  # fmt: skip
_IMAGES = (
    "ImageMetadata", "decode_avif", "decode_gif", "decode_heic", "decode_jpeg", "decode_png", "decode_webp",
    "get_image_metadata",
)  # fmt: skip
__getattr__ = not_offered(
    "torchcodec.decoders",
    dict.fromkeys(_STAGES, "use VideoDecoder or AudioDecoder, or mediaio.StreamReader for one pass over both")
    | dict.fromkeys(_IMAGES, "use decode_image or mediaio.read_image")
    | dict.fromkeys(("get_nvdec_cache_capacity", "set_nvdec_cache_capacity"), "see mediaio.cuda.cache_info"),
)


@contextmanager
def set_cuda_backend(backend: str) -> Iterator[None]:
    """Checks the name and changes nothing: mediaio always drives NVDEC itself."""
    if backend.lower() not in ("nvdec", "ffmpeg", "beta"):
        raise ArgumentError(f"backend must be 'nvdec' or 'ffmpeg', not {backend!r}")
    yield
