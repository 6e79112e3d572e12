/* Has a libavcodec decoder use one of FFmpeg's hardware devices, and fetches its pictures from there. */
#ifndef MIO_HWACCEL_H
#define MIO_HWACCEL_H

#include <libavcodec/avcodec.h>
#include <libavutil/hwcontext.h>

/* The pixel format of a decoder's surfaces on this type of device, or AV_PIX_FMT_NONE if it can't use one. */
enum AVPixelFormat mio_surface_format(const AVCodec *decoder, enum AVHWDeviceType type);

/* Before it is opened. Its `opaque` must be a mio_decoder_state, which tells if the device refuses the stream. */
int mio_accelerate(AVCodecContext *decoder, AVBufferRef *device);

static inline int mio_shown_height(const AVFrame *frame) { return frame->height - (int)frame->crop_top; }
static inline int mio_shown_width(const AVFrame *frame) { return frame->width - (int)frame->crop_left; }

/* Leaves other frames as they are. Replaces a surface with the picture that the software decoder would give: cropped, in
 * the planar `format`. `transferred` and `planar` start empty, and keep their memory for the next call. */
int mio_download(AVFrame *frame, enum AVPixelFormat format, AVFrame *transferred, AVFrame *planar);

#endif
