/* Steps over a payload's units or frames by their stated lengths, and copies only their starts. */
#include <string.h>

#include "blocks.h"
#include "demux/headers/headers.h"

/* How much is kept of a picture, and of anything else, such as a parameter set. */
enum { PICTURE_START = 24, OTHER_START = 2048 };
enum { AV1_SEQUENCE_HEADER = 1, AV1_LONGEST_HEADER = 10, VP9_LONGEST_INDEX = 34 };

typedef struct {
    mio_walk *walk;
    int64_t at, end;
    uint8_t *out, *limit;
} digest;

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Copies the first of the next `size` bytes, after room for a header, and goes past them all. Returns that header. */
static uint8_t *keep(digest *d, int header, int64_t kept, int64_t size)
{
    const uint8_t *data = size <= d->end - d->at ? mio_look(d->walk, d->at, kept) : NULL;
    uint8_t *start = d->out;
    if (!data || header + kept > d->limit - start)
        return NULL;
    memcpy(start + header, data, kept);
    d->at += size, d->out += header + kept;
    return start;
}

static int nal_units(digest *d, int hevc, int length_size)
{
    while (d->end - d->at > length_size) {
        const uint8_t *head = mio_look(d->walk, d->at, length_size + 1);
        int64_t size = 0;
        if (!head)
            return 0;
        for (int i = 0; i < length_size; i++)
            size = size << 8 | head[i];
        int code = head[length_size], slice = hevc ? code < 64 : (code & 31) >= 1 && (code & 31) <= 5;
        int filler = hevc ? code >> 1 == 38 : (code & 31) == 12;
        int64_t kept = least(size, slice || filler ? PICTURE_START : OTHER_START);
        d->at += length_size;
        uint8_t *length = keep(d, length_size, kept, size);
        if (!length)
            return 0;
        for (int i = length_size; i--; kept >>= 8)
            length[i] = kept & 255;
    }
    return 1;
}

static int av1_units(digest *d)
{
    while (d->at < d->end) {
        int room = least(AV1_LONGEST_HEADER, d->end - d->at);
        const uint8_t *head = mio_look(d->walk, d->at, room);
        if (!head)
            return 0;
        int code = head[0], used = 1 + (code >> 2 & 1);
        int64_t size = code & 2 ? 0 : d->end - d->at - used;
        for (int shift = 0, more = code & 2; more; shift += 7) {
            if (used >= room || shift > 49)
                return 0;
            more = head[used] & 128, size |= (int64_t)(head[used++] & 127) << shift;
        }
        int64_t kept = least(size, (code >> 3 & 15) == AV1_SEQUENCE_HEADER ? OTHER_START : 1);
        d->at += used;
        uint8_t *header = size < 0 ? NULL : keep(d, 3, kept, size);
        if (!header)
            return 0;
        header[0] = (code & ~4) | 2, header[1] = 128 | (kept & 127), header[2] = kept >> 7;
    }
    return 1;
}

/* A superframe ends with the sizes of its frames, between two markers. */
static int vp9_frames(digest *d)
{
    uint8_t index[VP9_LONGEST_INDEX], *start = d->out;
    int64_t at = d->at, size = d->end - at, room = least(sizeof index, size);
    /* The start first, as the window is there now and the next block's header follows the end. */
    const uint8_t *tail = keep(d, 0, least(size, PICTURE_START), size) ? mio_look(d->walk, d->end - room, room) : NULL;
    if (!tail)
        return 0;
    int marker = tail[room - 1], width = (marker >> 3 & 3) + 1, frames = (marker & 7) + 1, length = 2 + width * frames;
    if (marker >> 5 != 6 || length > room || tail[room - length] != marker) {
        *d->out++ = 0; /* or the last byte that was kept could pass for a marker */
        return 1;
    }
    memcpy(index, tail + room - length, length);
    d->at = at, d->end -= length, d->out = start;
    for (uint8_t *field = index + 1; frames--; field += width) {
        size = 0;
        for (int i = width; i--; field[i] = 0)
            size = size << 8 | field[i];
        if (!keep(d, 0, field[0] = least(size, PICTURE_START), size))
            return 0;
    }
    d->out = (uint8_t *)memcpy(d->out, index, length) + length;
    return 1;
}

size_t mio_digest(mio_walk *walk, const mio_block *block, int syntax, int length_size, uint8_t *out)
{
    digest d = {walk, block->position, block->position + block->size, out, out + MIO_DIGEST};
    int whole = 0;
    switch (syntax) {
    case MIO_H264:
    case MIO_HEVC: whole = length_size && nal_units(&d, syntax == MIO_HEVC, length_size); break;
    case MIO_AV1: whole = av1_units(&d); break;
    case MIO_VP9: whole = vp9_frames(&d); break;
    case MIO_VP8:
    case MIO_OTHER: whole = keep(&d, 0, least(block->size, PICTURE_START), block->size) != NULL;
    }
    return whole ? d.out - out : 0;
}
