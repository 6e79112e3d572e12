/* The blocks of one track of a Matroska or WebM file, found without reading their payloads. Whatever is damaged or
 * unusual is declined, and left to libavformat. */
#ifndef MIO_BLOCKS_H
#define MIO_BLOCKS_H

#include <stddef.h>
#include <stdint.h>

enum { MIO_WINDOW = 64 << 10, MIO_DIGEST = 16 << 10, MIO_MOST_LACES = 256 };
enum { MIO_DECLINED, MIO_FOUND, MIO_ENDED, MIO_CUT };

typedef struct {
    int64_t position, size; /* of the payload */
    int64_t time, length;   /* the length is 0 unless the block states one */
    int64_t padding;        /* nanoseconds of sound at its end that are not played */
    int lacing;             /* 0, or the kind by which its payload lists several frames */
} mio_block;

typedef struct {
    /* Given by the caller. `read` fills in all the bytes, or returns 0. */
    int (*read)(void *source, int64_t at, uint8_t *into, int64_t size);
    void *source;
    int64_t size;
    int remote, sound; /* only sound may have lacing and padding */
    uint64_t track, tracks; /* its number, and a bit for the number of each of the file's tracks */

    /* The rest starts as zeros. An element of unknown size ends at INT64_MAX. */
    int64_t at, segment_end, cluster_start, cluster_end, cluster_time;
    int64_t start, held;
    int64_t usual_size, small_share; /* running means over the blocks: their size, and how many of 1024 are small */
    uint8_t window[MIO_WINDOW];
} mio_walk;

/* `size` bytes from `at`, which hold until the next call; or NULL. */
const uint8_t *mio_look(mio_walk *walk, int64_t at, int64_t size);

/* Goes on from the first thing at or after a position that looks like a cluster, and returns whether there is one. The
 * walk must have found a block. */
int mio_skip_to_cluster(mio_walk *walk, int64_t at);

/* Returns MIO_FOUND, or why there is no further block. */
int mio_next_block(mio_walk *walk, mio_block *block);

/* Given a block's whole payload, fills in its frames' sizes, which end with it. Returns their number, or 0. */
int mio_laces(const mio_block *block, const uint8_t *payload, int64_t *sizes);

/* Copies a payload without its coded pictures: a short packet with the same headers. `out` holds MIO_DIGEST bytes.
 * Returns its size, or 0 if the payload makes no sense. */
size_t mio_digest(mio_walk *walk, const mio_block *block, int syntax, int length_size, uint8_t *out);

#endif
