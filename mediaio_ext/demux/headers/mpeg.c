/* MPEG-1, MPEG-2 and MPEG-4 part 2. */
#include "units.h"

mio_headers mio_mpeg2_headers(units u)
{
    mio_headers h = {0};
    int pictures = 0, fields = 0, others = 0, closed = 0;
    while (next_unit(&u)) {
        int code = u.unit[0], extension = code == 0xb5 && u.size > 3 ? u.unit[1] >> 4 : 0;
        others += code >= 0xb0;
        if (code == 0xb3 && u.size > 3) {
            h.signature = mio_hash(h.signature, u.unit, 4); /* the size, without the bit rate that follows */
            h.parameters = hash_unit(h.parameters, &u);
        } else if (extension == 1 || extension == 2) {
            h.signature = extension == 1 ? mio_hash(h.signature, u.unit, 3) : hash_unit(h.signature, &u);
        } else if (code == 0xb8 && u.size > 4) {
            closed = u.unit[4] & 0x40 ? MIO_RESTART : 0;
        } else if (extension == 8) {
            fields += (u.unit[3] & 3) != 3;
        } else if (code == 0 && u.size > 2 && !pictures++) {
            int type = u.unit[2] >> 3 & 7;
            h.traits = type == 1   ? MIO_ENTRY | closed
                       : type == 2 ? 0
                       : type == 3 ? MIO_BIDIRECTIONAL | MIO_DISPOSABLE
                                   : MIO_BROKEN;
        }
    }
    if (!pictures)
        h.traits = others ? MIO_HIDDEN : MIO_BROKEN;
    else if (pictures != (fields ? 2 : 1))
        h.traits |= MIO_IRREGULAR;
    if (h.parameters || h.traits & MIO_IRREGULAR)
        h.traits &= ~MIO_DISPOSABLE;
    return h;
}

/* A picture that is not coded is a start code and at most 4 bytes. */
#define LARGEST_PLACEHOLDER 5

mio_headers mio_mpeg4_headers(units u)
{
    mio_headers h = {0};
    int pictures = 0;
    while (next_unit(&u)) {
        if (u.unit[0] >= 0x20 && u.unit[0] <= 0x2f) {
            h.signature = h.parameters = hash_unit(h.signature, &u);
        } else if (u.unit[0] == 0xb6) {
            /* Two pictures in a packet are DivX's packed B-frames. */
            if (pictures++ || u.size <= LARGEST_PLACEHOLDER)
                h.traits |= MIO_IRREGULAR;
            else
                h.traits |= u.unit[1] >> 6 == 0 ? MIO_ENTRY : u.unit[1] >> 6 == 2 ? MIO_BIDIRECTIONAL | MIO_DISPOSABLE : 0;
        }
    }
    h.traits |= pictures ? 0 : MIO_IRREGULAR;
    if (h.parameters || h.traits & MIO_IRREGULAR)
        h.traits &= ~MIO_DISPOSABLE;
    return h;
}
