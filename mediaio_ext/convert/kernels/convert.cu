/* The conversion on the GPU: one thread for each output pixel. NVRTC compiles it without any of CUDA's headers. */
#include "adjust.h"
#include "numbers.h"
#include "picture.h"
#include "plan.h"
#include "tone.h"

MIO_INLINE float read_sample(const mio_picture &picture, int index, int y, int x)
{
    const mio_component &component = picture.components[index];
    if (!component.data)
        return 0.0f;
    const unsigned char *at = component.data + (long long)(y >> component.shift_y) * component.stride +
                              (x >> component.shift_x) * component.step;
    return (float)(picture.depth > 8 ? *(const unsigned short *)at >> picture.low_bits : *at);
}

MIO_INLINE void read_pixel(
    const mio_picture &picture, const mio_plan &plan, const mio_colour &colour, int y, int x, float *pixel)
{
    float first = read_sample(picture, 0, y, x), second = read_sample(picture, 1, y, x);
    float third = read_sample(picture, 2, y, x), alpha = plan.channels == 4 ? read_sample(picture, 3, y, x) : 0.0f;
#pragma unroll
    for (int c = 0; c < 3; c++) {
        float chroma = fmaf(colour.m[c][1], second, fmaf(colour.m[c][2], third, colour.m[c][3]));
        pixel[c] = mio_clamp(fmaf(colour.m[c][0], first, chroma), plan.peak);
    }
    pixel[3] = mio_clamp(fmaf(colour.m[3][0], alpha, colour.m[3][3]), plan.peak);
}

/* The plan's adjustments from `first` to before `stop`. */
struct adjustments {
    int first, stop;
    float mean;
};

MIO_INLINE void adjust(const mio_plan &plan, const float *tables, adjustments some, float *pixel)
{
    const float luma[3] = {plan.luma[0], plan.luma[1], plan.luma[2]};
#pragma unroll 1
    for (int i = some.first; i < some.stop; i++) {
        mio_adjustment step = ((const mio_adjustment *)(tables + plan.steps))[i];
        mio_adjust(step.kind, step.factor, luma, some.mean, plan.peak, &pixel[0], &pixel[1], &pixel[2]);
    }
}

/* The samples along one axis that one output is made of. */
struct window {
    int start, taps;
    const float *weights; /* null for a single sample, taken as it is */
};

MIO_INLINE window find_window(const mio_axis &axis, const float *tables, int i)
{
    window found = {axis.first + i, 1, 0};
    if (axis.taps) {
        found.start = axis.first + ((const int *)tables)[axis.starts + i];
        found.taps = axis.taps;
        found.weights = tables + axis.weights + (long long)i * axis.taps;
    }
    return found;
}

template <bool adjusts>
MIO_INLINE void resample(const mio_picture &picture, const mio_plan &plan, const mio_colour &colour,
                         const float *tables, adjustments early, int y, int x, float *total)
{
    window rows = find_window(plan.rows, tables, y), columns = find_window(plan.columns, tables, x);
    window outer = plan.columns_first ? rows : columns, inner = plan.columns_first ? columns : rows;
    for (int i = 0; i < outer.taps; i++) {
        float outer_weight = outer.weights ? outer.weights[i] : 1.0f;
        if (outer_weight == 0.0f)
            continue;
        float line[4] = {0.0f, 0.0f, 0.0f, 0.0f};
        for (int j = 0; j < inner.taps; j++) {
            float weight = inner.weights ? inner.weights[j] : 1.0f, pixel[4];
            int along = inner.start + j, across = outer.start + i;
            read_pixel(
                picture, plan, colour, plan.columns_first ? across : along, plan.columns_first ? along : across, pixel);
            if (adjusts)
                adjust(plan, tables, early, pixel);
#pragma unroll
            for (int c = 0; c < 4; c++)
                line[c] = fmaf(weight, pixel[c], line[c]);
        }
#pragma unroll
        for (int c = 0; c < 4; c++)
            total[c] = fmaf(outer_weight, mio_clamp(line[c], plan.peak), total[c]);
    }
}

MIO_INLINE float background(const mio_plan &plan, const float *tables, int y, int x, int c)
{
    float value = plan.bias[c];
    for (int layer = 0; layer < plan.layers; layer++) {
        float tint = tables[plan.tints + 4 * layer + c] * tables[plan.rows.covers + layer * plan.rows.count + y];
        value = fmaf(tint, tables[plan.columns.covers + layer * plan.columns.count + x], value);
    }
    return value;
}

MIO_INLINE void store(void *destination, long long index, int dtype, float value)
{
    switch (dtype) {
    case MIO_UINT8: ((unsigned char *)destination)[index] = (unsigned char)mio_round(value, 255); break;
    case MIO_UINT16: ((unsigned short *)destination)[index] = (unsigned short)mio_round(value, 65535); break;
    case MIO_FLOAT16: ((unsigned short *)destination)[index] = mio_float16(value); break;
    case MIO_BFLOAT16: ((unsigned short *)destination)[index] = mio_bfloat16(value); break;
    default: ((float *)destination)[index] = value;
    }
}

MIO_INLINE float mean_luma(const unsigned long long *sums, long long pixels, float peak)
{
    unsigned long long levels = 0;
#pragma unroll 4
    for (int i = 0; i < MIO_SUMS; i++)
        levels += sums[i];
    return mio_mean_luma(levels, pixels, peak);
}

/* A meter adds to MIO_SUMS `sums` for each picture. The next launch reads them, and is told of how many pixels; a
 * plan without a meter is told of none. */
template <bool adjusts>
MIO_INLINE void convert(const mio_picture &first, const mio_plan &plan, const mio_colour &colour, const float *tables,
                        const mio_series &series, unsigned long long *sums, long long metered)
{
    mio_picture picture = first;
#pragma unroll
    for (int c = 0; c < 4; c++)
        picture.components[c].data += first.components[c].data ? blockIdx.z * series.stride : 0;
    void *destination = (void *)series.destinations[blockIdx.z];
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= plan.columns.count || y >= plan.rows.count)
        return;
    float pixel[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    adjustments early = {0, colour.tone.curve ? 0 : plan.early, 0.0f};
    if (adjusts && metered && !plan.meter)
        early.mean = mean_luma(sums + blockIdx.z * MIO_SUMS, metered, plan.peak);
    if (plan.rows.taps || plan.columns.taps)
        resample<adjusts>(picture, plan, colour, tables, early, y, x, pixel);
    else
        read_pixel(picture, plan, colour, plan.rows.first + y, plan.columns.first + x, pixel);
#pragma unroll
    for (int c = 0; c < 4; c++)
        pixel[c] = mio_clamp(pixel[c], plan.peak);
    if (colour.tone.curve)
        mio_map_tones(&colour.tone, colour.tone.curve, plan.peak, &pixel[0], &pixel[1], &pixel[2]);
    if (adjusts) {
        adjustments late = {early.stop, plan.adjustments, early.mean};
        if (plan.layers) /* A letterbox's borders stay black until they are filled, so their mean is 0. */
            late.mean = late.mean * tables[plan.rows.covers + y] * tables[plan.columns.covers + x];
        adjust(plan, tables, late, pixel);
    }
    if (adjusts && plan.meter) {
        unsigned long long level = mio_luma_level(plan.luma, plan.peak, pixel[0], pixel[1], pixel[2]);
        atomicAdd(sums + blockIdx.z * MIO_SUMS + (threadIdx.y * blockDim.x + threadIdx.x) % MIO_SUMS, level);
        return;
    }

    long long index = plan.origin + y * plan.rows.step + x * plan.columns.step;
#pragma unroll
    for (int c = 0; c < 4; c++) {
        if (c < plan.channels) {
            float value = fmaf(pixel[c], plan.scale[c], background(plan, tables, y, x, c));
            store(destination, index + c * plan.channel_step, plan.dtype, value);
        }
    }
}

extern "C" __global__ void mio_convert(
    const mio_picture first, const mio_plan plan, const mio_colour colour, const float *tables, const mio_series series)
{
    convert<false>(first, plan, colour, tables, series, 0, 0);
}

/* For meters, and plans with adjustments. It takes more registers, so that fewer threads run at once. */
extern "C" __global__ void mio_convert_adjusted(const mio_picture first, const mio_plan plan, const mio_colour colour,
                                                const float *tables, const mio_series series, unsigned long long *sums,
                                                const long long metered)
{
    convert<true>(first, plan, colour, tables, series, sums, metered);
}
