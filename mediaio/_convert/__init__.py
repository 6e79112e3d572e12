"""Transforms, folded into the description that the conversion kernels carry out."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["ArrayFormat", "Chain", "Conversion", "Orientation", "implied_dtype", "is_random", "normalise"]

if TYPE_CHECKING:
    from mediaio._convert.array_format import ArrayFormat
    from mediaio._convert.conversion import Conversion
    from mediaio._convert.orientation import Orientation
    from mediaio._convert.transform_chain import Chain, implied_dtype, is_random, normalise
else:
    # Importing a module locks it and then its package. A package that imported its modules would lock in the other
    # order, and one of two threads would fail.
    _HOMES = {"ArrayFormat": "array_format", "Conversion": "conversion", "Orientation": "orientation"}

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'transform_chain')}"), name)
