from libavutil cimport AVBufferRef, AVHWDeviceType


cdef class HardwareDevice:
    cdef AVHWDeviceType type
    cdef AVBufferRef *context

    cdef AVBufferRef *opened(self) except NULL
