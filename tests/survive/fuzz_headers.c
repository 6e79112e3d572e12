/* libFuzzer's entry to the header parsers. Buffers have their exact size, with none of the padding that packets have. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "demux/headers/headers.h"

/* The first byte gives the syntax and the width of the length prefixes. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    int syntax = data[0] & 7, length_size = (data[0] >> 3) % 5;
    data++, size--;
    mio_headers h = mio_read_headers(syntax, length_size, data, size);
    /* A decoder must never be started at a packet that makes no sense, nor be denied one that holds headers. */
    assert(!(h.traits & MIO_BROKEN && h.traits & MIO_ENTRY));
    assert(!(h.traits & MIO_DISPOSABLE && h.parameters));

    mio_sequence sequence = {0};
    mio_read_sequence(syntax, length_size, data, size, &sequence);
    assert(sequence.unusual || !sequence.signature || (sequence.width > 0 && sequence.chroma - 1 < 3));

    mio_light light = {0};
    mio_read_light(syntax, length_size, data, size, &light);
    assert(light.has_display || !light.display[0]);

    uint8_t sets[64] = {0};
    assert(!mio_hevc_hides(length_size, data, size, sets) || memcmp(sets, (uint8_t[64]){0}, sizeof sets));

    uint8_t *out = malloc(2 * size);
    assert(mio_copy_preamble(syntax, length_size, data, size, out) <= 2 * size);
    size_t converted = mio_to_start_codes(syntax, length_size, data, size, out);
    assert(mio_h264_second_picture(out, converted) <= converted);
    free(out);
    return 0;
}
