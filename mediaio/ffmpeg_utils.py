"""What the loaded FFmpeg can do. The functions are those of `torchaudio.utils.ffmpeg_utils`."""

from __future__ import annotations

import importlib
import numbers
from typing import Any

from mediaio import cuda
from mediaio._errors import ArgumentTypeError

__all__ = [
    "clear_cuda_context_cache",
    "get_audio_decoders",
    "get_audio_encoders",
    "get_build_config",
    "get_demuxers",
    "get_input_devices",
    "get_input_protocols",
    "get_log_level",
    "get_muxers",
    "get_output_devices",
    "get_output_protocols",
    "get_versions",
    "get_video_decoders",
    "get_video_encoders",
    "set_log_level",
]


def _libraries() -> Any:
    """Some of them are slow to load."""
    libraries = importlib.import_module("mediaio_ext.core.libraries")
    libraries.register_devices()
    return libraries


def _formats(found: list[tuple[str, str, bool]], *, devices: bool) -> dict[str, str]:
    return {name: description for name, description, is_device in found if is_device == devices}


def get_versions() -> dict[str, tuple[int, int, int]]:
    """(major, minor, micro) of each library, by a name such as "libavcodec"."""
    return dict(_libraries().versions())


def get_build_config() -> str:
    """The arguments that FFmpeg was configured with."""
    return str(_libraries().configuration())


def get_log_level() -> int:
    """FFmpeg's log level; see `set_log_level`."""
    return int(_libraries().log_level())


def set_log_level(level: int) -> None:
    """Choose which of FFmpeg's messages reach the logger "mediaio.ffmpeg". Errors always do.

    The levels are -8 (quiet), 0 (panic), 8 (fatal), 16 (error), 24 (warning), 32 (info), 40 (verbose), 48 (debug) and
    56 (trace).
    """
    if isinstance(level, bool) or not isinstance(level, numbers.Integral):
        raise ArgumentTypeError(f"level must be one of FFmpeg's integers, such as 24 for warnings, not {level!r}")
    _libraries().set_log_level(min(max(int(level), -(2**31)), 2**31 - 1))


def get_demuxers() -> dict[str, str]:
    """The description of each format that can be read, by name."""
    return _formats(_libraries().demuxers(), devices=False)


def get_muxers() -> dict[str, str]:
    """The description of each format that can be written, by name."""
    return _formats(_libraries().muxers(), devices=False)


def get_input_devices() -> dict[str, str]:
    """The description of each kind of input device, such as "lavfi", by name."""
    return _formats(_libraries().demuxers(), devices=True)


def get_output_devices() -> dict[str, str]:
    """The description of each kind of output device, by name."""
    return _formats(_libraries().muxers(), devices=True)


def get_audio_decoders() -> dict[str, str]:
    """The description of each audio decoder, by name."""
    return dict(_libraries().codecs("audio", True))


def get_audio_encoders() -> dict[str, str]:
    """The description of each audio encoder, by name."""
    return dict(_libraries().codecs("audio", False))


def get_video_decoders() -> dict[str, str]:
    """The description of each of FFmpeg's video decoders, by name. `mediaio.cuda.capabilities` lists NVDEC's."""
    return dict(_libraries().codecs("video", True))


def get_video_encoders() -> dict[str, str]:
    """The description of each video encoder, by name."""
    return dict(_libraries().codecs("video", False))


def get_input_protocols() -> list[str]:
    """The protocols that FFmpeg can read from."""
    return list(_libraries().protocols(False))


def get_output_protocols() -> list[str]:
    """The protocols that FFmpeg can write to."""
    return list(_libraries().protocols(True))


def clear_cuda_context_cache() -> None:
    """Give back the GPU memory of idle decoders, as `mediaio.cuda.clear_cache` does."""
    cuda.clear_cache()
