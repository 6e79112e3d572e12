/* The operations that only move values, with AVX2. Bytes need it spelled out; the compiler manages the rest. */
#ifndef MIO_SHUFFLE_AVX2_H
#define MIO_SHUFFLE_AVX2_H

#include "avx2.h"
#include "shuffle.h"

AVX2 static void gather(const uint8_t *in, int wide, int step, int low_bits, int count, uint8_t *out)
{
    gather_any(in, wide, step, low_bits, count, out);
}

AVX2 static void reverse(const uint8_t *in, int size, int count, uint8_t *out)
{
    reverse_any(in, size, count, out);
}

/* 32 pixels of three bytes. As 16 and 3 are coprime, each channel needs every position of a half exactly once over
 * the three 16-byte outputs, so one shuffle per channel serves them all. */
AVX2_INLINE void interleave_block(const uint8_t *in, ptrdiff_t pitch, uint8_t *out)
{
    const __m256i red = both_halves(_mm_setr_epi8(0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5));
    const __m256i green = both_halves(_mm_setr_epi8(5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10));
    const __m256i blue = both_halves(_mm_setr_epi8(10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15));
    const __m256i second = both_halves(_mm_setr_epi8(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0));
    const __m256i third = both_halves(_mm_setr_epi8(0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0));
    __m256i r = _mm256_shuffle_epi8(read32(in), red);
    __m256i g = _mm256_shuffle_epi8(read32(in + pitch), green);
    __m256i b = _mm256_shuffle_epi8(read32(in + 2 * pitch), blue);
    __m256i start = _mm256_blendv_epi8(_mm256_blendv_epi8(r, g, second), b, third);
    __m256i middle = _mm256_blendv_epi8(_mm256_blendv_epi8(g, b, second), r, third);
    __m256i end = _mm256_blendv_epi8(_mm256_blendv_epi8(b, r, second), g, third);
    write32(out, _mm256_permute2x128_si256(start, middle, 0x20));
    write32(out + 32, _mm256_blend_epi32(end, start, 0xf0));
    write32(out + 64, _mm256_permute2x128_si256(middle, end, 0x31));
}

AVX2 static void interleave(const uint8_t *in, ptrdiff_t pitch, int channels, int size, int count, uint8_t *out)
{
    if (channels != 3 || size != 1 || count < MIO_BLOCK) {
        interleave_any(in, pitch, channels, size, count, out);
        return;
    }
    ptrdiff_t last = count - MIO_BLOCK;
    for (ptrdiff_t x = 0; x < last; x += MIO_BLOCK)
        interleave_block(in + x, pitch, out + 3 * x);
    interleave_block(in + last, pitch, out + 3 * last);
}

/* 8 rows of 4 pixels, which are widened to four bytes for the transposition. */
AVX2_INLINE void transpose_triples(const uint8_t *in, ptrdiff_t pitch, uint8_t *out, ptrdiff_t stride)
{
    const __m256i widen = both_halves(_mm_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1));
    const __m256i shrink = both_halves(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    __m256i rows[4];
    for (int y = 0; y < 4; y++)
        rows[y] = _mm256_shuffle_epi8(read_halves(in + y * pitch, in + (y + 4) * pitch), widen);
    for (int x = 0; x < 4; x++) {
        __m256i ab = x < 2 ? _mm256_unpacklo_epi32(rows[0], rows[1]) : _mm256_unpackhi_epi32(rows[0], rows[1]);
        __m256i cd = x < 2 ? _mm256_unpacklo_epi32(rows[2], rows[3]) : _mm256_unpackhi_epi32(rows[2], rows[3]);
        __m256i column = x % 2 ? _mm256_unpackhi_epi64(ab, cd) : _mm256_unpacklo_epi64(ab, cd);
        column = _mm256_shuffle_epi8(column, shrink);
        __m128i second = _mm256_extracti128_si256(column, 1);
        _mm_storeu_si128((__m128i *)(out + x * stride), _mm256_castsi256_si128(column) | _mm_slli_si128(second, 12));
        _mm_storel_epi64((__m128i *)(out + x * stride + 16), _mm_srli_si128(second, 4));
    }
}

/* 32 rows of 16 bytes. Four perfect shuffles transpose each half. */
AVX2_INLINE void transpose_bytes(const uint8_t *in, ptrdiff_t pitch, uint8_t *out, ptrdiff_t stride)
{
    __m256i rounds[5][16];
    for (int y = 0; y < 16; y++)
        rounds[0][y] = read_halves(in + y * pitch, in + (y + 16) * pitch);
    for (int r = 0; r < 4; r++) {
        for (int y = 0; y < 8; y++) {
            rounds[r + 1][2 * y] = _mm256_unpacklo_epi8(rounds[r][y], rounds[r][y + 8]);
            rounds[r + 1][2 * y + 1] = _mm256_unpackhi_epi8(rounds[r][y], rounds[r][y + 8]);
        }
    }
    for (int x = 0; x < 16; x++)
        write32(out + x * stride, rounds[4][x]);
}

/* The last block in each direction overlaps the one before it. */
AVX2_INLINE void transpose_blocks(
    const uint8_t *in, ptrdiff_t pitch, int rows, int size, int count, uint8_t *out, ptrdiff_t stride)
{
    const int high = size == 1 ? 32 : 8, wide = size == 1 ? 16 : 4;
    if (rows < high || count < wide) {
        transpose_sized(in, pitch, rows, size, count, out, stride);
        return;
    }
    for (ptrdiff_t left = 0; left < count; left += wide) {
        ptrdiff_t x = left < count - wide ? left : count - wide;
        for (int i = 0; i < wide; i++)
            prefetch_later_row(out, stride, x + i, count, rows * size);
        for (ptrdiff_t top = 0; top < rows; top += high) {
            ptrdiff_t y = top < rows - high ? top : rows - high;
            if (size == 1)
                transpose_bytes(in + y * pitch + x, pitch, out + x * stride + y, stride);
            else
                transpose_triples(in + y * pitch + 3 * x, pitch, out + x * stride + 3 * y, stride);
        }
    }
}

AVX2 static void transpose(
    const uint8_t *in, ptrdiff_t pitch, int rows, int size, int count, uint8_t *out, ptrdiff_t stride)
{
    switch (size) {
    case 1: transpose_blocks(in, pitch, rows, 1, count, out, stride); break;
    case 3: transpose_blocks(in, pitch, rows, 3, count, out, stride); break;
    default: transpose_any(in, pitch, rows, size, count, out, stride);
    }
}

#endif
