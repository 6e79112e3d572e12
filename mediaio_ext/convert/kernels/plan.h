/* What to make of a picture. Shared by C and CUDA, so it includes nothing and holds no pointers. */
#ifndef MIO_PLAN_H
#define MIO_PLAN_H

enum { MIO_FORMAT_RGB, MIO_FORMAT_BGR, MIO_FORMAT_RGBA, MIO_FORMAT_GRAY, MIO_FORMAT_YUV };
enum { MIO_UINT8, MIO_UINT16, MIO_FLOAT16, MIO_BFLOAT16, MIO_FLOAT32 };
/* ITU-T H.273, table 3. */
enum { MIO_CURVE_PQ = 16, MIO_CURVE_HLG = 18 };
enum { MIO_BRIGHTNESS, MIO_CONTRAST, MIO_SATURATION, MIO_HUE };
/* A meter is a plan that writes no frame, but finds the mean luma for another plan's contrast. MIO_METER_SHARED says
 * that the other plan resamples the same pixels, and begins with the meter's adjustments. */
enum { MIO_METER = 1, MIO_METER_SHARED };

/* A step of adjust.h. */
typedef struct {
    int kind;
    float factor;
} mio_adjustment;

/* One axis of the picture as it is stored. Output i is the sum over t < taps of
 * weights[i][t] * sample[first + starts[i] + t], or sample[first + i] when taps is 0. */
typedef struct {
    int count;       /* outputs */
    int first, span; /* the samples that are read */
    int taps;
    int starts, weights, covers; /* where the tables begin, in 4-byte words: [count], [count][taps], [layers][count] */
    long long step;              /* between outputs in the destination, in elements; negative for a flip */
} mio_axis;

/* Channel c of output (y, x) is resampled and adjusted * scale[c] + background, where the background is bias[c] plus the sum
 * over the layers of tints[layer][c] * rows.covers[layer][y] * columns.covers[layer][x].
 * Each letterbox adds a layer. */
typedef struct {
    mio_axis rows, columns;
    long long origin, channel_step; /* in elements */
    int width, height;              /* of the picture */
    int format, channels, dtype;
    int matrix, full_range; /* that MIO_FORMAT_YUV is to have; with a matrix of -1, each picture's own */
    int tone_map;      /* of the pictures that are PQ or HLG */
    int transposed;    /* a stored row becomes a column of the destination */
    int planar;        /* NCHW or CNHW */
    int columns_first; /* values are clamped after each pass, so the order shows wherever weights are negative */
    int layers, tints;
    int adjustments, steps; /* how many, and where their table begins */
    int early;              /* how many of them come before the resampling, unless the picture is tone-mapped */
    int meter;              /* 0 for a plan that is none */
    float luma[3];          /* each channel's weight in it */
    float peak; /* white, in the dtype's units */
    float scale[4], bias[4];
} mio_plan;

/* On a GPU, a meter's threads add to so many sums for each picture, as those that add to the same wait in turn. */
enum { MIO_SUMS = 32 };

/* What is done to an HDR picture's R'G'B', once it is resampled. */
typedef struct {
    int curve;         /* 0 for nothing */
    float gamut[3][3]; /* to BT.709's primaries, in linear light */
    float mix[3][3];   /* from the resulting R'G'B' to the plan's channels */
} mio_tone;

/* Channel c < 3 is m[c][0] * first component + m[c][1] * second + m[c][2] * third + m[c][3], clamped to 0..peak.
 * Alpha is m[3][0] * the fourth component + m[3][3]. A component that the picture lacks has zero weights. */
typedef struct {
    float m[4][4];
    mio_tone tone;
} mio_colour;

#endif
