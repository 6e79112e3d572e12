/* A converter for convert.c: the arithmetic that it chooses for a plan, and the layout of its scratch memory. */
#ifndef MIO_CONVERTER_H
#define MIO_CONVERTER_H

#include <stdlib.h>

#include "convert.h"
#include "rows.h"

/* Rows that are transposed together, so that whole cache lines of the destination are written at once. */
enum { STRIP = 64 };
/* The most that a meter keeps of a frame. It is quicker to resample a larger one again than to fetch it from memory. */
enum { MOST_KEPT = 8 << 20 };

struct mio_converter {
    mio_plan plan;
    const mio_rows *run;
    const mio_arithmetic *arithmetic;
    const void *tables;
    mio_filter filter;
    int channels;  /* in a scratch row; one may be made from three, by tone mapping or an adjustment */
    int size;      /* bytes in a value of the destination */
    int bytes;     /* uint8 without resampling, which is loaded straight to bytes */
    int value;     /* bytes in a value of a scratch row: a word or a float */
    int lead;      /* 1 where loading starts a pixel early, as it must start on a chroma sample */
    int loaded;    /* pixels loaded from each row */
    int slots;     /* rows in the ring */
    int early;     /* the adjustments that are made as a row is loaded */
    int keeps;     /* a meter that leaves all its rows in `toned` */
    ptrdiff_t source_pitch, output_pitch, ring_pitch, strip_pitch, toned_pitch;

    uint8_t *memory;
    uint8_t *gathered; /* samples of packed formats, one component after another */
    uint8_t *ring;     /* the rows that the next output rows are blended from */
    int *held;         /* which row each slot of the ring holds */
    const uint8_t **blend_rows;
    float *blend_weights;
    uint8_t *source, *resampled, *narrowed, *reversed, *strip;
    float *filled;
    uint8_t *toned; /* three channels of floats, where they are tone-mapped or adjusted */
    float *means;

    const mio_picture *picture;
    mio_colour colour;
    const mio_converter *meter;
    float mean;
    mio_converter *for_hdr; /* which takes the pictures that are to be tone-mapped */

    int by_plane; /* the picture is resampled by `planes`, into this one's `resampled` */
    mio_converter *planes[3];
    mio_picture plane_pictures[3];
    void *chroma_tables;
};

static size_t round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static const float *table(const mio_converter *self, int offset)
{
    return (const float *)self->tables + offset;
}

static const int *starts(const mio_converter *self, const mio_axis *axis)
{
    return (const int *)self->tables + axis->starts;
}

static int widest(const mio_converter *self)
{
    return self->loaded > self->plan.columns.count ? self->loaded : self->plan.columns.count;
}

static const mio_adjustment *steps(const mio_converter *self)
{
    return (const mio_adjustment *)table(self, self->plan.steps);
}

static void *carve(uintptr_t *next, size_t bytes)
{
    void *piece = (void *)*next;
    *next += round_up(bytes, 64);
    return piece;
}

/* Place the scratch buffers from `next` on, and return where they end. */
static uintptr_t lay_out(mio_converter *self, uintptr_t next)
{
    const mio_plan *plan = &self->plan;
    size_t outputs = round_up(self->filter.count, 8);
    self->filter.starts = carve(&next, outputs * sizeof(int));
    self->filter.weights = carve(&next, outputs * self->filter.taps * self->value);
    self->gathered = carve(&next, 3 * self->source_pitch);
    self->ring = carve(&next, self->slots * self->channels * self->ring_pitch);
    self->held = carve(&next, self->slots * sizeof(int));
    self->blend_rows = carve(&next, self->slots * sizeof(float *));
    self->blend_weights = carve(&next, self->slots * sizeof(float));
    self->source = carve(&next, self->channels * self->source_pitch);
    self->resampled = carve(&next, self->channels * self->output_pitch);
    self->narrowed = carve(&next, plan->channels * self->output_pitch);
    self->reversed = carve(&next, plan->channels * self->output_pitch);
    self->filled = carve(&next, round_up(plan->columns.count, MIO_BLOCK) * sizeof(float));
    self->toned = carve(&next, 3 * self->toned_pitch * (self->keeps ? plan->rows.count : 1));
    self->means = carve(&next, self->toned_pitch ? widest(self) * sizeof(float) : 0);
    self->strip = carve(&next, plan->transposed ? STRIP * self->strip_pitch : 0);
    return next;
}

static void arrange_filter(mio_converter *self)
{
    const mio_axis *columns = &self->plan.columns;
    const float *weights = table(self, columns->weights);
    for (int x = 0; x < self->filter.count; x++) {
        self->filter.starts[x] = starts(self, columns)[x] + self->lead;
        /* Words round the running sum, so that the weights still add up to one. */
        float sum = 0;
        for (int t = 0, rounded = 0; t < columns->taps; t++, weights++) {
            if (self->value == sizeof(float)) {
                ((float *)self->filter.weights)[mio_weight_index(4, self->filter.taps, x, t)] = *weights;
            } else {
                sum += *weights * MIO_WORD_WEIGHT;
                int word = (int)(sum + (sum < 0 ? -0.5f : 0.5f)) - rounded;
                ((int16_t *)self->filter.weights)[mio_weight_index(8, self->filter.taps, x, t)] = (int16_t)word;
                rounded += word;
            }
        }
    }
}

/* With a single tap a pixel is only moved, and must keep the value that floats give it. */
static int suits_words(const mio_axis *axis)
{
    return axis->taps > 1 && axis->taps <= MIO_WORD_TAPS;
}

static const mio_arithmetic *arithmetic_for(const mio_plan *plan, const mio_rows *run, int tones)
{
    int suits = plan->dtype == MIO_UINT8 && suits_words(&plan->rows) && suits_words(&plan->columns);
    return run->words && suits && (tones || !plan->early) ? run->words : &run->floats;
}

static mio_converter *build(
    const mio_plan *plan, const void *tables, const mio_rows *run, const mio_arithmetic *arithmetic, int tones)
{
    mio_converter *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    const mio_axis *columns = &plan->columns;
    self->plan = *plan;
    self->tables = tables;
    self->run = run;
    self->early = tones ? 0 : plan->early;
    self->arithmetic = arithmetic;
    self->value = arithmetic == run->words ? sizeof(int16_t) : sizeof(float);
    self->size = plan->dtype == MIO_UINT8 ? 1 : plan->dtype == MIO_FLOAT32 ? 4 : 2;
    int toned = tones || plan->adjustments || plan->meter;
    self->bytes = plan->dtype == MIO_UINT8 && !plan->rows.taps && !columns->taps && !plan->layers && !toned;
    self->channels = plan->channels == 1 && (tones || self->early || plan->format != MIO_FORMAT_GRAY) ? 3 : plan->channels;
    self->toned_pitch = toned ? round_up(columns->count, MIO_BLOCK) * sizeof(float) : 0;
    self->keeps =
        plan->meter == MIO_METER_SHARED && plan->channels < 4 && 3 * self->toned_pitch * plan->rows.count <= MOST_KEPT;
    self->lead = columns->first & 1;
    self->loaded = columns->span + self->lead;
    self->slots = plan->rows.taps;
    /* The spare block is for reads that start late, after the lead, or end late, with the padded taps. */
    self->source_pitch = round_up((round_up(self->loaded, MIO_BLOCK) + MIO_BLOCK) * self->value, 128);
    self->output_pitch = round_up(round_up(columns->count, MIO_BLOCK) * self->value, 128);
    self->filter = (mio_filter){
        .count = columns->taps ? columns->count : 0,
        .taps = (int)round_up(columns->taps, 16 / self->value),
        .channels = self->channels,
        .in_pitch = self->source_pitch,
        .out_pitch = self->output_pitch,
        .peak = plan->peak,
    };
    self->ring_pitch = plan->columns_first && columns->taps ? self->output_pitch : self->source_pitch;
    /* An odd number of cache lines spreads a column of the strip over all the cache's sets. */
    self->strip_pitch = round_up((size_t)columns->count * plan->channels * self->size + 64, 128) + 64;

    /* Zeroed, because padding is multiplied by zero weights and so must never hold a NaN. */
    self->memory = calloc(lay_out(self, 0) + 64, 1);
    if (!self->memory) {
        free(self);
        return NULL;
    }
    lay_out(self, round_up((uintptr_t)self->memory, 64));
    arrange_filter(self);
    return self;
}

static void take_picture(mio_converter *self, const mio_picture *picture)
{
    self->picture = picture;
    for (int slot = 0; slot < self->slots; slot++)
        self->held[slot] = -1;
}

#endif
