"""`torchcodec.samplers`. Each returns a `FrameBatch` of shape (clips, frames, ...).

The `sampling_range` is where clips may start; by default, wherever a whole clip fits. `policy` fills a clip that runs
past the end: "repeat_last", "wrap" (from the clip's own start) or "error". Random starts come from torch's generator,
so `torch.manual_seed` gives the clips that it gives in TorchCodec, which `mediaio.samplers` would not.
"""

from __future__ import annotations

from typing import Literal

import torch
from torch import Tensor

from mediaio._errors import ArgumentError
from mediaio._index.timeline import check_count
from mediaio.integrations.torchcodec._results import FrameBatch
from mediaio.integrations.torchcodec._video_decoder import VideoDecoder, _check_choice

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]

Policy = Literal["repeat_last", "wrap", "error"]


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that start at random frames."""
    _check_positive(num_clips=num_clips, num_indices_between_frames=num_indices_between_frames)
    offsets = _offsets(num_frames_per_clip, num_indices_between_frames, torch.int64)
    low, high = _frame_range(decoder, offsets, sampling_range_start, sampling_range_end)
    return decoder.get_frames_at(_clips(torch.randint(low, high, (num_clips,)), offsets, len(decoder), policy))


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips whose first frames are evenly spaced over the range."""
    _check_positive(num_clips=num_clips, num_indices_between_frames=num_indices_between_frames)
    offsets = _offsets(num_frames_per_clip, num_indices_between_frames, torch.int64)
    low, high = _frame_range(decoder, offsets, sampling_range_start, sampling_range_end)
    starts = torch.linspace(low, high - 1, num_clips, dtype=torch.int32)
    return decoder.get_frames_at(_clips(starts, offsets, len(decoder), policy))


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that start at random times. By default their frames are as far apart as the video's are on average."""
    _check_positive(num_clips=num_clips)
    offsets = _time_offsets(decoder, num_frames_per_clip, seconds_between_frames)
    low, high = _time_range(decoder, offsets, sampling_range_start, sampling_range_end)
    starts = low + (high - low) * torch.rand(num_clips, dtype=torch.float64)
    return decoder.get_frames_played_at(_clips(starts, offsets, decoder.metadata.end_stream_seconds, policy))


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """As many clips as start within the range, at this interval."""
    _check_positive(seconds_between_clip_starts=seconds_between_clip_starts)
    offsets = _time_offsets(decoder, num_frames_per_clip, seconds_between_frames)
    low, high = _time_range(decoder, offsets, sampling_range_start, sampling_range_end)
    check_count((high - low) / seconds_between_clip_starts)
    starts = torch.arange(low, high, seconds_between_clip_starts, dtype=torch.float64)
    starts = starts[starts < high]  # Rounding may put the last one there.
    return decoder.get_frames_played_at(_clips(starts, offsets, decoder.metadata.end_stream_seconds, policy))


def _check_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise ArgumentError(f"{name} must be above 0, not {value}")


def _offsets(count: int, step: float, dtype: torch.dtype) -> Tensor:
    _check_positive(num_frames_per_clip=count)
    return torch.arange(count, dtype=dtype) * step


def _time_offsets(decoder: VideoDecoder, count: int, step: float | None) -> Tensor:
    step = 1 / (decoder.metadata.average_fps or 1) if step is None else step
    _check_positive(seconds_between_frames=step)
    return _offsets(count, step, torch.float64)


def _frame_range(decoder: VideoDecoder, offsets: Tensor, start: int, end: int | None) -> tuple[int, int]:
    """Negative numbers count from the end. A video that is shorter than a clip has one start, at 0."""
    count = len(decoder)
    end = max(count - int(offsets[-1]), 1) if end is None else end
    low, high = (bound + count if bound < 0 else bound for bound in (start, end))
    _check_range(0, low, high := min(high, count))
    return low, high


def _time_range(decoder: VideoDecoder, offsets: Tensor, start: float | None, end: float | None) -> tuple[float, float]:
    first, last = decoder.metadata.begin_stream_seconds, decoder.metadata.end_stream_seconds
    low, high = first if start is None else start, last - float(offsets[-1]) if end is None else min(end, last)
    _check_range(first, low, high)
    return low, high


def _check_range(first: float, low: float, high: float) -> None:
    if not first <= low < high:
        raise ArgumentError(
            f"no clip can start from sampling_range_start={low} until sampling_range_end={high}. The video starts at "
            f"{first}, and by default the range ends where the last whole clip starts"
        )


def _clips(starts: Tensor, offsets: Tensor, end: float, policy: Policy) -> Tensor:
    """Numbers or times, of shape (clips, frames), that are all before `end`."""
    _check_choice("policy", policy, "repeat_last", "wrap", "error")
    check_count(len(starts) * len(offsets))
    clips = starts[:, None] + offsets
    inside, places = (clips < end).sum(1, keepdim=True), torch.arange(len(offsets))
    if policy == "error" and inside.min() < len(offsets):
        raise ArgumentError("a clip runs past the end of the video, and policy is 'error'; lower sampling_range_end")
    return clips.gather(1, places % inside if policy == "wrap" else places.minimum(inside - 1))
