"""An opened encoder, and what FFmpeg's encoders can do."""

from posix.unistd cimport getpid

from libavcodec cimport (
    AV_CODEC_CAP_EXPERIMENTAL,
    AV_CODEC_CAP_HARDWARE,
    AV_CODEC_CAP_HYBRID,
    AV_CODEC_CAP_VARIABLE_FRAME_SIZE,
    AV_CODEC_FLAG_GLOBAL_HEADER,
    AV_CODEC_ID_RPZA,
    AV_CODEC_PROP_LOSSY,
    AVCodec,
    AVCodecContext,
    AVCodecDescriptor,
    AVFieldOrder,
    AVPacket,
    av_codec_is_encoder,
    av_codec_iterate,
    avcodec_alloc_context3,
    av_packet_alloc,
    av_packet_free,
    avcodec_descriptor_get,
    avcodec_find_encoder_by_name,
    avcodec_free_context,
    avcodec_get_class,
    avcodec_get_name,
    avcodec_open2,
    avcodec_parameters_from_context,
    avcodec_receive_packet,
    avcodec_send_frame,
    mio_codec_layouts,
    mio_codec_pixel_formats,
    mio_codec_sample_formats,
    mio_codec_sample_rates,
)
from libavutil cimport (
    AV_OPT_FLAG_ENCODING_PARAM,
    AV_OPT_SEARCH_CHILDREN,
    AV_OPT_TYPE_CONST,
    AV_PICTURE_TYPE_NONE,
    AV_PIX_FMT_CUDA,
    AV_PIX_FMT_NONE,
    AV_SAMPLE_FMT_NONE,
    AVERROR_EOF,
    AVMEDIA_TYPE_AUDIO,
    AVMEDIA_TYPE_VIDEO,
    AVAudioFifo,
    AVChannelLayout,
    AVChromaLocation,
    AVClass,
    AVColorPrimaries,
    AVColorRange,
    AVColorSpace,
    AVColorTransferCharacteristic,
    AVDictionary,
    AVFrame,
    AVOption,
    AVPictureType,
    AVPixelFormat,
    AVRational,
    AVSampleFormat,
    av_audio_fifo_alloc,
    av_audio_fifo_free,
    av_audio_fifo_read,
    av_audio_fifo_size,
    av_audio_fifo_write,
    av_buffer_ref,
    av_buffer_unref,
    av_channel_layout_copy,
    av_channel_layout_from_string,
    av_dict_free,
    av_frame_alloc,
    av_frame_free,
    av_frame_get_buffer,
    av_frame_make_writable,
    av_frame_ref,
    av_frame_unref,
    av_get_media_type_string,
    av_get_pix_fmt,
    av_get_sample_fmt,
    av_get_sample_fmt_name,
    av_opt_next,
    av_opt_set_dict2,
    av_pix_fmt_desc_get,
)
from libc.errno cimport EAGAIN, ENOMEM
from libc.stdint cimport int64_t

from mediaio_ext.convert.frame cimport Frame, layout_name
from mediaio_ext.core.allocation cimport Allocation
from mediaio_ext.core.log cimport check, take_last_error, text
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.encode.packet cimport Packet
from mediaio_ext.io.bytestream cimport fill_dictionary

from mediaio_ext.core.descriptions import Colour, EncoderTraits
from mediaio_ext.demux.stream_description import FIELD_ORDERS


cdef extern from "libavutil/avutil.h" nogil:
    const AVPictureType KEYFRAME "AV_PICTURE_TYPE_I"

cdef extern from "include/compat.h" nogil:
    int mio_frame_later_field(const AVFrame *)
    void mio_frame_set_interlaced(AVFrame *, int)
    void mio_frame_set_progressive(AVFrame *)


cdef enum:
    # For the encoders that take any number of samples. Containers seek and interleave by whole packets.
    SAMPLES_PER_PACKET = 4096


cdef class Hardware:
    """FFmpeg's handle on a device, and perhaps on a pool of frames there."""

    def __dealloc__(self):
        av_buffer_unref(&self.frames)
        av_buffer_unref(&self.device)


cdef class Encoder:
    """Open it once, `encode` frames, and end with None. One call at a time, from any thread."""

    cdef AVCodecContext *context
    cdef AVFrame *staged
    cdef AVAudioFifo *samples
    cdef int process
    cdef bint opened
    cdef bint progressive, interlaced, top_first
    cdef public int64_t position  # The pts that the next sample to be given will have.

    def __cinit__(self, str name not None, options, bint global_header):
        cdef const AVCodec *codec = avcodec_find_encoder_by_name(name.encode())
        cdef AVDictionary *settings = NULL
        if codec == NULL:
            raise ValueError(f"there is no encoder named {name!r}")
        self.process = getpid()
        self.context = avcodec_alloc_context3(codec)
        self.staged = av_frame_alloc()
        if self.context == NULL or self.staged == NULL:
            raise MemoryError
        take_last_error()
        try:
            fill_dictionary(&settings, options)
            check(av_opt_set_dict2(self.context, &settings, AV_OPT_SEARCH_CHILDREN))
        finally:
            av_dict_free(&settings)
        if global_header:
            self.context.flags |= AV_CODEC_FLAG_GLOBAL_HEADER

    def __dealloc__(self):
        # In a forked child the encoder's threads don't exist, and freeing it would wait for them for ever.
        if self.process == getpid():
            with nogil:
                avcodec_free_context(&self.context)
            av_frame_free(&self.staged)
            av_audio_fifo_free(self.samples)

    def set_field_order(self, str order not None):
        """Before opening, by ffprobe's name for it. An interlaced frame of an interlaced stream keeps its own."""
        self.unopened(AVMEDIA_TYPE_VIDEO).field_order = <AVFieldOrder><int>FIELD_ORDERS.index(order)
        self.progressive = order == "progressive"
        self.interlaced, self.top_first = not self.progressive, order.startswith("t")

    def open_video(self, str format, size, time_base, frame_rate, aspect, colour, Hardware hardware=None):
        """Tags that the options have set win over `colour`. With a pool in `hardware`, frames must come from it."""
        cdef AVCodecContext *context = self.unopened(AVMEDIA_TYPE_VIDEO)
        context.pix_fmt = av_get_pix_fmt(format.encode())
        context.height, context.width = size
        context.time_base = AVRational(time_base.numerator, time_base.denominator)
        context.framerate = AVRational(frame_rate.numerator, frame_rate.denominator)
        if context.sample_aspect_ratio.num == 0:
            context.sample_aspect_ratio = AVRational(aspect[0], aspect[1] or 1)
        context.colorspace = <AVColorSpace><int>colour.matrix
        context.color_range = <AVColorRange><int>colour.range
        if <int>context.color_primaries == Colour().primaries:
            context.color_primaries = <AVColorPrimaries><int>colour.primaries
        if <int>context.color_trc == Colour().transfer:
            context.color_trc = <AVColorTransferCharacteristic><int>colour.transfer
        if <int>context.chroma_sample_location == Colour().chroma_location:
            context.chroma_sample_location = <AVChromaLocation><int>colour.chroma_location
        if hardware is not None and hardware.frames != NULL:
            context.sw_pix_fmt, context.pix_fmt = context.pix_fmt, AV_PIX_FMT_CUDA
            context.hw_frames_ctx = av_buffer_ref(hardware.frames)
        elif hardware is not None and hardware.device != NULL:
            context.hw_device_ctx = av_buffer_ref(hardware.device)
        self.open()

    def open_audio(self, str format, str layout, int sample_rate):
        cdef AVCodecContext *context = self.unopened(AVMEDIA_TYPE_AUDIO)
        context.sample_fmt = av_get_sample_fmt(format.encode())
        context.sample_rate = sample_rate
        context.time_base = AVRational(1, sample_rate)
        check(av_channel_layout_from_string(&context.ch_layout, layout.encode()))
        self.samples = av_audio_fifo_alloc(context.sample_fmt, context.ch_layout.nb_channels, SAMPLES_PER_PACKET)
        if self.samples == NULL:
            raise MemoryError
        self.open()

    cdef AVCodecContext *unopened(self, int media_type) except NULL:
        if self.opened or self.samples != NULL or <int>self.context.codec_type != media_type:
            raise ValueError("an encoder is opened once, for its own type of media")
        return self.context

    cdef int open(self) except -1:
        take_last_error()
        with nogil:
            check(avcodec_open2(self.context, NULL, NULL))
        self.opened = True
        return 0

    def codec(self):
        cdef Codec codec = Codec()
        check(avcodec_parameters_from_context(codec.parameters, self.context))
        return codec

    def encode(self, Frame frame, *, bint key=False):
        """The packets that are ready. A picture has its own pts; samples are counted on from `position`.

        `key` forces a keyframe.
        """
        if not self.opened or self.process != getpid():
            raise ValueError("the encoder is not open, or belongs to the parent process")
        cdef const AVFrame *given = NULL if frame is None else frame.frame
        cdef Allocation ready = Allocation()
        if frame is not None:
            self.check_fit(frame)
        take_last_error()
        try:
            # Beside other threads, taking the GIL again for each packet would hold a sound encoder up.
            with nogil:
                if self.samples != NULL:
                    self.send_samples(given, ready)
                elif given != NULL:
                    self.send_picture(given, key, ready)
                if given == NULL:
                    self.send(NULL, ready)
        finally:
            packets = adopted(ready)
        return packets

    cdef int check_fit(self, Frame frame) except -1:
        cdef const AVCodecContext *context = self.context
        cdef const AVFrame *given = frame.frame
        if self.samples != NULL:
            if given.format != context.sample_fmt or frame.channels != context.ch_layout.nb_channels:
                raise ValueError("the frame is not of the encoder's format and channels")
        elif given.format != context.pix_fmt or given.width != context.width or given.height != context.height:
            raise ValueError("the frame is not of the encoder's size and format")
        return 0

    cdef int send_picture(self, const AVFrame *frame, bint key, Allocation ready) except -1 nogil:
        cdef AVCodecContext *context = self.context
        av_frame_unref(self.staged)
        check(av_frame_ref(self.staged, frame))
        if context.codec_id == AV_CODEC_ID_RPZA:
            # FFmpeg 5.1's encoder writes to a picture of its own with this one's stride. A copy has the same as that.
            check(av_frame_make_writable(self.staged))
        # A decoded frame's own type would force the encoder's hand.
        self.staged.pict_type = KEYFRAME if key else AV_PICTURE_TYPE_NONE
        self.staged.quality = context.global_quality
        self.staged.colorspace, self.staged.color_range = context.colorspace, context.color_range
        self.staged.color_primaries, self.staged.color_trc = context.color_primaries, context.color_trc
        self.staged.sample_aspect_ratio = context.sample_aspect_ratio
        if self.progressive:
            mio_frame_set_progressive(self.staged)
        elif self.interlaced and mio_frame_later_field(self.staged) < 0:
            mio_frame_set_interlaced(self.staged, self.top_first)
        return self.send(self.staged, ready)

    cdef int send_samples(self, const AVFrame *frame, Allocation ready) except -1 nogil:
        cdef AVCodecContext *context = self.context
        cdef AVFrame *staged = self.staged
        cdef int size = context.frame_size, waiting
        cdef bint fixed = size > 0 and not context.codec.capabilities & AV_CODEC_CAP_VARIABLE_FRAME_SIZE
        size = size if fixed else SAMPLES_PER_PACKET
        if frame != NULL:
            check(av_audio_fifo_write(self.samples, <void **>frame.extended_data, frame.nb_samples))
            self.position += frame.nb_samples
        while (waiting := av_audio_fifo_size(self.samples)) >= (size if fixed and frame != NULL else 1):
            av_frame_unref(staged)
            staged.format, staged.sample_rate = context.sample_fmt, context.sample_rate
            staged.nb_samples = min(waiting, size)
            staged.pts = self.position - waiting
            check(av_channel_layout_copy(&staged.ch_layout, &context.ch_layout))
            check(av_frame_get_buffer(staged, 0))
            check(av_audio_fifo_read(self.samples, <void **>staged.extended_data, staged.nb_samples))
            self.send(staged, ready)
        return 0

    cdef int send(self, AVFrame *frame, Allocation ready) except -1 nogil:
        """`ready` gains pointers to packets, or NULL."""
        cdef AVPacket **packet
        cdef int code = avcodec_send_frame(self.context, frame)
        av_frame_unref(self.staged)
        check(code)
        while code >= 0:
            packet = <AVPacket **>ready.extend(sizeof(AVPacket *))
            packet[0] = av_packet_alloc()
            code = -ENOMEM if packet[0] == NULL else avcodec_receive_packet(self.context, packet[0])
            if code < 0:
                av_packet_free(packet)
        return 0 if code == -EAGAIN or code == AVERROR_EOF else check(code)


cdef list adopted(Allocation ready):
    cdef AVPacket **made = <AVPacket **>ready.data
    cdef Packet packet
    cdef size_t i
    packets = []
    for i in range(ready.size // sizeof(AVPacket *)):
        if made[i] != NULL:
            packets.append(packet := Packet())
            av_packet_free(&packet.packet)
            packet.packet = made[i]
    return packets


def colour_of(Frame frame not None):
    cdef const AVFrame *f = frame.frame
    return Colour(
        <int>f.colorspace, <int>f.color_range, <int>f.color_primaries, <int>f.color_trc, <int>f.chroma_location
    )


def field_order_of(Frame frame not None):
    """By ffprobe's names: "tt" if its top field is shown first, and "bb" if its bottom one is."""
    return ("progressive", "bb", "tt")[mio_frame_later_field(frame.frame) + 1]


cdef list options_of(const AVClass *kind):
    cdef const AVOption *option = av_opt_next(&kind, NULL) if kind != NULL else NULL
    names = []
    while option != NULL:
        if option.type != AV_OPT_TYPE_CONST and option.flags & AV_OPT_FLAG_ENCODING_PARAM:
            names.append(text(option.name))
        option = av_opt_next(&kind, option)
    return names


cdef extern from "libavutil/opt.h" nogil:
    ctypedef struct BoundedOption "AVOption":
        double max
    const BoundedOption *av_opt_find(void *, const char *, const char *, int, int)


cdef double largest_value(const AVClass *kind, const char *name):
    cdef const BoundedOption *option = av_opt_find(&kind, name, NULL, 0, 0) if kind != NULL else NULL
    return 0 if option == NULL else option.max


cdef object traits_of(const AVCodec *codec, frozenset common_options):
    cdef const AVPixelFormat *pixels = mio_codec_pixel_formats(codec) if codec.type == AVMEDIA_TYPE_VIDEO else NULL
    cdef bint audio = codec.type == AVMEDIA_TYPE_AUDIO
    cdef const AVSampleFormat *samples = mio_codec_sample_formats(codec) if audio else NULL
    cdef const int *rate = mio_codec_sample_rates(codec) if audio else NULL
    cdef const AVChannelLayout *layout = mio_codec_layouts(codec) if audio else NULL
    cdef const AVCodecDescriptor *descriptor = avcodec_descriptor_get(codec.id)
    formats, rates, layouts = [], [], []
    while pixels != NULL and pixels[0] != AV_PIX_FMT_NONE:
        formats.append(text(av_pix_fmt_desc_get(pixels[0]).name))
        pixels += 1
    while samples != NULL and samples[0] != AV_SAMPLE_FMT_NONE:
        formats.append(text(av_get_sample_fmt_name(samples[0])))
        samples += 1
    while rate != NULL and rate[0]:
        rates.append(rate[0])
        rate += 1
    while layout != NULL and layout.nb_channels:
        layouts.append((layout_name(layout), layout.nb_channels))
        layout += 1
    return EncoderTraits(
        name=text(codec.name),
        codec=text(avcodec_get_name(codec.id)),
        media_type=text(av_get_media_type_string(codec.type)),
        hardware=codec.capabilities & (AV_CODEC_CAP_HARDWARE | AV_CODEC_CAP_HYBRID) != 0,
        experimental=codec.capabilities & AV_CODEC_CAP_EXPERIMENTAL != 0,
        lossy=descriptor != NULL and descriptor.props & AV_CODEC_PROP_LOSSY != 0,
        formats=tuple(formats),
        sample_rates=tuple(rates),
        layouts=tuple(layouts),
        options=common_options.union(options_of(codec.priv_class)),
        largest_cq=int(largest_value(codec.priv_class, "cq")),
    )


def encoders():
    """Every encoder, in FFmpeg's order of preference."""
    cdef void *state = NULL
    cdef const AVCodec *codec = av_codec_iterate(&state)
    common_options = frozenset(options_of(avcodec_get_class()))
    found = []
    while codec != NULL:
        if av_codec_is_encoder(codec):
            found.append(traits_of(codec, common_options))
        codec = av_codec_iterate(&state)
    return found
