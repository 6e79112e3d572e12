#include "deinterlace.h"

#include <string.h>

#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>

#include "include/compat.h"

/* The bytes in a sample, or 0 where samples share bytes or are not this machine's integers. */
static int sample_size(const AVPixFmtDescriptor *format)
{
    const int opaque = AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BITSTREAM | AV_PIX_FMT_FLAG_FLOAT;
    int depth = format->comp[0].depth, swapped = !(format->flags & AV_PIX_FMT_FLAG_BE) != !AV_HAVE_BIGENDIAN;
    for (int i = 0; i < format->nb_components; i++)
        if (format->comp[i].shift != format->comp[0].shift)
            return 0;
    return format->flags & opaque || depth < 8 || depth > 16 ? 0 : depth == 8 ? 1 : swapped ? 0 : 2;
}

static void between(const uint8_t *above, const uint8_t *below, int size, int bytes, uint8_t *restrict row)
{
    if (size == 1)
        for (int x = 0; x < bytes; x++)
            row[x] = (uint8_t)((above[x] + below[x] + 1) >> 1);
    else if (size == 2)
        for (int x = 0; x < bytes / 2; x++)
            ((uint16_t *)row)[x] = (uint16_t)((((const uint16_t *)above)[x] + ((const uint16_t *)below)[x] + 1) >> 1);
    else
        memcpy(row, above, bytes);
}

int mio_deinterlace(AVFrame *frame)
{
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get(frame->format);
    int later_field = mio_frame_later_field(frame);
    if (later_field < 0 || !format)
        return 0;
    /* Other pictures may yet be predicted from this one. */
    int code = av_frame_make_writable(frame);
    if (code < 0)
        return code;
    for (int plane = 0; plane < av_pix_fmt_count_planes(frame->format); plane++) {
        /* The rows of interlaced chroma alternate between the fields too. */
        int rows = plane == 1 || plane == 2 ? AV_CEIL_RSHIFT(frame->height, format->log2_chroma_h) : frame->height;
        int bytes = av_image_get_linesize(frame->format, frame->width, plane);
        ptrdiff_t stride = frame->linesize[plane];
        for (int y = later_field; y < rows && rows > 1; y += 2) {
            uint8_t *row = frame->data[plane] + y * stride;
            between(y ? row - stride : row + stride, y + 1 < rows ? row + stride : row - stride, sample_size(format),
                    bytes, row);
        }
    }
    mio_frame_set_progressive(frame);
    return 0;
}
