/* From a caller's array to the planes that an encoder takes. Shared by C and CUDA, so it includes only numbers.h. */
#ifndef MIO_PACK_H
#define MIO_PACK_H

#include "numbers.h"

enum { MIO_PACK_UINT8, MIO_PACK_UINT16, MIO_PACK_FLOAT32 };

/* One component of the destination. */
typedef struct {
    unsigned char *data; /* NULL if the format lacks it */
    long long stride;
    int step;  /* bytes from one sample to the next */
    int shift; /* unused low bits */
} mio_pack_target;

typedef struct {
    const unsigned char *source;
    long long row_stride, pixel_stride, channel_stride; /* in bytes, of any sign */
    int dtype, channels;
    int height, width;
    mio_pack_target targets[4]; /* Y, U, V or R, G, B; then alpha */
    int shift_y, shift_x;       /* 0 or 1: how targets 1 and 2 are subsampled */
    int left_sited;             /* chroma lies on the even columns, not between them */
    int peak;                   /* the largest sample; above 255, samples take two bytes */
    int big_endian;
    float matrix[3][4]; /* from the first three channels and 1 to samples */
    float alpha_gain, alpha_offset;
} mio_pack_job;

MIO_INLINE float mio_pack_load(const unsigned char *at, int dtype)
{
    if (dtype == MIO_PACK_UINT8)
        return *at;
    return dtype == MIO_PACK_UINT16 ? *(const unsigned short *)at : mio_clamp(*(const float *)at, 1.0f);
}

MIO_INLINE int mio_pack_mix(const float *row, float a, float b, float c, int peak)
{
    return mio_round(row[0] * a + row[1] * b + row[2] * c + row[3], peak);
}

MIO_INLINE unsigned short mio_pack_word(int sample, int shift, int big_endian)
{
    sample <<= shift;
    return (unsigned short)(big_endian ? sample << 8 | sample >> 8 : sample);
}

#ifndef __CUDACC__
/* Returns -1 when out of memory. */
int mio_pack(const mio_pack_job *job);
/* Returns 0, and does nothing, if the job is not of its kind. */
int mio_pack_420_avx2(const mio_pack_job *job);
#endif

#endif
