from collections.abc import Sequence
from typing import TypeAlias

from mediaio_ext.convert.frame import Frame
from mediaio_ext.core.descriptions import Colour, PixelLayout

_Source: TypeAlias = tuple[int, tuple[int, ...], str, int]

DTYPES: tuple[str, ...]

def pixel_layout(name: str) -> PixelLayout | None: ...

class Packer:
    def __init__(
        self,
        pixel_format: str,
        depth: int,
        height: int,
        width: int,
        matrix: Sequence[Sequence[float]],
        colour: Colour,
        left_sited: bool = False,
    ) -> None: ...
    @property
    def size(self) -> int: ...
    def pack(self, source: _Source) -> Frame: ...
