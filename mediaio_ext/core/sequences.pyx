"""Arithmetic on short sequences. In Python or NumPy, it would be much of a small request's cost."""

import numpy as np

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t


@cython.boundscheck(False)
def rises(const double[:] values):
    """Whether each value is greater than the one before. NaN is not."""
    cdef Py_ssize_t i
    for i in range(1, values.shape[0]):
        if not values[i] > values[i - 1]:
            return False
    return True


@cython.boundscheck(False)
def extent(const int64_t[:] values):
    """The least and the greatest, and whether they rise strictly."""
    cdef int64_t least = INT64_MAX, greatest = INT64_MIN
    cdef bint rising = True
    for i in range(values.shape[0]):
        rising &= not i or values[i] > greatest
        least, greatest = min(least, values[i]), max(greatest, values[i])
    return least, greatest, rising


@cython.wraparound(False)
def steps_after(const double[:] times, double end, const int64_t[:] places):
    """From each of these places in `times` to the next time, or from the last to `end`."""
    result = np.empty(places.shape[0])
    cdef double[::1] steps = result
    for i in range(places.shape[0]):
        steps[i] = (end if places[i] + 1 == times.shape[0] else times[places[i] + 1]) - times[places[i]]
    return result


def mix(*words):
    """A 64-bit hash: SplitMix64's step, applied after each word."""
    cdef uint64_t state = 0
    for word in words:
        state += <uint64_t>(word & 0xFFFFFFFFFFFFFFFF) + 0x9E3779B97F4A7C15ULL
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ULL
        state = (state ^ state >> 27) * 0x94D049BB133111EBULL
        state ^= state >> 31
    return state
