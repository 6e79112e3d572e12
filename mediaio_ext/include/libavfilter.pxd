from libavutil cimport AVChannelLayout, AVClass, AVFrame, AVMediaType, AVRational
from libc.stdint cimport int64_t


cdef extern from "libavfilter/avfilter.h" nogil:
    ctypedef struct AVFilterPad
    ctypedef struct AVFilter:
        const char *name
        const AVClass *priv_class
    ctypedef struct AVFilterContext:
        AVFilterPad *input_pads
        AVFilterPad *output_pads
    ctypedef struct AVFilterGraph:
        AVFilterContext **filters
        int nb_threads
    ctypedef struct AVFilterInOut:
        char *name
        AVFilterContext *filter_ctx
        int pad_idx
        AVFilterInOut *next
    unsigned avfilter_version()
    const AVFilter *av_filter_iterate(void **)
    const AVFilter *avfilter_get_by_name(const char *)
    const AVClass *avfilter_get_class()
    AVMediaType avfilter_pad_get_type(const AVFilterPad *, int)
    AVFilterGraph *avfilter_graph_alloc()
    void avfilter_graph_free(AVFilterGraph **)
    void avfilter_inout_free(AVFilterInOut **)
    int avfilter_graph_parse2(AVFilterGraph *, const char *, AVFilterInOut **, AVFilterInOut **)
    int avfilter_graph_create_filter(
        AVFilterContext **, const AVFilter *, const char *, const char *, void *, AVFilterGraph *
    )
    int avfilter_link(AVFilterContext *, unsigned, AVFilterContext *, unsigned)
    int avfilter_graph_config(AVFilterGraph *, void *)


cdef extern from "libavfilter/buffersrc.h" nogil:
    enum:
        AV_BUFFERSRC_FLAG_KEEP_REF
    int av_buffersrc_add_frame_flags(AVFilterContext *, AVFrame *, int)
    int av_buffersrc_close(AVFilterContext *, int64_t, unsigned)


cdef extern from "libavfilter/buffersink.h" nogil:
    int av_buffersink_get_frame(AVFilterContext *, AVFrame *)
    AVMediaType av_buffersink_get_type(const AVFilterContext *)
    AVRational av_buffersink_get_time_base(const AVFilterContext *)
    AVRational av_buffersink_get_frame_rate(const AVFilterContext *)
    AVRational av_buffersink_get_sample_aspect_ratio(const AVFilterContext *)
    int av_buffersink_get_format(const AVFilterContext *)
    int av_buffersink_get_w(const AVFilterContext *)
    int av_buffersink_get_h(const AVFilterContext *)
    int av_buffersink_get_sample_rate(const AVFilterContext *)
    int av_buffersink_get_ch_layout(const AVFilterContext *, AVChannelLayout *)
