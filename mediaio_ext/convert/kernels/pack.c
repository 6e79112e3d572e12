/* On the CPU: rows are split into floats that stay in the cache. The loops are written for the compiler to vectorise. */
#include "pack.h"

#include <stddef.h>
#include <stdlib.h>

MIO_INLINE void split(const unsigned char *restrict row, long long step, long long next, int dtype, int width,
                      float *restrict a, float *restrict b, float *restrict c)
{
    for (int x = 0; x < width; x++) {
        a[x] = mio_pack_load(row + x * step, dtype);
        b[x] = mio_pack_load(row + x * step + next, dtype);
        c[x] = mio_pack_load(row + x * step + 2 * next, dtype);
    }
}

/* Each branch hands `split` constants, which is what lets it be vectorised. */
MIO_INLINE void load_as(const mio_pack_job *job, const unsigned char *row, int dtype, int size, float *const to[3])
{
    long long step = job->pixel_stride, next = job->channels < 3 ? 0 : job->channel_stride;
    if (step == 3 * size && next == size)
        split(row, 3 * size, size, dtype, job->width, to[0], to[1], to[2]);
    else if (step == 3 * size && next == -size)
        split(row - 2 * size, 3 * size, size, dtype, job->width, to[2], to[1], to[0]);
    else if (step == 4 * size && next == size)
        split(row, 4 * size, size, dtype, job->width, to[0], to[1], to[2]);
    else if (step == size)
        split(row, size, next, dtype, job->width, to[0], to[1], to[2]);
    else
        split(row, step, next, dtype, job->width, to[0], to[1], to[2]);
}

MIO_INLINE void load(const mio_pack_job *job, int y, float *const to[3])
{
    const unsigned char *row = job->source + y * job->row_stride;
    if (job->dtype == MIO_PACK_UINT8)
        load_as(job, row, MIO_PACK_UINT8, 1, to);
    else if (job->dtype == MIO_PACK_UINT16)
        load_as(job, row, MIO_PACK_UINT16, 2, to);
    else
        load_as(job, row, MIO_PACK_FLOAT32, 4, to);
    /* The last chroma sample of an odd row covers one pixel. */
    for (int i = 0; i < 3; i++)
        to[i][job->width] = to[i][job->width - 1];
}

MIO_INLINE void store(const mio_pack_job *job, int index, int y, int count, const float *weights, float *const from[3])
{
    const mio_pack_target *target = &job->targets[index];
    const float row[4] = {weights[0], weights[1], weights[2], weights[3]};
    const float *restrict a = from[0], *restrict b = from[1], *restrict c = from[2];
    const int peak = job->peak, step = target->step, shift = target->shift, swap = job->big_endian;
    if (!target->data)
        return;
    unsigned char *restrict bytes = target->data + y * target->stride;
    unsigned short *restrict words = (unsigned short *)bytes;
    if (peak == 255 && step == 1)
        for (ptrdiff_t x = 0; x < count; x++)
            bytes[x] = (unsigned char)mio_pack_mix(row, a[x], b[x], c[x], 255);
    else if (peak == 255)
        for (ptrdiff_t x = 0; x < count; x++)
            bytes[x * step] = (unsigned char)mio_pack_mix(row, a[x], b[x], c[x], 255);
    else if (step == 2 && !swap)
        for (ptrdiff_t x = 0; x < count; x++)
            words[x] = mio_pack_word(mio_pack_mix(row, a[x], b[x], c[x], peak), shift, 0);
    else
        for (ptrdiff_t x = 0; x < count; x++)
            words[x * (step / 2)] = mio_pack_word(mio_pack_mix(row, a[x], b[x], c[x], peak), shift, swap);
}

MIO_INLINE void average(const float *upper, const float *lower, int shift, int left_sited, int count, float *restrict to)
{
    if (shift && left_sited) {
        to[0] = 0.375f * (upper[0] + lower[0]) + 0.125f * (upper[1] + lower[1]);
        for (ptrdiff_t x = 1; x < count; x++)
            to[x] = 0.25f * (upper[2 * x] + lower[2 * x]) +
                    0.125f * ((upper[2 * x - 1] + lower[2 * x - 1]) + (upper[2 * x + 1] + lower[2 * x + 1]));
    } else if (shift)
        for (ptrdiff_t x = 0; x < count; x++)
            to[x] = 0.25f * ((upper[2 * x] + lower[2 * x]) + (upper[2 * x + 1] + lower[2 * x + 1]));
    else
        for (ptrdiff_t x = 0; x < count; x++)
            to[x] = 0.5f * (upper[x] + lower[x]);
}

MIO_INLINE void store_alpha(const mio_pack_job *job, int y, float *scratch)
{
    const float weights[4] = {job->alpha_gain, 0, 0, job->alpha_offset};
    const unsigned char *row = job->source + y * job->row_stride;
    for (int x = 0; x < job->width; x++)
        scratch[x] =
            job->channels == 4 ? mio_pack_load(row + x * job->pixel_stride + 3 * job->channel_stride, job->dtype) : 0;
    store(job, 3, y, job->width, weights, (float *const[]){scratch, scratch, scratch});
}

MIO_INLINE void pack(const mio_pack_job *job, float *memory, size_t pitch)
{
    float *rows[3][3];
    for (int i = 0; i < 9; i++)
        rows[i / 3][i % 3] = memory + i * pitch;
    int across = (job->width + job->shift_x) >> job->shift_x, subsampled = job->shift_x || job->shift_y;
    for (int y = 0; y < job->height; y++) {
        int second = y & job->shift_y;
        load(job, y, rows[second]);
        store(job, 0, y, job->width, job->matrix[0], rows[second]);
        if (second == job->shift_y || y == job->height - 1) {
            for (int i = 0; subsampled && i < 3; i++)
                average(rows[0][i], rows[second][i], job->shift_x, job->left_sited, across, rows[2][i]);
            for (int i = 1; i < 3; i++)
                store(job, i, y >> job->shift_y, across, job->matrix[i], rows[subsampled ? 2 : 0]);
        }
        if (job->targets[3].data)
            store_alpha(job, y, rows[2][0]);
    }
}

static void pack_portable(const mio_pack_job *job, float *memory, size_t pitch)
{
    pack(job, memory, pitch);
}

#ifdef __x86_64__
/* Without FMA, so that every machine rounds alike. */
__attribute__((target("avx2"))) static void pack_avx2(const mio_pack_job *job, float *memory, size_t pitch)
{
    pack(job, memory, pitch);
}
#endif

int mio_pack(const mio_pack_job *job)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && !job->left_sited && mio_pack_420_avx2(job))
        return 0;
#endif
    size_t pitch = ((size_t)job->width + 16) / 16 * 16;
    float *memory = aligned_alloc(64, 9 * pitch * sizeof *memory);
    if (!memory)
        return -1;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        pack_avx2(job, memory, pitch);
    else
#endif
        pack_portable(job, memory, pitch);
    free(memory);
    return 0;
}
