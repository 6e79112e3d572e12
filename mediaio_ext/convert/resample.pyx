"""Mixing channels and changing the rate. Between the steps, samples are floats with a row for each channel."""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cython cimport floating
from libavutil cimport (
    AV_SAMPLE_FMT_DBLP,
    AV_SAMPLE_FMT_FLTP,
    AVChannelLayout,
    AVSampleFormat,
    av_channel_layout_default,
    av_channel_layout_from_mask,
)
from libc.math cimport M_SQRT1_2, ldexp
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
cdef tuple STORED = tuple([np.dtype(name) for name in ("float32", "float64", "int16", "int32", "int64")])

ctypedef fused sample:
    int16_t
    int32_t
    int64_t
    float
    double


def speaker_matrix(uint64_t layout, int inputs, int outputs, double most=1):
    """FFmpeg's weights from a layout (0 is the usual one) to the usual one for `outputs`. None if it has none.

    They are scaled down until no output's add up to more than `most`.
    """
    cdef AVChannelLayout source, target
    if max(inputs, outputs) > SWR_CHANNELS:
        return None
    if av_channel_layout_from_mask(&source, layout) < 0:
        av_channel_layout_default(&source, inputs)
    av_channel_layout_default(&target, outputs)
    matrix = np.zeros((SWR_CHANNELS, SWR_CHANNELS))
    cdef double[:, ::1] weights = matrix
    code = swr_build_matrix2(
        &source, &target, M_SQRT1_2, M_SQRT1_2, 0, most, 1, &weights[0, 0], SWR_CHANNELS, AV_MATRIX_ENCODING_NONE,
        NULL,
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


def store(data, out):
    """Copy (samples, channels) of signed integers or floats into compact floats, where full scale is 1."""
    cdef Py_buffer source, target
    cdef bint whole = data.dtype.kind == "i"
    if data.ndim != 2 or data.shape != out.shape or not out.flags.c_contiguous:
        raise ValueError("the shapes do not match")
    if data.dtype not in STORED or out.dtype not in STORED[:2] or not (data.flags.aligned and out.flags.aligned):
        raise ValueError(f"can't store {data.dtype} as {out.dtype}")
    # Typed memoryviews would choose the types in Python, which takes longer than copying a second of speech.
    PyObject_GetBuffer(data, &source, PyBUF_STRIDES)
    try:
        PyObject_GetBuffer(out, &target, PyBUF_STRIDES | PyBUF_WRITABLE)
        with nogil:
            if target.itemsize == 4:
                store_as(&source, whole, <float *>target.buf)
            else:
                store_as(&source, whole, <double *>target.buf)
        PyBuffer_Release(&target)
    finally:
        PyBuffer_Release(&source)


cdef void store_values(const void *values, int width, Py_ssize_t count, void *out, int out_width) noexcept nogil:
    """As `store`, for signed integers in a row. The widths are in bytes."""
    cdef Py_ssize_t shape[2]
    cdef Py_ssize_t strides[2]
    cdef Py_buffer data
    shape[0], shape[1], strides[0], strides[1] = count, 1, width, width
    data.buf, data.itemsize, data.shape, data.strides = <void *>values, width, shape, strides
    if out_width == 4:
        store_as(&data, True, <float *>out)
    else:
        store_as(&data, True, <double *>out)


cdef void store_as(const Py_buffer *data, bint whole, floating *out) noexcept nogil:
    cdef floating weight = <floating>ldexp(1, 1 - 8 * data.itemsize)
    if data.itemsize == 2:
        interleave(<const int16_t *>data.buf, data, weight, out)
    elif whole and data.itemsize == 4:
        interleave(<const int32_t *>data.buf, data, weight, out)
    elif whole:
        interleave(<const int64_t *>data.buf, data, weight, out)
    elif data.itemsize == 4:
        interleave(<const float *>data.buf, data, weight, out)
    else:
        interleave(<const double *>data.buf, data, weight, out)


cdef void interleave(const sample *source, const Py_buffer *data, floating weight, floating *out) noexcept nogil:
    cdef Py_ssize_t i, channel, count = data.shape[0], channels = data.shape[1]
    cdef Py_ssize_t step = data.strides[0] // data.itemsize, across = data.strides[1] // data.itemsize
    # The usual layouts are spelled out so that the compiler vectorises them.
    if step == channels and (across == 1 or channels == 1):
        for i in range(count * channels):
            out[i] = scaled(source[i], weight)
    elif step == 1 and channels == 2:
        for i in range(count):
            out[2 * i], out[2 * i + 1] = scaled(source[i], weight), scaled(source[across + i], weight)
    else:
        for i in range(count):
            for channel in range(channels):
                out[i * channels + channel] = scaled(source[i * step + channel * across], weight)


cdef inline floating scaled(sample value, floating weight) noexcept nogil:
    if sample is float or sample is double:
        return <floating>value  # even multiplying by 1 would change the bits of some NaNs
    else:
        return weight * <floating>value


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
