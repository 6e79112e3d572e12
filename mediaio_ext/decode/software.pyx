"""Decoding with libavcodec: on the CPU, or through its hwaccel API on a hardware device."""

from allocation cimport can_allocate
from libavcodec cimport (
    AV_CODEC_FLAG2_SHOW_ALL,
    AV_CODEC_FLAG_UNALIGNED,
    AV_CODEC_ID_H264,
    AV_CODEC_ID_HEVC,
    AV_PKT_FLAG_DISCARD,
    AVDISCARD_ALL,
    FF_THREAD_FRAME,
    AVCodec,
    AVCodecContext,
    AVCodecParameters,
    AVPacket,
    av_codec_is_decoder,
    av_codec_iterate,
    avcodec_alloc_context3,
    avcodec_find_decoder_by_name,
    avcodec_flush_buffers,
    avcodec_free_context,
    avcodec_get_name,
    avcodec_is_open,
    avcodec_open2,
    avcodec_parameters_alloc,
    avcodec_parameters_copy,
    avcodec_parameters_free,
    avcodec_parameters_to_context,
    avcodec_receive_frame,
    avcodec_send_packet,
    avcodec_version,
)
from libavutil cimport (
    AV_FRAME_DATA_DISPLAYMATRIX,
    AV_FRAME_FLAG_CORRUPT,
    AV_NOPTS_VALUE,
    AV_PICTURE_TYPE_NONE,
    AV_PIX_FMT_NONE,
    AVERROR_EOF,
    AVERROR_EXIT,
    AVBufferRef,
    AVDictionary,
    AVFrame,
    AVFrameSideData,
    AVHWDeviceType,
    AVPixelFormat,
    AVPixFmtDescriptor,
    av_color_primaries_name,
    av_color_range_name,
    av_color_space_name,
    av_color_transfer_name,
    av_dict_copy,
    av_dict_free,
    av_frame_alloc,
    av_frame_free,
    av_frame_get_side_data,
    av_frame_unref,
    av_get_pix_fmt,
    av_pix_fmt_desc_get,
)
from libc.errno cimport EAGAIN, ENOMEM
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp
from posix.unistd cimport getpid

from mediaio_ext.decode.decoder cimport (
    DRAINED,
    FIT_EMPTY,
    FIT_NONE,
    FIT_READY,
    HAS_PICTURE,
    NEEDS_INPUT,
    Decoder,
    Setup,
)
from mediaio_ext.decode.hardware_device cimport HardwareDevice
from mediaio_ext.demux.codec cimport Codec
from mediaio_ext.io.bytestream cimport fill_dictionary, read_dictionary
from mediaio_ext.core.log cimport (
    check,
    forget_last_error,
    mio_damage_counter,
    reclaim_log,
    take_last_error,
    text,
    unwatch_damage,
    watch_damage,
)
from mediaio_ext.convert.picture cimport FrameView, mio_picture
from mediaio_ext.convert.sink cimport Sink

from mediaio_ext.core.errors import DriverError


cdef extern from "include/compat.h" nogil:
    int mio_frame_is_key(const AVFrame *)
    bint MIO_HEVC_NEEDS_REFERENCES

cdef extern from "decode/deinterlace.h" nogil:
    int mio_deinterlace(AVFrame *)

cdef extern from "decode/frame_memory.h" nogil:
    ctypedef struct mio_decoder_state:
        mio_damage_counter damage
        bint refused
    void mio_use_huge_pages(AVCodecContext *, mio_decoder_state *)
    void mio_free_huge_pages(mio_decoder_state *)

cdef extern from "decode/hwaccel.h" nogil:
    AVPixelFormat mio_surface_format(const AVCodec *, AVHWDeviceType)
    int mio_accelerate(AVCodecContext *, AVBufferRef *)
    int mio_shown_height(const AVFrame *)
    int mio_shown_width(const AVFrame *)
    int mio_download(AVFrame *, AVPixelFormat, AVFrame *, AVFrame *)

cdef enum:
    MAX_SIDE = 16384
    # A decoder that keeps failing without taking input would otherwise spin.
    MOST_ERRORS_IN_A_ROW = 64
    # A flush leaves pictures queued in FFmpeg 7.1's HEVC decoder, so tags also say which start they belong to.
    GENERATIONS = 256

LARGEST_SIDE = MAX_SIDE
HEVC_NEEDS_REFERENCES = MIO_HEVC_NEEDS_REFERENCES
LIBRARY_VERSION = avcodec_version() >> 8


cdef int stop_at_buffer(AVCodecContext *context, AVFrame *frame, int flags) noexcept nogil:
    """A decoder asks for a buffer when it has read all the headers and none of the picture."""
    cdef AVFrame *described = <AVFrame *>context.opaque
    described.width, described.height, described.format = context.width, context.height, context.pix_fmt
    described.colorspace, described.color_range = context.colorspace, context.color_range
    described.color_primaries, described.color_trc = context.color_primaries, context.color_trc
    described.sample_aspect_ratio = context.sample_aspect_ratio
    return AVERROR_EXIT


def accelerated_decoders(HardwareDevice device not None):
    """For each codec that FFmpeg can decode on this type of device, the name of its decoder."""
    cdef void *state = NULL
    cdef const AVCodec *codec
    names = {}
    while (codec := av_codec_iterate(&state)) != NULL:
        if av_codec_is_decoder(codec) and mio_surface_format(codec, device.type) != AV_PIX_FMT_NONE:
            names.setdefault(text(avcodec_get_name(codec.id)), text(codec.name))
    return names


cdef class SoftwareSetup(Setup):
    """`reorder` is how many pictures may be held back: left to guess, FFmpeg drops frames while it learns.

    `rough` leaves out work that only affects pixels. `headers_only` decodes no picture at all. `trusting` is for H.264
    that starts at entry points: drained just after an open GOP's keyframe, it would drop the pictures not yet marked as
    recovered. With a `device`, pictures are decoded there, and those that are shown are fetched in `pixel_format`.
    """

    cdef Codec codec
    cdef const AVCodec *implementation
    cdef AVDictionary *options
    cdef int reorder
    cdef bint rough, headers_only, trusting
    cdef AVBufferRef *device
    cdef AVPixelFormat pixel_format

    def __cinit__(self, Codec codec not None, str name, int reorder=0, options=None, *, int most_threads=64,
                  bint rough=False, bint headers_only=False, bint trusting=False, HardwareDevice device=None,
                  str pixel_format=""):
        self.codec, self.implementation = codec, avcodec_find_decoder_by_name(name.encode())
        if self.implementation == NULL:
            raise ValueError(name)
        self.reorder, self.most_threads = reorder, most_threads
        self.rough, self.headers_only, self.trusting = rough, headers_only, trusting
        if device is not None:
            self.device, self.pixel_format = device.opened(), av_get_pix_fmt(pixel_format.encode())
        if options:
            fill_dictionary(&self.options, options)

    def __dealloc__(self):
        av_dict_free(&self.options)


cdef bint same_stream(const AVCodecParameters *a, const AVCodecParameters *b) noexcept nogil:
    return (
        a.codec_tag == b.codec_tag and a.width == b.width and a.height == b.height and a.color_range == b.color_range
        and a.color_space == b.color_space and a.color_primaries == b.color_primaries and a.color_trc == b.color_trc
        and a.extradata_size == b.extradata_size > 0 and not memcmp(a.extradata, b.extradata, a.extradata_size)
    )


cdef bint is_plain(SoftwareSetup setup) noexcept nogil:
    cdef bint usual = setup.trusting if setup.implementation.id == AV_CODEC_ID_H264 else (
        setup.implementation.id == AV_CODEC_ID_HEVC
    )
    return usual and setup.options == NULL and not setup.rough


cdef class SoftwareDecoder(Decoder):
    cdef AVCodecContext *context
    cdef AVCodecParameters *parameters
    cdef AVDictionary *unused
    cdef AVFrame *frame
    cdef AVFrame *described
    cdef AVFrame *transferred
    cdef AVFrame *planar
    cdef AVPixelFormat planar_format
    cdef FrameView frame_view
    cdef mio_decoder_state state
    cdef int pid, damage_seen, generation, first_reorder
    cdef int64_t last_sent
    cdef bint used, plain, deinterlaces
    cdef readonly str last_error

    def __cinit__(self, *arguments):
        self.pid, self.last_error, self.frame_view = getpid(), "", FrameView()
        self.frame, self.described, self.parameters = av_frame_alloc(), av_frame_alloc(), avcodec_parameters_alloc()
        self.transferred, self.planar = av_frame_alloc(), av_frame_alloc()
        if not (self.frame and self.described and self.parameters and self.transferred and self.planar):
            raise MemoryError

    def __dealloc__(self):
        # In a forked child the decoder's threads don't exist, and freeing it would wait for them for ever.
        if self.pid == getpid():
            with nogil:
                SoftwareDecoder.unbind(self)
                av_frame_free(&self.frame)
                av_frame_free(&self.described)
                av_frame_free(&self.transferred)
                av_frame_free(&self.planar)
                avcodec_parameters_free(&self.parameters)
        unwatch_damage(&self.state.damage)

    cdef int fit(self, Setup setup, int threads) noexcept nogil:
        """A decoder can go on to another file of H.264 or HEVC, if it has had the same headers and no others."""
        if self.context == NULL:
            return FIT_EMPTY
        cdef bint ready = self.serial == setup.serial or (
            self.plain and not self.taught and is_plain(<SoftwareSetup>setup)
            and self.context.codec == (<SoftwareSetup>setup).implementation
            and self.first_reorder == self.context.has_b_frames == (<SoftwareSetup>setup).reorder
            and same_stream(self.parameters, (<SoftwareSetup>setup).codec.parameters)
        )
        return FIT_READY if ready and threads == self.threads else FIT_NONE

    cdef int bind(self, Setup setup, int threads) except -1 nogil:
        self.deinterlaces, self.planar_format = setup.deinterlaces, (<SoftwareSetup>setup).pixel_format
        if self.fit(setup, threads) == FIT_READY:
            return 0
        self.unbind()
        try:
            return self.build(<SoftwareSetup>setup, threads)
        finally:
            if self.context != NULL and not avcodec_is_open(self.context):
                self.unbind()

    cdef int build(self, SoftwareSetup setup, int threads) except -1 nogil:
        self.context = avcodec_alloc_context3(setup.implementation)
        check(-ENOMEM if self.context == NULL else avcodec_parameters_copy(self.parameters, setup.codec.parameters))
        check(avcodec_parameters_to_context(self.context, self.parameters))
        self.context.thread_count = self.threads = threads
        # Slice threads turn off H.264's error concealment.
        self.context.thread_type = FF_THREAD_FRAME
        self.context.has_b_frames = self.first_reorder = setup.reorder
        self.context.max_pixels = MAX_SIDE * MAX_SIDE
        # Without this a crop on the left is rounded down, and the frame comes out wider.
        self.context.flags |= AV_CODEC_FLAG_UNALIGNED
        self.context.flags2 |= AV_CODEC_FLAG2_SHOW_ALL if setup.trusting else 0
        if setup.rough:
            self.context.skip_loop_filter = AVDISCARD_ALL
        if setup.headers_only:
            self.context.get_buffer2, self.context.opaque = stop_at_buffer, self.described
            # The refused buffer is not worth a message.
            self.context.log_level_offset = 64
        else:
            self.context.opaque, self.state.refused = &self.state, False
            watch_damage(&self.state.damage)
            if setup.device == NULL:
                mio_use_huge_pages(self.context, &self.state)
            else:
                check(mio_accelerate(self.context, setup.device))
        self.plain, self.taught, self.used = is_plain(setup), False, False
        check(av_dict_copy(&self.unused, setup.options, 0))
        forget_last_error()
        return check(avcodec_open2(self.context, NULL, &self.unused))

    cdef void unbind(self) noexcept nogil:
        if self.context != NULL:
            av_frame_unref(self.frame)
            av_frame_unref(self.transferred)
            av_frame_unref(self.planar)
            avcodec_free_context(&self.context)
            mio_free_huge_pages(&self.state)
            unwatch_damage(&self.state.damage)
        av_dict_free(&self.unused)
        self.serial, self.holding = 0, False

    cdef int64_t held_bytes(self) noexcept nogil:
        return 0 if self.context == NULL else (16 * <int64_t>self.height * self.width + (2 << 20)) * self.threads

    @property
    def unused_options(self):
        return list(read_dictionary(self.unused))

    @property
    def reorder(self):
        self.require_bound()
        return self.context.has_b_frames

    @property
    def is_key(self):
        """Whether the decoder calls the current picture a keyframe."""
        return mio_frame_is_key(self.frame) != 0

    @property
    def has_type(self):
        """Whether the decoder tells kinds of picture apart. One that does not calls every picture a keyframe."""
        return self.frame.pict_type != AV_PICTURE_TYPE_NONE

    def describe(self):
        """The format of the current picture, or None."""
        cdef AVFrame *frame = self.frame if self.frame.width else self.described
        cdef const AVPixFmtDescriptor *descriptor = av_pix_fmt_desc_get(<AVPixelFormat>frame.format)
        cdef AVFrameSideData *side = av_frame_get_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX)
        if descriptor == NULL or frame.width <= 0 or frame.height <= 0:
            return None
        display_matrix = None
        if side != NULL and side.size >= 36:
            display_matrix = tuple([(<int32_t *>side.data)[i] for i in range(9)])
        return {
            "height": frame.height,
            "width": frame.width,
            "pixel_format": text(descriptor.name),
            "matrix": <int>frame.colorspace,
            "color_space": text(av_color_space_name(frame.colorspace)),
            "color_range": text(av_color_range_name(frame.color_range)),
            "color_primaries": text(av_color_primaries_name(frame.color_primaries)),
            "color_transfer": text(av_color_transfer_name(frame.color_trc)),
            "aspect": (frame.sample_aspect_ratio.num, frame.sample_aspect_ratio.den),
            "display_matrix": display_matrix,
        }

    cdef int enter(self) except -1 nogil:
        reclaim_log()
        return 0

    cdef int restart(self) except -1 nogil:
        av_frame_unref(self.frame)
        if self.used:
            avcodec_flush_buffers(self.context)
        self.used, self.damage_seen = False, self.state.damage.count
        self.generation = (self.generation + 1) % GENERATIONS
        return 0

    cdef int note(self, int code) except -1 nogil:
        """Blame the last packet for an error or a damage report. That is exact only with one thread."""
        if self.state.refused:
            with gil:
                raise DriverError("the device does not decode this profile or size")
        # Decoders also give this code for a refused buffer, and for a damaged stream that fills their picture buffer.
        if code == -ENOMEM and not can_allocate(8 * <size_t>self.context.width * self.context.height):
            check(code)
        if code < 0 or self.state.damage.count != self.damage_seen:
            self.damage_seen = self.state.damage.count
            self.fault(self.last_sent)
            with gil:
                self.last_error = take_last_error() or self.last_error
        return 0

    cdef int send(self, AVPacket *packet, int64_t tag) except -1 nogil:
        cdef int code
        if packet != NULL:
            packet.pts, packet.dts, self.last_sent = tag * GENERATIONS + self.generation, AV_NOPTS_VALUE, tag
            # Left flagged, such a picture would vanish before we could see whether it is damaged.
            packet.flags &= ~AV_PKT_FLAG_DISCARD
        self.used = True
        code = avcodec_send_packet(self.context, packet)
        return self.note(0 if code == AVERROR_EOF else code)

    cdef int receive(self, int64_t *tag) except -1 nogil:
        cdef int code
        cdef int _attempt
        for _attempt in range(MOST_ERRORS_IN_A_ROW):
            code = avcodec_receive_frame(self.context, self.frame)
            self.note(0 if code == -EAGAIN or code == AVERROR_EOF else code)
            if code == -EAGAIN:
                return NEEDS_INPUT
            if code == AVERROR_EOF:
                break
            if code >= 0 and self.frame.pts != AV_NOPTS_VALUE and self.frame.pts & (GENERATIONS - 1) == self.generation:
                tag[0] = (self.frame.pts - self.generation) // GENERATIONS
                self.height, self.width = mio_shown_height(self.frame), mio_shown_width(self.frame)
                if self.frame.decode_error_flags or self.frame.flags & AV_FRAME_FLAG_CORRUPT:
                    self.fault(tag[0])
                return HAS_PICTURE
        return DRAINED

    cdef int view(self, Sink sink, mio_picture *picture) except -1 nogil:
        if mio_download(self.frame, self.planar_format, self.transferred, self.planar) < 0:
            with gil:
                raise DriverError("the device's pictures can't be fetched with all their samples")
        if self.deinterlaces:
            check(mio_deinterlace(self.frame))
        sink.frame = self.frame
        return self.frame_view.describe(self.frame, picture)
