"""qwen-vl-utils over mediaio, with its own sampling, and its resize fused into decoding.

from mediaio.integrations import qwen_vl_utils
qwen_vl_utils.install()
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from qwen_vl_utils import vision_process

from mediaio._arrays.device import parse_device
from mediaio.integrations._undecoded import undecoded_frames
from mediaio.integrations.torchcodec.decoders import VideoDecoder

__all__ = ["install"]


def install(device: str = "cpu") -> None:
    """Make `process_vision_info` and `fetch_video` read their paths and URLs through mediaio.

    Args:
        device: Where frames are decoded and returned: "cpu", "cuda" or "cuda:N".
    """
    parse_device(device)
    # After any error, `fetch_video` tries the "torchvision" reader, whose own error would hide the cause.
    vision_process.VIDEO_READER_BACKENDS.update(
        dict.fromkeys(("mediaio", "torchvision"), partial(_read_video, device=device))
    )
    vision_process.FORCE_QWENVL_VIDEO_READER = "mediaio"
    vision_process.get_video_reader_backend.cache_clear()


def _read_video(element: dict[str, Any], device: str) -> tuple[torch.Tensor, dict[str, Any], float]:
    """The frames, their metadata, and the rate at which they were sampled."""
    decoder = VideoDecoder(element["video"], num_ffmpeg_threads=0, device=device)
    fps = decoder.metadata.average_fps
    first, last, in_span = vision_process.calculate_video_frame_range(element, len(decoder), fps)
    count = vision_process.smart_nframes(element, total_frames=in_span, video_fps=fps)
    indices = torch.linspace(first, last, count).round().long().tolist()
    metadata = {"fps": fps, "frames_indices": indices, "total_num_frames": in_span, "video_backend": "mediaio"}
    return undecoded_frames(decoder, indices), metadata, count / in_span * fps
