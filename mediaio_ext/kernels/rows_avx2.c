/* The row operations with AVX2, FMA and F16C. */
#include "rows.h"

#ifndef __x86_64__

const mio_rows *mio_rows_avx2(void)
{
    return NULL;
}

#else

#include <immintrin.h>

#include "shuffle.h"

#define AVX2 __attribute__((target("avx2,fma,f16c")))
#define AVX2_INLINE AVX2 MIO_INLINE

AVX2_INLINE __m256i read32(const void *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

AVX2_INLINE __m128i read16(const void *from)
{
    return _mm_loadu_si128((const __m128i *)from);
}

AVX2_INLINE __m256i read_halves(const void *low, const void *high)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(read16(low)), read16(high), 1);
}

AVX2_INLINE void write32(void *to, __m256i value)
{
    _mm256_storeu_si256((__m256i *)to, value);
}

AVX2_INLINE __m256 clamp(__m256 value, __m256 peak)
{
    return _mm256_min_ps(_mm256_max_ps(value, _mm256_setzero_ps()), peak);
}

/* As floats, samples a, a + 1, b, b + 1 of the low half and c, c + 1, d, d + 1 of the high half. */
AVX2_INLINE __m256 pick(__m256i samples, int wide, int a, int b, int c, int d)
{
#define AT(i) (int)(wide ? 0x80800100u + 0x202u * (i) : 0x80808000u + (i))
    __m256i order = _mm256_setr_epi32(AT(a), AT(a + 1), AT(b), AT(b + 1), AT(c), AT(c + 1), AT(d), AT(d + 1));
#undef AT
    return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(samples, order));
}

/* Eight samples, in both halves. */
AVX2_INLINE __m256i read_twice(const uint8_t *samples, int wide, ptrdiff_t x)
{
    if (wide)
        return _mm256_broadcastsi128_si256(read16(samples + 2 * x));
    return _mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)(samples + x)));
}

/* The j-th quarter of a block of 32 samples. Floats are wanted in order. Bytes are wanted as 4j to 4j + 3 and
 * 4j + 16 to 4j + 19, which packing, as it never crosses halves, puts in order. */
AVX2_INLINE __m256 quarter(const uint8_t *samples, int wide, int bytes, int j)
{
    if (!bytes)
        return pick(read_twice(samples, wide, 8 * j), wide, 0, 2, 4, 6);
    int at = wide ? j % 2 * 4 : j * 4;
    __m256i all = wide ? read_halves(samples + j / 2 * 16, samples + j / 2 * 16 + 32) : read32(samples);
    return pick(all, wide, at, at + 2, at, at + 2);
}

/* The chroma of quarters 2j and 2j + 1, ordered so that unpacking it with itself gives those two. */
AVX2_INLINE __m256 shared_chroma(const uint8_t *samples, int wide, int bytes, int j)
{
    if (!bytes)
        return pick(read_twice(samples, wide, 8 * j), wide, 0, 4, 2, 6);
    if (wide)
        return pick(read32(samples), 1, 4 * j, 4 * j + 2, 4 * j, 4 * j + 2);
    return pick(_mm256_broadcastsi128_si256(read16(samples)), 0, 4 * j, 4 * j + 2, 4 * j + 8, 4 * j + 10);
}

AVX2_INLINE __m256 mix_chroma(const __m256 *m, __m256 u, __m256 v)
{
    return _mm256_fmadd_ps(m[1], u, _mm256_fmadd_ps(m[2], v, m[3]));
}

AVX2_INLINE void load_blocks(
    const mio_line *line, int wide, int subsampled, int channels, int bytes, int blocks, uint8_t *out, ptrdiff_t pitch)
{
    const uint8_t *y = line->samples[0], *u = line->samples[1], *v = line->samples[2];
    const __m256 peak = _mm256_set1_ps(line->peak);
    __m256 m[3][4];
    for (int c = 0; c < channels; c++)
        for (int i = 0; i < 4; i++)
            m[c][i] = _mm256_set1_ps(line->matrix[c][i]);

    for (; blocks > 0; blocks--) {
        __m256i words[3][2];
#pragma GCC unroll 2
        for (int j = 0; j < 2; j++) {
            __m256 y0 = quarter(y, wide, bytes, 2 * j), y1 = quarter(y, wide, bytes, 2 * j + 1);
            __m256 u0 = subsampled ? shared_chroma(u, wide, bytes, j) : quarter(u, wide, bytes, 2 * j);
            __m256 v0 = subsampled ? shared_chroma(v, wide, bytes, j) : quarter(v, wide, bytes, 2 * j);
            __m256 u1 = subsampled ? u0 : quarter(u, wide, bytes, 2 * j + 1);
            __m256 v1 = subsampled ? v0 : quarter(v, wide, bytes, 2 * j + 1);
#pragma GCC unroll 3
            for (int c = 0; c < channels; c++) {
                __m256 mixed = mix_chroma(m[c], u0, v0);
                __m256 a = subsampled ? _mm256_unpacklo_ps(mixed, mixed) : mixed;
                __m256 b = subsampled ? _mm256_unpackhi_ps(mixed, mixed) : mix_chroma(m[c], u1, v1);
                a = _mm256_fmadd_ps(m[c][0], y0, a);
                b = _mm256_fmadd_ps(m[c][0], y1, b);
                if (bytes) {
                    words[c][j] = _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
                } else {
                    _mm256_storeu_ps((float *)(out + c * pitch) + 16 * j, clamp(a, peak));
                    _mm256_storeu_ps((float *)(out + c * pitch) + 16 * j + 8, clamp(b, peak));
                }
            }
        }
        for (int c = 0; bytes && c < channels; c++)
            write32(out + c * pitch, _mm256_packus_epi16(words[c][0], words[c][1]));
        y += MIO_BLOCK << wide;
        u += MIO_BLOCK << wide >> subsampled;
        v += MIO_BLOCK << wide >> subsampled;
        out += bytes ? MIO_BLOCK : MIO_BLOCK * sizeof(float);
    }
}

AVX2_INLINE void load_shaped(const mio_line *line, int channels, int bytes, int blocks, uint8_t *out, ptrdiff_t pitch)
{
    switch (line->wide * 2 + line->subsampled) {
    case 0: load_blocks(line, 0, 0, channels, bytes, blocks, out, pitch); break;
    case 1: load_blocks(line, 0, 1, channels, bytes, blocks, out, pitch); break;
    case 2: load_blocks(line, 1, 0, channels, bytes, blocks, out, pitch); break;
    default: load_blocks(line, 1, 1, channels, bytes, blocks, out, pitch);
    }
}

AVX2 static void load_whole_blocks(const mio_line *line, int bytes, int blocks, uint8_t *out, ptrdiff_t pitch)
{
    switch ((line->channels == 3) * 2 + bytes) {
    case 0: load_shaped(line, 1, 0, blocks, out, pitch); break;
    case 1: load_shaped(line, 1, 1, blocks, out, pitch); break;
    case 2: load_shaped(line, 3, 0, blocks, out, pitch); break;
    default: load_shaped(line, 3, 1, blocks, out, pitch);
    }
}

AVX2 static void load_any(const mio_line *line, int bytes, int count, uint8_t *out, ptrdiff_t pitch)
{
    int left = count % MIO_BLOCK, done = count - left;
    load_whole_blocks(line, bytes, done / MIO_BLOCK, out, pitch);
    if (!left)
        return;
    /* The plane may end with this row, so its last samples are read from a copy. */
    uint8_t copies[3][2 * MIO_BLOCK] = {{0}};
    mio_line tail = *line;
    for (int i = 0; i < 3; i++) {
        int shift = i > 0 && line->subsampled;
        memcpy(copies[i], line->samples[i] + (done >> shift << line->wide), (left + shift) >> shift << line->wide);
        tail.samples[i] = copies[i];
    }
    load_whole_blocks(&tail, bytes, 1, out + done * (bytes ? 1 : sizeof(float)), pitch);
}

static void load(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch)
{
    load_any(line, 0, count, out, pitch);
}

static void load_bytes(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch)
{
    load_any(line, 1, count, out, pitch);
}

AVX2 static void blend(const float *const *rows, const float *weights, int taps, int count, float peak, float *out)
{
    const __m256 top = _mm256_set1_ps(peak);
    for (ptrdiff_t x = 0; x < count; x += MIO_BLOCK) {
        __m256 sums[4] = {{0}};
        for (int t = 0; t < taps; t++) {
            __m256 weight = _mm256_broadcast_ss(weights + t);
            for (int i = 0; i < 4; i++)
                sums[i] = _mm256_fmadd_ps(weight, _mm256_loadu_ps(rows[t] + x + 8 * i), sums[i]);
        }
        for (int i = 0; i < 4; i++)
            _mm256_storeu_ps(out + x + 8 * i, clamp(sums[i], top));
    }
}

AVX2_INLINE void resample_taps(const mio_filter *filter, int taps, const float *in, float *out)
{
    const __m256 peak = _mm256_set1_ps(filter->peak);
    const float *weights = filter->weights;
    const int *starts = filter->starts, *end = starts + filter->count;
    for (; starts < end; starts += 8, out += 8) {
        __m256 sums[4] = {{0}};
        for (int t = 0; t < taps; t += 4, weights += 32) {
            for (int i = 0; i < 4; i++) {
                __m256 values = _mm256_castsi256_ps(read_halves(in + starts[i] + t, in + starts[i + 4] + t));
                sums[i] = _mm256_fmadd_ps(values, _mm256_loadu_ps(weights + 8 * i), sums[i]);
            }
        }
        __m256 ab = _mm256_add_ps(_mm256_unpacklo_ps(sums[0], sums[1]), _mm256_unpackhi_ps(sums[0], sums[1]));
        __m256 cd = _mm256_add_ps(_mm256_unpacklo_ps(sums[2], sums[3]), _mm256_unpackhi_ps(sums[2], sums[3]));
        __m256 totals = _mm256_add_ps(_mm256_shuffle_ps(ab, cd, 0x44), _mm256_shuffle_ps(ab, cd, 0xee));
        _mm256_storeu_ps(out, clamp(totals, peak));
    }
}

AVX2 static void resample(const mio_filter *filter, const float *in, float *out)
{
    switch (filter->taps) {
    case 4: resample_taps(filter, 4, in, out); break;
    case 8: resample_taps(filter, 8, in, out); break;
    case 12: resample_taps(filter, 12, in, out); break;
    default: resample_taps(filter, filter->taps, in, out);
    }
}

AVX2_INLINE __m256i pack_words(__m256i a, __m256i b)
{
    return _mm256_permute4x64_epi64(_mm256_packus_epi32(a, b), 0xd8);
}

AVX2_INLINE __m256i to_bfloat16(__m256 value)
{
    __m256i bits = _mm256_castps_si256(value);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    return _mm256_srli_epi32(_mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff)), 16);
}

AVX2 static void narrow(const float *in, int count, float scale, float bias, int dtype, uint8_t *out)
{
    for (ptrdiff_t x = 0; x < count; x += MIO_BLOCK) {
        __m256 v[4];
        for (int i = 0; i < 4; i++)
            v[i] = _mm256_fmadd_ps(_mm256_loadu_ps(in + x + 8 * i), _mm256_set1_ps(scale), _mm256_set1_ps(bias));
        switch (dtype) {
        case MIO_UINT8: {
            __m256i low = _mm256_packs_epi32(_mm256_cvtps_epi32(v[0]), _mm256_cvtps_epi32(v[1]));
            __m256i high = _mm256_packs_epi32(_mm256_cvtps_epi32(v[2]), _mm256_cvtps_epi32(v[3]));
            __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
            write32(out + x, _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), order));
            break;
        }
        case MIO_UINT16:
            for (int i = 0; i < 4; i += 2)
                write32(out + 2 * x + 16 * i, pack_words(_mm256_cvtps_epi32(v[i]), _mm256_cvtps_epi32(v[i + 1])));
            break;
        case MIO_FLOAT16:
            for (int i = 0; i < 4; i++)
                _mm_storeu_si128((__m128i *)(out + 2 * x) + i, _mm256_cvtps_ph(v[i], _MM_FROUND_TO_NEAREST_INT));
            break;
        case MIO_BFLOAT16:
            for (int i = 0; i < 4; i += 2)
                write32(out + 2 * x + 16 * i, pack_words(to_bfloat16(v[i]), to_bfloat16(v[i + 1])));
            break;
        default:
            for (int i = 0; i < 4; i++)
                _mm256_storeu_ps((float *)out + x + 8 * i, v[i]);
        }
    }
}

AVX2 static void reverse(const uint8_t *in, int size, int count, uint8_t *out)
{
    reverse_any(in, size, count, out);
}

AVX2_INLINE __m256i both_halves(__m128i half)
{
    return _mm256_broadcastsi128_si256(half);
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

AVX2 static void transpose(
    const uint8_t *in, ptrdiff_t pitch, int rows, int size, int count, uint8_t *out, ptrdiff_t stride)
{
    transpose_any(in, pitch, rows, size, count, out, stride);
}

const mio_rows *mio_rows_avx2(void)
{
    static const mio_rows rows = {load, load_bytes, blend, resample, narrow, reverse, interleave, transpose};
    /* F16C is older than AVX2 on every processor, and not every compiler can ask for it. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &rows : NULL;
}

#endif
