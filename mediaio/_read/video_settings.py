"""A video reader's arguments, checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from mediaio._arguments import generator
from mediaio._arrays.device import parse_device
from mediaio._convert import ArrayFormat, Chain, implied_dtype, is_random, normalise
from mediaio._decode.decode_options import DecodeOptions
from mediaio._errors import ArgumentError, ArgumentTypeError
from mediaio._filters.graph_description import describe
from mediaio._index.index_cache import checked_folder
from mediaio._io.source import SourceOptions
from mediaio._read.picture_switches import HdrWarning, check_picture_switches
from mediaio._runtime.fork import lazy_property
from mediaio._types import Format, Layout

_FILTER_COST = (
    "filter= runs on the CPU, so frames are decoded and filtered there and then copied to the GPU, "
    "which is several times slower than NVDEC with transforms="
)


@dataclass(frozen=True)
class VideoSettings:
    """A VideoReader's arguments.

    The fields are named as the reader's arguments are, and its pickles hold them by those names.
    """

    stream: int | None
    device: str
    decoder: str
    transforms: Chain
    format: Format
    dtype: str
    layout: Layout
    threads: int | None
    on_error: str
    color_matrix: str | None
    container: str | None
    options: Mapping[str, Any] | None
    timeout: float | None
    seed: int | None
    filter: str | None = None
    tone_map: bool | None = None
    deinterlace: bool = False
    square_pixels: bool = False
    scan: bool = True
    index_cache: str | bool | None = None

    first_picture: ClassVar[bool] = False

    @classmethod
    def of(cls, *, device: object, transforms: object, dtype: Any, filter: Any, **others: Any) -> Self:
        """From the arguments as the caller gives them."""
        chain, dtype = normalise(transforms), ArrayFormat(dtype=dtype).dtype
        filter = None if filter is None else describe(filter)
        return cls(device=str(device), transforms=chain, dtype=dtype, filter=filter, **others)

    def __post_init__(self) -> None:
        if self.index_cache is not None:
            object.__setattr__(self, "index_cache", checked_folder(self.index_cache))
        parse_device(self.decoding.device)
        _ = self.output
        if self.on_error not in ("raise", "repeat"):
            raise ArgumentError(f"on_error={self.on_error!r} is not 'raise' or 'repeat'")
        check_picture_switches(self.tone_map, self.deinterlace, self.square_pixels)
        if not isinstance(self.scan, bool | np.bool_):
            raise ArgumentTypeError(f"scan must be True or False, not {self.scan!r}")
        if self.seed is not None:
            generator(self.seed)

    def on(self, device: str, **changes: Any) -> Self:
        """The same for another device, and with any other changes. What has been warned of stays so."""
        moved = replace(self, device=device, **changes)
        vars(moved)["hdr_warning"] = self.hdr_warning
        return moved

    @lazy_property
    def opening(self) -> SourceOptions:
        return SourceOptions(self.container, self.options, self.timeout, self.index_cache)

    @lazy_property
    def decoding(self) -> DecodeOptions:
        return DecodeOptions(
            stream=self.stream,
            decoder=self.decoder,
            device=self.device,
            threads=self.threads,
            color_matrix=self.color_matrix,
            deinterlace=self.deinterlace,
            first_picture=self.first_picture,
            alpha=self.format == "rgba",
            software_reason=None if self.filter is None else _FILTER_COST,
        )

    @lazy_property
    def is_random(self) -> bool:
        return is_random(self.transforms)

    @lazy_property
    def output(self) -> ArrayFormat:
        return self.output_for(self.transforms)

    def output_for(self, chain: Chain) -> ArrayFormat:
        """A cast in the chain counts if `dtype` has its default."""
        dtype = (self.dtype == "uint8" and implied_dtype(chain)) or self.dtype
        if dtype == "bfloat16" and not parse_device(self.device)[0]:
            raise ArgumentError("dtype='bfloat16' needs device='cuda', as NumPy has none; use 'float16' or 'float32'")
        return ArrayFormat(self.format, dtype, self.layout, tone_map=bool(self.tone_map))

    @lazy_property
    def hdr_warning(self) -> HdrWarning:
        """One for a reader, or for all of a loader's sources."""
        return HdrWarning(self.tone_map, self.output)
