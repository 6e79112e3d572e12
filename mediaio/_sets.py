"""Set operations on integers that a daemon thread may be in as the interpreter exits.

From NumPy 2.3, `unique` hashes in C++ that aborts the process then, and `isin` and the like call it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray


def distinct(values: ArrayLike) -> NDArray[np.int64]:
    """In rising order."""
    ordered = np.sort(np.asarray(values, np.int64), axis=None)
    first = np.ones(len(ordered), np.bool_)
    first[1:] = ordered[1:] != ordered[:-1]
    return ordered[first]


def is_among(values: ArrayLike, others: ArrayLike) -> NDArray[np.bool_]:
    ordered = np.sort(np.asarray(others, np.int64), axis=None)
    return np.asarray(ordered.searchsorted(values, "left") != ordered.searchsorted(values, "right"))
