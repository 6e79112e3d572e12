"""How much two thumbnails differ once motion is allowed for."""

import numpy as np

cimport cython
from libc.stdint cimport uint8_t
from libc.stdlib cimport abs
from libc.string cimport memcpy

cdef enum:
    HEIGHT = 36
    WIDTH = 64
    # A row of a block is a whole number of vector registers.
    BLOCK_HEIGHT = 9
    BLOCK_WIDTH = 16
    BLOCKS = (HEIGHT // BLOCK_HEIGHT) * (WIDTH // BLOCK_WIDTH)
    # How far a block may move.
    REACH_Y = 7
    REACH_X = 11
    ROW = 3 * WIDTH
    PADDED_ROW = 3 * (WIDTH + 2 * REACH_X)

THUMBNAIL = HEIGHT, WIDTH


cdef void pad(const uint8_t *picture, uint8_t *out) noexcept nogil:
    """Repeat its edges, as codecs do for vectors that point outside."""
    cdef const uint8_t *row
    cdef int y, x
    for y in range(-REACH_Y, HEIGHT + REACH_Y):
        row = picture + min(max(y, 0), HEIGHT - 1) * ROW
        memcpy(out + 3 * REACH_X, row, ROW)
        for x in range(REACH_X):
            memcpy(out + 3 * x, row, 3)
            memcpy(out + 3 * (REACH_X + WIDTH + x), row + ROW - 3, 3)
        out += PADDED_ROW


cdef inline int differences(const uint8_t *block, const uint8_t *padded) noexcept nogil:
    cdef int total = 0, y, x
    for y in range(BLOCK_HEIGHT):
        for x in range(3 * BLOCK_WIDTH):
            total += abs(block[y * ROW + x] - padded[y * PADDED_ROW + x])
    return total


cdef int best_match(const uint8_t *block, const uint8_t *place) noexcept nogil:
    """The least sum of absolute differences: at every other offset, and then around the best of those."""
    cdef const uint8_t *nearest = place
    cdef int best = differences(block, place), error, y, x
    for y in range(1 - REACH_Y, REACH_Y, 2):
        for x in range(1 - REACH_X, REACH_X, 2):
            error = differences(block, place + y * PADDED_ROW + 3 * x)
            if error < best:
                best, nearest = error, place + y * PADDED_ROW + 3 * x
    for y in range(-1, 2):
        for x in range(-1, 2):
            best = min(best, differences(block, nearest + y * PADDED_ROW + 3 * x))
    return best


@cython.boundscheck(False)
@cython.wraparound(False)
def mismatch(const uint8_t[:, :, :, ::1] first, const uint8_t[:, :, :, ::1] second):
    """For each pair of RGB thumbnails and each block of the second: its mean error where it fits the first best."""
    cdef uint8_t padded[(HEIGHT + 2 * REACH_Y) * PADDED_ROW]
    cdef Py_ssize_t i, count = first.shape[0]
    cdef int block, top, left
    if not np.shape(first) == np.shape(second) == (count, HEIGHT, WIDTH, 3):
        raise ValueError("two series of as many thumbnails are needed")
    result = np.empty((count, BLOCKS), np.float32)
    cdef float[:, ::1] errors = result
    with nogil:
        for i in range(count):
            pad(&first[i, 0, 0, 0], padded)
            for block in range(BLOCKS):
                top, left = block // (WIDTH // BLOCK_WIDTH) * BLOCK_HEIGHT, block % (WIDTH // BLOCK_WIDTH) * BLOCK_WIDTH
                errors[i, block] = best_match(
                    &second[i, top, left, 0], padded + (top + REACH_Y) * PADDED_ROW + 3 * (left + REACH_X)
                ) / <float>(3 * BLOCK_HEIGHT * BLOCK_WIDTH)
    return result
