"""A tensor of video frames that are decoded when first used, so that another library's resize is fused into decoding.

Video processors work out their size from the frames' shape, each in its own way, and then call torchvision. Until
then this tensor has only a shape. Any operation that it does not know decodes it at the size that it has, so no
result depends on what a processor does: only the speed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from mediaio.integrations._errors import runtime_errors
from mediaio.integrations.torchcodec.decoders import VideoDecoder
from mediaio.transforms import Resize


def undecoded_frames(decoder: VideoDecoder, indices: Any) -> Tensor:
    """What `decoder.get_frames_at(indices).data` is."""
    numbers, like = torch.as_tensor(indices).long().tolist(), decoder.get_frames_at([]).data
    return UndecodedFrames(_Request([(decoder, numbers)], like), (len(numbers), *like.shape[1:]))


@dataclass
class _Request:
    """What to decode. The views of a tensor share one, as they would share its storage."""

    clips: list[tuple[VideoDecoder, list[int]]]
    like: Tensor
    """An empty tensor of the wanted dtype and device."""
    resize: Resize | None = None
    frames: Tensor | None = None

    @runtime_errors()
    def decoded(self) -> Tensor:
        if self.frames is None:
            chain = [self.resize] if self.resize else []
            parts = [torch.from_dlpack(each._reader.frames(numbers, transforms=chain)) for each, numbers in self.clips]
            self.frames, self.clips = (torch.cat(parts) if parts[1:] else parts[0]).to(self.like), []
        return self.frames


class UndecodedFrames(Tensor):  # type: ignore[misc]
    """Its last three axes are channels, height and width, and its values are whole numbers from 0 to 255."""

    request: _Request

    def __new__(cls, request: _Request, shape: Sequence[int]) -> Any:
        self = Tensor._make_wrapper_subclass(cls, shape, dtype=request.like.dtype, device=request.like.device)
        self.request = request
        return self

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function in _NEED_NO_PIXELS:
                return function(*args, **kwargs or {})
            inputs = args[0] if args and function is torch.stack else args[:1]
            deferrable = function in _DEFERRED and inputs and all(map(_is_waiting, inputs))
            if deferrable and (result := _DEFERRED[function](*args, **kwargs or {})) is not None:
                return result
            return cls.__torch_dispatch__(function, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(cls, lambda each: each.request.decoded().view(each.shape), (args, kwargs or {}))
        return function(*args, **kwargs)


def _is_waiting(tensor: object) -> bool:
    return isinstance(tensor, UndecodedFrames) and tensor.request.frames is None


# Each of these stands in for a torch function, and returns None for arguments that need the pixels.


def _reshape(frames: UndecodedFrames, *args: Any, **kwargs: Any) -> Tensor | None:
    shape = torch.empty(frames.shape, device="meta").reshape(*args, **kwargs).shape
    return UndecodedFrames(frames.request, shape) if shape[-3:] == frames.shape[-3:] else None


def _unsqueeze(frames: UndecodedFrames, dim: int) -> Tensor | None:
    return UndecodedFrames(frames.request, (1, *frames.shape)) if dim == 0 else None


def _stack(tensors: Sequence[UndecodedFrames], dim: int = 0, **others: Any) -> Tensor | None:
    if dim or others or len({(each.shape, each.dtype, each.device, each.request.resize) for each in tensors}) > 1:
        return None
    request = replace(tensors[0].request, clips=[clip for each in tensors for clip in each.request.clips])
    return UndecodedFrames(request, (len(tensors), *tensors[0].shape))


def _to(frames: UndecodedFrames, *args: Any, **kwargs: Any) -> Tensor | None:
    if (like := frames.request.like.to(*args, **kwargs)) is frames.request.like:
        return frames
    if like.dtype not in (torch.uint8, torch.float32) or "memory_format" in kwargs:
        return None
    return UndecodedFrames(replace(frames.request, like=like), frames.shape)


def _interpolate(
    frames: UndecodedFrames, size: Any = None, mode: Any = "nearest", antialias: bool = False, **others: Any
) -> Tensor | None:
    plain = frames.ndim == 4 and isinstance(size, Sequence) and len(size) == 2 and not any(others.values())
    if frames.request.resize or not plain or mode not in ("bilinear", "bicubic"):
        return None
    request = replace(frames.request, resize=Resize(size, mode, antialias=antialias))
    return UndecodedFrames(request, (*frames.shape[:2], *size))


# torchvision's first API resizes bytes as floats, then clamps and rounds them. The decoder has done both.


def _clamp(frames: UndecodedFrames, min: Any = None, max: Any = None, **others: Any) -> Tensor | None:
    return None if others or not (type(min) is type(max) is int and (min, max) == (0, 255)) else _round(frames)


def _round(frames: UndecodedFrames, **others: Any) -> Tensor | None:
    return None if others else UndecodedFrames(replace(frames.request), frames.shape)


_DEFERRED: dict[Any, Callable[..., Tensor | None]] = {
    Tensor.reshape: _reshape,
    Tensor.unsqueeze: _unsqueeze,
    Tensor.to: _to,
    Tensor.clamp: _clamp,
    torch.round: _round,
    torch.stack: _stack,
    torch.nn.functional.interpolate: _interpolate,
}
_NEED_NO_PIXELS = {
    *(each.__get__ for each in (Tensor.shape, Tensor.ndim, Tensor.dtype, Tensor.device)),
    *(Tensor.__len__, Tensor.size, Tensor.dim, Tensor.numel, Tensor.stride, Tensor.is_contiguous),
}
