from libavutil cimport AVBufferRef


cdef class Hardware:
    cdef AVBufferRef *device
    cdef AVBufferRef *frames
