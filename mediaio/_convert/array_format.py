"""What the arrays hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mediaio._errors import ArgumentError
from mediaio._runtime.fork import lazy_property
from mediaio._types import Format, Layout

CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "gray": 1, "yuv": 3}
# The value of white.
PEAKS = {"uint8": 255, "uint16": 65535, "float32": 1, "float16": 1, "bfloat16": 1}
LAYOUTS = ("NHWC", "NCHW", "CNHW")


def dtype_name(dtype: Any) -> str:
    """The name of a dtype given as a string, or as NumPy's, CuPy's, JAX's or torch's object."""
    if isinstance(dtype, str):
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        return "None" if dtype is None else str(np.dtype(dtype))
    except (TypeError, ValueError):
        return repr(dtype)


@dataclass(frozen=True)
class ArrayFormat:
    """The channels, dtype and layout of a frame. A dtype object is replaced by its name."""

    format: Format = "rgb"
    dtype: str = "uint8"
    layout: Layout = "NHWC"
    matrix: int = -1
    """For "yuv": the H.273 code to bring all frames to, with `full_range`. With -1, samples stay as they are."""
    full_range: bool = False
    tone_map: bool = False
    """Whether PQ and HLG pictures become BT.709 SDR."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", dtype_name(self.dtype))
        for name, choices in (("format", tuple(CHANNELS)), ("dtype", tuple(PEAKS)), ("layout", LAYOUTS)):
            if getattr(self, name) not in choices:
                raise ArgumentError(f"{name}={getattr(self, name)!r} is not one of {', '.join(map(repr, choices))}")
        if self.tone_map and self.format == "yuv":
            raise ArgumentError("format='yuv' gives the samples as they are, so it can't go with tone_map=True")

    @lazy_property
    def channels(self) -> int:
        return CHANNELS[self.format]

    @property
    def peak(self) -> int:
        return PEAKS[self.dtype]

    @lazy_property
    def numpy_dtype(self) -> np.dtype[Any]:
        if self.dtype != "bfloat16":
            return np.dtype(self.dtype)
        try:
            import ml_dtypes
        except ImportError as error:
            raise ArgumentError("dtype='bfloat16' needs ml_dtypes: run `pip install ml_dtypes`") from error
        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16

    def shape(self, height: int, width: int, channels: int) -> tuple[int, int, int]:
        """Of one frame. `Grayscale` may leave it fewer channels than the format has."""
        return (height, width, channels) if self.layout == "NHWC" else (channels, height, width)
