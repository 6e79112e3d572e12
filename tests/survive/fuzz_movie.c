/* libFuzzer's entry to the parser of MP4's moov box. Arrays have their exact size. */
#include <assert.h>
#include <stdlib.h>

#include "demux/mp4/movie.h"

enum { FILE_SIZE = 1 << 16 };

/* The first byte is the id of the track. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mio_track track;
    if (!size || !mio_find_track(data + 1, size - 1, FILE_SIZE, data[0], &track))
        return 0;
    /* A count must be paid for with bytes, or one wrong number would take gigabytes. */
    assert(track.samples > 0 && (track.samples <= size || track.samples <= FILE_SIZE));
    assert(!track.described || track.record.data + track.record.size <= data + size);
    int64_t *rows[4];
    uint8_t *keys = malloc(track.samples);
    for (int i = 0; i < 4; i++)
        rows[i] = malloc(track.samples * sizeof(int64_t));
    if (mio_list_samples(&track, rows[0], rows[1], rows[2], rows[3], keys))
        for (uint32_t i = 0; i < track.samples; i++)
            assert(rows[0][i] >= 0 && rows[0][i] + rows[1][i] >= 0 && rows[2][i] + track.delay < INT64_MAX / 2);
    for (int i = 0; i < 4; i++)
        free(rows[i]);
    free(keys);
    return 0;
}
