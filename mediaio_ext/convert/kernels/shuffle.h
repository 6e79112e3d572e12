/* Loops that only move values. They are inlined into both versions of the row operations, and spelled out for each
 * size so that the compiler can vectorise them. */
#ifndef MIO_SHUFFLE_H
#define MIO_SHUFFLE_H

#include <string.h>

#include "rows.h"

MIO_INLINE void gather_stepped(
    const uint8_t *restrict in, int wide, int step, int low_bits, ptrdiff_t count, uint8_t *restrict out)
{
    for (ptrdiff_t x = 0; x < count; x++) {
        if (wide)
            ((uint16_t *)out)[x] = ((const uint16_t *)in)[x * (step / 2)] >> (low_bits & 15);
        else
            out[x] = in[x * step];
    }
}

MIO_INLINE void gather_any(const uint8_t *in, int wide, int step, int low_bits, int count, uint8_t *out)
{
    switch (wide ? -step : step) {
    case 2: gather_stepped(in, 0, 2, 0, count, out); break;
    case 3: gather_stepped(in, 0, 3, 0, count, out); break;
    case 4: gather_stepped(in, 0, 4, 0, count, out); break;
    case -2: gather_stepped(in, 1, 2, low_bits, count, out); break;
    case -4: gather_stepped(in, 1, 4, low_bits, count, out); break;
    default: gather_stepped(in, wide, step, low_bits, count, out);
    }
}

MIO_INLINE void reverse_sized(const uint8_t *restrict in, int size, ptrdiff_t count, uint8_t *restrict out)
{
    for (ptrdiff_t x = 0; x < count; x++)
        memcpy(out + x * size, in + (count - 1 - x) * size, size);
}

MIO_INLINE void reverse_any(const uint8_t *in, int size, int count, uint8_t *out)
{
    switch (size) {
    case 1: reverse_sized(in, 1, count, out); break;
    case 2: reverse_sized(in, 2, count, out); break;
    default: reverse_sized(in, 4, count, out);
    }
}

MIO_INLINE void interleave_sized(
    const uint8_t *restrict in, ptrdiff_t pitch, int channels, int size, ptrdiff_t count, uint8_t *restrict out)
{
    for (ptrdiff_t x = 0; x < count; x++)
        for (int c = 0; c < channels; c++)
            memcpy(out + (x * channels + c) * size, in + c * pitch + x * size, size);
}

MIO_INLINE void interleave_any(const uint8_t *in, ptrdiff_t pitch, int channels, int size, int count, uint8_t *out)
{
    switch (channels == 1 ? 0 : channels * size) {
    case 3: interleave_sized(in, pitch, 3, 1, count, out); break;
    case 4: interleave_sized(in, pitch, 4, 1, count, out); break;
    case 6: interleave_sized(in, pitch, 3, 2, count, out); break;
    case 8: interleave_sized(in, pitch, 4, 2, count, out); break;
    case 12: interleave_sized(in, pitch, 3, 4, count, out); break;
    case 16: interleave_sized(in, pitch, 4, 4, count, out); break;
    default: memcpy(out, in, (size_t)count * size);
    }
}

/* A transposition writes a short piece of each row, which the processor does not see coming. */
MIO_INLINE void prefetch_later_row(const uint8_t *out, ptrdiff_t stride, ptrdiff_t x, int count, int bytes)
{
    enum { AHEAD = 16 };
    if (x + AHEAD >= count)
        return;
    for (int i = 0; i < bytes; i += 64)
        __builtin_prefetch(out + (x + AHEAD) * stride + i, 1);
    __builtin_prefetch(out + (x + AHEAD) * stride + bytes - 1, 1);
}

MIO_INLINE void transpose_sized(
    const uint8_t *restrict in, ptrdiff_t pitch, int rows, int size, int count, uint8_t *restrict out, ptrdiff_t stride)
{
    /* One move of a whole word is faster than two of its parts, and the next pixel overwrites the excess. */
    int word = size % 3 ? size : size / 3 * 4;
    for (ptrdiff_t x = 0; x < count; x++) {
        const uint8_t *from = in + x * size;
        uint8_t *to = out + x * stride;
        prefetch_later_row(out, stride, x, count, rows * size);
#pragma GCC unroll 4
        for (int y = 1; y < rows; y++, from += pitch, to += size)
            memcpy(to, from, word);
        memcpy(to, from, size);
    }
}

MIO_INLINE void transpose_any(
    const uint8_t *in, ptrdiff_t pitch, int rows, int size, int count, uint8_t *out, ptrdiff_t stride)
{
    switch (size) {
    case 1: transpose_sized(in, pitch, rows, 1, count, out, stride); break;
    case 2: transpose_sized(in, pitch, rows, 2, count, out, stride); break;
    case 3: transpose_sized(in, pitch, rows, 3, count, out, stride); break;
    case 4: transpose_sized(in, pitch, rows, 4, count, out, stride); break;
    case 6: transpose_sized(in, pitch, rows, 6, count, out, stride); break;
    case 8: transpose_sized(in, pitch, rows, 8, count, out, stride); break;
    case 12: transpose_sized(in, pitch, rows, 12, count, out, stride); break;
    default: transpose_sized(in, pitch, rows, 16, count, out, stride);
    }
}

#endif
