/* Resizing to uint8 in 16-bit fixed point, with NEON. It is words_avx2.c's arithmetic, step for step. */
#include "rows.h"

#ifdef __aarch64__

#include <arm_neon.h>

MIO_INLINE int16x8_t to_full_scale(int16x8_t half)
{
    half = vmaxq_s16(half, vdupq_n_s16(0));
    return vqaddq_s16(half, half);
}

/* 8 samples from the xth on, centred on zero and moved to the high bits. */
MIO_INLINE int16x8_t centred(const uint8_t *samples, ptrdiff_t x, int wide, int16x8_t shift)
{
    uint16x8_t words = wide ? vshlq_u16(vld1q_u16((const uint16_t *)samples + x), shift)
                            : vshll_n_u8(vld1_u8(samples + x), 8);
    return vreinterpretq_s16_u16(veorq_u16(words, vdupq_n_u16(0x8000)));
}

MIO_INLINE int16x8_t mix_chroma(const int16x8_t *m, int16x8_t u, int16x8_t v)
{
    return vaddq_s16(vaddq_s16(vqrdmulhq_s16(m[1], u), m[3]), vqrdmulhq_s16(m[2], v));
}

MIO_INLINE void load_blocks(
    const mio_line *line, int16x8_t m[3][4], int wide, int subsampled, int blocks, uint8_t *out, ptrdiff_t pitch)
{
    const uint8_t *y = line->samples[0], *u = line->samples[1], *v = line->samples[2];
    const int16x8_t shift = vdupq_n_s16((int16_t)(16 - line->depth));
    const int channels = line->channels;
    for (ptrdiff_t x = 0; x < (ptrdiff_t)blocks * MIO_BLOCK; x += 16) {
        int16x8_t y0 = centred(y, x, wide, shift), y1 = centred(y, x + 8, wide, shift);
        int16x8_t u0 = centred(u, x >> subsampled, wide, shift), u1 = subsampled ? u0 : centred(u, x + 8, wide, shift);
        int16x8_t v0 = centred(v, x >> subsampled, wide, shift), v1 = subsampled ? v0 : centred(v, x + 8, wide, shift);
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++) {
            if (c == 1 && channels == 1)
                break;
            int16_t *to = (int16_t *)(out + c * pitch) + x;
            int16x8_t mixed = mix_chroma(m[c], u0, v0);
            int16x8_t a = subsampled ? vzip1q_s16(mixed, mixed) : mixed;
            int16x8_t b = subsampled ? vzip2q_s16(mixed, mixed) : mix_chroma(m[c], u1, v1);
            vst1q_s16(to, to_full_scale(vqaddq_s16(vqrdmulhq_s16(m[c][0], y0), a)));
            vst1q_s16(to + 8, to_full_scale(vqaddq_s16(vqrdmulhq_s16(m[c][0], y1), b)));
        }
    }
}

static void load_whole_blocks(const mio_line *line, int16x8_t m[3][4], int blocks, uint8_t *out, ptrdiff_t pitch)
{
    switch ((line->depth > 8) * 2 + line->subsampled) {
    case 0: load_blocks(line, m, 0, 0, blocks, out, pitch); break;
    case 1: load_blocks(line, m, 0, 1, blocks, out, pitch); break;
    case 2: load_blocks(line, m, 1, 0, blocks, out, pitch); break;
    default: load_blocks(line, m, 1, 1, blocks, out, pitch);
    }
}

MIO_INLINE int16x8_t constant(float value)
{
    return vdupq_n_s16((int16_t)vcvtns_s32_f32(value));
}

static void load_words(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch)
{
    int blocks = count / MIO_BLOCK;
    int16x8_t m[3][4];
    mio_line_end end;
    for (int c = 0; c < line->channels; c++)
        for (int i = 0; i < 4; i++)
            m[c][i] = constant(mio_word_coefficient(line, c, i));
    load_whole_blocks(line, m, blocks, out, pitch);
    if (mio_copy_end(line, count, &end))
        load_whole_blocks(&end.line, m, 1, out + blocks * MIO_BLOCK * sizeof(int16_t), pitch);
}

static void blend_words(
    const uint8_t *const *rows, const float *weights, int taps, ptrdiff_t bytes, float peak, uint8_t *out)
{
    int16x8_t fixed[MIO_WORD_TAPS];
    (void)peak;
    for (int t = 0; t < taps; t++)
        fixed[t] = constant(weights[t] * MIO_WORD_WEIGHT);
    for (ptrdiff_t x = 0; x < bytes; x += 128) {
        int16x8_t sums[8] = {{0}};
        for (int t = 0; t < taps; t++)
            for (int i = 0; i < 8; i++)
                sums[i] = vaddq_s16(sums[i], vqrdmulhq_s16(fixed[t], vld1q_s16((const int16_t *)(rows[t] + x) + 8 * i)));
        for (int i = 0; i < 8; i++)
            vst1q_s16((int16_t *)(out + x) + 8 * i, to_full_scale(sums[i]));
    }
}

MIO_INLINE int16x4_t totals(const int32x4_t *sums)
{
    int32x4_t total = vpaddq_s32(vpaddq_s32(sums[0], sums[1]), vpaddq_s32(sums[2], sums[3]));
    return vqmovn_s32(vshrq_n_s32(total, __builtin_ctz(MIO_WORD_WEIGHT)));
}

MIO_INLINE void resample_taps(const mio_filter filter, int taps, const uint8_t *in, uint8_t *restrict out)
{
    for (ptrdiff_t x = 0; x < filter.count; x += 8) {
        const int16_t *weights = (const int16_t *)filter.weights + x * taps;
        const int *starts = filter.starts + x;
        for (int c = 0; c < filter.channels; c++) {
            const int16_t *row = (const int16_t *)(in + c * filter.in_pitch);
            int32x4_t sums[8] = {{0}};
            for (ptrdiff_t t = 0; t < taps; t += 8) {
#pragma GCC unroll 8
                for (int i = 0; i < 8; i++) {
                    int16x8_t values = vld1q_s16(row + starts[i] + t);
                    int16x8_t factors = vld1q_s16(weights + 8 * t + mio_weight_index(8, taps, i, 0));
                    sums[i] = vmlal_s16(sums[i], vget_low_s16(values), vget_low_s16(factors));
                    sums[i] = vmlal_high_s16(sums[i], values, factors);
                }
            }
            int16x8_t words = vcombine_s16(totals(sums), totals(sums + 4));
            vst1q_s16((int16_t *)(out + c * filter.out_pitch) + x, vmaxq_s16(words, vdupq_n_s16(0)));
        }
    }
}

static void resample_words(const mio_filter *filter, const uint8_t *in, uint8_t *out)
{
    switch (filter->taps) {
    case 8: resample_taps(*filter, 8, in, out); break;
    case 16: resample_taps(*filter, 16, in, out); break;
    default: resample_taps(*filter, filter->taps, in, out);
    }
}

static void narrow_words(const uint8_t *in, int count, float scale, float bias, int dtype, uint8_t *restrict out)
{
    const int16_t *words = (const int16_t *)in;
    if (dtype == MIO_FLOAT32) {
        mio_words_to_floats(words, count, scale, bias, (float *)out);
        return;
    }
    for (ptrdiff_t x = 0; x < count; x += 16) {
        uint8x8_t low = vqmovun_s16(vqrdmulhq_n_s16(vld1q_s16(words + x), 255));
        vst1q_u8(out + x, vqmovun_high_s16(low, vqrdmulhq_n_s16(vld1q_s16(words + x + 8), 255)));
    }
}

const mio_arithmetic mio_words_neon = {load_words, blend_words, resample_words, narrow_words};

#endif
