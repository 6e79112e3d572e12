"""A tensor of video frames that are decoded when first used, so that another library's steps are fused into decoding.

Video processors work out their size from the frames' shape, each in its own way, and then resize, normalise, cut
patches and concatenate. Until then this tensor has only a shape. Any operation that it does not know decodes it as it
then is, so no result depends on what a processor does: only the speed and the memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from mediaio.integrations._pending_frames import PendingFrames, empty_like
from mediaio.integrations.torchcodec.decoders import VideoDecoder
from mediaio.transforms import Resize


def undecoded_frames(decoder: VideoDecoder, indices: Any) -> Tensor:
    """What `decoder.get_frames_at(indices).data` is."""
    numbers, like = torch.as_tensor(indices).long().tolist(), decoder.get_frames_at([]).data
    pending = PendingFrames([(decoder, number) for number in numbers], like.shape[1:], None, like)
    return _compact(pending, (len(numbers), *like.shape[1:])) if numbers else like


def decoded(tree: Any) -> Any:
    """Lists, tuples and dicts, with a plain tensor in place of each `UndecodedFrames`."""
    return tree_map_only(UndecodedFrames, _plain, tree)


class UndecodedFrames(Tensor):  # type: ignore[misc]
    """A view of `pending`, with the shape, strides and offset of the meta tensor `place`."""

    pending: PendingFrames
    place: Tensor

    def __new__(cls, pending: PendingFrames, place: Tensor) -> Any:
        self = Tensor._make_wrapper_subclass(
            cls,
            place.shape,
            place.stride(),
            place.storage_offset(),
            dtype=pending.like.dtype,
            device=pending.like.device,
        )
        self.pending, self.place = pending, place
        return self

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function in _NEED_NO_PIXELS:
                return function(*args, **kwargs or {})
            inputs = args[0] if args and function in (torch.stack, torch.cat) else args[:1]
            deferrable = function in _DEFERRED and inputs and all(map(_is_waiting, inputs))
            if deferrable and (result := _DEFERRED[function](*args, **kwargs or {})) is not None:
                return result
            return cls.__torch_dispatch__(function, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return function(*decoded(args), **decoded(kwargs or {}))


def _plain(frames: UndecodedFrames) -> Tensor:
    return frames.pending.decoded().as_strided(frames.shape, frames.stride(), frames.storage_offset())


def _compact(pending: PendingFrames, shape: Sequence[int]) -> Tensor:
    return UndecodedFrames(pending, torch.empty(shape, device="meta"))


def _is_waiting(tensor: object) -> bool:
    return isinstance(tensor, UndecodedFrames) and tensor.pending.values is None and tensor.numel() > 0


def _positions(frames: UndecodedFrames) -> Tensor | None:
    """Where each frame is in `pending.frames`, if the last three axes are whole frames."""
    pending, steps = frames.pending, (frames.storage_offset(), *frames.stride()[:-3])
    if pending.patching is not None or frames.shape[-3:] != pending.frame_shape:
        return None
    if any(step % pending.frame_size for step in steps) or not frames.place[(0,) * (frames.ndim - 3)].is_contiguous():
        return None
    offset, *strides = (step // pending.frame_size for step in steps)
    return torch.arange(len(pending.frames), device="cpu").as_strided(frames.shape[:-3], strides, offset)


def _fills_storage(pending: PendingFrames, place: Tensor) -> bool:
    return (
        pending.patching is None and place.is_contiguous() and place.numel() == len(pending.frames) * pending.frame_size
    )


def _is_whole(frames: UndecodedFrames) -> bool:
    return _fills_storage(frames.pending, frames.place) and frames.shape[-3:] == frames.pending.frame_shape


def _is_levels(frames: UndecodedFrames) -> bool:
    """Whether it is all its frames, and still whole numbers from 0 to 255."""
    return _is_whole(frames) and not frames.pending.arithmetic


# Each of these stands in for a torch function, and returns None for arguments that need the pixels.


def _view(function: Callable[..., Tensor], frames: UndecodedFrames, *args: Any, **kwargs: Any) -> Tensor | None:
    # A list or a tensor as an index makes a copy, and a dtype reinterprets the bytes.
    parts = [part for each in args for part in (each if type(each) is tuple else [each])]
    if function is Tensor.__getitem__ and any(type(part) not in (int, slice, type(None), type(...)) for part in parts):
        return None
    if any(isinstance(each, torch.dtype) for each in tree_leaves((args, kwargs))):
        return None
    return UndecodedFrames(frames.pending, function(frames.place, *args, **kwargs))


def _reshape(frames: UndecodedFrames, *args: Any, **kwargs: Any) -> Tensor | None:
    pending, block = frames.pending, frames.place
    shape = torch.empty(frames.shape, device="meta").reshape(*args, **kwargs).shape
    try:
        return UndecodedFrames(pending, block.view(shape))
    except RuntimeError:  # It is a copy, as when patches are cut.
        if not _fills_storage(pending, block.permute(sorted(range(block.ndim), key=block.stride, reverse=True))):
            return None
    while (len(block) == 1 or block.stride(0) == block[0].numel()) and block[0].numel() % pending.frame_size == 0:
        block = block[0]
    return _compact(replace(pending, patching=block), shape)


def _stack(tensors: Sequence[UndecodedFrames], dim: int = 0, **others: Any) -> Tensor | None:
    return None if dim or others else _gather([UndecodedFrames(each.pending, each.place[None]) for each in tensors], 0)


def _cat(tensors: Sequence[UndecodedFrames], dim: int = 0, **others: Any) -> Tensor | None:
    if others:
        return None
    gathered = _gather(tensors, dim)
    return _concatenate(tensors) if gathered is None and dim == 0 else gathered


def _gather(tensors: Sequence[UndecodedFrames], dim: int) -> Tensor | None:
    """Whole frames that have had the same steps are one longer list of frames."""
    first, frames, positions = tensors[0].pending, list[tuple[VideoDecoder, int]](), []
    for each in tensors:
        pending, own = each.pending, _positions(each)
        steps = [(p.frame_shape, p.resize, p.like.dtype, p.like.device, id(p.arithmetic)) for p in (pending, first)]
        if own is None or steps[0] != steps[1] or not 0 <= dim < own.ndim:
            return None
        positions.append(own + len(frames))
        frames += pending.frames
    joined = torch.cat(positions, dim)
    frames = [frames[position] for position in joined.flatten().tolist()]
    return _compact(replace(first, frames=frames), (*joined.shape, *first.frame_shape))


def _concatenate(tensors: Sequence[UndecodedFrames]) -> Tensor | None:
    """Each is decoded straight into its rows of the result."""
    first = tensors[0]
    for each in tensors:
        if (each.shape[1:], each.dtype, each.device) != (first.shape[1:], first.dtype, first.device):
            return None
        size = each.pending.block_size
        if not each.is_contiguous() or each.storage_offset() % size or each.numel() % size:
            return None
    sizes = [each.numel() for each in tensors]
    result = empty_like(first.pending.like, sum(sizes))
    for each, rows in zip(tensors, result.split(sizes), strict=True):
        each.pending.write(rows, each.storage_offset())
    return result.view(-1, *first.shape[1:])


def _to(frames: UndecodedFrames, *args: Any, **kwargs: Any) -> Tensor | None:
    if "memory_format" in kwargs:
        return None
    if (like := frames.pending.like.to(*args, **kwargs)) is frames.pending.like:
        return frames
    if like.dtype not in (torch.uint8, torch.float32) or not _is_levels(frames):
        return None
    return UndecodedFrames(replace(frames.pending, like=like), frames.place)


def _interpolate(
    frames: UndecodedFrames, size: Any = None, mode: Any = "nearest", antialias: bool = False, **others: Any
) -> Tensor | None:
    plain = frames.ndim == 4 and isinstance(size, Sequence) and len(size) == 2 and not any(others.values())
    if frames.pending.resize or not plain or mode not in ("bilinear", "bicubic") or not _is_levels(frames):
        return None
    resize, shape = Resize(size, mode, antialias=antialias), torch.Size((*frames.shape[:2], *size))
    return _compact(replace(frames.pending, resize=resize, frame_shape=shape[1:]), shape)


def _in_place(function: Callable[..., Tensor], frames: UndecodedFrames, other: Any, **others: Any) -> Tensor | None:
    """Normalisation, by a number for each channel."""
    by_channel = type(other) is Tensor and other.shape in ((1, 1, 1), (frames.pending.frame_shape[0], 1, 1))
    if others or not by_channel or other.requires_grad or frames.dtype != torch.float32 or not _is_whole(frames):
        return None
    frames.pending.arithmetic += ((function, other.clone()),)
    return frames


def _sub(frames: UndecodedFrames, other: Any, **others: Any) -> Tensor | None:
    copy = UndecodedFrames(replace(frames.pending), frames.place)
    return _in_place(Tensor.sub_, copy, other, **others) if getattr(other, "dtype", None) == frames.dtype else None


# torchvision's first API resizes bytes as floats, then clamps and rounds them. The decoder has done both.


def _clamp(frames: UndecodedFrames, min: Any = None, max: Any = None, **others: Any) -> Tensor | None:
    return None if others or not (type(min) is type(max) is int and (min, max) == (0, 255)) else _round(frames)


def _round(frames: UndecodedFrames, **others: Any) -> Tensor | None:
    return None if others or not _is_levels(frames) else UndecodedFrames(replace(frames.pending), frames.place)


_VIEWS = Tensor.__getitem__, Tensor.expand, Tensor.permute, Tensor.unsqueeze, Tensor.view
_DEFERRED: dict[Any, Callable[..., Tensor | None]] = {
    **{function: partial(_view, function) for function in _VIEWS},
    **{function: partial(_in_place, function) for function in (Tensor.sub_, Tensor.div_)},
    Tensor.sub: _sub,
    Tensor.reshape: _reshape,
    Tensor.to: _to,
    Tensor.clamp: _clamp,
    torch.round: _round,
    torch.stack: _stack,
    torch.cat: _cat,
    torch.nn.functional.interpolate: _interpolate,
}
_NEED_NO_PIXELS = {
    *(each.__get__ for each in (Tensor.shape, Tensor.ndim, Tensor.dtype, Tensor.device)),
    *(Tensor.__len__, Tensor.size, Tensor.dim, Tensor.numel, Tensor.stride, Tensor.storage_offset),
    *(Tensor.is_contiguous, Tensor.is_floating_point),
}
