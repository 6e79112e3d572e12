/* libFuzzer's entry to the parser of MP4's moov and moof boxes. Arrays have their exact size. */
#include <assert.h>
#include <stdlib.h>

#include "demux/mp4/movie.h"

enum { FILE_SIZE = 1 << 16 };

/* As the track is read: counted, and then listed. */
static void list_fragment(const mio_track *track, uint32_t id, mio_box fragment)
{
    mio_samples counted = {0};
    if (!mio_list_fragment(track, id, fragment, 100, FILE_SIZE, &counted))
        return;
    assert(counted.count <= FILE_SIZE);
    size_t bytes = counted.count * sizeof(int64_t);
    mio_samples s = {malloc(bytes), malloc(bytes), malloc(bytes), malloc(bytes), malloc(counted.count)};
    assert(mio_list_fragment(track, id, fragment, 100, FILE_SIZE, &s) && s.count == counted.count);
    for (int64_t i = 0; i < s.count; i++)
        assert(s.positions[i] >= 0 && s.sizes[i] > 0 && s.lengths[i] >= 0 && s.times[i] < INT64_MAX / 2);
    free(s.positions), free(s.sizes), free(s.times), free(s.lengths), free(s.keys);
}

/* The first byte is the id of the track. The same boxes serve as a fragment's. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mio_track track;
    if (!size || !mio_find_track(data + 1, size - 1, FILE_SIZE, data[0], &track))
        return 0;
    if (track.fragmented)
        list_fragment(&track, data[0], (mio_box){data + 1, size - 1});
    if (track.fragmented && !track.samples)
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
