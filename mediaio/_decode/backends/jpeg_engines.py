"""A GPU's JPEG engines, for ordinary pictures with `decoder="nvjpeg"`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from mediaio._arrays.device import Device
from mediaio._convert.conversion import new_sink
from mediaio._errors import HardwareError
from mediaio_ext.core.errors import DriverError
from mediaio_ext.decode.decoder import Setup
from mediaio_ext.decode.decoder_cache import DecoderCache

if TYPE_CHECKING:
    from mediaio_ext.cuda.driver import Context

# A batch has only one of them.
_PIXEL_FORMATS = "yuvj420p", "yuvj422p", "yuvj444p"
# H.273's codes: BT.601 in full range, with no word of the transfer or the primaries.
_JFIF_COLOUR = 5, 1, 2, 2
_MOST_IDLE, _MOST_IDLE_BYTES = 16, 1 << 30
_INSTALL = "pip install nvidia-nvjpeg (for CUDA 12, nvidia-nvjpeg-cu12)"

_opened: dict[int, tuple[DecoderCache, dict[str, Setup]]] = {}


def _open(context: Context) -> tuple[DecoderCache, dict[str, Setup]]:
    # A build without NVIDIA's headers lacks this module.
    from mediaio_ext.cuda.nvjpeg import JpegEngines, NvjpegDecoder

    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        engines = JpegEngines(context, os.fsencode(load_nvidia_dynamic_lib("nvjpeg").abs_path))
    except DriverError as error:
        raise HardwareError(f"decoder='nvjpeg' can't be used: {error}; decoder='auto' works on any GPU") from error
    except (ImportError, RuntimeError) as error:
        raise HardwareError(f"decoder='nvjpeg' needs CuPy 14 and NVIDIA's nvJPEG library: {_INSTALL}") from error
    cache = DecoderCache(lambda: NvjpegDecoder(new_sink(context), engines), _MOST_IDLE, _MOST_IDLE_BYTES)
    how = {"hardware": True, "flows": False, "deinterlaces": False}
    return cache, {name: Setup().assign(cache, 0, _JFIF_COLOUR, **how) for name in _PIXEL_FORMATS}


def nvjpeg_setups(gpu: Device) -> dict[str, Setup]:
    """For each pixel format that the engines are given."""
    context = gpu.context
    assert context is not None
    return (_opened.get(context.device) or _opened.setdefault(context.device, _open(context)))[1]


def clear_nvjpeg_cache(context: Context) -> None:
    if context.device in _opened:
        _opened[context.device][0].clear()
