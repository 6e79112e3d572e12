from libavutil cimport AVBufferPool, AVFrame, AVPixelFormat

from mediaio_ext.convert.frame cimport Frame


cdef extern from "convert/kernels/pack.h" nogil:
    ctypedef struct mio_pack_target:
        unsigned char *data
        long long stride
        int step
        int shift
    ctypedef struct mio_pack_job:
        const unsigned char *source
        long long row_stride, pixel_stride, channel_stride
        int dtype, channels
        int height, width
        mio_pack_target targets[4]
        int shift_y, shift_x
        int left_sited
        int peak
        int big_endian
        float matrix[3][4]
        float alpha_gain, alpha_offset
    int mio_pack(const mio_pack_job *)


cdef class Packer:
    cdef mio_pack_job job
    cdef AVPixelFormat format
    cdef AVBufferPool *pool
    cdef int matrix, range, unused_bits
    cdef readonly int size

    cdef Frame blank(self)
    cdef int prepare(self, mio_pack_job *job, source, AVFrame *target) except -1
