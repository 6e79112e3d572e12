/* The operations on rows that the CPU's conversion is made of, in a portable and an AVX2 version.
 *
 * A scratch row holds its channels one after another, `pitch` bytes apart. Operations may read and write a scratch
 * row up to the next multiple of MIO_BLOCK values, but keep strictly within planes and the destination. */
#ifndef MIO_ROWS_H
#define MIO_ROWS_H

#include <stddef.h>
#include <stdint.h>

#include "numbers.h"
#include "plan.h"

enum { MIO_BLOCK = 32 };

/* A row of a picture, as three arrays of samples. */
typedef struct {
    const uint8_t *samples[3];
    int wide;       /* a sample takes two bytes */
    int subsampled; /* the second and third arrays hold one sample for every two pixels */
    int channels;   /* 1 or 3 rows of the matrix */
    const float (*matrix)[4];
    float peak;
} mio_line;

/* Weights along a row. Outputs are padded to a multiple of 8 and taps to a multiple of 4. */
typedef struct {
    int *starts;
    float *weights; /* indexed by mio_weight_index */
    int count, taps;
    float peak;
} mio_filter;

/* Eight consecutive weights are four taps of output i and the same taps of output i + 4: one AVX2 register. */
MIO_INLINE size_t mio_weight_index(int taps, size_t output, size_t tap)
{
    return output / 8 * 8 * taps + tap / 4 * 32 + output % 4 * 8 + (output & 4) + tap % 4;
}

typedef struct {
    /* Apply the colour matrix. load_bytes equals load followed by narrow to uint8. */
    void (*load)(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch);
    void (*load_bytes)(const mio_line *line, int count, uint8_t *out, ptrdiff_t pitch);
    /* The clamped, weighted sum of whole rows. */
    void (*blend)(const float *const *rows, const float *weights, int taps, int count, float peak, float *out);
    /* The clamped, weighted sums along one channel. */
    void (*resample)(const mio_filter *filter, const float *in, float *out);
    /* in * scale + bias, as the dtype. */
    void (*narrow)(const float *in, int count, float scale, float bias, int dtype, uint8_t *out);
    /* In these three, `size` is the number of bytes in a value or pixel. */
    void (*reverse)(const uint8_t *in, int size, int count, uint8_t *out);
    void (*interleave)(const uint8_t *in, ptrdiff_t pitch, int channels, int size, int count, uint8_t *out);
    /* Pixel x of row y of `in` becomes pixel y of row x of `out`. */
    void (*transpose)(const uint8_t *in, ptrdiff_t pitch, int rows, int size, int count, uint8_t *out, ptrdiff_t stride);
} mio_rows;

extern const mio_rows mio_rows_portable;
/* NULL on a processor without AVX2, FMA and F16C. */
const mio_rows *mio_rows_avx2(void);

#endif
