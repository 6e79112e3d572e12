/* The only place that tests FFmpeg's version. */
#ifndef MIO_COMPAT_H
#define MIO_COMPAT_H

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

/* A stream's side data of one type, or NULL unless it has at least `least` bytes. */
static inline const uint8_t *mio_stream_side_data(const AVStream *stream, enum AVPacketSideDataType type, size_t least)
{
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *side =
        av_packet_side_data_get(stream->codecpar->coded_side_data, stream->codecpar->nb_coded_side_data, type);
    return side && side->size >= least ? side->data : NULL;
#else
    size_t size = 0;
    const uint8_t *data = av_stream_get_side_data(stream, type, &size);
    return size >= least ? data : NULL;
#endif
}

/* The stream's 3x3 display matrix, or NULL. */
#define mio_stream_display_matrix(stream) ((const int32_t *)mio_stream_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, 36))

/* From FFmpeg 7.1 on, libavformat reads and writes MP4's clean aperture and Matroska's pixel crop. */
#define MIO_FFMPEG_KNOWS_CROP (LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 10, 100))

/* The stream's crop as four little-endian words (top, bottom, left, right), or NULL. */
#if MIO_FFMPEG_KNOWS_CROP
#define mio_stream_crop(stream) mio_stream_side_data(stream, AV_PKT_DATA_FRAME_CROPPING, 16)
#else
#define mio_stream_crop(stream) ((const uint8_t *)NULL)
#endif

static inline void mio_allow_callbacks_on_any_thread(AVCodecContext *decoder)
{
#if LIBAVCODEC_VERSION_MAJOR < 60
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    decoder->thread_safe_callbacks = 1;
#pragma GCC diagnostic pop
#else
    (void)decoder;
#endif
}

static inline int mio_frame_is_key(const AVFrame *frame)
{
#ifdef AV_FRAME_FLAG_KEY
    return !!(frame->flags & AV_FRAME_FLAG_KEY);
#else
    return frame->key_frame;
#endif
}

/* The parity of the rows of an interlaced frame's second field, or -1 for a progressive frame. */
static inline int mio_frame_later_field(const AVFrame *frame)
{
#ifdef AV_FRAME_FLAG_INTERLACED
    return frame->flags & AV_FRAME_FLAG_INTERLACED ? !!(frame->flags & AV_FRAME_FLAG_TOP_FIELD_FIRST) : -1;
#else
    return frame->interlaced_frame ? !!frame->top_field_first : -1;
#endif
}

static inline void mio_frame_set_progressive(AVFrame *frame)
{
#ifdef AV_FRAME_FLAG_INTERLACED
    frame->flags &= ~(AV_FRAME_FLAG_INTERLACED | AV_FRAME_FLAG_TOP_FIELD_FIRST);
#endif
#if LIBAVUTIL_VERSION_MAJOR < 60
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    frame->interlaced_frame = frame->top_field_first = 0;
#pragma GCC diagnostic pop
#endif
}

static inline void mio_frame_set_interlaced(AVFrame *frame, int top_first)
{
#ifdef AV_FRAME_FLAG_INTERLACED
    frame->flags |= AV_FRAME_FLAG_INTERLACED | (top_first ? AV_FRAME_FLAG_TOP_FIELD_FIRST : 0);
#endif
#if LIBAVUTIL_VERSION_MAJOR < 60
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    frame->interlaced_frame = 1;
    frame->top_field_first = top_first;
#pragma GCC diagnostic pop
#endif
}

/* Whether side data is still true of the pictures once they are turned upright and encoded again. */
static inline int mio_survives_encoding(enum AVPacketSideDataType type)
{
    return type == AV_PKT_DATA_SPHERICAL || type == AV_PKT_DATA_STEREO3D || type == AV_PKT_DATA_ICC_PROFILE;
}

/* Give a stream a copy of some side data, in place of any of that type. */
static inline int mio_stream_set_side_data(AVStream *stream, enum AVPacketSideDataType type, const void *data,
                                           size_t size)
{
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    AVCodecParameters *codec = stream->codecpar;
    AVPacketSideData *side =
        av_packet_side_data_new(&codec->coded_side_data, &codec->nb_coded_side_data, type, size, 0);
    uint8_t *copy = side ? side->data : NULL;
#else
    uint8_t *copy = av_stream_new_side_data(stream, type, size);
#endif
    if (!copy)
        return AVERROR(ENOMEM);
    memcpy(copy, data, size);
    return 0;
}

/* Add the side data of `from` that is of types that `to` lacks. */
#define mio_stream_copy_side_data(to, from) mio_stream_add_side_data(to, from, 1)
#define mio_stream_copy_picture_side_data(to, from) mio_stream_add_side_data(to, from, 0)
static inline int mio_stream_add_side_data(AVStream *to, const AVStream *from, int all)
{
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *side = from->codecpar->coded_side_data;
    int count = from->codecpar->nb_coded_side_data;
#else
    const AVPacketSideData *side = from->side_data;
    int count = from->nb_side_data;
#endif
    for (int i = 0; i < count; i++) {
        if (mio_stream_side_data(to, side[i].type, 0) || (!all && !mio_survives_encoding(side[i].type)))
            continue;
        if (mio_stream_set_side_data(to, side[i].type, side[i].data, side[i].size) < 0)
            return AVERROR(ENOMEM);
    }
    return 0;
}

#define MIO_MATROSKA_KEEPS_DISPLAY_MATRIX (LIBAVFORMAT_VERSION_INT >= AV_VERSION_INT(60, 16, 100))

/* Readers take Matroska's CodecDelay off a block's time. FFmpeg 5.1 writes it for Opus without having added it, which
 * puts the sound 7 ms ahead of the picture. The packet's times are in its stream's time base. */
static inline void mio_add_codec_delay(const AVFormatContext *muxer, AVPacket *packet)
{
#if LIBAVFORMAT_VERSION_MAJOR < 60
    const AVStream *stream = muxer->streams[packet->stream_index];
    const char *name = muxer->oformat->name;
    if (stream->codecpar->codec_id == AV_CODEC_ID_OPUS && (!strcmp(name, "matroska") || !strcmp(name, "webm"))) {
        int64_t delay = av_rescale_q(stream->codecpar->initial_padding, (AVRational){1, 48000}, stream->time_base);
        packet->pts += packet->pts == AV_NOPTS_VALUE ? 0 : delay;
        packet->dts += packet->dts == AV_NOPTS_VALUE ? 0 : delay;
    }
#endif
}

static inline AVIOContext *mio_avio_alloc_writer(unsigned char *buffer, int size, void *opaque,
                                                 int (*write)(void *, const uint8_t *, int),
                                                 int64_t (*seek)(void *, int64_t, int))
{
#if LIBAVFORMAT_VERSION_MAJOR >= 61
    return avio_alloc_context(buffer, size, 1, opaque, NULL, write, seek);
#else
    return avio_alloc_context(buffer, size, 1, opaque, NULL, (int (*)(void *, uint8_t *, int))write, seek);
#endif
}

/* What an encoder takes: a terminated list, or NULL for anything. */
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 13, 100)
static inline const void *mio_codec_config(const AVCodec *codec, enum AVCodecConfig config)
{
    const void *values = NULL;
    return avcodec_get_supported_config(NULL, codec, config, 0, &values, NULL) < 0 ? NULL : values;
}
#define mio_codec_pixel_formats(codec) mio_codec_config(codec, AV_CODEC_CONFIG_PIX_FORMAT)
#define mio_codec_sample_formats(codec) mio_codec_config(codec, AV_CODEC_CONFIG_SAMPLE_FORMAT)
#define mio_codec_sample_rates(codec) mio_codec_config(codec, AV_CODEC_CONFIG_SAMPLE_RATE)
#define mio_codec_layouts(codec) mio_codec_config(codec, AV_CODEC_CONFIG_CHANNEL_LAYOUT)
#else
#define mio_codec_pixel_formats(codec) ((codec)->pix_fmts)
#define mio_codec_sample_formats(codec) ((codec)->sample_fmts)
#define mio_codec_sample_rates(codec) ((codec)->supported_samplerates)
#define mio_codec_layouts(codec) ((codec)->ch_layouts)
#endif

/* Before FFmpeg 8, the HEVC decoder makes up the pictures that a stream refers to but lacks. */
#define MIO_HEVC_NEEDS_REFERENCES (LIBAVCODEC_VERSION_MAJOR >= 62)

#endif
