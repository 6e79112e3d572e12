/* Huge pages for a decoder's large pictures. FFmpeg's own pool takes thousands of page faults for each 4K picture,
 * which is a twentieth of the time that a short clip takes to decode. */
#ifndef MIO_FRAME_MEMORY_H
#define MIO_FRAME_MEMORY_H

#include <libavcodec/avcodec.h>
#include <pthread.h>

#include "core/log_capture.h"

/* What a decoder's `opaque` points to. It starts zeroed. */
typedef struct {
    mio_damage_counter damage; /* first, so that `opaque` points to it too */
    pthread_mutex_t mutex;
    AVBufferPool *pool;
    size_t size;
    int refused; /* by its hardware device */
} mio_decoder_state;

void mio_use_huge_pages(AVCodecContext *decoder, mio_decoder_state *state);
/* After the decoder is freed. Pictures that are still referenced stay valid. */
void mio_free_huge_pages(mio_decoder_state *state);

#endif
