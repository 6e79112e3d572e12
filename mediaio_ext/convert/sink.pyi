from collections.abc import Sequence
from typing import Any, Self

from mediaio_ext.convert.picture import RawPicture

class Plan:
    def __init__(
        self,
        height: int,
        width: int,
        rows: Sequence[tuple[Any, ...]],
        columns: Sequence[tuple[Any, ...]],
        transposed: bool,
        output: Any,
        recipe: Any,
        frames: int = 1,
        meter: Plan | None = None,
    ) -> None: ...

class Sink:
    def follow(self, plan: Plan) -> Self: ...
    def convert(self, source: RawPicture, destination: int) -> None: ...

class CpuSink(Sink):
    def __init__(self, *, portable: bool = False) -> None: ...
