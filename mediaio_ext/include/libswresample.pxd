from libavutil cimport AVChannelLayout, AVSampleFormat
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t


cdef extern from "libswresample/swresample.h" nogil:
    enum AVMatrixEncoding:
        AV_MATRIX_ENCODING_NONE
    ctypedef struct SwrContext
    int swr_alloc_set_opts2(
        SwrContext **, AVChannelLayout *, AVSampleFormat, int, AVChannelLayout *, AVSampleFormat, int, int, void *
    )
    int swr_init(SwrContext *)
    void swr_free(SwrContext **)
    int swr_get_out_samples(SwrContext *, int)
    int swr_convert(SwrContext *, uint8_t **, int, const uint8_t **, int)
    int swr_build_matrix2(
        const AVChannelLayout *, const AVChannelLayout *, double, double, double, double, double, double *, ptrdiff_t,
        AVMatrixEncoding, void *
    )
    unsigned swresample_version()
