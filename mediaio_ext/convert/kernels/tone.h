/* Tone mapping of one pixel, from PQ or HLG to BT.709. Shared by C and CUDA. It has no branches and calls no library,
 * so that loops over it are vectorised. */
#ifndef MIO_TONE_H
#define MIO_TONE_H

#include "numbers.h"
#include "plan.h"

/* The mantissa is brought between the square roots of 1/2 and 2, where the series of artanh converges quickly. */
MIO_INLINE float mio_log2(float x)
{
    mio_word word;
    word.value = x;
    int exponent = (int)(word.bits - 0x3f3504f3u) >> 23;
    word.bits -= (unsigned)exponent << 23;
    float t = (word.value - 1.0f) / (word.value + 1.0f), s = t * t;
    return (float)exponent + t * (2.885390082f + s * (0.961796694f + s * (0.577078016f + s * 0.431725f)));
}

/* From -60 to 60. Below that it stops falling, because subnormal floats are slow. */
MIO_INLINE float mio_exp2(float x)
{
    x = mio_least(mio_most(x, -60.0f), 60.0f);
    int biased = (int)(x + 127.5f);
    float f = (x - (float)(biased - 127)) * 0.693147181f;
    float tail = 1.0f / 6 + f * (1.0f / 24 + f * (1.0f / 120 + f * (1.0f / 720)));
    mio_word scale;
    scale.bits = (unsigned)biased << 23;
    return scale.value * (1.0f + f * (1.0f + f * (0.5f + f * tail)));
}

/* 0 where x is not positive. */
MIO_INLINE float mio_power(float x, float exponent)
{
    float power = mio_exp2(exponent * mio_log2(x));
    return x > 0.0f ? power : 0.0f;
}

/* ITU-R BT.2100, table 4. Light is in nits. */
MIO_INLINE float mio_pq_to_light(float signal)
{
    float root = mio_power(signal, 1 / 78.84375f);
    return 10000.0f * mio_power((root - 0.8359375f) / (18.8515625f - 18.6875f * root), 1 / 0.1593017578125f);
}

MIO_INLINE float mio_light_to_pq(float nits)
{
    float root = mio_power(nits / 10000.0f, 0.1593017578125f);
    return mio_power((0.8359375f + 18.8515625f * root) / (1.0f + 18.6875f * root), 78.84375f);
}

/* BT.2100, table 5: the scene's light, from 0 to 1. */
MIO_INLINE float mio_hlg_to_scene(float signal)
{
    float high = (mio_exp2((signal - 0.55991073f) * (1.442695041f / 0.17883277f)) + 0.28466892f) * (1.0f / 12);
    float low = signal * signal * (1.0f / 3);
    return signal > 0.5f ? high : low;
}

/* The EETF of ITU-R BT.2390, from a peak of 1,000 nits to one of 203. It takes and gives levels in PQ, and
 * gives 0 for one that it leaves as it is. */
MIO_INLINE float mio_roll_off(float signal)
{
    const float source = 0.751827096f, target = 0.580688881f / source; /* the two peaks in PQ */
    const float knee = 1.5f * target - 0.5f;
    float t = (mio_least(signal * (1 / source), 1.0f) - knee) * (1 / (1 - knee)), u = 1.0f - t;
    float spline = u * u * ((1.0f + 2.0f * t) * knee + t * (1 - knee)) + t * t * (3.0f - 2.0f * t) * target;
    return t > 0.0f ? spline * source : 0.0f;
}

/* The four steps, from R'G'B' to the plan's channels, in place; both from 0 to `peak`. Each is one long chain of
 * dependent operations, so a CPU takes each over many pixels before the next, which overlaps their latencies. */

/* To light in BT.709's primaries. `curve` is the tone's, as a constant. */
MIO_INLINE void mio_tones_to_light(
    const mio_tone *tone, int curve, float peak, float *first, float *second, float *third)
{
    float r = *first * (1 / peak), g = *second * (1 / peak), b = *third * (1 / peak);
    if (curve == MIO_CURVE_PQ) {
        r = mio_pq_to_light(r), g = mio_pq_to_light(g), b = mio_pq_to_light(b);
    } else {
        r = mio_hlg_to_scene(r), g = mio_hlg_to_scene(g), b = mio_hlg_to_scene(b);
        /* The OOTF of a display of 1,000 nits, whose system gamma is 1.2. */
        float gain = 1000.0f * mio_power(0.2627f * r + 0.678f * g + 0.0593f * b, 0.2f);
        r *= gain, g *= gain, b *= gain;
    }
    *first = mio_dot(tone->gamut[0], r, g, b), *second = mio_dot(tone->gamut[1], r, g, b);
    *third = mio_dot(tone->gamut[2], r, g, b);
}

/* One factor, from the largest channel, keeps the hue and lets no channel clip. */
MIO_INLINE float mio_tones_level(float red, float green, float blue)
{
    return mio_roll_off(mio_light_to_pq(mio_most(red, mio_most(green, blue))));
}

MIO_INLINE float mio_tones_factor(float level, float red, float green, float blue)
{
    float factor = mio_pq_to_light(level) / mio_most(mio_most(red, 1.0f), mio_most(green, blue));
    return (level > 0.0f ? factor : 1.0f) * (1.0f / 203);
}

/* The inverse of BT.1886's display. */
MIO_INLINE void mio_tones_to_signal(
    const mio_tone *tone, float factor, float peak, float *first, float *second, float *third)
{
    float r = mio_power(*first * factor, 1 / 2.4f), g = mio_power(*second * factor, 1 / 2.4f);
    float b = mio_power(*third * factor, 1 / 2.4f);
    *first = mio_least(mio_dot(tone->mix[0], r, g, b), 1.0f) * peak;
    *second = mio_least(mio_dot(tone->mix[1], r, g, b), 1.0f) * peak;
    *third = mio_least(mio_dot(tone->mix[2], r, g, b), 1.0f) * peak;
}

MIO_INLINE void mio_map_tones(const mio_tone *tone, int curve, float peak, float *first, float *second, float *third)
{
    mio_tones_to_light(tone, curve, peak, first, second, third);
    float factor = mio_tones_factor(mio_tones_level(*first, *second, *third), *first, *second, *third);
    mio_tones_to_signal(tone, factor, peak, first, second, third);
}

#endif
