/* Walking the units of a packet and reading their bits. Nothing here reads past the end. */
#ifndef MIO_UNITS_H
#define MIO_UNITS_H

#include <string.h>

#include "headers.h"

typedef struct {
    const uint8_t *at, *end;
    int syntax;
    int length_size;
    int broken;
    const uint8_t *glued_end; /* where the bytes under the current length end */
    const uint8_t *unit; /* the current unit, after its start code or length */
    size_t size;
} units;

static inline uint32_t big_endian(const uint8_t *at)
{
    return (uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3];
}

static inline units units_of(int syntax, int length_size, const uint8_t *data, size_t size)
{
    /* FFmpeg's H.264 decoder takes a sample with start codes in place of lengths, if it can be nothing else. */
    if (syntax == MIO_H264 && length_size == 4 && size > 8 && big_endian(data) == 1 && big_endian(data + 5) > size)
        length_size = 0;
    return (units){.at = data, .end = data + size, .syntax = syntax, .length_size = length_size, .glued_end = data};
}

/* The first byte of the next 00 00 01, or `end`. */
static inline const uint8_t *find_start_code(const uint8_t *at, const uint8_t *end)
{
    while (end - at >= 3) {
        const uint8_t *one = memchr(at + 2, 1, end - at - 2);
        if (!one)
            break;
        if (!one[-1] && !one[-2])
            return one - 2;
        at = one + 1;
    }
    return end;
}

static inline int is_slice(int syntax, uint8_t header)
{
    return syntax == MIO_HEVC ? header < 64 : header != 5 && (header & 31) >= 1 && (header & 31) <= 5;
}

static inline int next_unit(units *u)
{
    do {
        if (u->length_size) {
            if (u->at < u->glued_end) {
                u->at += 3;
            } else {
                if (u->end - u->at <= u->length_size)
                    return 0;
                size_t length = 0;
                for (int i = 0; i < u->length_size; i++)
                    length = length << 8 | *u->at++;
                if (length > (size_t)(u->end - u->at))
                    return u->broken = 1, 0;
                u->glued_end = u->at + length;
            }
            /* Some phones put several units under one length, with start codes between them. Only slices can follow a
             * slice there, so its bytes, which are nearly all of a stream's, are not searched. */
            u->unit = u->at;
            int whole = u->unit == u->glued_end || is_slice(u->syntax, u->unit[0]);
            u->at = whole ? u->glued_end : find_start_code(u->unit, u->glued_end);
            u->size = u->at - u->unit;
        } else {
            const uint8_t *code = find_start_code(u->at, u->end);
            if (code == u->end)
                return 0;
            u->unit = code + 3;
            u->at = find_start_code(u->unit, u->end);
            u->size = u->at - u->unit;
        }
    } while (!u->size);
    return 1;
}

/* Zeros before a start code are padding, so they stay out of the hash. */
static inline uint32_t hash_unit(uint32_t hash, const units *u)
{
    size_t size = u->size;
    while (size && !u->unit[size - 1])
        size--;
    return mio_hash(hash, u->unit, size);
}

typedef struct {
    const uint8_t *at, *end;
    int escaped; /* NAL units: a 3 after two zeros is not data */
    int zeros, byte, left;
    int overrun;
} bits;

static inline bits bits_of(const uint8_t *data, size_t size, int escaped)
{
    return (bits){.at = data, .end = data + size, .escaped = escaped};
}

static inline uint32_t read_bits(bits *b, int count)
{
    uint32_t value = 0;
    while (count > 0) {
        if (!b->left) {
            if (b->escaped && b->zeros >= 2 && b->at < b->end && *b->at == 3)
                b->at++, b->zeros = 0;
            b->overrun |= b->at == b->end;
            b->byte = b->overrun ? 0 : *b->at++;
            b->zeros = b->byte ? 0 : b->zeros + 1;
            b->left = 8;
        }
        int taken = count < b->left ? count : b->left;
        b->left -= taken, count -= taken;
        value = value << taken | (b->byte >> b->left & ((1 << taken) - 1));
    }
    return value;
}

/* An unsigned Exp-Golomb code. */
static inline uint32_t read_code(bits *b)
{
    int zeros = 0;
    while (!read_bits(b, 1))
        if (++zeros > 31)
            return b->overrun = 1, 0;
    return (1u << zeros) - 1 + read_bits(b, zeros);
}

mio_sequence mio_h264_sequence(bits b);
mio_sequence mio_hevc_sequence(bits b);
mio_headers mio_h264_headers(units u);
mio_headers mio_hevc_headers(units u);
mio_headers mio_mpeg2_headers(units u);
mio_headers mio_mpeg4_headers(units u);
mio_headers mio_vp8_headers(const uint8_t *data, size_t size);
mio_headers mio_vp9_headers(const uint8_t *data, size_t size);
mio_headers mio_av1_headers(const uint8_t *data, size_t size);
void mio_nal_light(units u, mio_light *light);
void mio_av1_light(const uint8_t *data, size_t size, mio_light *light);

#endif
