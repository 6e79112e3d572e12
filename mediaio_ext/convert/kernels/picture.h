/* A decoded picture, wherever its planes are. Shared by C and CUDA, so it includes nothing. */
#ifndef MIO_PICTURE_H
#define MIO_PICTURE_H

enum { MIO_YUV, MIO_RGB, MIO_GRAY };

/* Sample (y, x) is at data + (y >> shift_y) * stride + (x >> shift_x) * step. */
typedef struct {
    const unsigned char *data; /* NULL for a component that the picture lacks */
    int stride, step;          /* in bytes */
    int shift_x, shift_y;
} mio_component;

typedef struct {
    mio_component components[4]; /* Y U V A, or R G B A */
    int width, height;
    int family;
    int depth;      /* 8 to 16; above 8 a sample takes two bytes */
    int low_bits;   /* unused bits below each sample: NVDEC keeps samples in the high bits */
    int matrix;     /* an ITU-T H.273 code, as AVColorSpace is; unspecified (2) means BT.601 */
    int full_range;
    int transfer, primaries; /* H.273 codes too */
    int on_device;
} mio_picture;

enum { MIO_SERIES = 16 };

/* Pictures that lie `stride` bytes apart and are otherwise alike, which one launch of a kernel converts. */
typedef struct {
    long long stride;
    unsigned long long destinations[MIO_SERIES];
} mio_series;

#endif
