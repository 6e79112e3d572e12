from libc.stdint cimport uint8_t

from libavutil cimport AVPixelFormat


cdef extern from "libswscale/swscale.h" nogil:
    enum:
        SWS_POINT
        SWS_FULL_CHR_H_INT
        SWS_FULL_CHR_H_INP
        SWS_ACCURATE_RND
        SWS_CS_DEFAULT
    struct SwsContext
    SwsContext *sws_getContext(int, int, AVPixelFormat, int, int, AVPixelFormat, int, void *, void *, const double *)
    void sws_freeContext(SwsContext *)
    const int *sws_getCoefficients(int)
    int sws_setColorspaceDetails(SwsContext *, const int *, int, const int *, int, int, int, int)
    int sws_scale(SwsContext *, const uint8_t *const *, const int *, int, int, uint8_t *const *, const int *)
    unsigned swscale_version()
