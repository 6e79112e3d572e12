"""A device of FFmpeg's hwaccel API, such as a VAAPI render node."""

from libavutil cimport AVDictionary

from mediaio_ext.core.log cimport check, forget_last_error, reclaim_log


cdef extern from "libavutil/hwcontext.h" nogil:
    AVHWDeviceType av_hwdevice_find_type_by_name(const char *)
    int av_hwdevice_ctx_create(AVBufferRef **, AVHWDeviceType, const char *, AVDictionary *, int)


cdef class HardwareDevice:
    """It is never closed: cached decoders outlive their readers, and the driver may be gone at exit."""

    def __cinit__(self, str type not None):
        self.type = av_hwdevice_find_type_by_name(type.encode())

    def open(self, bytes name):
        """Once, before any other thread has it. `name` is as for the ffmpeg command, or None for the default."""
        cdef const char *chosen = NULL
        if name is not None:
            chosen = name
        with nogil:
            reclaim_log()
            forget_last_error()
            check(av_hwdevice_ctx_create(&self.context, self.type, chosen, NULL, 0))

    cdef AVBufferRef *opened(self) except NULL:
        if self.context == NULL:
            raise ValueError("the device is not open")
        return self.context
