from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef extern from "libavutil/avutil.h" nogil:
    const int64_t AV_NOPTS_VALUE
    enum:
        AV_TIME_BASE
        AVERROR_EOF
        AVERROR_EXIT
        AVERROR_INVALIDDATA
        AV_LOG_ERROR
        AV_LOG_WARNING
    enum AVMediaType:
        AVMEDIA_TYPE_VIDEO
        AVMEDIA_TYPE_AUDIO
    ctypedef struct AVRational:
        int num
        int den
    unsigned avutil_version()
    const char *av_version_info()
    const char *av_get_media_type_string(AVMediaType)
    int av_strerror(int, char *, size_t)
    void *av_malloc(size_t)
    void *av_mallocz(size_t)
    void av_freep(void *)
    enum AVPictureType:
        AV_PICTURE_TYPE_NONE
    char av_get_picture_type_char(AVPictureType)


cdef extern from "libavutil/buffer.h" nogil:
    ctypedef struct AVBufferRef:
        uint8_t *data
    ctypedef struct AVBufferPool
    AVBufferRef *av_buffer_allocz(size_t)
    AVBufferRef *av_buffer_ref(const AVBufferRef *)
    void av_buffer_unref(AVBufferRef **)
    AVBufferPool *av_buffer_pool_init(size_t, AVBufferRef *(*)(size_t) noexcept nogil)
    AVBufferRef *av_buffer_pool_get(AVBufferPool *)
    void av_buffer_pool_uninit(AVBufferPool **)


cdef extern from "libavutil/dict.h" nogil:
    enum:
        AV_DICT_IGNORE_SUFFIX
    ctypedef struct AVDictionary
    ctypedef struct AVDictionaryEntry:
        char *key
        char *value
    AVDictionaryEntry *av_dict_get(const AVDictionary *, const char *, const AVDictionaryEntry *, int)
    int av_dict_set(AVDictionary **, const char *, const char *, int)
    int av_dict_copy(AVDictionary **, const AVDictionary *, int)
    void av_dict_free(AVDictionary **)


cdef extern from "libavutil/channel_layout.h" nogil:
    enum AVChannelOrder:
        AV_CHANNEL_ORDER_NATIVE
    ctypedef union AVChannelLayoutDetails:
        uint64_t mask
    ctypedef struct AVChannelLayout:
        AVChannelOrder order
        int nb_channels
        AVChannelLayoutDetails u
    void av_channel_layout_default(AVChannelLayout *, int)
    int av_channel_layout_describe(const AVChannelLayout *, char *, size_t)
    int av_channel_layout_from_string(AVChannelLayout *, const char *)
    void av_channel_layout_uninit(AVChannelLayout *)
    int av_channel_layout_from_mask(AVChannelLayout *, uint64_t)
    int av_channel_layout_copy(AVChannelLayout *, const AVChannelLayout *)


cdef extern from "libavutil/samplefmt.h" nogil:
    enum AVSampleFormat:
        AV_SAMPLE_FMT_NONE
        AV_SAMPLE_FMT_FLTP
        AV_SAMPLE_FMT_DBLP
    const char *av_get_sample_fmt_name(AVSampleFormat)
    AVSampleFormat av_get_sample_fmt(const char *)
    int av_get_bytes_per_sample(AVSampleFormat)
    int av_sample_fmt_is_planar(AVSampleFormat)


cdef extern from "libavutil/pixdesc.h" nogil:
    enum AVPixelFormat:
        AV_PIX_FMT_NONE
        AV_PIX_FMT_CUDA
    enum AVChromaLocation:
        AVCHROMA_LOC_UNSPECIFIED
    enum AVColorSpace:
        AVCOL_SPC_UNSPECIFIED
    enum AVColorRange:
        AVCOL_RANGE_UNSPECIFIED
        AVCOL_RANGE_MPEG
        AVCOL_RANGE_JPEG
    enum AVColorPrimaries:
        AVCOL_PRI_UNSPECIFIED
    enum AVColorTransferCharacteristic:
        AVCOL_TRC_UNSPECIFIED
    enum:
        AV_PIX_FMT_FLAG_BE
        AV_PIX_FMT_FLAG_PAL
        AV_PIX_FMT_FLAG_BITSTREAM
        AV_PIX_FMT_FLAG_HWACCEL
        AV_PIX_FMT_FLAG_RGB
        AV_PIX_FMT_FLAG_ALPHA
        AV_PIX_FMT_FLAG_BAYER
        AV_PIX_FMT_FLAG_FLOAT
    ctypedef struct AVComponentDescriptor:
        int plane
        int step
        int offset
        int shift
        int depth
    ctypedef struct AVPixFmtDescriptor:
        const char *name
        uint8_t nb_components
        uint8_t log2_chroma_w
        uint8_t log2_chroma_h
        uint64_t flags
        AVComponentDescriptor comp[4]
    const AVPixFmtDescriptor *av_pix_fmt_desc_get(AVPixelFormat)
    const AVPixFmtDescriptor *av_pix_fmt_desc_next(const AVPixFmtDescriptor *)
    void av_read_image_line2(
        void *, const uint8_t **, const int *, const AVPixFmtDescriptor *, int, int, int, int, int, int
    )
    AVPixelFormat av_get_pix_fmt(const char *)
    AVPixelFormat av_pix_fmt_swap_endianness(AVPixelFormat)
    const char *av_color_space_name(AVColorSpace)
    const char *av_color_range_name(AVColorRange)
    const char *av_color_primaries_name(AVColorPrimaries)
    const char *av_color_transfer_name(AVColorTransferCharacteristic)


cdef extern from "libavutil/imgutils.h" nogil:
    int av_image_get_buffer_size(AVPixelFormat, int, int, int)
    int av_image_fill_arrays(uint8_t **, int *, const uint8_t *, AVPixelFormat, int, int, int)
    void av_image_copy(uint8_t **, int *, const uint8_t **, const int *, AVPixelFormat, int, int)
    void av_image_copy_plane(uint8_t *, int, const uint8_t *, int, int, int)
    int av_image_copy_to_buffer(uint8_t *, int, const uint8_t *const *, const int *, AVPixelFormat, int, int, int)


cdef extern from "libavutil/frame.h" nogil:
    enum:
        AV_FRAME_FLAG_CORRUPT
        AV_FRAME_CROP_UNALIGNED
    enum AVFrameSideDataType:
        AV_FRAME_DATA_DISPLAYMATRIX
        AV_FRAME_DATA_MOTION_VECTORS
    ctypedef struct AVFrameSideData:
        uint8_t *data
        size_t size
    ctypedef struct AVFrame:
        uint8_t *data[8]
        int linesize[8]
        uint8_t **extended_data
        int nb_samples
        int sample_rate
        AVChannelLayout ch_layout
        int width
        int height
        int format
        int flags
        int decode_error_flags
        int64_t pts
        AVRational sample_aspect_ratio
        AVColorSpace colorspace
        AVColorRange color_range
        AVColorPrimaries color_primaries
        AVColorTransferCharacteristic color_trc
        AVChromaLocation chroma_location
        AVPictureType pict_type
        int quality
        AVBufferRef *buf[8]
    AVFrame *av_frame_alloc()
    void av_frame_free(AVFrame **)
    int av_frame_ref(AVFrame *, const AVFrame *)
    void av_frame_unref(AVFrame *)
    int av_frame_get_buffer(AVFrame *, int)
    int av_frame_make_writable(AVFrame *)
    AVFrameSideData *av_frame_get_side_data(const AVFrame *, AVFrameSideDataType)


cdef extern from "libavutil/time.h" nogil:
    int64_t av_gettime_relative()
    int av_usleep(unsigned)


cdef extern from "libavutil/aes.h" nogil:
    struct AVAES
    AVAES *av_aes_alloc()
    int av_aes_init(AVAES *, const uint8_t *, int, int)
    void av_aes_crypt(AVAES *, uint8_t *, const uint8_t *, int, uint8_t *, int)


cdef extern from "libavutil/audio_fifo.h" nogil:
    ctypedef struct AVAudioFifo
    AVAudioFifo *av_audio_fifo_alloc(AVSampleFormat, int, int)
    void av_audio_fifo_free(AVAudioFifo *)
    int av_audio_fifo_write(AVAudioFifo *, void **, int)
    int av_audio_fifo_read(AVAudioFifo *, void **, int)
    int av_audio_fifo_size(AVAudioFifo *)


cdef extern from "libavutil/hwcontext.h" nogil:
    enum AVHWDeviceType:
        AV_HWDEVICE_TYPE_CUDA
    ctypedef struct AVHWDeviceContext:
        void *hwctx
    ctypedef struct AVHWFramesContext:
        AVPixelFormat format
        AVPixelFormat sw_format
        int width
        int height
    AVBufferRef *av_hwdevice_ctx_alloc(AVHWDeviceType)
    int av_hwdevice_ctx_init(AVBufferRef *)
    AVBufferRef *av_hwframe_ctx_alloc(AVBufferRef *)
    int av_hwframe_ctx_init(AVBufferRef *)
    int av_hwframe_get_buffer(AVBufferRef *, AVFrame *, int)
    int av_hwframe_transfer_data(AVFrame *, const AVFrame *, int)


cdef extern from "libavutil/log.h" nogil:
    ctypedef struct AVClass:
        int category
    bint AV_IS_INPUT_DEVICE(int)
    bint AV_IS_OUTPUT_DEVICE(int)
    int av_log_get_level()
    void av_log_set_level(int)


cdef extern from "libavutil/opt.h" nogil:
    enum:
        AV_OPT_TYPE_CONST
        AV_OPT_FLAG_ENCODING_PARAM
        AV_OPT_SEARCH_CHILDREN
    ctypedef struct AVOption:
        const char *name
        int type
        int flags
    const AVOption *av_opt_next(const void *, const AVOption *)
    const AVClass *av_opt_child_class_iterate(const AVClass *, void **)
    int av_opt_set_dict2(void *, AVDictionary **, int)
