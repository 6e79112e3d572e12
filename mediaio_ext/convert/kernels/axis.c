#include "axis.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_WEIGHTS (1LL << 26)

static int least(int a, int b) { return a < b ? a : b; }
static int most(int a, int b) { return a > b ? a : b; }

void mio_axis_free(mio_axis_map *axis)
{
    free(axis->starts), free(axis->weights), free(axis->covers);
    *axis = (mio_axis_map){0};
}

static long long allocate(mio_axis_map *band, int count, int taps)
{
    if ((long long)count * taps > MOST_WEIGHTS)
        return (long long)count * taps;
    *band = (mio_axis_map){.count = count, .taps = taps};
    band->starts = calloc(count, sizeof(int));
    band->weights = calloc((size_t)count * taps, sizeof(double));
    return band->starts && band->weights ? 0 : -1;
}

/* The band whose output i is the sum over t of weights[i][t] times output positions[i][t] of `before`, or without
 * one times that sample. Without `positions`, they count on from the band's starts. */
static long long compose(mio_axis_map *result, const mio_axis_map *band, const int *positions, const mio_axis_map *before)
{
    int inner = before ? before->taps : 1, taps = 0, end = 0;
    if ((long long)band->count * band->taps * inner > MOST_WEIGHTS)
        return (long long)band->count * band->taps * inner;
    for (int pass = 0; pass < 2; pass++) {
        long long failure = pass ? allocate(result, band->count, taps) : 0;
        if (failure)
            return failure;
        for (int i = 0; i < band->count; i++) {
            int lowest = INT_MAX, highest = 0;
            for (int t = 0; t < band->taps; t++) {
                int source = positions ? positions[i * band->taps + t] : band->starts[i] + t;
                int start = before ? before->starts[source] : source;
                lowest = least(lowest, start), highest = most(highest, start + inner);
            }
            if (!pass) {
                taps = most(taps, highest - lowest), end = most(end, highest);
                continue;
            }
            result->starts[i] = least(lowest, end - taps);
            for (int t = 0; t < band->taps; t++) {
                int source = positions ? positions[i * band->taps + t] : band->starts[i] + t;
                int start = (before ? before->starts[source] : source) - result->starts[i];
                for (int u = 0; u < inner; u++)
                    result->weights[(size_t)i * taps + start + u] +=
                        (before ? before->weights[(size_t)source * inner + u] : 1) * band->weights[i * band->taps + t];
            }
        }
    }
    return 0;
}

static void reverse(mio_axis_map *band, int length)
{
    for (int i = 0, j = band->count - 1; i <= j; i++, j--) {
        int start = band->starts[i];
        band->starts[i] = length - band->taps - band->starts[j];
        band->starts[j] = length - band->taps - start;
    }
    for (int i = 0, j = band->count * band->taps - 1; i < j; i++, j--) {
        double weight = band->weights[i];
        band->weights[i] = band->weights[j], band->weights[j] = weight;
    }
}

/* Follow the axis with a band, which is used up. */
static long long apply(mio_axis_map *axis, mio_axis_map *band, long long failure)
{
    mio_axis_map result = {0};
    if (!failure && axis->flipped)
        reverse(band, axis->count);
    double *covers = failure ? NULL : calloc((size_t)axis->layers * band->count + 1, sizeof(double));
    if (!failure && !covers)
        failure = -1;
    for (int layer = 0; !failure && layer < axis->layers; layer++)
        for (int i = 0; i < band->count; i++)
            for (int t = 0; t < band->taps; t++)
                covers[(size_t)layer * band->count + i] +=
                    axis->covers[(size_t)layer * axis->count + band->starts[i] + t] * band->weights[i * band->taps + t];
    if (!failure && axis->taps)
        failure = compose(&result, band, NULL, axis);
    else
        result = *band, *band = (mio_axis_map){0};
    result.covers = covers, result.first = axis->first, result.flipped = axis->flipped, result.layers = axis->layers;
    mio_axis_free(band), mio_axis_free(axis);
    *axis = result;
    return failure;
}

long long mio_axis_crop(mio_axis_map *axis, int start, int count)
{
    if (start < 0 || count < 1 || count > axis->count - start)
        return -1;
    if (axis->flipped)
        start = axis->count - start - count;
    if (axis->taps) {
        memmove(axis->starts, axis->starts + start, count * sizeof(int));
        memmove(axis->weights, axis->weights + (size_t)start * axis->taps, sizeof(double) * count * axis->taps);
    } else {
        axis->first += start;
    }
    for (size_t layer = 0; layer < (size_t)axis->layers; layer++)
        memmove(axis->covers + layer * count, axis->covers + layer * axis->count + start, count * sizeof(double));
    axis->count = count;
    return 0;
}

long long mio_axis_pad(mio_axis_map *axis, int before, int count)
{
    double *covers = realloc(axis->covers, sizeof(double) * (axis->layers + 1) * axis->count);
    if (!covers)
        return -1;
    for (int i = 0; i < axis->count; i++)
        covers[(size_t)axis->layers * axis->count + i] = 1;
    axis->covers = covers, axis->layers++;
    if (count == axis->count)
        return 0;
    mio_axis_map band = {0};
    long long failure = allocate(&band, count, 1);
    for (int i = 0; !failure && i < count; i++) {
        band.starts[i] = least(most(i - before, 0), axis->count - 1);
        band.weights[i] = band.starts[i] == i - before;
    }
    return apply(axis, &band, failure);
}

static long long nearest(mio_axis_map *band, int length, int count, float offset)
{
    long long failure = allocate(band, count, 1);
    /* torch computes these positions in float32, and its rounding decides the ties. */
    float scale = (float)length / (float)count;
    for (int i = 0; !failure && i < count; i++)
        band->starts[i] = least((int)(((float)i + offset) * scale), length - 1), band->weights[i] = 1;
    return failure;
}

static double cubic(double distance, double a)
{
    if (distance < 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

/* Pillow's and torch's filter: stretched when shrinking, cut off at the edges, and scaled to sum to one. */
static long long filtered(mio_axis_map *band, int length, int count, int is_cubic, int antialias)
{
    double scale = (double)length / count, stretch = antialias && scale > 1 ? scale : 1;
    double reach = stretch * (is_cubic ? 2 : 1);
    int taps = least((int)ceil(2 * reach), length);
    long long failure = allocate(band, count, taps);
    for (int i = 0; !failure && i < count; i++) {
        double centre = (i + 0.5) * scale - 0.5, sum = 0, *weights = band->weights + (size_t)i * taps;
        int start = band->starts[i] = least(most((int)(centre + (1 - reach)), 0), length - taps);
        for (int t = 0; t < taps; t++) {
            double distance = fabs(t + (start - centre)) / stretch;
            sum += weights[t] = is_cubic ? cubic(distance, -0.5) : distance < 1 ? 1 - distance : 0;
        }
        for (int t = 0; t < taps; t++)
            weights[t] /= sum;
    }
    return failure;
}

/* Without antialiasing torch uses a sharper cubic, and repeats the edge. */
static long long plain_bicubic(mio_axis_map *band, int length, int count)
{
    mio_axis_map loose = {0};
    int *positions = malloc(4 * sizeof(int) * count);
    long long failure = positions ? allocate(&loose, count, 4) : -1;
    for (int i = 0; !failure && i < 4 * count; i++) {
        double centre = (i / 4 + 0.5) * ((double)length / count) - 0.5;
        int position = (int)floor(centre) + i % 4 - 1;
        positions[i] = least(most(position, 0), length - 1), loose.weights[i] = cubic(fabs(position - centre), -0.75);
    }
    failure = failure ? failure : compose(band, &loose, positions, NULL);
    mio_axis_free(&loose), free(positions);
    return failure;
}

long long mio_axis_resize(mio_axis_map *axis, int count, int interpolation, int antialias)
{
    mio_axis_map band = {0};
    long long failure;
    if (count == axis->count)
        return 0;
    if (interpolation == MIO_NEAREST || interpolation == MIO_NEAREST_EXACT)
        failure = nearest(&band, axis->count, count, interpolation == MIO_NEAREST ? 0 : 0.5f);
    else if (interpolation == MIO_BICUBIC && !antialias)
        failure = plain_bicubic(&band, axis->count, count);
    else
        failure = filtered(&band, axis->count, count, interpolation == MIO_BICUBIC, antialias);
    return apply(axis, &band, failure);
}
