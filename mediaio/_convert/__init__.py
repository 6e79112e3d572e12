"""Transforms, folded into the description that the conversion kernels carry out."""

from mediaio._convert.array_format import ArrayFormat
from mediaio._convert.conversion import Conversion
from mediaio._convert.orientation import Orientation
from mediaio._convert.transform_chain import Chain, implied_dtype, is_random, normalise

__all__ = ["ArrayFormat", "Chain", "Conversion", "Orientation", "implied_dtype", "is_random", "normalise"]
