from libavutil cimport AVFrame
from libc.stdint cimport int64_t, uintptr_t

from mediaio_ext.convert.picture cimport mio_picture


cdef extern from "convert/kernels/plan.h" nogil:
    ctypedef struct mio_axis:
        int count
        int first
        int span
        int taps
        int starts
        int weights
        int covers
        long long step
    ctypedef struct mio_plan:
        mio_axis rows
        mio_axis columns
        long long origin
        long long channel_step
        int width
        int height
        int format
        int channels
        int dtype
        int matrix
        int full_range
        int tone_map
        int transposed
        int planar
        int columns_first
        int layers
        int tints
        int adjustments
        int steps
        int early
        int meter
        float luma[3]
        float peak
        float scale[4]
        float bias[4]


cdef extern from "convert/kernels/convert.h" nogil:
    ctypedef struct mio_converter


cdef class Plan:
    cdef mio_plan plan
    cdef bytes tables
    cdef const void *data
    cdef size_t size
    cdef int64_t serial
    cdef Plan meter

    cdef bint begins_as(self, Plan other)
    cdef int describe(self, output, recipe) except -1
    cdef int tabulate(self, const void *rows, const void *columns, recipe) except -1


cdef class Sink:
    # The CUstream that `write` queues its work on; NULL on the CPU.
    cdef void *stream
    cdef mio_plan plan
    cdef int64_t serial
    cdef Plan followed
    # During a decoder's `write`: the picture's tag and, if libavcodec decoded it, its frame.
    cdef int64_t tag
    cdef const AVFrame *frame

    cdef int use(self, Plan plan) except -1 nogil
    cdef int prepare(self, Plan plan) except -1 nogil
    cdef bint accepts(self, const mio_picture *picture) noexcept nogil
    cdef int write(self, const mio_picture *picture, uintptr_t destination) except -1 nogil
    cdef int finish(self) except -1 nogil


cdef class CpuSink(Sink):
    cdef mio_converter *converter
    cdef mio_converter *meter
    cdef bint portable
