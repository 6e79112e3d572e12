cdef extern from "libavdevice/avdevice.h" nogil:
    unsigned avdevice_version()
    void avdevice_register_all()
