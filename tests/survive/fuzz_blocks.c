/* libFuzzer's entry to the walk over Matroska's blocks, and to the digests of their payloads. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "demux/headers/headers.h"
#include "demux/matroska/blocks.h"

typedef struct {
    const uint8_t *data;
    int64_t size;
    int reads_left;
} file;

static int read_file(void *source, int64_t at, uint8_t *into, int64_t size)
{
    file *f = source;
    assert(at >= 0 && size >= 0 && at + size <= f->size);
    return f->reads_left-- > 0 && memcpy(into, f->data + at, size);
}

/* The first byte has the syntax, the width of a unit's length and whether the file is remote. The second is how many
 * reads succeed. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    int syntax = data[0] & 7, length_size = 4 - (data[0] >> 3 & 3);
    file f = {data + 2, size - 2, data[1] < 255 ? data[1] : INT32_MAX};
    mio_walk *walk = calloc(1, sizeof *walk);
    uint8_t *digest = malloc(MIO_DIGEST);
    mio_sequence sequence = {.frame_bits = 4, .order_bits = 6};
    mio_block block;
    walk->read = read_file, walk->source = &f, walk->size = f.size, walk->remote = data[0] >> 7;
    walk->track = 1, walk->tracks = 6;
    for (int64_t end = 0; mio_next_block(walk, &block) == MIO_FOUND; end = block.position + block.size) {
        assert(block.position > end && block.size > 0 && block.position + block.size <= f.size && block.time >= 0);
        size_t kept = mio_digest(walk, &block, syntax, length_size, digest);
        mio_read_sequence(syntax, length_size, digest, kept, &sequence);
        if (syntax == MIO_H264 || syntax == MIO_HEVC)
            mio_read_order(syntax, length_size, digest, kept, &sequence);
        /* These two have nothing in a picture's remainder that could change what it shows. */
        if (kept && (syntax == MIO_VP8 || syntax == MIO_VP9)) {
            mio_headers ours = mio_read_headers(syntax, 0, digest, kept);
            mio_headers whole = mio_read_headers(syntax, 0, f.data + block.position, block.size);
            assert((ours.traits & MIO_HIDDEN) == (whole.traits & MIO_HIDDEN));
        }
        mio_read_headers(syntax, length_size, digest, kept);
        if (data[0] & 64 && !mio_skip_to_cluster(walk, walk->at))
            break;
    }
    free(walk), free(digest);
    return 0;
}
