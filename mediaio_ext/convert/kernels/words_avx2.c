/* Resizing to uint8 in 16-bit fixed point, with AVX2. */
#include "rows.h"

#ifdef __x86_64__

#include "avx2.h"

AVX2_INLINE __m256i to_full_scale(__m256i half)
{
    half = _mm256_max_epi16(half, _mm256_setzero_si256());
    return _mm256_adds_epi16(half, half);
}

/* 16 samples, centred on zero and moved to the high bits. `paired` orders them so that unpacking the result with
 * itself gives pixels 0 to 15 and 16 to 31. */
AVX2_INLINE __m256i centred(const uint8_t *samples, int wide, __m128i shift, int paired)
{
    __m256i words;
    if (wide) {
        words = _mm256_sll_epi16(paired ? _mm256_permute4x64_epi64(read32(samples), 0xd8) : read32(samples), shift);
    } else {
#define FOUR(i) (0x0380028001800080 + 0x0100010001000100 * (i))
        __m256i order = _mm256_setr_epi64x(FOUR(0), FOUR(paired ? 8 : 4), FOUR(paired ? 4 : 8), FOUR(12));
#undef FOUR
        words = _mm256_shuffle_epi8(both_halves(read16(samples)), order);
    }
    return _mm256_xor_si256(words, _mm256_set1_epi16(INT16_MIN));
}

AVX2_INLINE __m256i mix_chroma(const __m256i *m, __m256i u, __m256i v)
{
    return _mm256_add_epi16(_mm256_add_epi16(_mm256_mulhrs_epi16(m[1], u), m[3]), _mm256_mulhrs_epi16(m[2], v));
}

AVX2_INLINE void load_blocks(
    const mio_line *line, __m256i m[3][4], int wide, int subsampled, int blocks, uint8_t *out, ptrdiff_t pitch)
{
    const uint8_t *y = line->samples[0], *u = line->samples[1], *v = line->samples[2];
    const __m128i shift = _mm_cvtsi32_si128(16 - line->depth);
    const int second = 16 << wide, channels = line->channels;
    for (; blocks > 0; blocks--) {
        __m256i y0 = centred(y, wide, shift, 0), y1 = centred(y + second, wide, shift, 0);
        __m256i u0 = centred(u, wide, shift, subsampled), u1 = subsampled ? u0 : centred(u + second, wide, shift, 0);
        __m256i v0 = centred(v, wide, shift, subsampled), v1 = subsampled ? v0 : centred(v + second, wide, shift, 0);
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++) {
            if (c == 1 && channels == 1)
                break;
            __m256i mixed = mix_chroma(m[c], u0, v0);
            __m256i a = subsampled ? _mm256_unpacklo_epi16(mixed, mixed) : mixed;
            __m256i b = subsampled ? _mm256_unpackhi_epi16(mixed, mixed) : mix_chroma(m[c], u1, v1);
            write32(out + c * pitch, to_full_scale(_mm256_adds_epi16(_mm256_mulhrs_epi16(m[c][0], y0), a)));
            write32(out + c * pitch + 32, to_full_scale(_mm256_adds_epi16(_mm256_mulhrs_epi16(m[c][0], y1), b)));
        }
        y += MIO_BLOCK << wide;
        u += MIO_BLOCK << wide >> subsampled;
        v += MIO_BLOCK << wide >> subsampled;
        out += MIO_BLOCK * sizeof(int16_t);
    }
}

/* One channel that is made of the first component alone. */
AVX2_INLINE void load_plane(const mio_line *line, const __m256i *m, int wide, int blocks, uint8_t *out)
{
    const uint8_t *samples = line->samples[0];
    const __m128i shift = _mm_cvtsi32_si128(16 - line->depth);
    const __m256i scale = m[0], offset = m[3];
    for (int i = 0; i < 2 * blocks; i++, samples += 16 << wide, out += 32) {
        __m256i scaled = _mm256_mulhrs_epi16(scale, centred(samples, wide, shift, 0));
        write32(out, to_full_scale(_mm256_adds_epi16(scaled, offset)));
    }
}

AVX2 static void load_whole_blocks(const mio_line *line, __m256i m[3][4], int blocks, uint8_t *out, ptrdiff_t pitch)
{
    int alone = line->channels == 1 && !line->matrix[0][1] && !line->matrix[0][2];
    switch (alone ? 4 + (line->depth > 8) : (line->depth > 8) * 2 + line->subsampled) {
    case 0: load_blocks(line, m, 0, 0, blocks, out, pitch); break;
    case 1: load_blocks(line, m, 0, 1, blocks, out, pitch); break;
    case 2: load_blocks(line, m, 1, 0, blocks, out, pitch); break;
    case 3: load_blocks(line, m, 1, 1, blocks, out, pitch); break;
    case 4: load_plane(line, m[0], 0, blocks, out); break;
    default: load_plane(line, m[0], 1, blocks, out);
    }
}

AVX2_INLINE __m256i constant(float value)
{
    return _mm256_set1_epi16((int16_t)_mm_cvtss_si32(_mm_set_ss(value)));
}

AVX2 static void load(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch)
{
    int blocks = count / MIO_BLOCK;
    __m256i m[3][4];
    mio_line_end end;
    for (int c = 0; c < line->channels; c++)
        for (int i = 0; i < 4; i++)
            m[c][i] = constant(mio_word_coefficient(line, c, i));
    load_whole_blocks(line, m, blocks, out, pitch);
    if (mio_copy_end(line, count, &end))
        load_whole_blocks(&end.line, m, 1, out + blocks * MIO_BLOCK * sizeof(int16_t), pitch);
}

AVX2 static void blend(
    const uint8_t *const *rows, const float *weights, int taps, ptrdiff_t bytes, float peak, uint8_t *out)
{
    __m256i fixed[MIO_WORD_TAPS];
    (void)peak;
    for (int t = 0; t < taps; t++)
        fixed[t] = constant(weights[t] * MIO_WORD_WEIGHT);
    for (ptrdiff_t x = 0; x < bytes; x += 128) {
        __m256i sums[4] = {{0}};
        for (int t = 0; t < taps; t++)
            for (int i = 0; i < 4; i++)
                sums[i] = _mm256_add_epi16(sums[i], _mm256_mulhrs_epi16(fixed[t], read32(rows[t] + x + 32 * i)));
        for (int i = 0; i < 4; i++)
            write32(out + x + 32 * i, to_full_scale(sums[i]));
    }
}

/* In each half: a0 + a2, b0 + b2, a1 + a3, b1 + b3. */
AVX2_INLINE __m256i fold(__m256i a, __m256i b)
{
    return _mm256_add_epi32(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
}

AVX2_INLINE void resample_taps(const mio_filter filter, int taps, const uint8_t *in, uint8_t *restrict out)
{
    for (ptrdiff_t x = 0; x < filter.count; x += 8) {
        const int16_t *weights = (const int16_t *)filter.weights + x * taps;
        const int *starts = filter.starts + x;
        for (int c = 0; c < filter.channels; c++) {
            const int16_t *row = (const int16_t *)(in + c * filter.in_pitch);
            __m256i sums[4] = {{0}};
            for (int t = 0; t < taps; t += 8) {
                for (int i = 0; i < 4; i++) {
                    __m256i values = read_halves(row + starts[i] + t, row + starts[i + 4] + t);
                    sums[i] = _mm256_add_epi32(sums[i], _mm256_madd_epi16(values, read32(weights + 8 * t + 16 * i)));
                }
            }
            __m256i ab = fold(sums[0], sums[1]), cd = fold(sums[2], sums[3]);
            __m256i totals = _mm256_add_epi32(_mm256_unpacklo_epi64(ab, cd), _mm256_unpackhi_epi64(ab, cd));
            totals = _mm256_srai_epi32(totals, __builtin_ctz(MIO_WORD_WEIGHT));
            __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(totals), _mm256_extracti128_si256(totals, 1));
            words = _mm_max_epi16(words, _mm_setzero_si128());
            _mm_storeu_si128((__m128i *)(out + c * filter.out_pitch + 2 * x), words);
        }
    }
}

AVX2 static void resample(const mio_filter *filter, const uint8_t *in, uint8_t *out)
{
    switch (filter->taps) {
    case 8: resample_taps(*filter, 8, in, out); break;
    case 16: resample_taps(*filter, 16, in, out); break;
    default: resample_taps(*filter, filter->taps, in, out);
    }
}

AVX2 static void narrow(const uint8_t *in, int count, float scale, float bias, int dtype, uint8_t *restrict out)
{
    const __m256i levels = _mm256_set1_epi16(255);
    if (dtype == MIO_FLOAT32) {
        mio_words_to_floats((const int16_t *)in, count, scale, bias, (float *)out);
        return;
    }
    for (ptrdiff_t x = 0; x < count; x += MIO_BLOCK) {
        __m256i low = _mm256_mulhrs_epi16(read32(in + 2 * x), levels);
        __m256i high = _mm256_mulhrs_epi16(read32(in + 2 * x + 32), levels);
        write32(out + x, _mm256_permute4x64_epi64(_mm256_packus_epi16(low, high), 0xd8));
    }
}

const mio_arithmetic mio_words_avx2 = {load, blend, resample, narrow};

#endif
