/* The samples that a fragmented MP4 lists in its `moof` boxes. */
#include "boxes.h"

/* The flags of tfhd, of trun, and of a sample. */
enum { BASE = 1, DESCRIPTION = 2, USUAL_LENGTH = 8, USUAL_SIZE = 0x10, USUAL_FLAGS = 0x20, FROM_MOOF = 0x20000 };
enum { DATA_OFFSET = 1, FIRST_FLAGS = 4, LENGTH = 0x100, SIZE = 0x200, FLAGS = 0x400, OFFSET = 0x800 };
enum { NOT_SYNC = 0x10000, DEPENDS = 0x1000000 };

typedef struct {
    int64_t base;
    uint32_t length, size, flags;
} defaults;

/* The next field of a box if it is `present`, which `rest` then lacks. */
static uint64_t optional(mio_box *rest, int present, size_t width, uint64_t otherwise)
{
    uint64_t value = present ? field(*rest, 0, width) : otherwise;
    *rest = after(*rest, present ? width : 0);
    return value;
}

static int read_header(const mio_track *track, mio_box box, int64_t position, int is_first, defaults *usual)
{
    uint32_t flags = field(box, 0, 4);
    mio_box rest = after(box, 8);
    uint64_t base = optional(&rest, flags & BASE, 8, position);
    uint32_t description = optional(&rest, flags & DESCRIPTION, 4, field(track->defaults, 8, 4));
    usual->base = base & (LATEST - 1);
    usual->length = optional(&rest, flags & USUAL_LENGTH, 4, field(track->defaults, 12, 4));
    usual->size = optional(&rest, flags & USUAL_SIZE, 4, field(track->defaults, 16, 4));
    usual->flags = optional(&rest, flags & USUAL_FLAGS, 4, field(track->defaults, 20, 4));
    /* Without a base, its samples follow those of the track before it. */
    return EXISTS(rest) && base < LATEST && description == 1 && (is_first || flags & (BASE | FROM_MOOF));
}

static int list_run(mio_box box, const defaults *usual, int is_first, int64_t file_size, mio_samples *s)
{
    uint32_t flags = field(box, 0, 4), count = field(box, 4, 4);
    mio_box rest = after(box, 8);
    int64_t position = usual->base + (int32_t)optional(&rest, flags & DATA_OFFSET, 4, 0);
    uint32_t first_flags = optional(&rest, flags & FIRST_FLAGS, 4, usual->flags);
    size_t width = 4 * __builtin_popcount(flags & (LENGTH | SIZE | FLAGS | OFFSET));
    if (!EXISTS(rest) || rest.size < count * width || position < 0 || !(is_first || flags & DATA_OFFSET))
        return 0;
    if (s->count + count > file_size || (!(flags & SIZE) && (uint64_t)count * usual->size > (uint64_t)file_size))
        return 0;
    s->has_offsets |= (flags & OFFSET) != 0;
    for (uint32_t i = 0; i < count; i++, s->count++) {
        int32_t length = optional(&rest, flags & LENGTH, 4, usual->length);
        uint32_t size = optional(&rest, flags & SIZE, 4, usual->size);
        uint32_t own = optional(&rest, flags & FLAGS, 4, i ? usual->flags : first_flags);
        int32_t offset = optional(&rest, flags & OFFSET, 4, 0);
        /* libavformat hides a sample whose decode time does not rise. */
        if (!size || length < 0 || (s->count && s->last_length <= 0) || s->time >= LATEST || position >= LATEST)
            return 0;
        if (offset > LARGEST_OFFSET || offset < -LARGEST_OFFSET)
            return 0;
        if (s->positions) {
            s->positions[s->count] = position, s->sizes[s->count] = size;
            s->times[s->count] = s->time + offset, s->lengths[s->count] = length;
            s->keys[s->count] = !(own & (NOT_SYNC | DEPENDS));
        }
        position += size, s->time += s->last_length = length;
    }
    return 1;
}

static int list_track(const mio_track *track, uint32_t id, mio_box rest, int64_t position, int is_first,
                      int64_t file_size, mio_samples *s)
{
    mio_box box;
    defaults usual;
    int runs = 0, timed = 0;
    if (next_box(&rest, &box) != TAG("tfhd"))
        return 0;
    if (field(box, 4, 4) != id)
        return 1;
    if (!read_header(track, box, position, is_first, &usual))
        return 0;
    for (uint32_t type; (type = next_box(&rest, &box));) {
        if (type == TAG("tfdt")) {
            size_t width = field(box, 0, 1) ? 8 : 4;
            uint64_t time = field(box, 4, width);
            if (runs || timed++ || box.size < 4 + width || time >= LATEST)
                return 0;
            s->last_length += (int64_t)time - s->time, s->time = time;
        }
        if (type == TAG("tfhd") || type == TAG("senc"))
            return 0;
        if (type == TAG("trun") && ((s->needs_time && !timed) || !list_run(box, &usual, !runs++, file_size, s)))
            return 0;
    }
    return rest.size < 8;
}

int mio_list_fragment(const mio_track *track, uint32_t id, mio_box fragment, int64_t position, int64_t file_size,
                      mio_samples *samples)
{
    mio_box box;
    int tracks = 0;
    for (uint32_t type; (type = next_box(&fragment, &box));)
        if (type == TAG("traf") && !list_track(track, id, box, position, !tracks++, file_size, samples))
            return 0;
    return fragment.size < 8;
}
