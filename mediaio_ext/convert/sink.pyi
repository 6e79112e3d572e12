from collections.abc import Sequence
from typing import Protocol, type_check_only

import numpy as np
from numpy.typing import NDArray

from mediaio_ext.convert.picture import RawPicture

@type_check_only
class _Axis(Protocol):
    count: int
    first: int
    flipped: bool
    starts: NDArray[np.intp] | None
    weights: NDArray[np.float64] | None
    covers: list[NDArray[np.float64]]

class Plan:
    @property
    def tables(self) -> bytes: ...
    def __init__(
        self,
        *,
        height: int,
        width: int,
        rows: _Axis,
        columns: _Axis,
        transposed: bool,
        columns_first: bool,
        format: str,
        dtype: str,
        planar: bool,
        peak: float,
        scale: Sequence[float],
        bias: Sequence[float],
        tints: NDArray[np.float32],
        matrix: int,
        full_range: bool,
    ) -> None: ...

class Sink:
    def convert(self, source: RawPicture, destination: int) -> None: ...

class CpuSink(Sink):
    def __init__(self, plan: Plan, *, portable: bool = False) -> None: ...
