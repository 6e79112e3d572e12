"""An audio reader's arguments, checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mediaio._arguments import positive
from mediaio._decode.decode_options import DecodeOptions
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._filters.graph_description import describe
from mediaio._index.index_cache import checked_folder
from mediaio._io.source import SourceOptions

_DTYPES = ("float32", "float64", "int16", "int32")
# Far beyond any use. libswresample's filter grows with the ratio of the rates.
_MOST = {"sample_rate": 10_000_000, "channels": 1024}


@dataclass(frozen=True)
class AudioSettings:
    stream: int | None = None
    sample_rate: int | None = None
    channels: int | None = None
    dtype: Any = "float32"
    filter: Any = None
    on_error: str = "raise"
    continuous: bool = False
    container: str | None = None
    options: Mapping[str, Any] | None = None
    timeout: float | None = 30.0
    index_cache: Any = None

    def __post_init__(self) -> None:
        for name, most in _MOST.items():
            if (value := getattr(self, name)) is not None:
                if positive(name, value) > most:
                    raise ArgumentError(f"{name} must be at most {most:,}, not {value}")
                object.__setattr__(self, name, int(value))
        object.__setattr__(self, "dtype", _dtype_name(self.dtype))
        if self.index_cache is not None:
            object.__setattr__(self, "index_cache", checked_folder(self.index_cache))
        if self.filter is not None:
            object.__setattr__(self, "filter", describe(self.filter))
        if self.on_error not in ("raise", "silence"):
            raise ArgumentError(f"on_error must be 'raise' or 'silence', not {self.on_error!r}")
        if not isinstance(self.continuous, bool | np.bool_):
            raise ArgumentTypeError(f"continuous must be True or False, not {self.continuous!r}")

    @property
    def opening(self) -> SourceOptions:
        return SourceOptions(self.container, self.options, self.timeout, self.index_cache)

    @property
    def decoding(self) -> DecodeOptions:
        return DecodeOptions(stream=self.stream, continuous=self.continuous)


def _dtype_name(dtype: Any) -> str:
    if type(dtype) is str and dtype in _DTYPES:  # NumPy is slow to name a dtype
        return dtype
    try:
        name = str(np.dtype(dtype)) if dtype is not None else "None"
    except (TypeError, ValueError):
        name = str(dtype).removeprefix("torch.")
    if name not in _DTYPES:
        raise ArgumentError(f"dtype must be one of {', '.join(map(repr, _DTYPES))} for audio, not {dtype!r}")
    return name
