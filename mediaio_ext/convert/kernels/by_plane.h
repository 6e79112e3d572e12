/* For convert.c: 4:2:0 that stays the same YUV is resampled plane by plane, with chroma at its own size.
 *
 * Each chroma sample stands for two pixels along each axis, so it takes the sum of their weights. That gives the same
 * result from half as many samples. */
#ifndef MIO_BY_PLANE_H
#define MIO_BY_PLANE_H

#include <string.h>

#include "converter.h"

/* An axis over half as many samples. Its tables are placed from word `*next` on. */
static mio_axis halved(const mio_axis *whole, int *next)
{
    mio_axis half = *whole;
    half.first = whole->first / 2;
    half.span = (whole->first + whole->span + 1) / 2 - half.first;
    half.taps = whole->taps / 2 + 1 < half.span ? whole->taps / 2 + 1 : half.span;
    half.starts = *next;
    half.weights = half.starts + half.count;
    *next = half.weights + half.count * half.taps;
    return half;
}

static void fold_weights(const mio_converter *self, const mio_axis *whole, const mio_axis *half, void *zeroed)
{
    const float *weights = table(self, whole->weights);
    for (int i = 0; i < whole->count; i++) {
        int first = whole->first + starts(self, whole)[i], start = first / 2 - half->first;
        if (start > half->span - half->taps)
            start = half->span - half->taps;
        ((int *)zeroed)[half->starts + i] = start;
        float *folded = (float *)zeroed + half->weights + (size_t)i * half->taps;
        for (int t = 0; t < whole->taps; t++)
            folded[(first + t) / 2 - half->first - start] += *weights++;
    }
}

/* Give a converter one more for each plane, if its plan can use them. 0 without memory. */
static int add_planes(mio_converter *self)
{
    const mio_plan *plan = &self->plan;
    if (plan->format != MIO_FORMAT_YUV || self->toned_pitch || plan->rows.taps < 2 || plan->columns.taps < 2)
        return 1;
    int words = 0;
    mio_plan luma = *plan;
    luma.format = MIO_FORMAT_GRAY, luma.channels = 1, luma.transposed = 0;
    mio_plan chroma = luma;
    chroma.rows = halved(&plan->rows, &words);
    chroma.columns = halved(&plan->columns, &words);
    if (!(self->chroma_tables = calloc(words, sizeof(float))))
        return 0;
    fold_weights(self, &plan->rows, &chroma.rows, self->chroma_tables);
    fold_weights(self, &plan->columns, &chroma.columns, self->chroma_tables);
    for (int c = 0; c < 3; c++) {
        self->planes[c] = build(c ? &chroma : &luma, c ? self->chroma_tables : self->tables, self->run, self->arithmetic, 0);
        if (!self->planes[c])
            return 0;
        self->planes[c]->resampled = self->resampled + c * self->output_pitch;
    }
    return 1;
}

/* Make them ready for the converter's picture. 0 if it is not 4:2:0, or its channels are to be mixed. */
static int begin_planes(mio_converter *self)
{
    const mio_picture *picture = self->picture;
    if (!self->planes[0] || picture->family != MIO_YUV)
        return 0;
    for (int c = 0; c < 3; c++) {
        const mio_component *component = &picture->components[c];
        const float *row = self->colour.m[c];
        if (component->shift_x != (c > 0) || component->shift_y != (c > 0) || row[(c + 1) % 3] || row[(c + 2) % 3])
            return 0;
        mio_converter *part = self->planes[c];
        mio_picture *plane = &self->plane_pictures[c];
        *plane = (mio_picture){.family = MIO_GRAY, .depth = picture->depth, .low_bits = picture->low_bits};
        plane->components[0] = (mio_component){component->data, component->stride, component->step, 0, 0};
        part->colour.m[0][0] = row[c];
        part->colour.m[0][3] = row[3];
        take_picture(part, plane);
    }
    return 1;
}

#endif
