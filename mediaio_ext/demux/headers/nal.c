/* H.264 and HEVC. */
#include "units.h"

enum { SEI_RECOVERY_POINT = 6, SEI_DISPLAY_ORIENTATION = 47, SEI_ALTERNATIVE_TRANSFER = 147 };
enum { SEI_MASTERING_DISPLAY = 137, SEI_CONTENT_LIGHT_LEVEL = 144 };
enum { RETAGGED = 1 << 15 };

static uint32_t read_sei_number(bits *b)
{
    uint32_t sum = 0, byte;
    do
        sum += byte = read_bits(b, 8);
    while (byte == 255);
    return sum;
}

/* MIO_ORIENTED; RETAGGED for another transfer than the sequence's; and MIO_ENTRY for a recovery point that is complete
 * at once. Gradual refresh is often inexact. */
static uint32_t sei_traits(bits b)
{
    uint32_t traits = 0;
    while (b.end - b.at > 2) {
        uint32_t type = read_sei_number(&b), size = read_sei_number(&b);
        traits |= type == SEI_DISPLAY_ORIENTATION ? MIO_ORIENTED : type == SEI_ALTERNATIVE_TRANSFER ? RETAGGED : 0;
        for (uint32_t i = 0; i < size && !b.overrun; i++)
            if (read_bits(&b, 8) >> 7 && !i && type == SEI_RECOVERY_POINT)
                traits |= MIO_ENTRY;
    }
    return traits;
}

void mio_nal_light(units u, mio_light *light)
{
    size_t hevc = u.syntax == MIO_HEVC;
    while (next_unit(&u)) {
        if (u.size < 2 || (hevc ? u.unit[0] != 39 << 1 || u.unit[1] >> 3 : (u.unit[0] & 31) != 6))
            continue;
        for (bits b = bits_of(u.unit + 1 + hevc, u.size - 1 - hevc, 1); b.end - b.at > 2;) {
            uint32_t type = read_sei_number(&b), size = read_sei_number(&b);
            uint8_t start[sizeof light->display];
            for (uint32_t i = 0; i < size && !b.overrun; i++) {
                uint8_t byte = read_bits(&b, 8);
                if (i < sizeof start)
                    start[i] = byte;
            }
            if (type == SEI_MASTERING_DISPLAY && size >= sizeof light->display && !b.overrun)
                memcpy(light->display, start, sizeof light->display), light->has_display = 1;
            if (type == SEI_CONTENT_LIGHT_LEVEL && size >= sizeof light->level && !b.overrun)
                memcpy(light->level, start, sizeof light->level), light->has_level = 1;
        }
    }
}

void mio_read_sequence(int syntax, int length_size, const uint8_t *data, size_t size, mio_sequence *sequence)
{
    size_t hevc = syntax == MIO_HEVC;
    for (units u = units_of(syntax, length_size, data, size); (hevc || syntax == MIO_H264) && next_unit(&u);) {
        int type = hevc ? u.unit[0] >> 1 : u.unit[0] & 31, unusual = sequence->unusual;
        if (u.size < 2)
            continue;
        bits b = bits_of(u.unit + 1 + hevc, u.size - 1 - hevc, 1);
        if (hevc && (u.unit[0] & 1 || u.unit[1] >> 3)) {
            unusual = 1; /* another layer, which may be alpha */
        } else if (type == (hevc ? 39 : 6)) {
            unusual |= sei_traits(b) & (MIO_ORIENTED | RETAGGED);
        } else if (type == (hevc ? 33 : 7) && sequence->signature != hash_unit(0, &u)) {
            unusual |= sequence->signature != 0;
            *sequence = hevc ? mio_hevc_sequence(b) : mio_h264_sequence(b);
            sequence->signature = hash_unit(0, &u);
        }
        sequence->unusual |= unusual;
    }
}

int mio_read_order(int syntax, int length_size, const uint8_t *data, size_t size, const mio_sequence *sequence)
{
    size_t hevc = syntax == MIO_HEVC;
    for (units u = units_of(syntax, length_size, data, size); size && next_unit(&u);) {
        if (u.size < 2 || !is_slice(syntax, u.unit[0]))
            continue;
        int type = hevc ? u.unit[0] >> 1 : u.unit[0] & 31;
        bits b = bits_of(u.unit + 1 + hevc, u.size - 1 - hevc, 1);
        hevc ? read_bits(&b, 1 + (type >= 16)) : read_code(&b);
        read_code(&b), read_code(&b);
        read_bits(&b, sequence->frame_bits);
        if (read_bits(&b, sequence->interlaced))
            return -1;
        if (!hevc && type == 5)
            read_code(&b);
        return hevc && (type == 19 || type == 20) ? 0 : (int)read_bits(&b, sequence->order_bits);
    }
    return -1;
}

/* A packet without a picture is harmless only if all its units are known to be something else. */
static mio_headers conclude(mio_headers h, const units *u, int pictures, int others, int unknown)
{
    if (u->broken || (!pictures && (unknown || !others)))
        h.traits = (h.traits & (MIO_INTERLACED | MIO_MAY_HIDE)) | MIO_BROKEN;
    else if (!pictures)
        h.traits = (h.traits & (MIO_INTERLACED | MIO_MAY_HIDE | MIO_SEQUENCE_END)) | MIO_HIDDEN;
    if (h.parameters || h.signature || h.traits & MIO_SEQUENCE_END)
        h.traits &= ~MIO_DISPOSABLE;
    return h;
}

mio_headers mio_h264_headers(units u)
{
    mio_headers h = {.traits = MIO_DISPOSABLE};
    int pictures = 0, others = 0, unknown = 0, intra = 1;
    while (next_unit(&u)) {
        int type = u.unit[0] & 31;
        bits b = bits_of(u.unit + 1, u.size - 1, 1);
        /* An IDR slice is always a reference. Some muxers store x264's SEI under this impossible header. */
        if (u.unit[0] & 128 || u.unit[0] == 5) {
            unknown++;
        } else if (type == 1 || type == 2 || type == 5) {
            pictures += read_code(&b) == 0;
            uint32_t slice = read_code(&b) % 5;
            read_code(&b);
            uint32_t number = read_bits(&b, 16);
            h.number = number << 16 | (pictures > 1 ? h.number & 0xffff : number);
            unknown += !pictures;
            intra &= pictures > 1 || slice == 2;
            h.traits |= (slice == 1 ? MIO_BIDIRECTIONAL : 0) | (type == 5 && pictures == 1 ? MIO_ENTRY | MIO_RESTART : 0);
            if (u.unit[0] >> 5)
                h.traits &= ~MIO_DISPOSABLE;
        } else if (type >= 6 && type <= 15) {
            others++;
            if (type == 6)
                h.traits |= sei_traits(b) & ~RETAGGED;
            if (type == 7) {
                mio_sequence sequence = mio_h264_sequence(b);
                /* With several sets, a slice may go by any of them. */
                h.number_bits = !h.signature || h.number_bits == sequence.number_bits ? sequence.number_bits : 0;
                h.signature = hash_unit(h.signature, &u), h.traits |= sequence.interlaced ? MIO_INTERLACED : 0;
            }
            if (type == 8)
                h.parameters = hash_unit(h.parameters, &u);
        } else {
            unknown++;
        }
    }
    if (!intra)
        h.traits &= ~(MIO_ENTRY | MIO_RESTART);
    h.traits |= pictures == 2 ? MIO_TWO_PICTURES : pictures > 2 ? MIO_IRREGULAR : 0;
    return conclude(h, &u, pictures, others, unknown);
}

size_t mio_h264_second_picture(const uint8_t *data, size_t size)
{
    const uint8_t *first_ends = NULL;
    for (units u = units_of(MIO_H264, 0, data, size); next_unit(&u);) {
        if (((u.unit[0] & 31) != 1 && (u.unit[0] & 31) != 5) || u.size < 2)
            continue;
        if (first_ends && u.unit[1] & 128) /* a slice that starts at macroblock 0 */
            return first_ends - data;
        first_ends = u.at;
    }
    return size;
}

/* The four bits of a picture parameter set from output_flag_present_flag on. */
enum { HAS_OUTPUT_FLAG = 8, EXTRA_SLICE_BITS = 7 };

static uint8_t read_picture_set(const units *u, uint32_t *id)
{
    bits b = bits_of(u->unit + 2, u->size - 2, 1);
    *id = read_code(&b);
    read_code(&b), read_bits(&b, 1);
    return read_bits(&b, 4);
}

int mio_hevc_hides(int length_size, const uint8_t *data, size_t size, uint8_t sets[64])
{
    for (units u = units_of(MIO_HEVC, length_size, data, size); size && next_unit(&u);) {
        uint32_t type = u.unit[0] >> 1, id;
        if (u.size < 3 || u.unit[0] & 1 || u.unit[1] >> 3)
            continue;
        if (type == 34) {
            uint8_t set = read_picture_set(&u, &id);
            sets[id & 63] = set;
        } else if (type <= 21 && u.unit[2] >> 7) {
            bits b = bits_of(u.unit + 2, u.size - 2, 1);
            read_bits(&b, 1 + (type >= 16));
            uint8_t set = sets[read_code(&b) & 63];
            read_bits(&b, set & EXTRA_SLICE_BITS), read_code(&b);
            return set & HAS_OUTPUT_FLAG && !read_bits(&b, 1) && !b.overrun;
        }
    }
    return 0;
}

mio_headers mio_hevc_headers(units u)
{
    mio_headers h = {0};
    int pictures = 0, others = 0, unknown = 0;
    while (next_unit(&u)) {
        int type = u.unit[0] >> 1;
        if (u.size < 2 || !(u.unit[1] & 7)) {
            unknown++;
        } else if (u.unit[0] & 1 || u.unit[1] >> 3) {
            others++; /* another view or an alpha layer */
        } else if ((type <= 9 || (type >= 16 && type <= 21)) && u.size > 2) {
            pictures += u.unit[2] >> 7;
            unknown += !pictures;
            h.layer = (u.unit[1] & 7) - 1;
            h.traits |= type >= 16 ? MIO_ENTRY : type % 2 ? 0 : MIO_DISPOSABLE;
            h.traits |= type >= 16 && type <= 20 ? MIO_RESTART : 0;
            /* A splice: the pictures that lead it may be dropped, and so may those waiting to be shown. */
            h.traits |= type == 16 || (type >= 17 && type <= 20 && u.unit[2] & 64) ? MIO_IRREGULAR : 0;
        } else if (type >= 32 && type <= 40) {
            others++;
            if (type == 33 && u.size > 2) {
                h.signature = hash_unit(h.signature, &u);
                h.top_layer = u.unit[2] >> 1 & 7;
            }
            if (type == 34) {
                uint32_t id;
                h.parameters = hash_unit(h.parameters, &u);
                h.traits |= read_picture_set(&u, &id) & HAS_OUTPUT_FLAG ? MIO_MAY_HIDE : 0;
            }
            if (type == 36 || type == 37)
                h.traits |= MIO_SEQUENCE_END;
            if (type == 39)
                h.traits |= sei_traits(bits_of(u.unit + 2, u.size - 2, 1)) & MIO_ORIENTED;
        } else {
            unknown++;
        }
    }
    h.traits |= pictures > 1 ? MIO_IRREGULAR : 0;
    return conclude(h, &u, pictures, others, unknown);
}
