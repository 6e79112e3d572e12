"""A libavfilter graph. The library is slow to load, so import this only when it is needed."""

from libavfilter cimport (
    AV_BUFFERSRC_FLAG_KEEP_REF,
    AVFilter,
    AVFilterContext,
    AVFilterGraph,
    AVFilterInOut,
    av_buffersink_get_ch_layout,
    av_buffersink_get_format,
    av_buffersink_get_frame,
    av_buffersink_get_frame_rate,
    av_buffersink_get_h,
    av_buffersink_get_sample_aspect_ratio,
    av_buffersink_get_sample_rate,
    av_buffersink_get_time_base,
    av_buffersink_get_type,
    av_buffersink_get_w,
    av_buffersrc_add_frame_flags,
    av_buffersrc_close,
    av_filter_iterate,
    avfilter_get_by_name,
    avfilter_get_class,
    avfilter_graph_alloc,
    avfilter_graph_config,
    avfilter_graph_create_filter,
    avfilter_graph_free,
    avfilter_graph_parse2,
    avfilter_inout_free,
    avfilter_link,
    avfilter_pad_get_type,
)
from libavutil cimport (
    AV_OPT_TYPE_CONST,
    AVERROR_EOF,
    AVMEDIA_TYPE_VIDEO,
    AVChannelLayout,
    AVClass,
    AVOption,
    AVPixelFormat,
    AVRational,
    AVSampleFormat,
    av_channel_layout_uninit,
    av_frame_unref,
    av_get_media_type_string,
    av_get_sample_fmt_name,
    av_opt_child_class_iterate,
    av_opt_next,
    av_pix_fmt_desc_get,
)
from libc.errno cimport EAGAIN
from libc.stdint cimport int64_t
from libc.string cimport memset
from posix.unistd cimport getpid

from mediaio_ext.convert.frame cimport Frame, layout_name
from mediaio_ext.core.log cimport check, take_last_error, text


cdef class Pad:
    """A loose end of a graph. Once something is attached, it is the source or the sink at the far end of that."""

    cdef AVFilterContext *filter
    cdef int index
    cdef readonly str label, media_type


cdef tuple pads(AVFilterGraph *graph, AVFilterInOut *end, bint inputs):
    """In the order of the description, which FFmpeg 5.1's own lists are not."""
    cdef Pad pad
    cdef int position
    found = {}
    while end != NULL:
        pad = Pad()
        pad.filter, pad.index, pad.label = end.filter_ctx, end.pad_idx, text(end.name)
        pad.media_type = text(av_get_media_type_string(
            avfilter_pad_get_type(pad.filter.input_pads if inputs else pad.filter.output_pads, pad.index)
        ))
        position = 0
        while graph.filters[position] != pad.filter:
            position += 1
        found[position, pad.index] = pad
        end = end.next
    return tuple([found[key] for key in sorted(found)])


cdef tuple audio_sink():
    """Older releases refuse channels in no known order unless told otherwise."""
    return "abuffersink", "all_channel_counts=1" if "all_channel_counts" in option_names("abuffersink") else ""


cdef tuple pair(AVRational value):
    return value.num, value.den


cdef class LavfiGraph:
    """Parse, `configure` once, then `push` and `pull`. One call at a time, from any thread."""

    cdef AVFilterGraph *graph
    cdef int pid, added
    cdef bint attached, configured
    cdef readonly tuple inputs, outputs

    def __cinit__(self, const char *description, int threads=1):
        cdef AVFilterInOut *inputs = NULL
        cdef AVFilterInOut *outputs = NULL
        self.pid = getpid()
        self.graph = avfilter_graph_alloc()
        if self.graph == NULL:
            raise MemoryError
        self.graph.nb_threads = threads
        take_last_error()
        try:
            with nogil:
                check(avfilter_graph_parse2(self.graph, description, &inputs, &outputs))
            self.inputs, self.outputs = pads(self.graph, inputs, True), pads(self.graph, outputs, False)
        finally:
            avfilter_inout_free(&inputs)
            avfilter_inout_free(&outputs)

    def __dealloc__(self):
        # In a forked child the graph's threads don't exist, and freeing it would wait for them for ever.
        if self.pid == getpid():
            with nogil:
                avfilter_graph_free(&self.graph)

    cdef AVFilterContext *add(self, str name, str arguments) except NULL:
        cdef const AVFilter *kind = avfilter_get_by_name(name.encode())
        cdef AVFilterContext *made = NULL
        cdef bytes encoded = arguments.encode()
        if kind == NULL:
            raise ValueError(f"this FFmpeg has no filter named {name!r}")
        self.added += 1
        check(avfilter_graph_create_filter(
            &made, kind, f"{name}_{self.added}".encode(), <const char *>encoded if encoded else NULL, NULL, self.graph
        ))
        return made

    def configure(self, heads, tails):
        """Attach a chain of (filter, arguments) to each loose end. A head starts with a buffer or an abuffer."""
        cdef Pad pad
        cdef AVFilterContext *made
        if self.attached or len(heads) != len(self.inputs) or len(tails) != len(self.outputs):
            raise ValueError("a graph is configured once, with a chain for each of its ends")
        if any([not head or head[0][0] not in ("buffer", "abuffer") for head in heads]):
            raise ValueError("a head starts with a buffer or an abuffer")
        self.attached = True
        take_last_error()
        for pad, head in zip(self.inputs, heads):
            for name, arguments in reversed(head):
                made = self.add(name, arguments)
                check(avfilter_link(made, 0, pad.filter, pad.index))
                pad.filter, pad.index = made, 0
        for pad, tail in zip(self.outputs, tails):
            for name, arguments in [*tail, ("buffersink", "") if pad.media_type == "video" else audio_sink()]:
                made = self.add(name, arguments)
                check(avfilter_link(pad.filter, pad.index, made, 0))
                pad.filter, pad.index = made, 0
        with nogil:
            check(avfilter_graph_config(self.graph, NULL))
        self.configured = True

    cdef AVFilterContext *end(self, tuple ends, int index) except NULL:
        if not self.configured or self.pid != getpid():
            raise ValueError("the graph is not configured, or belongs to the parent process")
        return (<Pad>ends[index]).filter

    def push(self, int index, Frame frame not None):
        """The graph shares the frame's memory, and never writes to it. False if this input wants no more."""
        cdef AVFilterContext *source = self.end(self.inputs, index)
        cdef int code
        with nogil:
            code = av_buffersrc_add_frame_flags(source, frame.frame, AV_BUFFERSRC_FLAG_KEEP_REF)
        return code != AVERROR_EOF and check(code) >= 0

    def close_input(self, int index, int64_t pts):
        """Nothing follows. `pts` is when the last frame ends."""
        cdef AVFilterContext *source = self.end(self.inputs, index)
        with nogil:
            check(av_buffersrc_close(source, pts, 0))

    def pull(self, int index, Frame frame not None):
        """True if `frame` now holds an output's next frame, False if that needs more input, and None at its end."""
        cdef AVFilterContext *sink = self.end(self.outputs, index)
        cdef int code
        with nogil:
            av_frame_unref(frame.frame)
            code = av_buffersink_get_frame(sink, frame.frame)
        return None if code == AVERROR_EOF else code != -EAGAIN and check(code) >= 0

    def describe(self, int index):
        """What an output gives."""
        cdef AVFilterContext *sink = self.end(self.outputs, index)
        cdef AVChannelLayout layout
        if av_buffersink_get_type(sink) == AVMEDIA_TYPE_VIDEO:
            return {
                "time_base": pair(av_buffersink_get_time_base(sink)),
                "format": text(av_pix_fmt_desc_get(<AVPixelFormat>av_buffersink_get_format(sink)).name),
                "height": av_buffersink_get_h(sink),
                "width": av_buffersink_get_w(sink),
                "frame_rate": pair(av_buffersink_get_frame_rate(sink)),
                "aspect": pair(av_buffersink_get_sample_aspect_ratio(sink)),
            }
        memset(&layout, 0, sizeof(layout))
        check(av_buffersink_get_ch_layout(sink, &layout))
        try:
            return {
                "time_base": pair(av_buffersink_get_time_base(sink)),
                "format": text(av_get_sample_fmt_name(<AVSampleFormat>av_buffersink_get_format(sink))),
                "sample_rate": av_buffersink_get_sample_rate(sink),
                "channels": layout.nb_channels,
                "layout": layout_name(&layout),
            }
        finally:
            av_channel_layout_uninit(&layout)


def filter_names():
    cdef void *state = NULL
    cdef const AVFilter *kind = av_filter_iterate(&state)
    names = []
    while kind != NULL:
        names.append(text(kind.name))
        kind = av_filter_iterate(&state)
    return names


cdef list options_of(const AVClass *kind, bint children):
    cdef void *state = NULL
    cdef const AVOption *option = av_opt_next(&kind, NULL)
    cdef const AVClass *child = av_opt_child_class_iterate(kind, &state) if children else NULL
    names = []
    while option != NULL:
        if option.type != AV_OPT_TYPE_CONST:
            names.append(text(option.name))
        option = av_opt_next(&kind, option)
    while child != NULL:
        names += options_of(child, True)
        child = av_opt_child_class_iterate(kind, &state)
    return names


def option_names(str name not None):
    """The options of a filter, or None if there is no such filter."""
    cdef const AVFilter *kind = avfilter_get_by_name(name.encode(errors="replace"))
    if kind == NULL:
        return None
    own = [] if kind.priv_class == NULL else options_of(kind.priv_class, True)
    return own + options_of(avfilter_get_class(), False)
