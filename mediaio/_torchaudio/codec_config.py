"""CodecConfig."""

from __future__ import annotations

import numbers
from dataclasses import dataclass

from mediaio._errors import ArgumentTypeError
from mediaio._public import public
from mediaio._write.quality import LAMBDA


@public
@dataclass
class CodecConfig:
    """Settings that many encoders share, for `StreamWriter`. -1 and None leave the encoder's own."""

    bit_rate: int = -1
    """Bits a second."""
    compression_level: int = -1
    qscale: float | None = None
    """A constant quality, on the encoder's own scale, as the ffmpeg command's `-q` takes it."""
    gop_size: int = -1
    """The most frames from one keyframe to the next; 0 makes every frame one. For video only."""
    max_b_frames: int = -1
    """The most B-frames in a row. For video only."""


def options_of(config: CodecConfig | None, media_type: str) -> dict[str, str]:
    """The encoder's options that it stands for."""
    if config is None:
        return {}
    if not isinstance(config, CodecConfig):
        raise ArgumentTypeError(f"codec_config must be a CodecConfig, not {config!r}")
    for name, value in vars(config).items():
        if not isinstance(value, numbers.Real) and (name, value) != ("qscale", None):
            raise ArgumentTypeError(f"CodecConfig's {name} must be a number, not {value!r}")
    values = {"b": config.bit_rate or -1, "compression_level": config.compression_level}
    if media_type == "video":
        values |= {"g": config.gop_size, "bf": config.max_b_frames}
    options = {key: str(value) for key, value in values.items() if value != -1}
    if config.qscale is not None:
        options |= {"flags": "+qscale", "global_quality": f"{config.qscale * LAMBDA:.0f}"}
    return options
