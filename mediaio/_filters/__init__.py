"""Transforms, folded into one conversion; and FFmpeg's filter graphs."""

from mediaio._filters.chain import Chain, implied_dtype, is_random, normalise
from mediaio._filters.conversion import Conversion
from mediaio._filters.orientation import Orientation
from mediaio._filters.output import Output

__all__ = ["Chain", "Conversion", "Orientation", "Output", "implied_dtype", "is_random", "normalise"]
