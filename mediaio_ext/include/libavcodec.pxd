from libavutil cimport (
    AVBufferRef,
    AVChannelLayout,
    AVChromaLocation,
    AVClass,
    AVColorPrimaries,
    AVColorRange,
    AVColorSpace,
    AVColorTransferCharacteristic,
    AVDictionary,
    AVFrame,
    AVMediaType,
    AVPixelFormat,
    AVRational,
    AVSampleFormat,
)
from libc.stdint cimport int64_t, uint8_t


cdef extern from "libavcodec/avcodec.h" nogil:
    enum:
        AV_INPUT_BUFFER_PADDING_SIZE
        AV_PKT_FLAG_KEY
        AV_PKT_FLAG_CORRUPT
        AV_PKT_FLAG_DISCARD
        AV_CODEC_PROP_INTRA_ONLY
        AV_CODEC_PROP_TEXT_SUB
        AV_CODEC_CAP_HARDWARE
        AV_CODEC_CAP_HYBRID
        AV_CODEC_CAP_EXPERIMENTAL
        AV_CODEC_CAP_VARIABLE_FRAME_SIZE
        AV_CODEC_PROP_LOSSY
        AV_CODEC_FLAG_GLOBAL_HEADER
        AV_CODEC_FLAG_UNALIGNED
        AV_CODEC_FLAG2_SHOW_ALL
        FF_THREAD_FRAME
        FF_THREAD_SLICE
        PARSER_FLAG_COMPLETE_FRAMES
    enum AVCodecID:
        AV_CODEC_ID_NONE
        AV_CODEC_ID_H264
        AV_CODEC_ID_HEVC
        AV_CODEC_ID_RAWVIDEO
        AV_CODEC_ID_RPZA
    enum AVDiscard:
        AVDISCARD_DEFAULT
        AVDISCARD_ALL
    enum AVPacketSideDataType:
        AV_PKT_DATA_PALETTE
        AV_PKT_DATA_MATROSKA_BLOCKADDITIONAL
        AV_PKT_DATA_NEW_EXTRADATA
        AV_PKT_DATA_SKIP_SAMPLES
        AV_PKT_DATA_MASTERING_DISPLAY_METADATA
        AV_PKT_DATA_CONTENT_LIGHT_LEVEL
        AV_PKT_DATA_DOVI_CONF
        AV_PKT_DATA_ENCRYPTION_INFO
    enum AVFieldOrder:
        AV_FIELD_UNKNOWN
    enum AVPictureStructure:
        AV_PICTURE_STRUCTURE_TOP_FIELD
        AV_PICTURE_STRUCTURE_BOTTOM_FIELD

    ctypedef struct AVPacket:
        uint8_t *data
        int size
        int stream_index
        int flags
        int side_data_elems
        int64_t pts
        int64_t dts
        int64_t duration
        int64_t pos
    AVPacket *av_packet_alloc()
    void av_packet_free(AVPacket **)
    void av_packet_unref(AVPacket *)
    AVPacket *av_packet_clone(const AVPacket *)
    void av_packet_move_ref(AVPacket *, AVPacket *)
    int av_grow_packet(AVPacket *, int)
    int av_packet_make_writable(AVPacket *)
    int av_packet_ref(AVPacket *, const AVPacket *)
    int av_packet_copy_props(AVPacket *, const AVPacket *)
    int av_new_packet(AVPacket *, int)
    void av_shrink_packet(AVPacket *, int)
    void av_packet_rescale_ts(AVPacket *, AVRational, AVRational)
    uint8_t *av_packet_get_side_data(const AVPacket *, AVPacketSideDataType, size_t *)
    uint8_t *av_packet_new_side_data(AVPacket *, AVPacketSideDataType, size_t)

    ctypedef struct AVCodecParameters:
        AVMediaType codec_type
        unsigned codec_tag
        AVCodecID codec_id
        uint8_t *extradata
        int extradata_size
        int format
        int64_t bit_rate
        int bits_per_coded_sample
        int bits_per_raw_sample
        int profile
        int width
        int height
        AVRational sample_aspect_ratio
        AVColorRange color_range
        AVColorPrimaries color_primaries
        AVColorTransferCharacteristic color_trc
        AVColorSpace color_space
        AVChromaLocation chroma_location
        AVFieldOrder field_order
        AVChannelLayout ch_layout
        int sample_rate
    AVCodecParameters *avcodec_parameters_alloc()
    void avcodec_parameters_free(AVCodecParameters **)
    int avcodec_parameters_copy(AVCodecParameters *, const AVCodecParameters *)
    int av_get_audio_frame_duration2(AVCodecParameters *, int)

    ctypedef struct AVCodecDescriptor:
        AVCodecID id
        const char *name
        const char *long_name
        int props
    const AVCodecDescriptor *avcodec_descriptor_get(AVCodecID)
    const AVCodecDescriptor *avcodec_descriptor_get_by_name(const char *)
    const char *avcodec_get_name(AVCodecID)
    unsigned avcodec_pix_fmt_to_codec_tag(AVPixelFormat)

    ctypedef struct AVCodec:
        const char *name
        const char *long_name
        AVMediaType type
        AVCodecID id
        int capabilities
        const AVClass *priv_class
    const AVCodec *avcodec_find_decoder(AVCodecID)
    const AVCodec *avcodec_find_decoder_by_name(const char *)
    const AVCodec *avcodec_find_encoder_by_name(const char *)
    const AVCodec *av_codec_iterate(void **)
    int av_codec_is_decoder(const AVCodec *)
    int av_codec_is_encoder(const AVCodec *)

    ctypedef struct AVCodecContext:
        AVCodecID codec_id
        void *opaque
        int flags
        int flags2
        int width
        int height
        int has_b_frames
        int delay
        int sample_rate
        AVRational pkt_timebase
        AVChannelLayout ch_layout
        int log_level_offset
        int thread_count
        int thread_type
        int64_t max_pixels
        AVPixelFormat pix_fmt
        AVRational sample_aspect_ratio
        AVColorRange color_range
        AVColorPrimaries color_primaries
        AVColorTransferCharacteristic color_trc
        AVColorSpace colorspace
        AVDiscard skip_loop_filter
        AVDiscard skip_idct
        const AVCodec *codec
        AVMediaType codec_type
        AVRational time_base
        AVRational framerate
        AVChromaLocation chroma_sample_location
        AVFieldOrder field_order
        AVPixelFormat sw_pix_fmt
        AVBufferRef *hw_device_ctx
        AVBufferRef *hw_frames_ctx
        AVSampleFormat sample_fmt
        int frame_size
        int global_quality
        uint8_t *subtitle_header
        int subtitle_header_size
        int (*get_buffer2)(AVCodecContext *, AVFrame *, int) noexcept nogil
    AVCodecContext *avcodec_alloc_context3(const AVCodec *)
    void avcodec_free_context(AVCodecContext **)
    int avcodec_parameters_to_context(AVCodecContext *, const AVCodecParameters *)
    int avcodec_is_open(AVCodecContext *)
    int avcodec_open2(AVCodecContext *, const AVCodec *, AVDictionary **)
    int avcodec_send_packet(AVCodecContext *, const AVPacket *)
    int avcodec_receive_frame(AVCodecContext *, AVFrame *)
    int avcodec_send_frame(AVCodecContext *, const AVFrame *)
    int avcodec_receive_packet(AVCodecContext *, AVPacket *)
    int avcodec_parameters_from_context(AVCodecParameters *, const AVCodecContext *)
    const AVClass *avcodec_get_class()
    void avcodec_flush_buffers(AVCodecContext *)
    unsigned avcodec_version()

    ctypedef struct AVSubtitleRect:
        char *ass
    ctypedef struct AVSubtitle:
        unsigned start_display_time
        unsigned num_rects
        AVSubtitleRect **rects
    int avcodec_decode_subtitle2(AVCodecContext *, AVSubtitle *, int *, AVPacket *)
    int avcodec_encode_subtitle(AVCodecContext *, uint8_t *, int, const AVSubtitle *)
    void avsubtitle_free(AVSubtitle *)

    ctypedef struct AVCodecParserContext:
        int flags
        int output_picture_number
        int pict_type
        AVPictureStructure picture_structure
        AVFieldOrder field_order
    AVCodecParserContext *av_parser_init(int)
    int av_parser_parse2(
        AVCodecParserContext *, AVCodecContext *, uint8_t **, int *, const uint8_t *, int, int64_t, int64_t, int64_t
    )
    void av_parser_close(AVCodecParserContext *)


cdef extern from "libavcodec/vorbis_parser.h" nogil:
    ctypedef struct AVVorbisParseContext
    AVVorbisParseContext *av_vorbis_parse_init(const uint8_t *, int)
    int av_vorbis_parse_frame_flags(AVVorbisParseContext *, const uint8_t *, int, int *)
    void av_vorbis_parse_free(AVVorbisParseContext **)


cdef extern from "include/compat.h" nogil:
    const AVPixelFormat *mio_codec_pixel_formats(const AVCodec *)
    const AVSampleFormat *mio_codec_sample_formats(const AVCodec *)
    const int *mio_codec_sample_rates(const AVCodec *)
    const AVChannelLayout *mio_codec_layouts(const AVCodec *)
