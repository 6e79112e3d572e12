/* The operations on rows that the CPU's conversion is made of, in a portable version and the processor's own.
 *
 * A scratch row holds its channels one after another, `pitch` bytes apart. Operations may read and write a scratch
 * row up to the next multiple of MIO_BLOCK values, but keep strictly within planes and the destination. */
#ifndef MIO_ROWS_H
#define MIO_ROWS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "adjust.h"
#include "numbers.h"
#include "plan.h"
#include "tone.h"

enum { MIO_BLOCK = 32 };

/* A row of a picture, as three arrays of samples. */
typedef struct {
    const uint8_t *samples[3];
    int depth;      /* above 8 a sample takes two bytes */
    int subsampled; /* the second and third arrays hold one sample for every two pixels */
    int channels;   /* 1 or 3 rows of the matrix */
    const float (*matrix)[4];
    float peak;
} mio_line;

typedef struct {
    mio_line line;
    uint8_t samples[3][2 * MIO_BLOCK];
} mio_line_end;

/* A plane may end with this row, so samples after its last whole block are read from a copy. 0 if there are none. */
MIO_INLINE int mio_copy_end(const mio_line *line, int count, mio_line_end *end)
{
    int left = count % MIO_BLOCK, wide = line->depth > 8;
    if (!left)
        return 0;
    end->line = *line;
    for (int i = 0; i < 3; i++) {
        int shift = i > 0 && line->subsampled;
        memset(end->samples[i], 0, sizeof end->samples[i]);
        memcpy(end->samples[i], line->samples[i] + ((count - left) >> shift << wide), (left + shift) >> shift << wide);
        end->line.samples[i] = end->samples[i];
    }
    return 1;
}

/* Weights along a row. Outputs are padded to a multiple of 8, and the taps of each to a multiple of 16 bytes. */
typedef struct {
    int *starts;
    void *weights; /* indexed by mio_weight_index */
    int count, taps, channels;
    ptrdiff_t in_pitch, out_pitch;
    float peak;
} mio_filter;

/* `lane` taps of output i, then the same taps of output i + 4, make one AVX2 register. */
MIO_INLINE size_t mio_weight_index(int lane, int taps, size_t output, size_t tap)
{
    return output / 8 * 8 * taps + (tap / lane * 8 + output % 4 * 2 + output / 4 % 2) * lane + tap % lane;
}

/* The operations on scratch rows of one type: floats from 0 to the peak, or words. Each clamps its result. */
typedef struct {
    /* Apply the colour matrix. */
    void (*load)(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch);
    /* The weighted sum of whole rows, whose length in bytes is a multiple of 128. */
    void (*blend)(
        const uint8_t *const *rows, const float *weights, int taps, ptrdiff_t bytes, float peak, uint8_t *out);
    /* Weighted sums along each channel. */
    void (*resample)(const mio_filter *filter, const uint8_t *in, uint8_t *out);
    /* in * scale + bias, as the dtype. */
    void (*narrow)(const uint8_t *in, int count, float scale, float bias, int dtype, uint8_t *out);
} mio_arithmetic;

/* Words are int16 fractions of white, and their weights have one bit less so that bicubic's can exceed 1. They are
 * twice as fast as floats, and precise to a tenth of a level of uint8 up to MIO_WORD_TAPS taps. They narrow to uint8,
 * with a scale of 1 and no bias, or to float32 from 0 to 255. */
enum { MIO_WORD_WHITE = 1 << 15, MIO_WORD_WEIGHT = 1 << 14, MIO_WORD_TAPS = 48 };

/* An element of the colour matrix, for samples that are centred on zero and moved to a word's high bits. Sums of words
 * are formed at half scale, which leaves room for overshoot. Doubling with saturation then clamps to white. */
MIO_INLINE float mio_word_coefficient(const mio_line *line, int channel, int column)
{
    const float *row = line->matrix[channel];
    const float middle = (float)(1 << (line->depth - 1)), unit = MIO_WORD_WHITE / 2 / 255.0f;
    return (column < 3 ? row[column] * middle : row[3] + (row[0] + row[1] + row[2]) * middle) * unit;
}

MIO_INLINE void mio_words_to_floats(const int16_t *words, int count, float scale, float bias, float *restrict out)
{
    for (ptrdiff_t x = 0; x < count; x++)
        out[x] = words[x] * (scale * 255 / MIO_WORD_WHITE) + bias;
}

typedef struct {
    mio_arithmetic floats;
    const mio_arithmetic *words; /* may be NULL */
    /* Equals loading floats and narrowing them to uint8. */
    void (*load_bytes)(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch);
    /* Samples that are `step` bytes apart, as a plain array without their low bits. */
    void (*gather)(const uint8_t *in, int wide, int step, int low_bits, int count, uint8_t *out);
    /* In these three, `size` is the number of bytes in a value or pixel. */
    void (*reverse)(const uint8_t *in, int size, int count, uint8_t *out);
    void (*interleave)(const uint8_t *in, ptrdiff_t pitch, int channels, int size, int count, uint8_t *out);
    /* Pixel x of row y of `in` becomes pixel y of row x of `out`. */
    void (*transpose)(
        const uint8_t *in, ptrdiff_t pitch, int rows, int size, int count, uint8_t *out, ptrdiff_t stride);
    /* In place, on three channels of floats. */
    void (*map_tones)(const mio_tone *tone, float peak, int count, uint8_t *row, ptrdiff_t pitch);
    /* Likewise, with a mean for each pixel. */
    void (*adjust)(
        const mio_plan *plan, mio_adjustment step, const float *means, int count, uint8_t *row, ptrdiff_t pitch);
    /* The sum of `mio_luma_level` over three channels of floats. */
    unsigned long long (*sum_luma)(const mio_plan *plan, int count, const uint8_t *row, ptrdiff_t pitch);
} mio_rows;

/* Both versions of the last three are these, as the compiler vectorises them. */
MIO_INLINE void mio_map_row(
    const mio_tone tone, float peak, int count, float *restrict first, float *restrict second, float *restrict third)
{
    enum { STRIP = 256 };
    float factors[STRIP];
    for (; count > 0; count -= STRIP, first += STRIP, second += STRIP, third += STRIP) {
        int width = count < STRIP ? count : STRIP;
        if (tone.curve == MIO_CURVE_PQ)
            for (int x = 0; x < width; x++)
                mio_tones_to_light(&tone, MIO_CURVE_PQ, peak, first + x, second + x, third + x);
        else
            for (int x = 0; x < width; x++)
                mio_tones_to_light(&tone, MIO_CURVE_HLG, peak, first + x, second + x, third + x);
        for (int x = 0; x < width; x++)
            factors[x] = mio_tones_level(first[x], second[x], third[x]);
        for (int x = 0; x < width; x++)
            factors[x] = mio_tones_factor(factors[x], first[x], second[x], third[x]);
        for (int x = 0; x < width; x++)
            mio_tones_to_signal(&tone, factors[x], peak, first + x, second + x, third + x);
    }
}

MIO_INLINE void mio_adjust_as(int kind, float factor, const mio_plan *plan, const float *restrict means, int count,
                              float *restrict first, float *restrict second, float *restrict third)
{
    const float luma[3] = {plan->luma[0], plan->luma[1], plan->luma[2]}, peak = plan->peak;
    for (int x = 0; x < count; x++)
        mio_adjust(kind, factor, luma, means[x], peak, first + x, second + x, third + x);
}

MIO_INLINE void mio_adjust_row(
    const mio_plan *plan, mio_adjustment step, const float *means, int count, uint8_t *row, ptrdiff_t pitch)
{
    float *first = (float *)row, *second = (float *)(row + pitch), *third = (float *)(row + 2 * pitch);
    switch (step.kind) {
    case MIO_BRIGHTNESS: mio_adjust_as(MIO_BRIGHTNESS, step.factor, plan, means, count, first, second, third); break;
    case MIO_CONTRAST: mio_adjust_as(MIO_CONTRAST, step.factor, plan, means, count, first, second, third); break;
    case MIO_SATURATION: mio_adjust_as(MIO_SATURATION, step.factor, plan, means, count, first, second, third); break;
    default: mio_adjust_as(MIO_HUE, step.factor, plan, means, count, first, second, third);
    }
}

MIO_INLINE unsigned long long mio_sum_row(const mio_plan *plan, int count, const uint8_t *row, ptrdiff_t pitch)
{
    const float *first = (const float *)row, *second = (const float *)(row + pitch);
    const float *third = (const float *)(row + 2 * pitch);
    unsigned long long sum = 0;
    for (int x = 0; x < count; x++)
        sum += mio_luma_level(plan->luma, plan->peak, first[x], second[x], third[x]);
    return sum;
}

extern const mio_rows mio_rows_portable;
/* The fastest that this processor can run: with AVX2, FMA and F16C, with NEON, or else the portable ones. */
const mio_rows *mio_rows_native(void);

#endif
