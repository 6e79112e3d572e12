"""What is known of many packets, with an array for each field, so that an index can keep some and drop the others."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from mediaio._types import Ints

_KEPT = ("pts", "dts", "duration", "position", "size", "checksum", "order", "traits")


class PacketColumns:
    """It is indexed as a structured array is: by a field's name, or by packets."""

    def __init__(self, fields: dict[str, NDArray[Any]]) -> None:
        self.fields = fields

    @classmethod
    def gather(cls, parts: Iterable[NDArray[np.void]], dtype: np.dtype[np.void]) -> Self:
        """Columns grow in place. Joining the parts at the end would take twice the memory."""
        memory = {name: bytearray() for name in dtype.names or () if name in _KEPT}
        for rows in parts:
            for name, column in memory.items():
                column.extend(rows[name].tobytes())
        return cls({name: np.frombuffer(column, dtype[name]) for name, column in memory.items()})

    def __len__(self) -> int:
        return len(self.fields["traits"])

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: int | slice | Ints) -> PacketColumns: ...
    def __getitem__(self, key: str | int | slice | Ints) -> NDArray[Any] | PacketColumns:
        if isinstance(key, str):
            return self.fields[key]
        return PacketColumns({name: column[key] for name, column in self.fields.items()})
