#include "blocks.h"

enum {
    EBML = 0x1A45DFA3, SEGMENT = 0x18538067, CLUSTER = 0x1F43B675, SEEK_HEAD = 0x114D9B74, INFO = 0x1549A966,
    TRACKS = 0x1654AE6B, CUES = 0x1C53BB6B, TAGS = 0x1254C367, CHAPTERS = 0x1043A770, ATTACHMENTS = 0x1941A469,
    VOID = 0xEC, CRC = 0xBF, TIMESTAMP = 0xE7, POSITION = 0xA7, PREVIOUS_SIZE = 0xAB, SIMPLE_BLOCK = 0xA3,
    BLOCK_GROUP = 0xA0, BLOCK = 0xA1, BLOCK_DURATION = 0x9B, REFERENCE = 0xFB, PRIORITY = 0xFA, DISCARD_PADDING = 0x75A2,
};
enum { XIPH_LACING = 2, FIXED_LACING = 4, LACING = 6, LONGEST_HEADER = 12, OTHER_TRACK = -1 };
/* A system call costs as much as copying ten kilobytes. So among tiny blocks whole windows are read, and where most are
 * small, as B-frames are, a few at a time. */
enum { TINY_BLOCK = 2048, SMALL_BLOCK = 6144, GLANCE = 192, LONG_GLANCE = 9216 };
/* A remote source reads ahead only while it is read in order, which beats a request for each block unless they are
 * large. */
enum { LARGE_BLOCK = 256 << 10, LONGEST_READ_THROUGH = 4 << 20 };

#define UNKNOWN INT64_MAX
/* Sums of a few such times can't overflow. */
#define LATEST ((int64_t)1 << 60)

typedef struct {
    uint32_t id;
    int64_t start, end;
} element;

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int refill(mio_walk *w, int64_t at, int64_t size)
{
    w->start = at, w->held = least(size, w->size - at);
    if (!w->read(w->source, at, w->window, w->held))
        w->held = 0;
    return w->held > 0;
}

const uint8_t *mio_look(mio_walk *w, int64_t at, int64_t size)
{
    if (size > MIO_WINDOW || at > w->size - size)
        return NULL;
    if (at < w->start || at + size > w->start + w->held) {
        int in_order = w->remote && w->usual_size < LARGE_BLOCK;
        for (int64_t gap; in_order && (gap = at - w->start - w->held) > 0 && gap < LONGEST_READ_THROUGH;)
            if (!refill(w, w->start + w->held, least(gap, MIO_WINDOW)))
                return NULL;
        int64_t glance = w->small_share > 512 ? LONG_GLANCE : GLANCE;
        int64_t more = in_order || w->usual_size < TINY_BLOCK ? MIO_WINDOW : glance;
        if (!refill(w, at, least(size + more, MIO_WINDOW)))
            return NULL;
    }
    return w->window + (at - w->start);
}

/* A variable-length number starts with as many zero bits as it has further bytes. */
static int width_of(uint8_t first)
{
    return first ? __builtin_clz(first) - 23 : 9;
}

static uint64_t number_at(const uint8_t *data, int width)
{
    uint64_t value = 0;
    while (width--)
        value = value << 8 | *data++;
    return value;
}

static int read_element(mio_walk *w, int64_t at, element *e)
{
    int room = least(LONGEST_HEADER, w->size - at);
    const uint8_t *head = mio_look(w, at, room);
    if (!head)
        return MIO_DECLINED;
    int id_width = width_of(head[0]), width = id_width < room ? width_of(head[id_width]) : 1;
    if (id_width > 4 || width > 8)
        return MIO_DECLINED;
    if (id_width + width > room)
        return MIO_CUT;
    uint64_t unknown = ((uint64_t)1 << 7 * width) - 1, length = number_at(head + id_width, width) & unknown;
    e->id = number_at(head, id_width), e->start = at + id_width + width;
    e->end = length == unknown ? UNKNOWN : e->start + (int64_t)length;
    return MIO_FOUND;
}

/* -1 if it is no time. */
static int64_t read_time(mio_walk *w, const element *e)
{
    const uint8_t *data = e->end - e->start <= 8 ? mio_look(w, e->start, e->end - e->start) : NULL;
    uint64_t value = data ? number_at(data, e->end - e->start) : UINT64_MAX;
    return value < LATEST ? (int64_t)value : -1;
}

static int read_block(mio_walk *w, const element *e, mio_block *block)
{
    const uint8_t *head = e->end - e->start >= 4 ? mio_look(w, e->start, 4) : NULL;
    uint64_t track = head ? head[0] ^ 0x80 : 64;
    if (track >= 64 || !(w->tracks >> track & 1))
        return MIO_DECLINED;
    if (track != w->track)
        return OTHER_TRACK;
    int64_t time = w->cluster_time + (int16_t)number_at(head + 1, 2);
    *block = (mio_block){e->start + 4, e->end - e->start - 4, time, .lacing = head[3] & LACING};
    return (block->lacing && !w->sound) || !block->size || w->cluster_time < 0 || time < 0 ? MIO_DECLINED : MIO_FOUND;
}

/* Additions, such as an alpha plane, reach a decoder only through libavformat. */
static int read_group(mio_walk *w, const element *group, mio_block *block)
{
    int64_t length = 0, padding = 0;
    int blocks = 0, known = 1, found = MIO_DECLINED;
    element e;
    for (int64_t at = group->start; at < group->end; at = e.end) {
        if (read_element(w, at, &e) != MIO_FOUND || e.end > group->end)
            return MIO_DECLINED;
        if (e.id == BLOCK)
            blocks++, found = read_block(w, &e, block);
        else if (e.id == BLOCK_DURATION)
            length = read_time(w, &e);
        else if (e.id == DISCARD_PADDING && w->sound) /* It has a sign, and a negative one trims the start. */
            known &= (padding = read_time(w, &e)) == 0 || (padding > 0 && !(padding >> (8 * (e.end - e.start) - 1)));
        else
            known &= e.id == REFERENCE || e.id == PRIORITY || e.id == VOID || e.id == CRC;
    }
    block->length = length, block->padding = padding;
    return blocks == 1 && length >= 0 && (known || found == OTHER_TRACK) ? found : MIO_DECLINED;
}

int mio_laces(const mio_block *block, const uint8_t *payload, int64_t *sizes)
{
    int count = block->lacing ? payload[0] + 1 : 1;
    int64_t at = block->lacing != 0, listed = 0;
    for (int n = 0; n < count - 1; listed += sizes[n++]) {
        if (at >= block->size)
            return 0;
        if (block->lacing == FIXED_LACING)
            sizes[n] = (block->size - 1) % count ? 0 : (block->size - 1) / count;
        else if (block->lacing == XIPH_LACING)
            for (sizes[n] = 0; at < block->size && (sizes[n] += payload[at], payload[at++] == 255);)
                ;
        else { /* The first size, and then signed differences. */
            int width = width_of(payload[at]);
            if (width > 4 || width > block->size - at)
                return 0;
            int64_t half = (int64_t)1 << (7 * width - 1), value = number_at(payload + at, width) & (2 * half - 1);
            sizes[n] = n ? sizes[n - 1] + value - (half - 1) : value, at += width;
        }
        if (sizes[n] <= 0)
            return 0;
    }
    sizes[count - 1] = block->size - at - listed;
    return sizes[count - 1] > 0 ? count : 0;
}

int mio_skip_to_cluster(mio_walk *w, int64_t at)
{
    const uint8_t *data;
    for (uint32_t id = 0; at < w->size && (data = mio_look(w, at, least(MIO_WINDOW, w->size - at)));)
        for (int64_t stop = least(at + MIO_WINDOW, w->size); at < stop; at++)
            if ((id = id << 8 | *data++) == CLUSTER)
                return w->at = at - 3, w->cluster_end = 0, 1;
    return 0;
}

static int enter_segment(mio_walk *w)
{
    element e;
    w->usual_size = TINY_BLOCK;
    if (!w->size || read_element(w, 0, &e) != MIO_FOUND || e.id != EBML || e.end >= w->size)
        return 0;
    /* libavformat reads on into whatever follows the segment, such as a second file. */
    if (read_element(w, e.end, &e) != MIO_FOUND || e.id != SEGMENT || e.end < w->size)
        return 0;
    return w->at = e.start, w->segment_end = e.end, 1;
}

static int is_in_segment(uint32_t id)
{
    return id == CLUSTER || id == CUES || id == TAGS || id == SEEK_HEAD || id == INFO || id == TRACKS ||
           id == CHAPTERS || id == ATTACHMENTS;
}

int mio_next_block(mio_walk *w, mio_block *block)
{
    if (!w->segment_end && !enter_segment(w))
        return MIO_DECLINED;
    while (w->at < w->size) {
        element e;
        int found = read_element(w, w->at, &e);
        if (found != MIO_FOUND)
            return found;
        /* A cluster of unknown size, as browsers write, ends at the next element that can't be its child. */
        if (w->at == w->cluster_end || (w->cluster_end == UNKNOWN && is_in_segment(e.id)))
            w->cluster_end = 0;
        int64_t limit = w->cluster_end ? least(w->cluster_end, w->segment_end) : w->segment_end;
        if (e.end == UNKNOWN ? e.id != CLUSTER : e.end > limit)
            return MIO_DECLINED;
        int is_block = e.id == SIMPLE_BLOCK || e.id == BLOCK_GROUP;
        int is_in_cluster = is_block || e.id == TIMESTAMP || e.id == POSITION || e.id == PREVIOUS_SIZE;
        if (!(w->cluster_end ? is_in_cluster : is_in_segment(e.id)) && e.id != VOID && e.id != CRC)
            return MIO_DECLINED;
        if (e.id == CLUSTER) {
            w->cluster_start = w->at, w->at = e.start, w->cluster_end = e.end, w->cluster_time = -1;
            continue;
        }
        if (e.end > w->size) /* If a cluster follows, it is the size that is damaged. */
            return mio_skip_to_cluster(w, e.start) ? MIO_DECLINED : MIO_CUT;
        w->at = e.end;
        if (e.id == TIMESTAMP)
            w->cluster_time = read_time(w, &e);
        if (!is_block)
            continue;
        w->usual_size += (e.end - e.start - w->usual_size) / 16;
        w->small_share += (1024 * (e.end - e.start < SMALL_BLOCK) - w->small_share) / 16;
        if ((found = (e.id == SIMPLE_BLOCK ? read_block : read_group)(w, &e, block)) != OTHER_TRACK)
            return found;
    }
    int owes = w->cluster_end != UNKNOWN && w->cluster_end > w->size;
    return owes || (w->segment_end != UNKNOWN && w->segment_end > w->size) ? MIO_CUT : MIO_ENDED;
}
