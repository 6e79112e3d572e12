"""Mixing channels and changing the rate. Between the steps, samples are floats with a row for each channel."""

import numpy as np

cimport cython
from cython cimport floating
from libavutil cimport (
    AV_SAMPLE_FMT_DBLP,
    AV_SAMPLE_FMT_FLTP,
    AVChannelLayout,
    AVSampleFormat,
    av_channel_layout_default,
    av_channel_layout_from_mask,
)
from libc.math cimport M_SQRT1_2
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t
from libswresample cimport (
    AV_MATRIX_ENCODING_NONE,
    SwrContext,
    swr_alloc_set_opts2,
    swr_build_matrix2,
    swr_convert,
    swr_free,
    swr_get_out_samples,
    swr_init,
)
from posix.unistd cimport getpid

from mediaio_ext.core.log cimport check

cdef enum:
    SWR_CHANNELS = 64

MOST_CHANNELS = SWR_CHANNELS

ctypedef fused sample:
    int16_t
    int32_t
    int64_t
    float
    double


def speaker_matrix(uint64_t layout, int inputs, int outputs):
    """FFmpeg's weights from a layout (0 is the usual one) to the usual one for `outputs`. None if it has none."""
    cdef AVChannelLayout source, target
    if max(inputs, outputs) > SWR_CHANNELS:
        return None
    if av_channel_layout_from_mask(&source, layout) < 0:
        av_channel_layout_default(&source, inputs)
    av_channel_layout_default(&target, outputs)
    matrix = np.zeros((SWR_CHANNELS, SWR_CHANNELS))
    cdef double[:, ::1] weights = matrix
    code = swr_build_matrix2(
        &source, &target, M_SQRT1_2, M_SQRT1_2, 0, 1, 1, &weights[0, 0], SWR_CHANNELS, AV_MATRIX_ENCODING_NONE, NULL
    )
    return None if code < 0 else matrix[:outputs, :inputs]


@cython.boundscheck(False)
@cython.wraparound(False)
def mix(const sample[:, :] data, const double[:, :] matrix, floating[:, ::1] rows):
    """rows = matrix @ data.T. Unlike with BLAS, a sample's rounding does not depend on where in the array it lies."""
    if (rows.shape[0], data.shape[1], data.shape[0]) != (matrix.shape[0], matrix.shape[1], rows.shape[1]):
        raise ValueError("the shapes do not match")
    cdef Py_ssize_t row, column, i, count = data.shape[0], step = data.strides[0] // <Py_ssize_t>sizeof(sample)
    cdef const sample *source
    cdef floating *target
    cdef floating weight
    cdef bint first
    with nogil:
        for row in range(rows.shape[0]):
            first, target = True, &rows[row, 0]
            for column in range(data.shape[1]):
                weight, source = <floating>matrix[row, column], &data[0, column]
                if weight == 0:
                    continue
                # The usual strides are spelled out so that the compiler vectorises them.
                if step == 1:
                    accumulate(source, 1, weight, target, count, first)
                elif step == 2:
                    accumulate(source, 2, weight, target, count, first)
                else:
                    accumulate(source, step, weight, target, count, first)
                first = False
            for i in range(count if first else 0):
                target[i] = 0


cdef inline void accumulate(
    const sample *source, Py_ssize_t step, floating weight, floating *target, Py_ssize_t count, bint first
) noexcept nogil:
    cdef Py_ssize_t i
    if first:
        for i in range(count):
            target[i] = weight * <floating>source[i * step]
    else:
        for i in range(count):
            target[i] += weight * <floating>source[i * step]


cdef class RateChanger:
    """libswresample's filter, for at most MOST_CHANNELS rows of float32 or float64. One call at a time."""

    cdef SwrContext *context
    cdef int channels, pid
    cdef object dtype

    def __cinit__(self, int source_rate, int target_rate, int channels, dtype):
        cdef AVChannelLayout layout
        cdef AVSampleFormat kind = AV_SAMPLE_FMT_DBLP if dtype == np.float64 else AV_SAMPLE_FMT_FLTP
        if not 0 < channels <= SWR_CHANNELS or dtype not in (np.float32, np.float64):
            raise ValueError(f"{channels} channels of {dtype}")
        self.channels, self.dtype, self.pid = channels, dtype, getpid()
        av_channel_layout_default(&layout, channels)
        with nogil:
            check(swr_alloc_set_opts2(&self.context, &layout, kind, target_rate, &layout, kind, source_rate, 0, NULL))
            check(swr_init(self.context))

    def __dealloc__(self):
        if self.pid == getpid():
            swr_free(&self.context)

    def convert(self, rows):
        """The output that these samples complete. None ends the input."""
        cdef const uint8_t *sources[SWR_CHANNELS]
        cdef uint8_t *targets[SWR_CHANNELS]
        cdef const uint8_t **given = NULL
        cdef int count = 0, made
        if rows is not None:
            if rows.dtype != self.dtype or len(rows) != self.channels or not rows.flags.c_contiguous:
                raise ValueError("the samples are not of the kind that was announced")
            count, given = rows.shape[1], sources
            find_rows(rows, <uint8_t **>sources)
        cdef int room = check(swr_get_out_samples(self.context, count))
        result = np.empty((self.channels, room + 1), self.dtype)
        find_rows(result, targets)
        with nogil:
            made = check(swr_convert(self.context, targets, room + 1, given, count))
        return result[:, :made]


@cython.boundscheck(False)
cdef int find_rows(array, uint8_t **rows) except -1:
    cdef const uint8_t[:, ::1] memory = array.view(np.uint8)
    cdef Py_ssize_t i
    for i in range(memory.shape[0]):
        rows[i] = <uint8_t *>&memory[i, 0]
    return 0
