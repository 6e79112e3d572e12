/* The sequence parameter sets of H.264 and HEVC. */
#include "units.h"

enum { EXTENDED_ASPECT = 255, LARGEST_SIDE = 8192, MOST_REORDER = 16, MOST_REFERENCE_SETS = 64 };

static const uint8_t ASPECTS[][2] = {
    {0, 1},   {1, 1},   {12, 11}, {10, 11}, {16, 11}, {40, 33},  {24, 11}, {20, 11}, {32, 11},
    {80, 33}, {18, 11}, {15, 11}, {64, 33}, {160, 99}, {4, 3},   {3, 2},   {2, 1},
};

static void skip_codes(bits *b, uint32_t count)
{
    while (count-- && !b->overrun)
        read_code(b);
}

/* The start of the video usability information, which both codecs share. */
static void read_usability(bits *b, mio_sequence *s)
{
    uint32_t aspect = read_bits(b, 1) ? read_bits(b, 8) : 0;
    if (aspect == EXTENDED_ASPECT) {
        s->aspect[0] = read_bits(b, 16);
        s->aspect[1] = read_bits(b, 16);
        s->unusual |= !s->aspect[1] || s->aspect[0] > 8 * s->aspect[1] || s->aspect[1] > 8 * s->aspect[0];
    } else if (aspect < sizeof ASPECTS / sizeof *ASPECTS) {
        s->aspect[0] = ASPECTS[aspect][0], s->aspect[1] = ASPECTS[aspect][1];
    } else {
        s->unusual = 1;
    }
    read_bits(b, read_bits(b, 1));
    if (read_bits(b, 1)) {
        s->range = 1 + (read_bits(b, 4) & 1);
        if ((s->has_colour = read_bits(b, 1))) {
            s->primaries = read_bits(b, 8);
            s->transfer = read_bits(b, 8);
            s->matrix = read_bits(b, 8);
        }
    }
    skip_codes(b, 2 * read_bits(b, 1));
}

/* From the coded size, less the crop that follows. */
static void read_size(bits *b, int64_t width, int64_t height, mio_sequence *s)
{
    for (int side = read_bits(b, 1) ? 0 : 4; side < 4; side++) {
        int64_t cut = read_code(b);
        *(side < 2 ? &width : &height) -= cut << (side < 2 ? s->chroma < 3 : s->chroma == 1);
    }
    s->unusual |= width < 1 || width > LARGEST_SIDE || height < 1 || height > LARGEST_SIDE;
    s->width = width & 0xffff, s->height = height & 0xffff;
}

static void read_depth(bits *b, mio_sequence *s)
{
    uint32_t luma = read_code(b);
    s->unusual |= read_code(b) != luma || (luma != 0 && luma != 2);
    s->depth = 8 + (luma & 7);
}

static mio_sequence concluded(mio_sequence s, const bits *b)
{
    s.unusual |= b->overrun || s.chroma < 1 || s.chroma > 3 || s.reorder > MOST_REORDER;
    return s;
}

static void skip_scaling_list(bits *b, int size)
{
    for (uint32_t scale = 8; size-- && scale;) {
        uint32_t code = read_code(b);
        scale = (scale + (code & 1 ? (code + 1) / 2 : -(code / 2))) & 255;
    }
}

/* Returns whether it was there. */
static int skip_reference_decoder(bits *b)
{
    if (!read_bits(b, 1))
        return 0;
    uint32_t buffers = read_code(b) + 1;
    for (read_bits(b, 8); buffers-- && !b->overrun; read_bits(b, 1))
        skip_codes(b, 2);
    return read_bits(b, 20), 1;
}

mio_sequence mio_h264_sequence(bits b)
{
    mio_sequence s = {.chroma = 1, .depth = 8, .aspect = {0, 1}};
    uint32_t profile = read_bits(&b, 8), separate_planes = 0;
    read_bits(&b, 16);
    read_code(&b);
    if (profile != 66 && profile != 77 && profile != 88) {
        s.chroma = read_code(&b);
        separate_planes = read_bits(&b, s.chroma == 3);
        read_depth(&b, &s), read_bits(&b, 1);
        s.unusual |= separate_planes || (profile != 100 && profile != 110 && profile != 122 && profile != 244);
        if (read_bits(&b, 1))
            for (int i = 0; i < (s.chroma == 3 ? 12 : 8); i++)
                if (read_bits(&b, 1))
                    skip_scaling_list(&b, i < 6 ? 16 : 64);
    }
    uint32_t number_bits = read_code(&b) + 4;
    uint32_t order_type = s.order_type = read_code(&b);
    s.frame_bits = number_bits & 31;
    if (order_type == 0)
        s.order_bits = (read_code(&b) & 15) + 4;
    if (order_type == 1) {
        read_bits(&b, 1), skip_codes(&b, 2);
        skip_codes(&b, read_code(&b));
    }
    s.references = read_code(&b);
    s.number_bits = read_bits(&b, 1) || separate_planes || number_bits > 16 ? 0 : number_bits;
    int64_t width = 16 * ((int64_t)read_code(&b) + 1);
    int64_t height = 16 * ((int64_t)read_code(&b) + 1);
    s.unusual |= s.interlaced = !read_bits(&b, 1);
    read_bits(&b, 1 + s.interlaced);
    read_size(&b, width, height, &s);
    if (read_bits(&b, 1)) {
        read_usability(&b, &s);
        read_bits(&b, 65 * read_bits(&b, 1));
        int buffered = skip_reference_decoder(&b);
        read_bits(&b, 1 + (skip_reference_decoder(&b) | buffered));
        if (read_bits(&b, 1)) {
            read_bits(&b, 1), skip_codes(&b, 4);
            s.reorder = read_code(&b);
            read_code(&b);
        }
    }
    return concluded(s, &b);
}

static void skip_profiles(bits *b, int lower_layers)
{
    read_bits(b, 96);
    uint32_t present = read_bits(b, lower_layers ? 16 : 0);
    for (int i = 0; i < lower_layers; i++)
        read_bits(b, 88 * (present >> (15 - 2 * i) & 1) + 8 * (present >> (14 - 2 * i) & 1));
}

static void skip_scaling_lists(bits *b)
{
    for (int size = 0; size < 4; size++)
        for (int list = 0; list < (size == 3 ? 2 : 6); list++)
            skip_codes(b, !read_bits(b, 1) ? 1 : size ? 64 + (size > 1) : 16);
}

static void skip_reference_sets(bits *b, uint32_t count)
{
    b->overrun |= count > MOST_REFERENCE_SETS;
    for (uint32_t set = 0, pictures = 0; set < count && !b->overrun; set++) {
        if (set && read_bits(b, 1)) {
            uint32_t candidates = pictures + 1;
            read_bits(b, 1), read_code(b);
            for (pictures = 0; candidates-- && !b->overrun;)
                pictures += read_bits(b, 1) || read_bits(b, 1);
        } else {
            pictures = read_code(b);
            pictures += read_code(b);
            for (uint32_t i = 0; i < pictures && !b->overrun; i++)
                read_code(b), read_bits(b, 1);
        }
    }
}

mio_sequence mio_hevc_sequence(bits b)
{
    mio_sequence s = {.aspect = {0, 1}};
    int lower_layers = read_bits(&b, 8) >> 1 & 7;
    skip_profiles(&b, lower_layers);
    read_code(&b);
    s.chroma = read_code(&b);
    s.unusual |= read_bits(&b, s.chroma == 3);
    int64_t width = read_code(&b);
    read_size(&b, width, read_code(&b), &s);
    read_depth(&b, &s);
    s.order_bits = (read_code(&b) & 15) + 4;
    for (int layer = read_bits(&b, 1) ? 0 : lower_layers; layer <= lower_layers; layer++)
        read_code(&b), s.reorder = read_code(&b), read_code(&b);
    skip_codes(&b, 6);
    if (read_bits(&b, 1) && read_bits(&b, 1))
        skip_scaling_lists(&b);
    if (read_bits(&b, 3) & 1)
        read_bits(&b, 8), skip_codes(&b, 2), read_bits(&b, 1);
    skip_reference_sets(&b, read_code(&b));
    for (uint32_t long_term = read_bits(&b, 1) ? read_code(&b) : 0; long_term && !b.overrun; long_term--)
        read_bits(&b, s.order_bits + 1);
    if (read_bits(&b, 3) & 1)
        read_usability(&b, &s);
    return concluded(s, &b);
}
