from libavutil cimport AVFrame
from libswscale cimport SwsContext


cdef extern from "convert/kernels/picture.h" nogil:
    enum:
        MIO_YUV
        MIO_RGB
        MIO_GRAY
    ctypedef struct mio_component:
        const unsigned char *data
        int stride
        int step
        int shift_x
        int shift_y
    ctypedef struct mio_picture:
        mio_component components[4]
        int width
        int height
        int family
        int depth
        int low_bits
        int matrix
        int full_range
        int transfer
        int primaries
        int on_device


cdef class FrameView:
    cdef SwsContext *scaler
    cdef int scaler_format
    cdef AVFrame *copy

    cdef int describe(self, const AVFrame *frame, mio_picture *picture) except -1 nogil
    cdef int prepare(self, const AVFrame *frame) except -1


cdef class RawPicture:
    cdef FrameView view
    cdef mio_picture picture
