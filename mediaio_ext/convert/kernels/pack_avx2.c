/* The usual case, from bytes to 8-bit 4:2:0, in one pass. It does pack.c's arithmetic, so the samples are the same. */
#include "pack.h"

#ifdef __x86_64__
#include <immintrin.h>

/* Without FMA, as in pack.c. */
#define AVX2 __attribute__((target("avx2")))

typedef struct {
    __m256 channel[3];
} pixels;

/* Eight pixels. `picks` take each channel out of packed ones; without, the channels are planes `next` bytes apart. */
AVX2 MIO_INLINE pixels load(const unsigned char *at, long long next, const __m256i *picks)
{
    pixels loaded;
    for (int i = 0; i < 3; i++) {
        __m256i values =
            picks ? _mm256_shuffle_epi8(_mm256_loadu2_m128i((const void *)(at + 8), (const void *)at), picks[i])
                  : _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(at + i * next)));
        loaded.channel[i] = _mm256_cvtepi32_ps(values);
    }
    return loaded;
}

AVX2 MIO_INLINE __m256i mix(const float *row, pixels from)
{
    return _mm256_cvttps_epi32(
        row[0] * from.channel[0] + row[1] * from.channel[1] + row[2] * from.channel[2] + row[3] + 0.5f);
}

AVX2 MIO_INLINE void pack_block(const mio_pack_job *job, const unsigned char *at, const __m256i *picks, int y, int x)
{
    const mio_pack_target *luma = &job->targets[0], *u = &job->targets[1], *v = &job->targets[2];
    long long next = job->channels < 3 ? 0 : job->channel_stride;
    pixels quarters[2][2], mean;
    __m256i rows[2];
    for (int i = 0; i < 2; i++) {
        quarters[i][0] = load(at + i * job->row_stride, next, picks);
        quarters[i][1] = load(at + i * job->row_stride + (picks ? 24 : 8), next, picks);
        rows[i] = _mm256_packs_epi32(mix(job->matrix[0], quarters[i][0]), mix(job->matrix[0], quarters[i][1]));
    }
    __m256i bytes =
        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(rows[0], rows[1]), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    unsigned char *to = luma->data + y * luma->stride + x;
    _mm256_storeu2_m128i((void *)(to + luma->stride), (void *)to, bytes);

    for (int i = 0; i < 3; i++)
        mean.channel[i] = 0.25f * _mm256_hadd_ps(quarters[0][0].channel[i] + quarters[1][0].channel[i],
                                                 quarters[0][1].channel[i] + quarters[1][1].channel[i]);
    __m256i words = _mm256_packs_epi32(mix(job->matrix[1], mean), mix(job->matrix[2], mean));
    /* Sums and packs stay within their lanes, which leaves the pairs of samples in the order 0, 2, 1, 3. */
    words = _mm256_permutevar8x32_epi32(words, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    __m128i both = _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    __m128i second = _mm_srli_si128(both, 8);
    if (u->step == 2) {
        _mm_storeu_si128((void *)(u->data + y / 2 * u->stride + x), _mm_unpacklo_epi8(both, second));
    } else {
        _mm_storel_epi64((void *)(u->data + y / 2 * u->stride + x / 2), both);
        _mm_storel_epi64((void *)(v->data + y / 2 * v->stride + x / 2), second);
    }
}

/* In blocks of 2 by 16 pixels. A row's last block overlaps the one before. */
AVX2 MIO_INLINE void pack_blocks(const mio_pack_job *job, const unsigned char *first, const __m256i *picks)
{
    for (int y = 0; y < job->height; y += 2)
        for (int left = 0; left < job->width; left += 16) {
            int x = left < job->width - 16 ? left : job->width - 16;
            pack_block(job, first + y * job->row_stride + x * (picks ? 3 : 1), picks, y, x);
        }
}

AVX2 int mio_pack_420_avx2(const mio_pack_job *given)
{
    const mio_pack_job job = *given; /* A copy, which no store can alias. */
    const mio_pack_target *u = &job.targets[1], *v = &job.targets[2];
    int packed = job.channels >= 3 && job.pixel_stride == 3 && (job.channel_stride == 1 || job.channel_stride == -1);
    if (job.dtype != MIO_PACK_UINT8 || job.peak != 255 || !job.shift_x || !job.shift_y || job.targets[3].data)
        return 0;
    if (job.width < 16 || (job.width | job.height) & 1 || !(packed || job.pixel_stride == 1))
        return 0;
    if (u->step != 1 && v->data != u->data + 1)
        return 0;
    if (packed) {
        int backwards = job.channel_stride < 0;
        __m256i picks[3];
        for (int i = 0; i < 3; i++)
            picks[i] = _mm256_add_epi32(_mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13),
                                        _mm256_set1_epi32((int)0x80808000 + (backwards ? 2 - i : i)));
        pack_blocks(&job, job.source - 2 * backwards, picks);
    } else {
        pack_blocks(&job, job.source, 0);
    }
    return 1;
}
#endif
