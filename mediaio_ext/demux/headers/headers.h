/* What a packet's own headers say about it. Containers' keyframe flags and counts are often wrong; these are not. */
#ifndef MIO_HEADERS_H
#define MIO_HEADERS_H

#include <stddef.h>
#include <stdint.h>

enum { MIO_OTHER, MIO_H264, MIO_HEVC, MIO_MPEG2, MIO_MPEG4, MIO_VP8, MIO_VP9, MIO_AV1 };

enum {
    MIO_ENTRY = 1 << 0,         /* decoding from here gives this picture, and all shown after it, exactly */
    MIO_RESTART = 1 << 1,       /* no later packet refers to an earlier one, and order counts start again */
    MIO_DISPOSABLE = 1 << 2,    /* no picture (in HEVC: of its temporal layer) is predicted from it */
    MIO_BIDIRECTIONAL = 1 << 3, /* a B picture */
    MIO_HIDDEN = 1 << 4,        /* shows no picture */
    MIO_BROKEN = 1 << 5,        /* the headers make no sense */
    MIO_IRREGULAR = 1 << 6,     /* only decoding tells what it shows */
    MIO_TWO_PICTURES = 1 << 7,  /* H.264: two fields, or two frames */
    MIO_TOP_FIELD = 1 << 8,
    MIO_BOTTOM_FIELD = 1 << 9,
    MIO_INTERLACED = 1 << 10,   /* its sequence header allows field pictures */
    MIO_SEQUENCE_END = 1 << 11,
    MIO_ORIENTED = 1 << 12,     /* carries a display orientation */
    MIO_MAY_HIDE = 1 << 13,     /* HEVC: its picture parameter set lets a picture say that it is not to be shown */
};

typedef struct {
    uint32_t traits;
    uint32_t signature;  /* a hash of the headers that set size, depth and colour; 0 without any */
    uint32_t parameters; /* a hash of the headers that later packets rely on; 0 without any */
    uint16_t layer;      /* HEVC: the picture's temporal layer */
    uint16_t top_layer;  /* HEVC: the highest layer that its sequence header allows */
    uint32_t number;      /* H.264: the 16 bits from frame_num on, of its first picture and, above them, its last */
    uint32_t number_bits; /* H.264: how many of them its sequence header gives to frame_num; 0 if it allows gaps */
} mio_headers;

/* What a sequence parameter set of H.264 or HEVC says of the pictures. Colours are FFmpeg's codes. */
typedef struct {
    uint32_t signature;   /* its hash; 0 until one has been read */
    uint32_t number_bits; /* as in mio_headers */
    int frame_bits, order_bits; /* the widths of frame_num and of the order count in a slice; 0 where there is none */
    uint32_t order_type, references; /* H.264: pic_order_cnt_type and max_num_ref_frames */
    uint32_t chroma;      /* 1 to 3, for 4:2:0 to 4:4:4 */
    uint32_t reorder;     /* how many pictures a decoder holds back; 0 if it does not say */
    int interlaced, width, height, depth, aspect[2];
    int range, has_colour, primaries, transfer, matrix;
    int unusual; /* only a decoder can be trusted with it */
} mio_sequence;

/* HDR10's static metadata, as it stands in an SEI message or an AV1 metadata OBU. */
typedef struct {
    int has_display, has_level;
    uint8_t display[24], level[4];
} mio_light;

/* `length_size` is the width of the H.264 and HEVC length prefixes, or 0 for start codes. */
mio_headers mio_read_headers(int syntax, int length_size, const uint8_t *data, size_t size);
/* Adds what these units say to `sequence`, which starts as zeros. It is unusual if they differ from earlier ones. */
void mio_read_sequence(int syntax, int length_size, const uint8_t *data, size_t size, mio_sequence *sequence);
/* The low bits of the order count of a packet's picture; or -1 if it is a field, or there is none. */
int mio_read_order(int syntax, int length_size, const uint8_t *data, size_t size, const mio_sequence *sequence);
/* Adds what these units say to `light`, which starts as zeros. */
void mio_read_light(int syntax, int length_size, const uint8_t *data, size_t size, mio_light *light);
/* Whether an HEVC packet's picture has pic_output_flag cleared. `sets` starts as zeros, and follows the picture
 * parameter sets of all packets from the first that is MIO_MAY_HIDE on. */
int mio_hevc_hides(int length_size, const uint8_t *data, size_t size, uint8_t sets[64]);
/* Copies the headers that a decoder must have seen, even if it starts later. `out` holds 2 * size bytes. */
size_t mio_copy_preamble(int syntax, int length_size, const uint8_t *data, size_t size, uint8_t *out);
/* Replaces length prefixes with start codes. `out` holds 2 * size bytes. */
size_t mio_to_start_codes(int syntax, int length_size, const uint8_t *data, size_t size, uint8_t *out);

/* Copies the headers in a container's configuration record as they would stand in a bare stream, and sets the width of
 * the length prefixes that it announces. `out` holds 2 * size bytes. */
size_t mio_read_record(int syntax, const uint8_t *data, size_t size, int *length_size, uint8_t *out);

/* Where the second picture begins in H.264 with start codes, or `size`. */
size_t mio_h264_second_picture(const uint8_t *data, size_t size);

/* FNV-1a, never 0. */
static inline uint32_t mio_hash(uint32_t hash, const uint8_t *data, size_t size)
{
    hash = hash ? hash : 2166136261u;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ data[i]) * 16777619u;
    return hash ? hash : 1;
}

#endif
