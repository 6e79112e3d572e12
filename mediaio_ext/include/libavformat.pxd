from libavcodec cimport AVCodecID, AVCodecParameters, AVDiscard, AVPacket, AVPacketSideDataType
from libavutil cimport AVClass, AVDictionary, AVFrame, AVMediaType, AVRational
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "libavformat/avio.h" nogil:
    enum:
        AVIO_FLAG_READ
        AVIO_FLAG_WRITE
        AVIO_SEEKABLE_NORMAL
        AVSEEK_SIZE
        AVSEEK_FORCE
    ctypedef struct AVIOContext:
        unsigned char *buffer
        int eof_reached
        int error
        int seekable
        int min_packet_size
    ctypedef struct AVIOInterruptCB:
        int (*callback)(void *) noexcept nogil
        void *opaque
    AVIOContext *avio_alloc_context(
        unsigned char *,
        int,
        int,
        void *,
        int (*)(void *, uint8_t *, int) noexcept nogil,
        void *,
        int64_t (*)(void *, int64_t, int) noexcept nogil,
    )
    void avio_context_free(AVIOContext **)
    int avio_open2(AVIOContext **, const char *, int, const AVIOInterruptCB *, AVDictionary **)
    int avio_closep(AVIOContext **)
    void avio_flush(AVIOContext *)
    int avio_read_partial(AVIOContext *, unsigned char *, int)
    int64_t avio_seek(AVIOContext *, int64_t, int)
    int64_t avio_size(AVIOContext *)
    const char *avio_enum_protocols(void **, int)


cdef extern from "libavformat/avformat.h" nogil:
    enum:
        AVFMT_NOFILE
        AVFMT_GLOBALHEADER
        AVFMT_NOTIMESTAMPS
        AVFMT_GENERIC_INDEX
        AVFMT_TS_DISCONT
        AVFMT_NO_BYTE_SEEK
        AVFMTCTX_NOHEADER
        AVSEEK_FLAG_BACKWARD
        AVSEEK_FLAG_BYTE
        AV_DISPOSITION_DEFAULT
        AV_DISPOSITION_ATTACHED_PIC
    ctypedef struct AVInputFormat:
        const char *name
        const char *long_name
        int flags
        const AVClass *priv_class
    struct AVCodecTag
    ctypedef struct AVOutputFormat:
        const char *name
        const char *long_name
        int flags
        AVCodecID audio_codec
        AVCodecID subtitle_codec
        const AVCodecTag *const *codec_tag
        const AVClass *priv_class
    ctypedef struct AVStream:
        int index
        int id
        int disposition
        AVCodecParameters *codecpar
        AVRational time_base
        AVRational avg_frame_rate
        AVRational r_frame_rate
        AVRational sample_aspect_ratio
        int64_t start_time
        int64_t duration
        int64_t nb_frames
        AVDiscard discard
        AVDictionary *metadata
    ctypedef struct AVChapter:
        int64_t id
        AVRational time_base
        int64_t start
        int64_t end
        AVDictionary *metadata
    ctypedef struct AVFormatContext:
        const AVInputFormat *iformat
        const AVOutputFormat *oformat
        char *url
        AVIOContext *pb
        int ctx_flags
        int flags
        unsigned nb_streams
        AVStream **streams
        unsigned nb_chapters
        AVChapter **chapters
        int64_t start_time
        int64_t duration
        int64_t bit_rate
        AVDictionary *metadata
        AVIOInterruptCB interrupt_callback
        void *opaque
        int (*io_open)(AVFormatContext *, AVIOContext **, const char *, int, AVDictionary **) noexcept nogil
        int (*io_close2)(AVFormatContext *, AVIOContext *) noexcept nogil
    unsigned avformat_version()
    const char *avformat_configuration()
    const AVInputFormat *av_demuxer_iterate(void **)
    const AVOutputFormat *av_muxer_iterate(void **)
    const AVInputFormat *av_find_input_format(const char *)
    int av_probe_input_buffer2(AVIOContext *, const AVInputFormat **, const char *, void *, unsigned, unsigned)
    AVFormatContext *avformat_alloc_context()
    int avformat_open_input(AVFormatContext **, const char *, const AVInputFormat *, AVDictionary **)
    void avformat_close_input(AVFormatContext **)
    int avformat_find_stream_info(AVFormatContext *, AVDictionary **)
    int av_read_frame(AVFormatContext *, AVPacket *)
    int av_seek_frame(AVFormatContext *, int, int64_t, int)
    int av_find_best_stream(AVFormatContext *, AVMediaType, int, int, void *, int)
    AVRational av_guess_frame_rate(AVFormatContext *, AVStream *, AVFrame *)
    AVRational av_guess_sample_aspect_ratio(AVFormatContext *, AVStream *, AVFrame *)

    const AVOutputFormat *av_guess_format(const char *, const char *, const char *)
    AVCodecID av_guess_codec(const AVOutputFormat *, const char *, const char *, const char *, AVMediaType)
    AVCodecID av_codec_get_id(const AVCodecTag *const *, unsigned)
    int avformat_query_codec(const AVOutputFormat *, AVCodecID, int)
    int avformat_alloc_output_context2(AVFormatContext **, const AVOutputFormat *, const char *, const char *)
    void avformat_free_context(AVFormatContext *)
    AVStream *avformat_new_stream(AVFormatContext *, const void *)
    int avformat_write_header(AVFormatContext *, AVDictionary **)
    int av_interleaved_write_frame(AVFormatContext *, AVPacket *)
    int av_write_trailer(AVFormatContext *)

    enum:
        AVINDEX_KEYFRAME
        AVINDEX_DISCARD_FRAME
    ctypedef struct AVIndexEntry:
        int64_t pos
        int64_t timestamp
        int flags
        int size
    int avformat_index_get_entries_count(const AVStream *)
    const AVIndexEntry *avformat_index_get_entry(AVStream *, int)


cdef extern from "include/compat.h" nogil:
    const uint8_t *mio_stream_side_data(const AVStream *, AVPacketSideDataType, size_t)
    const uint8_t *mio_stream_crop(const AVStream *)
    const int32_t *mio_stream_display_matrix(const AVStream *)
    void mio_add_codec_delay(const AVFormatContext *, AVPacket *)
    int mio_stream_copy_side_data(AVStream *, const AVStream *)
    int mio_stream_copy_picture_side_data(AVStream *, const AVStream *)
    enum:
        MIO_MATROSKA_KEEPS_DISPLAY_MATRIX
        MIO_FFMPEG_KNOWS_CROP
    AVIOContext *mio_avio_alloc_writer(
        unsigned char *,
        int,
        void *,
        int (*)(void *, const uint8_t *, int) noexcept nogil,
        int64_t (*)(void *, int64_t, int) noexcept nogil,
    )
