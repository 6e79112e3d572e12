"""What each GPU can encode."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mediaio._arrays.cuda_device import check_process
from mediaio._errors import HardwareError
from mediaio._io.ffmpeg_errors import translated
from mediaio._public import public_in_cuda
from mediaio_ext.core.descriptions import PixelLayout
from mediaio_ext.core.errors import DriverError

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context
    from mediaio_ext.encode.encoder import Hardware


@public_in_cuda
@dataclass(frozen=True)
class EncodeLimits:
    """What NVENC can do with one codec. Sizes are (height, width)."""

    codec: str
    min_size: tuple[int, int]
    max_size: tuple[int, int]
    yuv444: bool
    ten_bit: bool
    lossless: bool
    engines: int


_lock = threading.Lock()
_found: dict[int, tuple[EncodeLimits, ...]] = {}


def _context(gpu: int) -> Context:
    """Without CuPy, which arrays on the host don't need."""
    try:
        from mediaio_ext.cuda.driver import Context
    except ImportError:
        raise DriverError("this mediaio was built without NVIDIA's codec headers") from None
    return Context(gpu)


def probe(gpu: int) -> tuple[tuple[EncodeLimits, ...], str]:
    """The limits for each codec, and if there are none, why."""
    check_process()
    with _lock:
        # A failure to ask is not remembered: it may only be that all sessions are taken for now.
        if gpu not in _found:
            try:
                context = _context(gpu)
                from mediaio_ext.cuda import nvenc_probe

                _found[gpu] = tuple(EncodeLimits(**limits) for limits in nvenc_probe.probe(context))
            except DriverError as error:
                return (), f"NVENC can't be used on cuda:{gpu}: {error}"
        return _found[gpu], "" if _found[gpu] else f"cuda:{gpu} has no NVENC"


def require(gpu: int, codec: str, layout: PixelLayout | None, size: tuple[int, int] | None, lossless: bool) -> None:
    """Raises HardwareError, with only the reason, unless the GPU can encode this. None is not checked."""
    encoders, reason = probe(gpu)
    limits = next((limits for limits in encoders if limits.codec == codec), None)
    if limits is None:
        raise HardwareError(reason or f"the NVENC of cuda:{gpu} can't encode {codec}")
    spans = zip(limits.min_size, size or limits.min_size, limits.max_size, strict=True)
    for fault, what in (
        (layout and layout.chroma_shift == (0, 0) and not limits.yuv444, "in 4:4:4"),
        (layout and layout.depth > 8 and not limits.ten_bit, "at 10 bits"),
        (lossless and not limits.lossless, "losslessly"),
        (
            not all(low <= length <= high for low, length, high in spans),
            f"outside {limits.min_size} to {limits.max_size}",
        ),
    ):
        if fault:
            raise HardwareError(f"the NVENC of cuda:{gpu} can't encode {codec} {what}")


def shared_context(gpu: int, name: str) -> Hardware:
    """For an encoder that takes frames from the host."""
    with translated(name, HardwareError):
        context = _context(gpu)
        from mediaio_ext.cuda.cuda_packer import share

        return share(context)
