"""Thumbnails for finding shots, and how much two of them differ, with motion allowed for or without."""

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


@cython.boundscheck(False)
@cython.wraparound(False)
def changes(const uint8_t[:, :, :, ::1] thumbnails):
    """For each but the first, the mean absolute difference from the one before."""
    cdef Py_ssize_t i, count = thumbnails.shape[0] - 1
    cdef const uint8_t *before
    cdef int total, x
    if np.shape(thumbnails)[1:] != (HEIGHT, WIDTH, 3):
        raise ValueError("a series of thumbnails is needed")
    result = np.empty(count, np.float32)
    cdef float[::1] means = result
    for i in range(count):
        before, total = &thumbnails[i, 0, 0, 0], 0
        for x in range(HEIGHT * ROW):
            total += abs(before[x] - before[HEIGHT * ROW + x])
        means[i] = total / <float>(HEIGHT * ROW)
    return result


@cython.boundscheck(False)
@cython.wraparound(False)
def halved(const uint8_t[:, :, :, ::1] frames):
    """Thumbnails of RGB frames that are twice their size: the mean of each square of four pixels."""
    cdef uint8_t means[2 * ROW]
    cdef const uint8_t *row
    cdef Py_ssize_t i
    cdef int y, x
    if np.shape(frames)[1:] != (2 * HEIGHT, 2 * WIDTH, 3):
        raise ValueError("frames of twice a thumbnail's size are needed")
    result = np.empty((frames.shape[0], HEIGHT, WIDTH, 3), np.uint8)
    cdef uint8_t[:, :, :, ::1] out = result
    for i in range(frames.shape[0]):
        for y in range(HEIGHT):
            row = &frames[i, 2 * y, 0, 0]
            # Averaging at every pixel is vectorised, and so faster than at every other.
            for x in range(2 * ROW - 3):
                means[x] = (row[x] + row[x + 3] + row[2 * ROW + x] + row[2 * ROW + x + 3] + 2) >> 2
            for x in range(WIDTH):
                memcpy(&out[i, y, x, 0], means + 6 * x, 3)
    return result
