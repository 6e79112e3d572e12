/* Crops, flips, resizes and padding along one axis, folded into one table of weights. */
#ifndef MIO_AXIS_H
#define MIO_AXIS_H

enum { MIO_NEAREST, MIO_NEAREST_EXACT, MIO_BILINEAR, MIO_BICUBIC };

/* A linear map from one side of the stored picture to `count` outputs. Start with zeros and the side's length.
 *
 * Without taps, output i is sample first + i. With them, it is the sum over t of weights[i][t] * sample[first +
 * starts[i] + t], and every tap lies within the input. Outputs stay in stored order, and `flipped` says that they are
 * shown reversed. covers[layer][i] is the share of output i that comes from inside a padding. */
typedef struct {
    int count, first, flipped, taps, layers;
    int *starts;
    double *weights, *covers;
} mio_axis_map;

/* Their arguments are as displayed. They return 0; -1 without memory; or a number of weights that is too large. */
long long mio_axis_crop(mio_axis_map *axis, int start, int count);
long long mio_axis_resize(mio_axis_map *axis, int count, int interpolation, int antialias);
long long mio_axis_pad(mio_axis_map *axis, int before, int count);
void mio_axis_free(mio_axis_map *axis);

#endif
