/* Collects FFmpeg's messages without the GIL: a callback that took it would deadlock against a close that holds it. */
#ifndef MIO_LOG_CAPTURE_H
#define MIO_LOG_CAPTURE_H

#include <libavcodec/avcodec.h>

#define MIO_LOG_LINE 400

/* Once, when the library is loaded. */
void mio_log_install(void);
/* FFmpeg has one callback for the process, which another library may have replaced. This takes it back. */
void mio_log_reclaim(void);
/* Takes the oldest queued message. Returns 0 if there is none. */
int mio_log_pop(int *level, char line[MIO_LOG_LINE]);
/* The last error that FFmpeg logged on this thread, or "". The caller clears it. */
char *mio_log_last_error(void);

typedef struct mio_damage_counter {
    int count;
    struct mio_damage_counter *next, **link;
} mio_damage_counter;

/* Adds one to the count, from any of its threads, whenever a decoder whose `opaque` is the counter reports damage. */
void mio_log_watch(mio_damage_counter *counter);
/* Before the counter's memory is freed. It need not be watched. */
void mio_log_unwatch(mio_damage_counter *counter);

#endif
