"""TorchCodec's `decode_image`, with which transformers loads every picture."""

from __future__ import annotations

from enum import Enum
from typing import Any

import torch

from mediaio._errors import ArgumentError
from mediaio._loader.read_images import read_image
from mediaio._types import Format
from mediaio.integrations._errors import runtime_errors


class ImageReadMode(Enum):
    """The channels of a decoded picture."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = 4


_FORMATS: dict[ImageReadMode, Format] = {
    ImageReadMode.GRAY: "gray",
    ImageReadMode.RGB: "rgb",
    ImageReadMode.RGB_ALPHA: "rgba",
}


@runtime_errors()
def decode_image(source: Any, *, mode: str | ImageReadMode = "RGB", output_dtype: Any = torch.uint8) -> torch.Tensor:
    """A picture, upright, as (channels, height, width). Of an animation, the first frame.

    Args:
        source: Any of mediaio's sources, or a tensor of bytes.
        mode: "RGB", "GRAY" or "RGB_ALPHA".
        output_dtype: `torch.uint8` or `torch.uint16`.
    """
    known = ImageReadMode.__members__.get(mode.upper()) if isinstance(mode, str) else mode
    if not isinstance(known, ImageReadMode) or output_dtype not in (torch.uint8, torch.uint16, "auto"):
        raise ArgumentError(f"decode_image has no mode={mode!r} with output_dtype={output_dtype!r}")
    if known not in _FORMATS or output_dtype == "auto":
        raise NotImplementedError(
            "mediaio's decode_image offers the modes RGB, GRAY and RGB_ALPHA, as torch.uint8 or torch.uint16"
        )
    source = source.numpy() if isinstance(source, torch.Tensor) else source
    return torch.from_dlpack(read_image(source, format=_FORMATS[known], dtype=output_dtype, layout="NCHW"))
