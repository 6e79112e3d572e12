/* Small arithmetic, and rounding to each dtype. Shared by C and CUDA, so it includes nothing. */
#ifndef MIO_NUMBERS_H
#define MIO_NUMBERS_H

#ifdef __CUDACC__
#define MIO_INLINE static __device__ __forceinline__
#else
#define MIO_INLINE static inline __attribute__((always_inline))
#endif

typedef union {
    float value;
    unsigned bits;
} mio_word;

MIO_INLINE float mio_least(float a, float b)
{
    return a < b ? a : b;
}

MIO_INLINE float mio_most(float a, float b)
{
    return a > b ? a : b;
}

MIO_INLINE float mio_dot(const float *row, float first, float second, float third)
{
    return row[0] * first + row[1] * second + row[2] * third;
}

MIO_INLINE float mio_clamp(float value, float peak)
{
    value = value > 0.0f ? value : 0.0f;
    return value < peak ? value : peak;
}

MIO_INLINE int mio_round(float value, int peak)
{
    int rounded = (int)(value + 0.5f);
    rounded = rounded > 0 ? rounded : 0;
    return rounded < peak ? rounded : peak;
}

/* The 16-bit floats round to nearest, ties to even. Neither is ever given a NaN. */
MIO_INLINE unsigned short mio_float16(float value)
{
    mio_word word, small;
    word.value = value;
    unsigned sign = word.bits >> 16 & 0x8000u;
    word.bits &= 0x7fffffffu;
    /* Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so this sum does their rounding. */
    small.value = word.value + 0.5f;
    unsigned normal = (word.bits - (112u << 23) + 0xfffu + (word.bits >> 13 & 1u)) >> 13;
    unsigned finite = word.bits < 113u << 23 ? small.bits - 0x3f000000u : normal;
    return (unsigned short)(sign | (finite < 0x7c00u ? finite : 0x7c00u));
}

MIO_INLINE unsigned short mio_bfloat16(float value)
{
    mio_word word;
    word.value = value;
    return (unsigned short)((word.bits + 0x7fffu + (word.bits >> 16 & 1u)) >> 16);
}

#endif
