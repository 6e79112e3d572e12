"""What the GPU can decode and encode, and the NVDEC decoders that are kept for reuse."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from mediaio._arrays.cuda_device import get_gpu, gpus_in_use
from mediaio._arrays.device import parse_device
from mediaio._decode.backends.jpeg_engines import clear_nvjpeg_cache
from mediaio._decode.backends.nvdec_backend import CacheInfo, DecodeLimits, nvdec_of
from mediaio._decode.backends.software_backend import software_cache
from mediaio._errors import ArgumentError, HardwareError
from mediaio._write import nvenc
from mediaio._write.nvenc import EncodeLimits

__all__ = [
    "CacheInfo",
    "Capabilities",
    "DecodeLimits",
    "EncodeLimits",
    "cache_info",
    "capabilities",
    "clear_cache",
    "is_available",
]


@dataclass(frozen=True)
class Capabilities:
    """One GPU."""

    name: str
    engines: int
    """How many NVDEC engines it has."""
    decoders: tuple[DecodeLimits, ...]
    """Each codec, chroma format and depth that it can decode."""
    encoders: tuple[EncodeLimits, ...]
    """Each codec that its NVENC can encode."""
    no_encoders_reason: str
    """Why `encoders` is empty, if it is."""


def _number(device: str | int) -> int | None:
    on_gpu, number = parse_device(f"cuda:{device}" if isinstance(device, int) else device)
    if not on_gpu:
        raise ArgumentError(f"device={device!r} is not a GPU; use 'cuda', 'cuda:N' or a number")
    return number


def is_available() -> bool:
    """Whether `device="cuda"` can be used. Asking starts CUDA, which a forked child then can't use."""
    try:
        get_gpu(None)
    except HardwareError:
        return False
    return True


def capabilities(device: str | int = "cuda") -> Capabilities:
    """What a GPU says that it can decode and encode. Raises HardwareError if there is none."""
    gpu = get_gpu(_number(device))
    from mediaio_ext.cuda.session import CHROMAS, CODECS

    decoders = tuple(filter(None, map(nvdec_of(gpu.context).limits, itertools.product(CODECS, CHROMAS, (8, 10, 12)))))
    engines = max((limits.engines for limits in decoders), default=0)
    return Capabilities(gpu.properties()["name"].decode(), engines, decoders, *nvenc.probe(gpu.context.device))


def cache_info(device: str | int = "cuda") -> CacheInfo:
    """The state of a GPU's decoder cache. It is empty, and CUDA stays untouched, until a reader uses the GPU."""
    number, used = _number(device), gpus_in_use()
    if used and number is None:
        number = get_gpu(None).context.device
    return nvdec_of(used[number].context).cache_info() if number in used else CacheInfo()


def clear_cache(device: str | int | None = None) -> None:
    """Give back the memory of idle decoders and closed encoders, and CuPy's unused blocks. By default on all GPUs."""
    number, used = None if device is None else _number(device), gpus_in_use()
    if used and device is not None:
        chosen = get_gpu(number)
        used = {chosen.context.device: chosen}
    for gpu in used.values():
        nvdec_of(gpu.context).cache().clear()
        clear_nvjpeg_cache(gpu.context)
        software_cache(gpu).clear()
        gpu.return_memory()
