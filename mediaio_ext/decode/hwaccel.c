#include "hwaccel.h"

#include <libavutil/pixdesc.h>
#include <stdint.h>
#include <string.h>

#include "frame_memory.h"

enum AVPixelFormat mio_surface_format(const AVCodec *decoder, enum AVHWDeviceType type)
{
    const AVCodecHWConfig *config;
    /* Wrappers such as h264_cuvid parse the stream themselves, and make up times. */
    for (int i = 0; !decoder->wrapper_name && (config = avcodec_get_hw_config(decoder, i)); i++)
        if (config->device_type == type && config->methods & AV_CODEC_HW_CONFIG_METHOD_HW_DEVICE_CTX)
            return config->pix_fmt;
    return AV_PIX_FMT_NONE;
}

/* libavcodec asks again, without the surface format, if the device does not take the profile or the size. */
static enum AVPixelFormat choose_surfaces(AVCodecContext *decoder, const enum AVPixelFormat *offered)
{
    const AVHWDeviceContext *device = (const AVHWDeviceContext *)decoder->hw_device_ctx->data;
    enum AVPixelFormat wanted = mio_surface_format(decoder->codec, device->type);
    while (*offered != AV_PIX_FMT_NONE && *offered != wanted)
        offered++;
    ((mio_decoder_state *)decoder->opaque)->refused |= *offered == AV_PIX_FMT_NONE;
    return *offered;
}

int mio_accelerate(AVCodecContext *decoder, AVBufferRef *device)
{
    decoder->get_format = choose_surfaces;
    /* Encoders often declare a level that their stream comes nowhere near. */
    decoder->hwaccel_flags |= AV_HWACCEL_FLAG_IGNORE_LEVEL;
    decoder->extra_hw_frames = 1;
    return (decoder->hw_device_ctx = av_buffer_ref(device)) ? 0 : AVERROR(ENOMEM);
}

static int make_room(AVFrame *frame, int format, int height, int width)
{
    if (frame->format == format && frame->height == height && frame->width == width && av_frame_is_writable(frame))
        return 0;
    av_frame_unref(frame);
    frame->format = format, frame->height = height, frame->width = width;
    return av_frame_get_buffer(frame, 0);
}

/* A surface may be deeper than the stream, as P016 is for 12 bits, but must have all of its samples. */
static int holds(const AVPixFmtDescriptor *stored, const AVPixFmtDescriptor *wanted)
{
    const AVComponentDescriptor *luma = stored->comp;
    if (stored->flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_BE | AV_PIX_FMT_FLAG_BITSTREAM) ||
        stored->nb_components < wanted->nb_components || luma->depth < wanted->comp[0].depth ||
        (luma->depth > 8) != (wanted->comp[0].depth > 8))
        return 0;
    for (int i = 0; i < wanted->nb_components; i++)
        if (stored->comp[i].depth + stored->comp[i].shift > (luma->depth > 8 ? 16 : 8))
            return 0;
    return wanted->nb_components == 1 ||
           (stored->log2_chroma_w == wanted->log2_chroma_w && stored->log2_chroma_h == wanted->log2_chroma_h);
}

static inline void gather_bytes(uint8_t *restrict to, const uint8_t *restrict from, int count, int step)
{
    for (int x = 0; x < count; x++)
        to[x] = from[x * step];
}

static inline void gather_words(uint16_t *restrict to, const uint8_t *restrict from, int count, int step, int shift,
                                int mask)
{
    for (int x = 0; x < count; x++) {
        uint16_t word;
        memcpy(&word, from + x * step, 2);
        to[x] = word >> shift & mask;
    }
}

/* The usual steps are spelt out so that those loops are vectorised. */
static void gather_row(uint8_t *to, const uint8_t *from, int count, const AVComponentDescriptor *stored, int depth)
{
    int step = stored->step, shift = stored->shift + stored->depth - depth, mask = (1 << depth) - 1;
    if (depth == 8 && step == 1)
        memcpy(to, from, count);
    else if (depth == 8)
        step == 2 ? gather_bytes(to, from, count, 2) : gather_bytes(to, from, count, step);
    else if (step == 2)
        gather_words((uint16_t *)to, from, count, 2, shift, mask);
    else if (step == 4)
        gather_words((uint16_t *)to, from, count, 4, shift, mask);
    else
        gather_words((uint16_t *)to, from, count, step, shift, mask);
}

static void separate_planes(AVFrame *planar, const AVFrame *transferred)
{
    const AVPixFmtDescriptor *stored = av_pix_fmt_desc_get(transferred->format);
    const AVPixFmtDescriptor *wanted = av_pix_fmt_desc_get(planar->format);
    for (int i = 0; i < wanted->nb_components; i++) {
        const AVComponentDescriptor *component = &stored->comp[i];
        int height = AV_CEIL_RSHIFT(planar->height, i ? wanted->log2_chroma_h : 0);
        int width = AV_CEIL_RSHIFT(planar->width, i ? wanted->log2_chroma_w : 0);
        const uint8_t *from = transferred->data[component->plane] + component->offset;
        for (ptrdiff_t y = 0; y < height; y++)
            gather_row(planar->data[i] + y * planar->linesize[i], from + y * transferred->linesize[component->plane],
                       width, component, wanted->comp[i].depth);
    }
}

static int transfer(AVFrame *transferred, const AVFrame *surface, const AVPixFmtDescriptor *wanted)
{
    const AVHWFramesContext *pool = (const AVHWFramesContext *)surface->hw_frames_ctx->data;
    enum AVPixelFormat *formats;
    int code = av_hwframe_transfer_get_formats(surface->hw_frames_ctx, AV_HWFRAME_TRANSFER_DIRECTION_FROM, &formats, 0);
    if (code < 0)
        return code;
    /* The surface's own comes first. Further ones are the driver's conversions, which need not be exact. */
    code = *formats != AV_PIX_FMT_NONE && holds(av_pix_fmt_desc_get(*formats), wanted)
               ? make_room(transferred, *formats, pool->height, pool->width)
               : AVERROR(ENOSYS);
    av_free(formats);
    return code < 0 ? code : av_hwframe_transfer_data(transferred, surface, 0);
}

int mio_download(AVFrame *frame, enum AVPixelFormat format, AVFrame *transferred, AVFrame *planar)
{
    if (!frame->hw_frames_ctx)
        return 0;
    int code = transfer(transferred, frame, av_pix_fmt_desc_get(format));
    if (code < 0 || (code = make_room(planar, format, frame->height, frame->width)) < 0)
        return code;
    separate_planes(planar, transferred);

    AVFrame *picture = av_frame_clone(planar);
    code = picture ? av_frame_copy_props(picture, frame) : AVERROR(ENOMEM);
    /* libavcodec can crop a surface only on the right and at the bottom. */
    if (code >= 0 && (code = av_frame_apply_cropping(picture, AV_FRAME_CROP_UNALIGNED)) >= 0) {
        av_frame_unref(frame);
        av_frame_move_ref(frame, picture);
    }
    av_frame_free(&picture);
    return code;
}
