/* The conversion on the CPU: one output row at a time, through scratch rows that stay in the cache. */
#include "convert.h"

#include <stdlib.h>
#include <string.h>

#include "by_plane.h"
#include "colour.h"
#include "converter.h"
#include "rows.h"

mio_converter *mio_converter_new(const mio_plan *plan, const void *tables, int portable)
{
    const mio_rows *run = portable ? &mio_rows_portable : mio_rows_native();
    mio_converter *self = build(plan, tables, run, arithmetic_for(plan, run, 0), 0);
    if (self && plan->tone_map)
        self->for_hdr = build(plan, tables, run, arithmetic_for(plan, run, 1), 1);
    if (self && ((plan->tone_map && !self->for_hdr) || !add_planes(self))) {
        mio_converter_free(self);
        return NULL;
    }
    return self;
}

void mio_converter_free(mio_converter *self)
{
    if (!self)
        return;
    mio_converter_free(self->for_hdr);
    for (int c = 0; c < 3; c++)
        mio_converter_free(self->planes[c]);
    free(self->chroma_tables);
    free(self->memory);
    free(self);
}

/* A component's samples in row y as a plain array, with one for every 1 << subsampled pixels. */
static const uint8_t *samples(const mio_converter *self, int index, int y, int subsampled, uint8_t *spare)
{
    const mio_picture *picture = self->picture;
    const mio_component *component = &picture->components[index];
    const uint8_t *row = component->data + (ptrdiff_t)(y >> component->shift_y) * component->stride;
    int wide = picture->depth > 8, step = component->step, low_bits = picture->low_bits;
    int shift = component->shift_x - subsampled;
    int first = (self->plan.columns.first - self->lead) >> subsampled;
    int count = (self->loaded + subsampled) >> subsampled;
    if (shift) {
        /* 4:1:1 and 4:1:0, which only 8-bit formats have. */
        for (int x = 0; x < count; x++)
            spare[x] = row[(ptrdiff_t)((first + x) >> shift) * step];
        return spare;
    }
    row += (ptrdiff_t)first * step;
    if (step == 1 << wide && !low_bits)
        return row;
    self->run->gather(row, wide, step, low_bits, count, spare);
    return spare;
}

/* Row y of the plan's window, as the output's channels. */
static void load_row(const mio_converter *self, int y, uint8_t *out)
{
    const mio_picture *picture = self->picture;
    const mio_plan *plan = &self->plan;
    void (*load)(const mio_line *, int, uint8_t *, ptrdiff_t) =
        self->bytes ? self->run->load_bytes : self->arithmetic->load;
    int gray = picture->family == MIO_GRAY;
    mio_line line = {
        .depth = picture->depth,
        .subsampled = gray || picture->components[1].shift_x > 0,
        .channels = self->channels == 1 ? 1 : 3,
        .matrix = self->colour.m,
        .peak = plan->peak,
    };
    y += plan->rows.first;
    /* A missing component has zero weights, so any samples can stand in for it. */
    line.samples[0] = samples(self, 0, y, 0, self->gathered);
    for (int i = 1; i < 3; i++)
        line.samples[i] =
            gray ? line.samples[0] : samples(self, i, y, line.subsampled, self->gathered + i * self->source_pitch);
    load(&line, self->loaded, out, self->source_pitch);
    for (int i = 0; i < self->early; i++)
        self->run->adjust(plan, steps(self)[i], self->means, self->loaded, out, self->source_pitch);

    if (plan->channels == 4) {
        if (picture->components[3].data)
            line.samples[0] = samples(self, 3, y, 0, self->gathered);
        line.channels = 1;
        line.matrix += 3;
        load(&line, self->loaded, out + 3 * self->source_pitch, self->source_pitch);
    }
}

/* Output row y along the vertical axis. `resample` applies the horizontal filter to each row before that. */
static void blend_row(const mio_converter *self, int y, int resample, uint8_t *out)
{
    const mio_plan *plan = &self->plan;
    const float *weights = table(self, plan->rows.weights) + (size_t)y * plan->rows.taps;
    ptrdiff_t slot_bytes = self->channels * self->ring_pitch;
    int taps = 0;
    for (int t = 0; t < plan->rows.taps; t++) {
        if (weights[t] == 0)
            continue;
        int row = starts(self, &plan->rows)[y] + t, slot = row % self->slots;
        uint8_t *values = self->ring + slot * slot_bytes;
        if (self->held[slot] != row) {
            self->held[slot] = row;
            load_row(self, row, resample ? self->source : values);
            if (resample)
                self->arithmetic->resample(&self->filter, self->source, values);
        }
        self->blend_rows[taps] = values;
        self->blend_weights[taps++] = weights[t];
    }
    self->arithmetic->blend(self->blend_rows, self->blend_weights, taps, slot_bytes, plan->peak, out);
}

/* Narrow one channel of output row y, laid over the letterboxes' fill. */
static void narrow_filled(
    const mio_converter *self, const mio_arithmetic *arithmetic, int y, int c, const uint8_t *values, uint8_t *out)
{
    const mio_plan *plan = &self->plan;
    const int count = plan->columns.count;
    float *restrict filled = self->filled;
    arithmetic->narrow(values, count, plan->scale[c], 0, MIO_FLOAT32, (uint8_t *)filled);
    /* The bias joins the first layer, which cancels it inside the picture and so leaves values there exact. */
    float bias = plan->bias[c];
    for (size_t layer = 0; layer < (size_t)plan->layers; layer++, bias = 0) {
        const float *restrict covers = table(self, plan->columns.covers) + layer * count;
        float tint = table(self, plan->tints)[4 * layer + c];
        tint *= table(self, plan->rows.covers)[layer * plan->rows.count + y];
        for (int x = 0; x < count; x++)
            filled[x] += tint * covers[x] + bias;
    }
    self->run->floats.narrow((const uint8_t *)filled, count, 1, 0, plan->dtype, out);
}

/* Output row y as scratch values, with its channels `*pitch` bytes apart. */
static const uint8_t *resample_row(const mio_converter *self, int y, ptrdiff_t *pitch)
{
    const mio_plan *plan = &self->plan;
    int resample = plan->columns.taps > 0, early = resample && plan->rows.taps && plan->columns_first;
    if (self->by_plane) {
        for (int c = 0; c < 3; c++)
            resample_row(self->planes[c], y, pitch);
        return self->resampled;
    }
    if (plan->rows.taps)
        blend_row(self, y, early, early ? self->resampled : self->source);
    else
        load_row(self, y, self->source);
    if (resample && !early)
        self->arithmetic->resample(&self->filter, self->source, self->resampled);
    *pitch = resample ? self->output_pitch : self->source_pitch;
    return resample ? self->resampled : self->source + self->lead * (self->bytes ? 1 : self->value);
}

static uint8_t *toned_row(const mio_converter *self, int y)
{
    return self->toned + (self->keeps ? 3 * self->toned_pitch * y : 0);
}

/* The adjustments from `first` on. A letterbox's borders stay black until they are filled, so their mean is 0. */
static void adjust_row(const mio_converter *self, int y, int first, uint8_t *floats)
{
    const mio_plan *plan = &self->plan;
    for (int i = first; i < plan->adjustments; i++) {
        if (steps(self)[i].kind == MIO_CONTRAST && plan->layers) {
            float mean = self->mean * table(self, plan->rows.covers)[y];
            for (int x = 0; x < plan->columns.count; x++)
                self->means[x] = mean * table(self, plan->columns.covers)[x];
        }
        self->run->adjust(plan, steps(self)[i], self->means, plan->columns.count, floats, self->toned_pitch);
    }
}

/* A resampled row's colour channels as floats, tone-mapped and adjusted. */
static uint8_t *tone_row(const mio_converter *self, int y, const uint8_t *row, ptrdiff_t pitch)
{
    const mio_plan *plan = &self->plan;
    uint8_t *floats = toned_row(self, y);
    for (int c = 0; c < 3 && c < self->channels; c++)
        self->arithmetic->narrow(
            row + c * pitch, plan->columns.count, 1, 0, MIO_FLOAT32, floats + c * self->toned_pitch);
    if (self->colour.tone.curve)
        self->run->map_tones(&self->colour.tone, plan->peak, plan->columns.count, floats, self->toned_pitch);
    adjust_row(self, y, self->early, floats);
    return floats;
}

/* Output row y in the destination's dtype, with its channels `*pitch` bytes apart. */
static const uint8_t *make_row(const mio_converter *self, int y, ptrdiff_t *pitch)
{
    const mio_plan *plan = &self->plan;
    int count = plan->columns.count, toned = self->toned_pitch ? 3 : 0;
    const uint8_t *row = NULL;
    uint8_t *floats = NULL;
    if (self->meter && self->meter->keeps) {
        floats = toned_row(self->meter, y);
        adjust_row(self, y, self->meter->plan.adjustments, floats);
    } else {
        row = resample_row(self, y, pitch);
        if (self->bytes)
            return row;
        if (toned)
            floats = tone_row(self, y, row, *pitch);
    }

    for (int c = 0; c < plan->channels; c++) {
        const mio_arithmetic *arithmetic = c < toned ? &self->run->floats : self->arithmetic;
        const uint8_t *values = c < toned ? floats + c * self->toned_pitch : row + c * *pitch;
        uint8_t *out = self->narrowed + c * self->output_pitch;
        if (plan->layers)
            narrow_filled(self, arithmetic, y, c, values, out);
        else
            arithmetic->narrow(values, count, plan->scale[c], plan->bias[c], plan->dtype, out);
    }
    *pitch = self->output_pitch;
    return self->narrowed;
}

/* Write a row in the plan's layout. `plane` is the distance between channels where that is planar. */
static void put_row(const mio_converter *self, const uint8_t *row, ptrdiff_t pitch, uint8_t *out, ptrdiff_t plane)
{
    const mio_plan *plan = &self->plan;
    if (!plan->planar)
        self->run->interleave(row, pitch, plan->channels, self->size, plan->columns.count, out);
    else
        for (int c = 0; c < plan->channels; c++)
            memcpy(out + c * plane, row + c * pitch, (size_t)plan->columns.count * self->size);
}

static void convert_upright(const mio_converter *self, uint8_t *origin)
{
    const mio_plan *plan = &self->plan;
    int count = plan->columns.count, mirrored = plan->columns.step < 0;
    if (mirrored)
        origin += (count - 1) * plan->columns.step * self->size;
    for (int y = 0; y < plan->rows.count; y++) {
        ptrdiff_t pitch;
        const uint8_t *row = make_row(self, y, &pitch);
        if (mirrored) {
            for (int c = 0; c < plan->channels; c++)
                self->run->reverse(row + c * pitch, self->size, count, self->reversed + c * self->output_pitch);
            row = self->reversed;
            pitch = self->output_pitch;
        }
        put_row(self, row, pitch, origin + y * plan->rows.step * self->size, plan->channel_step * self->size);
    }
}

static void convert_transposed(const mio_converter *self, uint8_t *origin)
{
    const mio_plan *plan = &self->plan;
    int planes = plan->planar ? plan->channels : 1, pixel = self->size * plan->channels / planes;
    int mirrored = plan->rows.step < 0;
    ptrdiff_t plane = (ptrdiff_t)plan->columns.count * self->size;
    for (int top = 0; top < plan->rows.count; top += STRIP) {
        int rows = plan->rows.count - top < STRIP ? plan->rows.count - top : STRIP;
        for (int y = 0; y < rows; y++) {
            ptrdiff_t pitch;
            const uint8_t *row = make_row(self, top + y, &pitch);
            put_row(self, row, pitch, self->strip + (mirrored ? rows - 1 - y : y) * self->strip_pitch, plane);
        }
        uint8_t *out = origin + (mirrored ? top + rows - 1 : top) * plan->rows.step * self->size;
        for (int c = 0; c < planes; c++)
            self->run->transpose(self->strip + c * plane, self->strip_pitch, rows, pixel, plan->columns.count,
                                 out + c * plan->channel_step * self->size, plan->columns.step * self->size);
    }
}

/* The converter that takes this picture, made ready for it. */
static mio_converter *begin(mio_converter *self, const mio_picture *picture)
{
    if (mio_tone_curve(picture, &self->plan))
        self = self->for_hdr;
    take_picture(self, picture);
    mio_colour_matrix(picture, &self->plan, &self->colour);
    self->by_plane = begin_planes(self);
    return self;
}

static float mean_luma(const mio_converter *meter)
{
    const mio_plan *plan = &meter->plan;
    unsigned long long levels = 0;
    for (int y = 0; y < plan->rows.count; y++) {
        ptrdiff_t pitch;
        const uint8_t *row = resample_row(meter, y, &pitch);
        levels += meter->run->sum_luma(plan, plan->columns.count, tone_row(meter, y, row, pitch), meter->toned_pitch);
    }
    return mio_mean_luma(levels, (long long)plan->rows.count * plan->columns.count, plan->peak);
}

void mio_convert(mio_converter *self, mio_converter *meter, const mio_picture *picture, void *destination)
{
    self = begin(self, picture);
    self->meter = meter ? begin(meter, picture) : NULL;
    if (meter) {
        self->mean = mean_luma(self->meter);
        for (int x = 0; x < widest(self); x++)
            self->means[x] = self->mean;
    }
    uint8_t *origin = (uint8_t *)destination + self->plan.origin * self->size;
    if (self->plan.transposed)
        convert_transposed(self, origin);
    else
        convert_upright(self, origin);
}
