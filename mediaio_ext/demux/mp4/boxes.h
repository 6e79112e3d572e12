/* Reading the boxes of an MP4 that are in memory. Nothing here reads past the end. */
#ifndef MIO_BOXES_H
#define MIO_BOXES_H

#include "movie.h"

#define TAG(name) ((uint32_t)(name)[0] << 24 | (name)[1] << 16 | (name)[2] << 8 | (name)[3])
#define EXISTS(box) ((box).data != NULL)

/* libavformat disbelieves a larger composition offset. */
#define LARGEST_OFFSET (1 << 28)
/* Sums of a few such times can't overflow. */
#define LATEST ((int64_t)1 << 60)

/* A big-endian field, or 0 beyond the box's end. */
static inline uint64_t field(mio_box box, size_t at, size_t width)
{
    uint64_t value = 0;
    for (size_t i = 0; i < width && at + width <= box.size; i++)
        value = value << 8 | box.data[at + i];
    return value;
}

static inline uint32_t word(const uint8_t *at)
{
    return (uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3];
}

static inline mio_box after(mio_box box, size_t skipped)
{
    return EXISTS(box) && skipped <= box.size ? (mio_box){box.data + skipped, box.size - skipped} : (mio_box){0};
}

/* Takes the next box off `rest`. Returns its type; or 0 at the end, where a box that does not fit is left in `rest`. */
static inline uint32_t next_box(mio_box *rest, mio_box *content)
{
    uint32_t type;
    size_t header;
    uint64_t length = mio_box_header(rest->data, rest->size, rest->size, &type, &header);
    if (!length || length > rest->size || !type)
        return 0;
    *content = (mio_box){rest->data + header, length - header};
    *rest = after(*rest, length);
    return type;
}

#endif
