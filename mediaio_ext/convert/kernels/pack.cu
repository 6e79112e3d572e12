/* On a GPU: one thread for each chroma sample and the pixels that share it. */
#include "pack.h"

MIO_INLINE void mio_pack_store(const mio_pack_job &job, int index, int y, int x, int sample)
{
    const mio_pack_target &target = job.targets[index];
    if (!target.data)
        return;
    unsigned char *at = target.data + y * target.stride + (long long)x * target.step;
    if (job.peak == 255)
        *at = (unsigned char)sample;
    else
        *(unsigned short *)at = mio_pack_word(sample, target.shift, job.big_endian);
}

extern "C" __global__ void mio_pack(const mio_pack_job job)
{
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    int left = column << job.shift_x, top = row << job.shift_y;
    if (left >= job.width || top >= job.height)
        return;
    int right = left + job.shift_x < job.width ? left + job.shift_x : left;
    int bottom = top + job.shift_y < job.height ? top + job.shift_y : top;
    long long next = job.channels < 3 ? 0 : job.channel_stride;
    float sum_a = 0, sum_b = 0, sum_c = 0;
    for (int y = top; y <= bottom; y++)
        for (int x = left; x <= right; x++) {
            const unsigned char *at = job.source + y * job.row_stride + x * job.pixel_stride;
            float a = mio_pack_load(at, job.dtype);
            float b = mio_pack_load(at + next, job.dtype);
            float c = mio_pack_load(at + 2 * next, job.dtype);
            sum_a += a, sum_b += b, sum_c += c;
            mio_pack_store(job, 0, y, x, mio_pack_mix(job.matrix[0], a, b, c, job.peak));
            if (job.targets[3].data) {
                float alpha = job.channels == 4 ? mio_pack_load(at + 3 * next, job.dtype) : 0.0f;
                mio_pack_store(job, 3, y, x, mio_round(job.alpha_gain * alpha + job.alpha_offset, job.peak));
            }
        }
    float share = 1.0f / ((bottom - top + 1) * (right - left + 1));
    sum_a *= share, sum_b *= share, sum_c *= share;
    /* From the mean of two columns to weights of 1, 2 and 1: a quarter moves from the right one to the one before. */
    for (int y = top; job.left_sited && y <= bottom; y++) {
        const unsigned char *line = job.source + y * job.row_stride;
        const unsigned char *to = line + (left ? left - 1 : 0) * job.pixel_stride, *from = line + right * job.pixel_stride;
        float moved = 0.25f / (bottom - top + 1);
        sum_a += moved * (mio_pack_load(to, job.dtype) - mio_pack_load(from, job.dtype));
        sum_b += moved * (mio_pack_load(to + next, job.dtype) - mio_pack_load(from + next, job.dtype));
        sum_c += moved * (mio_pack_load(to + 2 * next, job.dtype) - mio_pack_load(from + 2 * next, job.dtype));
    }
    mio_pack_store(job, 1, row, column, mio_pack_mix(job.matrix[1], sum_a, sum_b, sum_c, job.peak));
    mio_pack_store(job, 2, row, column, mio_pack_mix(job.matrix[2], sum_a, sum_b, sum_c, job.peak));
}
