/* The matrix that takes a picture's samples to a plan's channels. It is computed on the host for both kernels. */
#ifndef MIO_COLOUR_H
#define MIO_COLOUR_H

#include <string.h>

#include "picture.h"
#include "plan.h"

/* ITU-T H.273, table 4. */
enum {
    MIO_MATRIX_BT709 = 1,
    MIO_MATRIX_FCC = 4,
    MIO_MATRIX_SMPTE240M = 7,
    MIO_MATRIX_YCGCO = 8,
    MIO_MATRIX_BT2020 = 9,
    MIO_MATRIX_BT2020_CONSTANT = 10,
};

/* Table 2. */
enum { MIO_PRIMARIES_BT709 = 1, MIO_PRIMARIES_P3 = 12 };

/* From Y in 0..1 and chroma in -0.5..0.5. */
static inline void mio_yuv_to_rgb(int matrix, double m[3][4])
{
    static const double ycgco[3][4] = {{1, -1, 1, 0}, {1, 1, 0, 0}, {1, -1, -1, 0}};
    double kr = 0.299, kb = 0.114;
    switch (matrix) {
    case MIO_MATRIX_BT709: kr = 0.2126, kb = 0.0722; break;
    case MIO_MATRIX_FCC: kr = 0.30, kb = 0.11; break;
    case MIO_MATRIX_SMPTE240M: kr = 0.212, kb = 0.087; break;
    case MIO_MATRIX_BT2020:
    case MIO_MATRIX_BT2020_CONSTANT: kr = 0.2627, kb = 0.0593; break;
    }
    double kg = 1 - kr - kb;
    const double weighted[3][4] = {
        {1, 0, 2 * (1 - kr), 0},
        {1, -2 * kb * (1 - kb) / kg, -2 * kr * (1 - kr) / kg, 0},
        {1, 2 * (1 - kb), 0, 0},
    };
    memcpy(m, matrix == MIO_MATRIX_YCGCO ? ycgco : weighted, sizeof weighted);
}

static inline int mio_changes_yuv(const mio_picture *picture, const mio_plan *plan)
{
    double own[3][4], wanted[3][4];
    mio_yuv_to_rgb(picture->matrix, own);
    mio_yuv_to_rgb(plan->matrix, wanted);
    int same = picture->family != MIO_RGB && !picture->full_range == !plan->full_range;
    return plan->matrix >= 0 && !(same && !memcmp(own, wanted, sizeof own));
}

/* Follow m, which gives RGB, with the way to the plan's YUV. `unit` is an 8-bit level's share of the largest sample. */
static inline void mio_then_to_yuv(const mio_plan *plan, double unit, double m[3][4])
{
    double a[3][4], rgb[3][4], adjugate[3][3], determinant = 0;
    mio_yuv_to_rgb(plan->matrix, a);
    memcpy(rgb, m, sizeof rgb);
    for (int r = 0; r < 3; r++)
        for (int c = 0; c < 3; c++)
            adjugate[c][r] = a[(r + 1) % 3][(c + 1) % 3] * a[(r + 2) % 3][(c + 2) % 3] -
                             a[(r + 1) % 3][(c + 2) % 3] * a[(r + 2) % 3][(c + 1) % 3];
    for (int c = 0; c < 3; c++)
        determinant += a[0][c] * adjugate[c][0];
    for (int r = 0; r < 3; r++) {
        double range = (plan->full_range ? 1 : (r ? 224 : 219) * unit) / determinant;
        for (int c = 0; c < 3; c++)
            m[r][c] = range * (adjugate[r][0] * rgb[0][c] + adjugate[r][1] * rgb[1][c] + adjugate[r][2] * rgb[2][c]);
        m[r][3] = (r ? 128 : plan->full_range ? 0 : 16) * unit;
    }
}

/* The curve that a picture is to be tone-mapped from, or 0. */
static inline int mio_tone_curve(const mio_picture *picture, const mio_plan *plan)
{
    int hdr = picture->transfer == MIO_CURVE_PQ || picture->transfer == MIO_CURVE_HLG;
    return plan->tone_map && hdr ? picture->transfer : 0;
}

static inline void mio_describe_tone(const mio_picture *picture, const mio_plan *plan, mio_tone *tone)
{
    static const float same[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, swapped[3][3] = {{0, 0, 1}, {0, 1, 0}, {1, 0, 0}};
    static const float luma[3][3] = {{0.2126f, 0.7152f, 0.0722f}};
    static const float from_bt2020[3][3] = {
        {1.660491f, -0.5876411f, -0.0728499f}, {-0.1245505f, 1.1328999f, -0.0083494f},
        {-0.0181508f, -0.1005789f, 1.1187297f},
    };
    static const float from_p3[3][3] = {
        {1.2249402f, -0.2249402f, 0}, {-0.042057f, 1.042057f, 0}, {-0.0196376f, -0.078636f, 1.0982736f},
    };
    int primaries = picture->primaries, format = plan->format;
    tone->curve = mio_tone_curve(picture, plan);
    memcpy(tone->gamut, primaries == MIO_PRIMARIES_BT709 ? same : primaries == MIO_PRIMARIES_P3 ? from_p3 : from_bt2020,
           sizeof same);
    memcpy(tone->mix, format == MIO_FORMAT_GRAY ? luma : format == MIO_FORMAT_BGR ? swapped : same, sizeof same);
}

static inline void mio_colour_matrix(const mio_picture *picture, const mio_plan *plan, mio_colour *colour)
{
    static const double bt601_luma[4] = {0.299, 0.587, 0.114, 0};
    static const double bt601_limited[3][4] = {
        {0.299 * 219 / 255, 0.587 * 219 / 255, 0.114 * 219 / 255, 16.0 / 255},
        {-0.299 / 1.772 * 224 / 255, -0.587 / 1.772 * 224 / 255, 0.5 * 224 / 255, 128.0 / 255},
        {0.5 * 224 / 255, -0.587 / 1.402 * 224 / 255, -0.114 / 1.402 * 224 / 255, 128.0 / 255},
    };
    double top = (1 << picture->depth) - 1, unit = 1 << (picture->depth - 8);
    /* m acts on (sample - zero) / range. */
    double zero[3] = {0, 0, 0}, range[3] = {top, top, top};
    double m[3][4] = {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}};
    int tones = mio_tone_curve(picture, plan), format = tones ? MIO_FORMAT_RGB : plan->format;
    int recoded = format == MIO_FORMAT_YUV && mio_changes_yuv(picture, plan);

    if (picture->family == MIO_RGB) {
        if (format == MIO_FORMAT_GRAY)
            memcpy(m[0], bt601_luma, sizeof bt601_luma);
        else if (format == MIO_FORMAT_YUV && !recoded)
            memcpy(m, bt601_limited, sizeof bt601_limited);
    } else if (format != MIO_FORMAT_YUV || recoded) {
        zero[1] = zero[2] = 128 * unit;
        if (!picture->full_range) {
            zero[0] = 16 * unit;
            range[0] = 219 * unit;
            range[1] = range[2] = 224 * unit;
        }
        if (format != MIO_FORMAT_GRAY)
            mio_yuv_to_rgb(picture->matrix, m);
    }
    if (recoded)
        mio_then_to_yuv(plan, unit / top, m);

    memset(colour, 0, sizeof *colour);
    if (tones)
        mio_describe_tone(picture, plan, &colour->tone);
    for (int c = 0; c < 3; c++) {
        float *row = colour->m[format == MIO_FORMAT_BGR ? 2 - c : c];
        double offset = m[c][3];
        for (int i = 0; i < 3; i++) {
            if (picture->family == MIO_GRAY && i > 0) {
                offset += m[c][i] * (128 * unit - zero[i]) / range[i];
            } else {
                row[i] = (float)(plan->peak * m[c][i] / range[i]);
                offset -= m[c][i] * zero[i] / range[i];
            }
        }
        row[3] = (float)(plan->peak * offset);
    }
    if (picture->components[3].data)
        colour->m[3][0] = (float)(plan->peak / top);
    else
        colour->m[3][3] = plan->peak;
}

#endif
