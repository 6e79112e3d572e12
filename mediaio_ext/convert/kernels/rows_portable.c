/* The row operations in plain C, written as loops that a compiler can vectorise. */
#include "rows.h"
#include "shuffle.h"

MIO_INLINE float sample(const uint8_t *samples, int wide, ptrdiff_t x)
{
    return wide ? ((const uint16_t *)samples)[x] : samples[x];
}

MIO_INLINE void put(uint8_t *out, int bytes, ptrdiff_t x, float value, float peak)
{
    if (bytes)
        out[x] = (uint8_t)mio_round(value, 255);
    else
        ((float *)out)[x] = mio_clamp(value, peak);
}

MIO_INLINE void load_channel(
    const mio_line *line, const float *m, int wide, int subsampled, int bytes, ptrdiff_t count, uint8_t *restrict out)
{
    const uint8_t *restrict y = line->samples[0], *restrict u = line->samples[1], *restrict v = line->samples[2];
    const float my = m[0], mu = m[1], mv = m[2], offset = m[3], peak = line->peak;
    const int group = 1 + subsampled;
    for (ptrdiff_t i = 0; i < count / group; i++) {
        float chroma = mu * sample(u, wide, i) + (mv * sample(v, wide, i) + offset);
        for (int j = 0; j < group; j++)
            put(out, bytes, i * group + j, my * sample(y, wide, i * group + j) + chroma, peak);
    }
    if (count % group) {
        float chroma = mu * sample(u, wide, count / 2) + (mv * sample(v, wide, count / 2) + offset);
        put(out, bytes, count - 1, my * sample(y, wide, count - 1) + chroma, peak);
    }
}

MIO_INLINE void load_any(const mio_line *line, int bytes, int count, uint8_t *out, ptrdiff_t pitch)
{
    for (int c = 0; c < line->channels; c++, out += pitch) {
        switch ((line->depth > 8) * 2 + line->subsampled) {
        case 0: load_channel(line, line->matrix[c], 0, 0, bytes, count, out); break;
        case 1: load_channel(line, line->matrix[c], 0, 1, bytes, count, out); break;
        case 2: load_channel(line, line->matrix[c], 1, 0, bytes, count, out); break;
        default: load_channel(line, line->matrix[c], 1, 1, bytes, count, out);
        }
    }
}

static void load(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch)
{
    load_any(line, 0, count, out, pitch);
}

static void load_bytes(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch)
{
    load_any(line, 1, count, out, pitch);
}

/* Compilers vectorise loops over taps badly, so there the lanes are spelled out. */
typedef float lanes __attribute__((vector_size(16), aligned(4), may_alias));

static void clamp_row(float *row, ptrdiff_t count, float peak)
{
    for (ptrdiff_t x = 0; x < count; x++)
        row[x] = mio_clamp(row[x], peak);
}

static void blend(
    const uint8_t *const *rows, const float *weights, int taps, ptrdiff_t bytes, float peak, uint8_t *restrict out)
{
    for (ptrdiff_t x = 0; x < bytes; x += 4 * sizeof(lanes)) {
        lanes sums[4] = {{0}};
        for (int t = 0; t < taps; t++)
            for (int i = 0; i < 4; i++)
                sums[i] += weights[t] * ((const lanes *)(rows[t] + x))[i];
        memcpy(out + x, sums, sizeof sums);
    }
    clamp_row((float *)out, bytes / sizeof(float), peak);
}

static void resample(const mio_filter *filter, const uint8_t *in, uint8_t *out)
{
    const int count = filter->count, taps = filter->taps;
    for (int c = 0; c < filter->channels; c++, in += filter->in_pitch, out += filter->out_pitch) {
        for (int x = 0; x < count; x++) {
            const float *values = (const float *)in + filter->starts[x];
            const float *weights = (const float *)filter->weights + mio_weight_index(4, taps, x, 0);
            lanes sums = {0};
            for (int t = 0; t < taps; t += 4)
                sums += *(const lanes *)(weights + 8 * t) * *(const lanes *)(values + t);
            ((float *)out)[x] = (sums[0] + sums[2]) + (sums[1] + sums[3]);
        }
        clamp_row((float *)out, count, filter->peak);
    }
}

MIO_INLINE void narrow_as(
    const uint8_t *restrict in, int count, float scale, float bias, int dtype, uint8_t *restrict out)
{
    for (ptrdiff_t x = 0; x < count; x++) {
        float value = ((const float *)in)[x] * scale + bias;
        switch (dtype) {
        case MIO_UINT8: out[x] = (uint8_t)mio_round(value, 255); break;
        case MIO_UINT16: ((uint16_t *)out)[x] = (uint16_t)mio_round(value, 65535); break;
        case MIO_FLOAT16: ((uint16_t *)out)[x] = mio_float16(value); break;
        case MIO_BFLOAT16: ((uint16_t *)out)[x] = mio_bfloat16(value); break;
        default: ((float *)out)[x] = value;
        }
    }
}

static void narrow(const uint8_t *in, int count, float scale, float bias, int dtype, uint8_t *out)
{
    switch (dtype) {
    case MIO_UINT8: narrow_as(in, count, scale, bias, MIO_UINT8, out); break;
    case MIO_UINT16: narrow_as(in, count, scale, bias, MIO_UINT16, out); break;
    case MIO_FLOAT16: narrow_as(in, count, scale, bias, MIO_FLOAT16, out); break;
    case MIO_BFLOAT16: narrow_as(in, count, scale, bias, MIO_BFLOAT16, out); break;
    default: narrow_as(in, count, scale, bias, MIO_FLOAT32, out);
    }
}

static void gather(const uint8_t *in, int wide, int step, int low_bits, int count, uint8_t *out)
{
    gather_any(in, wide, step, low_bits, count, out);
}

static void reverse(const uint8_t *in, int size, int count, uint8_t *out)
{
    reverse_any(in, size, count, out);
}

static void interleave(const uint8_t *in, ptrdiff_t pitch, int channels, int size, int count, uint8_t *out)
{
    interleave_any(in, pitch, channels, size, count, out);
}

static void transpose(const uint8_t *in, ptrdiff_t pitch, int rows, int size, int count, uint8_t *out, ptrdiff_t stride)
{
    transpose_any(in, pitch, rows, size, count, out, stride);
}

static void map_tones(const mio_tone *tone, float peak, int count, uint8_t *row, ptrdiff_t pitch)
{
    mio_map_row(*tone, peak, count, (float *)row, (float *)(row + pitch), (float *)(row + 2 * pitch));
}

static void adjust(
    const mio_plan *plan, mio_adjustment step, const float *means, int count, uint8_t *row, ptrdiff_t pitch)
{
    mio_adjust_row(plan, step, means, count, row, pitch);
}

static unsigned long long sum_luma(const mio_plan *plan, int count, const uint8_t *row, ptrdiff_t pitch)
{
    return mio_sum_row(plan, count, row, pitch);
}

#define WITH_WORDS(words)                                                                                      \
    {                                                                                                          \
        {load, blend, resample, narrow}, words, load_bytes, gather, reverse, interleave, transpose, map_tones, \
        adjust, sum_luma,                                                                                      \
    }

const mio_rows mio_rows_portable = WITH_WORDS(NULL);

#if defined __aarch64__
extern const mio_arithmetic mio_words_neon;

/* Every such processor has NEON, and the loops above compile to it. */
const mio_rows *mio_rows_native(void)
{
    static const mio_rows rows = WITH_WORDS(&mio_words_neon);
    return &rows;
}
#elif !defined __x86_64__
const mio_rows *mio_rows_native(void)
{
    return &mio_rows_portable;
}
#endif
