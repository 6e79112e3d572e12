"""A video reader's arguments, checked."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mediaio._arrays.device import parse_device
from mediaio._convert import ArrayFormat, Chain
from mediaio._errors import ArgumentError, ArgumentTypeError

# ITU-T H.273 codes, under the usual names and FFmpeg's.
MATRICES = {
    "bt601": 6, "bt709": 1, "bt2020": 9,
    "smpte170m": 6, "bt470bg": 5, "bt2020nc": 9, "fcc": 4, "smpte240m": 7, "ycgco": 8,
}  # fmt: skip


def positive(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < 1:
        raise ArgumentError(f"{name} must be at least 1, not {value}")
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"seed must be None or a whole number that is not negative, not {seed!r}") from error


@dataclass(frozen=True)
class VideoSettings:
    """The fields are named as the reader's arguments are."""

    stream: int | None
    device: str
    decoder: str
    transforms: Chain
    format: str
    dtype: str
    layout: str
    threads: int | None
    on_error: str
    color_matrix: str | None
    container: str | None
    options: Mapping[str, Any] | None
    timeout: float | None
    seed: int | None
    filter: str | None = None

    def __post_init__(self) -> None:
        on_gpu, _ = parse_device(self.device)
        if self.output.dtype == "bfloat16" and not on_gpu:
            raise ArgumentError("dtype='bfloat16' needs device='cuda', as NumPy has none; use 'float16' or 'float32'")
        if not isinstance(self.decoder, str):
            raise ArgumentTypeError(f"decoder must be 'auto', 'nvdec', 'software' or a name, not {self.decoder!r}")
        if self.threads is not None:
            positive("threads", self.threads)
        if self.on_error not in ("raise", "repeat"):
            raise ArgumentError(f"on_error={self.on_error!r} is not 'raise' or 'repeat'")
        if self.color_matrix not in (None, *MATRICES):
            raise ArgumentError(f"color_matrix={self.color_matrix!r} is not one of {', '.join(map(repr, MATRICES))}")
        if self.seed is not None:
            generator(self.seed)

    @property
    def opening(self) -> dict[str, Any]:
        """The arguments of `open_source` and `open_container`."""
        return {"container": self.container, "options": self.options, "timeout": self.timeout}

    @property
    def output(self) -> ArrayFormat:
        return ArrayFormat(self.format, self.dtype, self.layout)

    @property
    def matrix(self) -> int | None:
        return None if self.color_matrix is None else MATRICES[self.color_matrix]
