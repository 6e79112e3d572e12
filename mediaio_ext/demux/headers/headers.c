#include "units.h"

mio_headers mio_read_headers(int syntax, int length_size, const uint8_t *data, size_t size)
{
    if (!size)
        return (mio_headers){.traits = MIO_HIDDEN};
    switch (syntax) {
    case MIO_H264: return mio_h264_headers(units_of(length_size, data, size));
    case MIO_HEVC: return mio_hevc_headers(units_of(length_size, data, size));
    case MIO_MPEG2: return mio_mpeg2_headers(units_of(0, data, size));
    case MIO_MPEG4: return mio_mpeg4_headers(units_of(0, data, size));
    case MIO_VP8: return mio_vp8_headers(data, size);
    case MIO_VP9: return mio_vp9_headers(data, size);
    case MIO_AV1: return mio_av1_headers(data, size);
    default: return (mio_headers){0};
    }
}

static int in_preamble(int syntax, const units *u)
{
    int code = u->unit[0];
    switch (syntax) {
    /* x264's version, in a user data SEI, turns on workarounds for its old releases. So does DivX's and Xvid's. */
    case MIO_H264: return (code & 31) == 7 || (code & 31) == 8 || ((code & 31) == 6 && u->size > 1 && u->unit[1] == 5);
    case MIO_HEVC: return (code >> 1) >= 32 && (code >> 1) <= 34;
    case MIO_MPEG2: return code == 0xb3 || (code == 0xb5 && u->size > 1 && u->unit[1] >> 4 <= 2);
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
    for (units u = units_of(length_size, data, size); next_unit(&u);)
        if (in_preamble(syntax, &u))
            at = put_unit(at, length_size, &u);
    return at - out;
}

size_t mio_to_start_codes(int length_size, const uint8_t *data, size_t size, uint8_t *out)
{
    uint8_t *at = out;
    for (units u = units_of(length_size, data, size); next_unit(&u);)
        if (u.unit[0] != 5) /* junk in H.264 (see nal.c), and a layer that no decoder here reads in HEVC */
            at = put_unit(at, 0, &u);
    return at - out;
}
