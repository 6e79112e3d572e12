/* VP8, VP9 and AV1. They show pictures in packet order, but a packet may show none. */
#include "units.h"

static const mio_headers BROKEN = {.traits = MIO_BROKEN};

static mio_headers conclude(mio_headers h, int shown)
{
    h.traits |= shown == 0 ? MIO_HIDDEN : shown > 1 ? MIO_IRREGULAR : 0;
    return h;
}

mio_headers mio_vp8_headers(const uint8_t *data, size_t size)
{
    mio_headers h = {0};
    if (size < 3 || (data[0] >> 1 & 7) > 3)
        return BROKEN;
    if (!(data[0] & 1)) {
        if (size < 10 || memcmp(data + 3, "\x9d\x01\x2a", 3))
            return BROKEN;
        h.traits = MIO_ENTRY;
        h.signature = mio_hash(0, data + 6, 4);
    }
    return conclude(h, data[0] >> 4 & 1);
}

/* Returns whether the frame is shown, or -1. */
static int vp9_frame(bits b, mio_headers *first)
{
    if (read_bits(&b, 2) != 2)
        return -1;
    uint32_t profile = read_bits(&b, 1);
    profile |= read_bits(&b, 1) << 1;
    read_bits(&b, profile == 3);
    if (read_bits(&b, 1))
        return 1;
    int key = !read_bits(&b, 1), shown = read_bits(&b, 1);
    read_bits(&b, 1);
    if (key && read_bits(&b, 24) != 0x498342)
        return -1;
    if (key && first) {
        uint32_t fields[5] = {profile, read_bits(&b, profile >= 2)};
        fields[2] = read_bits(&b, 3);
        fields[3] = read_bits(&b, fields[2] == 7 ? profile & 1 : profile & 1 ? 4 : 1);
        fields[4] = read_bits(&b, 32);
        first->traits = MIO_ENTRY;
        first->signature = mio_hash(0, (const uint8_t *)fields, sizeof fields);
    }
    return shown;
}

mio_headers mio_vp9_headers(const uint8_t *data, size_t size)
{
    mio_headers h = {0};
    int marker = data[size - 1], width = (marker >> 3 & 3) + 1, frames = (marker & 7) + 1, shown = 0;
    size_t index = 2 + (size_t)width * frames;
    int superframe = marker >> 5 == 6 && size >= index && data[size - index] == marker;
    size_t left = superframe ? size - index : size;
    const uint8_t *sizes = data + left + superframe;
    for (int i = 0; i < (superframe ? frames : 1); i++) {
        size_t length = superframe ? 0 : size;
        for (int k = 0; superframe && k < width; k++)
            length |= (size_t)*sizes++ << 8 * k;
        int result = length <= left ? vp9_frame(bits_of(data, length, 0), i ? NULL : &h) : -1;
        if (result < 0)
            return BROKEN;
        shown += result;
        data += length, left -= length;
    }
    return conclude(h, shown);
}

enum { OBU_SEQUENCE_HEADER = 1, OBU_FRAME_HEADER = 3, OBU_METADATA = 5, OBU_FRAME = 6 };
enum { METADATA_CONTENT_LIGHT_LEVEL = 1, METADATA_MASTERING_DISPLAY = 2 };

/* Moves `at` from an OBU's header to its payload of `length` bytes. Returns its type, or -1 if it makes no sense. */
static int enter_obu(const uint8_t **at, const uint8_t *end, uint64_t *length)
{
    const uint8_t *data = *at;
    int header = *data++;
    if (header & 128 || (header & 4 && data++ == end))
        return -1;
    *length = header & 2 ? 0 : end - data;
    for (int shift = 0, more = header & 2; more; shift += 7) {
        if (data == end || shift > 49)
            return -1;
        more = *data & 128;
        *length |= (uint64_t)(*data++ & 127) << shift;
    }
    *at = data;
    return *length > (uint64_t)(end - data) ? -1 : header >> 3 & 15;
}

void mio_av1_light(const uint8_t *data, size_t size, mio_light *light)
{
    const uint8_t *end = data + size;
    uint64_t length;
    for (int type; data < end && (type = enter_obu(&data, end, &length)) >= 0; data += length) {
        if (type == OBU_METADATA && length > sizeof light->display && data[0] == METADATA_MASTERING_DISPLAY)
            memcpy(light->display, data + 1, sizeof light->display), light->has_display = 1;
        if (type == OBU_METADATA && length > sizeof light->level && data[0] == METADATA_CONTENT_LIGHT_LEVEL)
            memcpy(light->level, data + 1, sizeof light->level), light->has_level = 1;
    }
}

mio_headers mio_av1_headers(const uint8_t *data, size_t size)
{
    mio_headers h = {0};
    const uint8_t *end = data + size;
    int frames = 0, shown = 0, still = 0, known = 0;
    while (data < end) {
        uint64_t length;
        int type = enter_obu(&data, end, &length);
        if (type < 0)
            return BROKEN;
        known |= type;
        if (type == OBU_SEQUENCE_HEADER && length) {
            h.signature = mio_hash(0, data, length);
            still = data[0] & 8;
        } else if ((type == OBU_FRAME_HEADER || type == OBU_FRAME) && length) {
            /* show_existing_frame, two bits of frame_type, show_frame */
            shown += still || data[0] & 0x90;
            if (!frames++ && h.signature && (still || data[0] >> 4 == 1))
                h.traits = MIO_ENTRY;
        }
        data += length;
    }
    return known ? conclude(h, shown) : BROKEN;
}
