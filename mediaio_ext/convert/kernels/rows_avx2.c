/* The row operations with AVX2, FMA and F16C. */
#include "rows.h"

#ifdef __x86_64__

#include "avx2.h"
#include "shuffle_avx2.h"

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
    switch ((line->depth > 8) * 2 + line->subsampled) {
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
    int blocks = count / MIO_BLOCK;
    mio_line_end end;
    load_whole_blocks(line, bytes, blocks, out, pitch);
    if (mio_copy_end(line, count, &end))
        load_whole_blocks(&end.line, bytes, 1, out + blocks * MIO_BLOCK * (bytes ? 1 : sizeof(float)), pitch);
}

static void load(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch)
{
    load_any(line, 0, count, out, pitch);
}

static void load_bytes(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch)
{
    load_any(line, 1, count, out, pitch);
}

AVX2 static void blend(
    const uint8_t *const *rows, const float *weights, int taps, ptrdiff_t bytes, float peak, uint8_t *out)
{
    const __m256 top = _mm256_set1_ps(peak);
    for (ptrdiff_t x = 0; x < bytes; x += 128) {
        __m256 sums[4] = {{0}};
        for (int t = 0; t < taps; t++) {
            __m256 weight = _mm256_set1_ps(weights[t]);
            for (int i = 0; i < 4; i++)
                sums[i] = _mm256_fmadd_ps(weight, _mm256_loadu_ps((const float *)(rows[t] + x) + 8 * i), sums[i]);
        }
        for (int i = 0; i < 4; i++)
            _mm256_storeu_ps((float *)(out + x) + 8 * i, clamp(sums[i], top));
    }
}

AVX2_INLINE void resample_taps(const mio_filter filter, int taps, const uint8_t *in, uint8_t *restrict out)
{
    const __m256 peak = _mm256_set1_ps(filter.peak);
    for (ptrdiff_t x = 0; x < filter.count; x += 8) {
        const float *weights = (const float *)filter.weights + x * taps;
        const int *starts = filter.starts + x;
        for (int c = 0; c < filter.channels; c++) {
            const float *row = (const float *)(in + c * filter.in_pitch);
            __m256 sums[4] = {{0}};
            for (int t = 0; t < taps; t += 4) {
                for (int i = 0; i < 4; i++) {
                    __m256 values = _mm256_castsi256_ps(read_halves(row + starts[i] + t, row + starts[i + 4] + t));
                    sums[i] = _mm256_fmadd_ps(values, _mm256_loadu_ps(weights + 8 * (t + i)), sums[i]);
                }
            }
            __m256 ab = _mm256_add_ps(_mm256_unpacklo_ps(sums[0], sums[1]), _mm256_unpackhi_ps(sums[0], sums[1]));
            __m256 cd = _mm256_add_ps(_mm256_unpacklo_ps(sums[2], sums[3]), _mm256_unpackhi_ps(sums[2], sums[3]));
            __m256 totals = _mm256_add_ps(_mm256_shuffle_ps(ab, cd, 0x44), _mm256_shuffle_ps(ab, cd, 0xee));
            _mm256_storeu_ps((float *)(out + c * filter.out_pitch) + x, clamp(totals, peak));
        }
    }
}

AVX2 static void resample(const mio_filter *filter, const uint8_t *in, uint8_t *out)
{
    switch (filter->taps) {
    case 4: resample_taps(*filter, 4, in, out); break;
    case 8: resample_taps(*filter, 8, in, out); break;
    case 12: resample_taps(*filter, 12, in, out); break;
    default: resample_taps(*filter, filter->taps, in, out);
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

AVX2 static void narrow(const uint8_t *row, int count, float scale, float bias, int dtype, uint8_t *out)
{
    const float *in = (const float *)row;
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

AVX2 static void map_tones(const mio_tone *tone, float peak, int count, uint8_t *row, ptrdiff_t pitch)
{
    mio_map_row(*tone, peak, count, (float *)row, (float *)(row + pitch), (float *)(row + 2 * pitch));
}

AVX2 static void adjust(
    const mio_plan *plan, mio_adjustment step, const float *means, int count, uint8_t *row, ptrdiff_t pitch)
{
    mio_adjust_row(plan, step, means, count, row, pitch);
}

AVX2 static unsigned long long sum_luma(const mio_plan *plan, int count, const uint8_t *row, ptrdiff_t pitch)
{
    return mio_sum_row(plan, count, row, pitch);
}

const mio_rows *mio_rows_native(void)
{
    static const mio_rows rows = {
        {load, blend, resample, narrow}, &mio_words_avx2, load_bytes, gather, reverse, interleave, transpose, map_tones,
        adjust, sum_luma,
    };
    /* F16C is older than AVX2 on every processor, and not every compiler can ask for it. */
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &rows : &mio_rows_portable;
}

#endif
