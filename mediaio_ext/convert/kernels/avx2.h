/* What the AVX2 files share. Only their functions are compiled for AVX2, so the module loads on any x86-64. */
#ifndef MIO_AVX2_H
#define MIO_AVX2_H

#include <immintrin.h>

#include "rows.h"

#define AVX2 __attribute__((target("avx2,fma,f16c")))
#define AVX2_INLINE AVX2 MIO_INLINE

extern const mio_arithmetic mio_words_avx2;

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

AVX2_INLINE __m256i both_halves(__m128i half)
{
    return _mm256_broadcastsi128_si256(half);
}

#endif
