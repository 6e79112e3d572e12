"""What TorchCodec's decoders and samplers return."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mediaio._errors import ArgumentError


class Record:
    """A dataclass that prints a field on each line, and of its `data` only the shape."""

    def __repr__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]
        lines = [f"data (shape): {each.shape}" if key == "data" else f"{key}: {each}" for key, each in values.items()]
        return "\n  ".join([f"{type(self).__name__}:", *lines]) + "\n"


@dataclass(repr=False)
class Frame(Record):
    """One frame. It unpacks into its three fields."""

    data: Tensor
    pts_seconds: float
    duration_seconds: float

    def __post_init__(self) -> None:
        if self.data.ndim != 3:
            raise ArgumentError(f"a Frame's data must be 3-dimensional, and has the shape {tuple(self.data.shape)}")
        self.pts_seconds, self.duration_seconds = float(self.pts_seconds), float(self.duration_seconds)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds))


@dataclass(repr=False)
class FrameBatch(Record):
    """Frames, or clips of frames. The times are float64 on the host, with the leading axes of `data`."""

    data: Tensor
    pts_seconds: Tensor
    duration_seconds: Tensor

    def __post_init__(self) -> None:
        shapes = [tuple(each.shape) for each in (self.data, self.pts_seconds, self.duration_seconds)]
        if self.data.ndim < 3 or not shapes[0][:-3] == shapes[1] == shapes[2]:
            raise ArgumentError(f"a FrameBatch needs a time and a duration for each frame, but has the shapes {shapes}")

    def __getitem__(self, key: Any) -> FrameBatch:
        return FrameBatch(self.data[key], self.pts_seconds[key], self.duration_seconds[key])

    def __iter__(self) -> Iterator[FrameBatch]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self.data)


@dataclass(repr=False)
class AudioSamples(Record):
    """float32 of shape (channels, samples). It unpacks into its four fields."""

    data: Tensor
    pts_seconds: float
    duration_seconds: float
    sample_rate: int

    def __post_init__(self) -> None:
        if self.data.ndim != 2:
            raise ArgumentError(f"AudioSamples' data must be 2-dimensional, and has the shape {tuple(self.data.shape)}")
        self.pts_seconds, self.sample_rate = float(self.pts_seconds), int(self.sample_rate)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds, self.sample_rate))
