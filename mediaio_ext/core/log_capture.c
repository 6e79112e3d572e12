#include "log_capture.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define QUEUE 128

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int level;
    char line[MIO_LOG_LINE];
} queue[QUEUE];
static unsigned head, tail;
static _Thread_local char last_error[MIO_LOG_LINE];

/* A frame's error flags arrive only when it is shown, which is after the B-frames that were predicted from it, and
 * the HEVC decoder sets none. These messages come at once. Other errors are normal on entering an open GOP. */
static const char *const DAMAGE[] = {
    "concealing ", "error while decoding MB", "Invalid NAL unit size",
    "Error parsing NAL unit", "Skipping invalid undecodable NALU", "Could not find ref", "The cu_qp_delta",
    "CABAC_MAX_BIN", "error y=", "error count", "error dc", "overread", "EOI missing", "slice CRC mismatch",
};

/* Other libraries in the process may share this FFmpeg, so an `opaque` is ours only if it is in this list. */
static mio_damage_counter *watched;

void mio_log_watch(mio_damage_counter *counter)
{
    pthread_mutex_lock(&mutex);
    counter->next = watched, counter->link = &watched;
    if (watched)
        watched->link = &counter->next;
    watched = counter;
    pthread_mutex_unlock(&mutex);
}

void mio_log_unwatch(mio_damage_counter *counter)
{
    pthread_mutex_lock(&mutex);
    if (counter->link && (*counter->link = counter->next))
        counter->next->link = counter->link;
    counter->link = NULL;
    pthread_mutex_unlock(&mutex);
}

static void note_damage(const AVCodecContext *decoder, const char *format)
{
    for (size_t i = 0; i < sizeof DAMAGE / sizeof *DAMAGE; i++) {
        if (strncmp(format, DAMAGE[i], strlen(DAMAGE[i])))
            continue;
        pthread_mutex_lock(&mutex);
        for (mio_damage_counter *counter = watched; counter; counter = counter->next)
            if (counter == decoder->opaque)
                __atomic_add_fetch(&counter->count, 1, __ATOMIC_RELAXED);
        pthread_mutex_unlock(&mutex);
    }
}

static void capture(void *object, int level, const char *format, va_list arguments)
{
    const AVClass *kind = object ? *(const AVClass **)object : NULL;
    char line[MIO_LOG_LINE];

    level = level >= 0 ? level & 0xff : level;
    if (level <= AV_LOG_INFO && kind && kind == avcodec_get_class())
        note_damage(object, format);
    /* A search for a time gives up like this in undamaged files too, as near a FLAC's end. We then seek earlier. */
    if (!strncmp(format, "read_timestamp", 14))
        level = AV_LOG_VERBOSE;
    if (level > AV_LOG_ERROR && level > av_log_get_level())
        return;
    int start = kind && kind->item_name ? snprintf(line, sizeof line, "%.60s: ", kind->item_name(object)) : 0;
    vsnprintf(line + start, sizeof line - start, format, arguments);
    /* A refused size is followed by vaguer errors, and is the one worth reporting. */
    if (level <= AV_LOG_ERROR && strncmp(last_error, "Picture size", 12))
        strcpy(last_error, line + start);

    pthread_mutex_lock(&mutex);
    if (tail - head == QUEUE)
        head++;
    queue[tail % QUEUE].level = level;
    strcpy(queue[tail++ % QUEUE].line, line);
    pthread_mutex_unlock(&mutex);
}

int mio_log_pop(int *level, char line[MIO_LOG_LINE])
{
    pthread_mutex_lock(&mutex);
    int found = head != tail;
    if (found) {
        *level = queue[head % QUEUE].level;
        strcpy(line, queue[head++ % QUEUE].line);
    }
    pthread_mutex_unlock(&mutex);
    return found;
}

char *mio_log_last_error(void) { return last_error; }

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

void mio_log_reclaim(void) { av_log_set_callback(capture); }

void mio_log_install(void)
{
    pthread_atfork(lock, unlock, unlock);
    mio_log_reclaim();
}
