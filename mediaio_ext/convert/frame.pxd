from libavutil cimport AVChannelLayout, AVFrame

from mediaio_ext.convert.picture cimport FrameView


cdef class Frame:
    cdef AVFrame *frame
    cdef FrameView view

    cdef int interleave(self, unsigned char *samples, bint outward) except -1 nogil


cdef str layout_name(const AVChannelLayout *layout)
