/* Deinterlacing from one frame alone, so that a frame is the same however it is reached. */
#ifndef MIO_DEINTERLACE_H
#define MIO_DEINTERLACE_H

#include <libavutil/frame.h>

/* If the frame is flagged as interlaced, keep its earlier field, make each row of the other the mean of its
 * neighbours, and clear the flag. Returns 0 or FFmpeg's error code. */
int mio_deinterlace(AVFrame *frame);

#endif
