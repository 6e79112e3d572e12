/* Collects FFmpeg's messages without the GIL: a callback that took it would deadlock against a close that holds it. */
#ifndef MIO_LOG_CAPTURE_H
#define MIO_LOG_CAPTURE_H

#include <libavcodec/avcodec.h>

#define MIO_LOG_LINE 400

void mio_log_install(void);
/* Takes the oldest queued message. Returns 0 if there is none. */
int mio_log_pop(int *level, char line[MIO_LOG_LINE]);
/* The last error that FFmpeg logged on this thread, or "". The caller clears it. */
char *mio_log_last_error(void);
/* Adds one to *count, from any of the decoder's threads, whenever it reports a damaged picture. */
void mio_log_count_damage(AVCodecContext *decoder, int *count);

#endif
