#include "frame_memory.h"

#include <libavutil/imgutils.h>
#include <stdint.h>
#include <sys/mman.h>

#include "include/compat.h"

#define HUGE_PAGE ((size_t)2 << 20)
#define PADDING 128 /* SIMD code reads past a plane's end */

static void unmap(void *size, uint8_t *data) { munmap(data, (size_t)size); }

static AVBufferRef *map(size_t size)
{
    size_t length = FFALIGN(size, 65536);
    uint8_t *start = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t skipped = -(uintptr_t)start % HUGE_PAGE;
    if (skipped)
        munmap(start, skipped);
    munmap(start + skipped + length, HUGE_PAGE - skipped);
#ifdef MADV_HUGEPAGE
    madvise(start + skipped, length, MADV_HUGEPAGE);
#endif
    AVBufferRef *buffer = av_buffer_create(start + skipped, size, unmap, (void *)length, 0);
    if (!buffer)
        munmap(start + skipped, length);
    return buffer;
}

static int get_buffer(AVCodecContext *decoder, AVFrame *frame, int flags)
{
    mio_decoder_state *state = decoder->opaque;
    int width = frame->width, height = frame->height, alignment[AV_NUM_DATA_POINTERS], strides[4];
    ptrdiff_t wide_strides[4];
    size_t sizes[4], total = 0;

    avcodec_align_dimensions2(decoder, &width, &height, alignment);
    if (av_image_fill_linesizes(strides, frame->format, FFALIGN(width, 128)) < 0)
        return avcodec_default_get_buffer2(decoder, frame, flags);
    for (int i = 0; i < 4; i++)
        wide_strides[i] = strides[i];
    if (av_image_fill_plane_sizes(sizes, frame->format, height, wide_strides) < 0)
        return avcodec_default_get_buffer2(decoder, frame, flags);
    for (int i = 0; i < 4; i++)
        total += sizes[i] + PADDING;
    if (total < HUGE_PAGE)
        return avcodec_default_get_buffer2(decoder, frame, flags);

    pthread_mutex_lock(&state->mutex);
    if (!state->pool || state->size != total) {
        av_buffer_pool_uninit(&state->pool);
        state->pool = av_buffer_pool_init(state->size = total, map);
    }
    frame->buf[0] = state->pool ? av_buffer_pool_get(state->pool) : NULL;
    pthread_mutex_unlock(&state->mutex);
    if (!frame->buf[0])
        return AVERROR(ENOMEM);
    uint8_t *plane = frame->buf[0]->data;
    for (int i = 0; i < 4 && sizes[i]; plane += sizes[i++] + PADDING)
        frame->data[i] = plane, frame->linesize[i] = strides[i];
    frame->extended_data = frame->data;
    return 0;
}

void mio_use_huge_pages(AVCodecContext *decoder, mio_decoder_state *state)
{
    enum AVCodecID id = decoder->codec_id;
    if (!(decoder->codec->capabilities & AV_CODEC_CAP_DR1) ||
        (id != AV_CODEC_ID_H264 && id != AV_CODEC_ID_HEVC && id != AV_CODEC_ID_VP9))
        return;
    pthread_mutex_init(&state->mutex, NULL);
    decoder->get_buffer2 = get_buffer;
    mio_allow_callbacks_on_any_thread(decoder);
}

void mio_free_huge_pages(mio_decoder_state *state) { av_buffer_pool_uninit(&state->pool); }
