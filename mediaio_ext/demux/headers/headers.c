#include "units.h"

mio_headers mio_read_headers(int syntax, int length_size, const uint8_t *data, size_t size)
{
    if (!size)
        return (mio_headers){.traits = MIO_HIDDEN};
    switch (syntax) {
    case MIO_H264: return mio_h264_headers(units_of(syntax, length_size, data, size));
    case MIO_HEVC: return mio_hevc_headers(units_of(syntax, length_size, data, size));
    case MIO_MPEG2: return mio_mpeg2_headers(units_of(syntax, 0, data, size));
    case MIO_MPEG4: return mio_mpeg4_headers(units_of(syntax, 0, data, size));
    case MIO_VP8: return mio_vp8_headers(data, size);
    case MIO_VP9: return mio_vp9_headers(data, size);
    case MIO_AV1: return mio_av1_headers(data, size);
    default: return (mio_headers){0};
    }
}

void mio_read_light(int syntax, int length_size, const uint8_t *data, size_t size, mio_light *light)
{
    if (size && (syntax == MIO_H264 || syntax == MIO_HEVC))
        mio_nal_light(units_of(syntax, length_size, data, size), light);
    else if (size && syntax == MIO_AV1)
        mio_av1_light(data, size, light);
}

/* Decoders copy the bugs of x264's releases before this one, which they know by a user data SEI in the first packet. */
#define SOUND_X264 151

static int names_old_x264(const units *u)
{
    static const char NAME[] = "x264 - core ";
    size_t at = 2, length = sizeof NAME - 1;
    if (u->size <= at || u->unit[1] != 5)
        return 0;
    while (at + length < u->size && at < 64 && memcmp(u->unit + at, NAME, length))
        at++;
    int release = 0;
    for (at += length; at < u->size && release < SOUND_X264 && u->unit[at] >= '0' && u->unit[at] <= '9'; at++)
        release = 10 * release + u->unit[at] - '0';
    return release && release < SOUND_X264;
}

static int in_preamble(int syntax, const units *u)
{
    int code = u->unit[0];
    switch (syntax) {
    case MIO_H264: return (code & 31) == 7 || (code & 31) == 8 || ((code & 31) == 6 && names_old_x264(u));
    case MIO_HEVC: return (code >> 1) >= 32 && (code >> 1) <= 34;
    case MIO_MPEG2: return code == 0xb3 || (code == 0xb5 && u->size > 1 && u->unit[1] >> 4 <= 2);
    /* DivX's and Xvid's versions, in user data, turn on workarounds too. */
    case MIO_MPEG4: return code <= 0x2f || code == 0xb0 || code == 0xb2 || code == 0xb5;
    default: return 0;
    }
}

static uint8_t *put_unit(uint8_t *out, int length_size, const units *u)
{
    if (!length_size)
        *out++ = 0, *out++ = 0, *out++ = 1;
    for (int i = length_size; i--;)
        *out++ = (uint8_t)(u->size >> 8 * i);
    return (uint8_t *)memcpy(out, u->unit, u->size) + u->size;
}

size_t mio_copy_preamble(int syntax, int length_size, const uint8_t *data, size_t size, uint8_t *out)
{
    uint8_t *at = out;
    for (units u = units_of(syntax, length_size, data, size); next_unit(&u);)
        if (in_preamble(syntax, &u))
            at = put_unit(at, u.length_size, &u);
    return at - out;
}

size_t mio_to_start_codes(int syntax, int length_size, const uint8_t *data, size_t size, uint8_t *out)
{
    uint8_t *at = out;
    for (units u = units_of(syntax, length_size, data, size); next_unit(&u);)
        if (u.unit[0] != 5) /* junk in H.264 (see nal.c), and a layer that no decoder here reads in HEVC */
            at = put_unit(at, 0, &u);
    return at - out;
}

/* Up to `count` units, each after a length of two bytes. */
static uint8_t *put_listed(uint8_t *out, const uint8_t *data, size_t size, size_t *at, int count)
{
    for (; count && *at + 2 < size; count--) {
        size_t length = data[*at] << 8 | data[*at + 1], left = size - *at - 2;
        out = put_unit(out, 0, &(units){.unit = data + *at + 2, .size = length < left ? length : left});
        *at += 2 + length;
    }
    return out;
}

size_t mio_read_record(int syntax, const uint8_t *data, size_t size, int *length_size, uint8_t *out)
{
    int bare = size >= 4 && (big_endian(data) == 1 || big_endian(data) >> 8 == 1);
    uint8_t *end = out;
    size_t at = syntax == MIO_H264 ? 6 : 23;
    *length_size = 0;
    if ((syntax != MIO_H264 && syntax != MIO_HEVC) || bare || size < at + (syntax == MIO_H264)) {
        at = syntax != MIO_AV1 || !size || data[0] < 0x80 ? 0 : size < 4 ? size : 4;
        memcpy(out, data + at, size - at);
        return size - at;
    }
    *length_size = (data[at - 2] & 3) + 1;
    if (syntax == MIO_H264) {
        end = put_listed(end, data, size, &at, data[5] & 31);
        if (at++ < size)
            end = put_listed(end, data, size, &at, data[at - 1]);
    }
    for (int arrays = syntax == MIO_HEVC ? data[22] : 0; arrays && at + 3 <= size; arrays--) {
        at += 3;
        end = put_listed(end, data, size, &at, data[at - 2] << 8 | data[at - 1]);
    }
    return end - out;
}
