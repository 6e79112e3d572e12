/* Brightness, contrast, saturation and hue of one pixel, by torchvision's formulas. Shared by C and CUDA. With a
 * constant kind it has no branches, so that loops over it are vectorised. */
#ifndef MIO_ADJUST_H
#define MIO_ADJUST_H

#include "numbers.h"
#include "plan.h"

/* Luma in 65535ths of white. Integers add up to the same sum in any order, and so on any device. */
MIO_INLINE unsigned mio_luma_level(const float *luma, float peak, float first, float second, float third)
{
    return (unsigned)(int)(mio_dot(luma, first, second, third) * (65535 / peak) + 0.5f);
}

MIO_INLINE float mio_mean_luma(unsigned long long levels, long long pixels, float peak)
{
    return (float)levels / (float)pixels * (peak / 65535);
}

MIO_INLINE float mio_apart(float a, float b)
{
    return mio_most(a - b, b - a);
}

/* HSV's hue is turned, which keeps the largest and the smallest channel's values. Hues are in sixths of a turn. */
MIO_INLINE void mio_turn_hue(float turns, float *first, float *second, float *third)
{
    float r = *first, g = *second, b = *third;
    float most = mio_most(r, mio_most(g, b)), least = mio_least(r, mio_least(g, b)), chroma = most - least;
    float sector = most == r ? 0.0f : most == g ? 2.0f : 4.0f, along = most == r ? g - b : most == g ? b - r : r - g;
    float hue = sector + along / mio_most(chroma, 1e-20f) + 6.0f * turns;
    hue += hue < 0.0f ? 6.0f : hue >= 6.0f ? -6.0f : 0.0f;
    *first = least + chroma * mio_clamp(mio_apart(hue, 3.0f) - 1.0f, 1.0f);
    *second = least + chroma * mio_clamp(2.0f - mio_apart(hue, 2.0f), 1.0f);
    *third = least + chroma * mio_clamp(2.0f - mio_apart(hue, 4.0f), 1.0f);
}

/* In place, from 0 to `peak`. All but hue blend the pixel with a grey: black, the frame's `mean`, or its own luma. */
MIO_INLINE void mio_adjust(
    int kind, float factor, const float *luma, float mean, float peak, float *first, float *second, float *third)
{
    if (kind == MIO_HUE) {
        mio_turn_hue(factor, first, second, third);
        return;
    }
    float grey = kind == MIO_SATURATION ? mio_dot(luma, *first, *second, *third) : kind == MIO_CONTRAST ? mean : 0.0f;
    grey *= 1.0f - factor;
    *first = mio_clamp(*first * factor + grey, peak);
    *second = mio_clamp(*second * factor + grey, peak);
    *third = mio_clamp(*third * factor + grey, peak);
}

#endif
