from libavformat cimport AVFormatContext, AVStream
from libavutil cimport AVRational
from libc.stdint cimport int64_t, uint32_t


cdef extern from "libavutil/mastering_display_metadata.h" nogil:
    ctypedef struct AVMasteringDisplayMetadata:
        AVRational display_primaries[3][2]
        AVRational white_point[2]
        AVRational min_luminance, max_luminance
        int has_primaries, has_luminance
    ctypedef struct AVContentLightMetadata:
        unsigned MaxCLL, MaxFALL


cdef object known_time(int64_t value)
cdef object known_ratio(AVRational value)
cdef object field_order_name(int order)
cdef str tag_name(uint32_t tag)
cdef object describe(AVFormatContext *context, AVStream *stream)
