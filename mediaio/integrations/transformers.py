"""transformers' video processors over mediaio, with their own sampling, and their resize fused into decoding.

from mediaio.integrations import transformers
transformers.install()
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from torch import Tensor
from transformers import video_processing_utils, video_utils

from mediaio._arrays.device import parse_device
from mediaio.integrations._undecoded import decoded, undecoded_frames
from mediaio.integrations.torchcodec.decoders import VideoDecoder

__all__ = ["install"]

_Mixin = video_processing_utils.VideoProcessorMixin
# Most subclasses that have their own `preprocess` call the mixin's. The others are covered when they are called.
_ENTRIES = {name: getattr(_Mixin, name) for name in ("__call__", "preprocess")}
_deferring = ContextVar("deferring", default=False)


def install(device: str = "cpu") -> None:
    """Make every video processor read its paths and URLs through mediaio, and give `load_video` that backend.

    Args:
        device: Where frames are decoded and processed: "cpu", "cuda" or "cuda:N".
    """
    parse_device(device)
    video_utils.VIDEO_DECODERS["mediaio"] = partial(_read_video, device=device)
    # Processors name their backend in this method, whatever VIDEO_DECODERS holds.
    _Mixin.fetch_videos = _fetch_videos
    for name, method in _ENTRIES.items():
        setattr(_Mixin, name, _with_deferred_decoding(method))


def _with_deferred_decoding(method: Callable[..., Any]) -> Callable[..., Any]:
    """Frames are left undecoded only while the method runs, so that its caller gets plain tensors."""

    @wraps(method)
    def deferring(*arguments: Any, **options: Any) -> Any:
        token = _deferring.set(True)
        try:
            batch = method(*arguments, **options)
        finally:
            _deferring.reset(token)
        batch.update(decoded(dict(batch)))
        return batch

    return deferring


def _fetch_videos(self: Any, video_url_or_urls: Any, sample_indices_fn: Callable[..., Any] | None = None) -> Any:
    if isinstance(video_url_or_urls, list):
        return list(zip(*(self.fetch_videos(each, sample_indices_fn) for each in video_url_or_urls), strict=True))
    return video_utils.load_video(video_url_or_urls, backend="mediaio", sample_indices_fn=sample_indices_fn)


def _read_video(
    source: Any, sample_indices_fn: Callable[..., Any], *, device: str, **options: Any
) -> tuple[Tensor, Any]:
    decoder = VideoDecoder(source, num_ffmpeg_threads=0, device=device)
    stream = decoder.metadata
    metadata = video_utils.VideoMetadata(
        total_num_frames=stream.num_frames, fps=stream.average_fps, duration=stream.duration_seconds,
        width=stream.width, height=stream.height, video_backend="mediaio",
    )  # fmt: skip
    metadata.frames_indices = indices = sample_indices_fn(metadata=metadata, **options)
    frames = undecoded_frames(decoder, indices)
    return frames if _deferring.get() else decoded(frames), metadata
