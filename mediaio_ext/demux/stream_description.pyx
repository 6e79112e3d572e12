"""Copies what libavformat knows of a stream into a StreamHeader."""

from libavcodec cimport (
    AV_PKT_DATA_CONTENT_LIGHT_LEVEL,
    AV_PKT_DATA_DOVI_CONF,
    AV_PKT_DATA_MASTERING_DISPLAY_METADATA,
    AVCodecDescriptor,
    AVCodecParameters,
    avcodec_descriptor_get,
)
from libavformat cimport (
    AV_DISPOSITION_ATTACHED_PIC,
    AV_DISPOSITION_DEFAULT,
    MIO_FFMPEG_KNOWS_CROP,
    av_find_best_stream,
    av_guess_frame_rate,
    av_guess_sample_aspect_ratio,
    mio_stream_crop,
    mio_stream_display_matrix,
    mio_stream_side_data,
)
from libavutil cimport (
    AV_NOPTS_VALUE,
    AVMEDIA_TYPE_AUDIO,
    AVMEDIA_TYPE_VIDEO,
    AVChannelLayout,
    AVPixelFormat,
    AVPixFmtDescriptor,
    AVSampleFormat,
    av_channel_layout_describe,
    av_color_primaries_name,
    av_color_range_name,
    av_color_space_name,
    av_color_transfer_name,
    av_get_media_type_string,
    av_get_sample_fmt_name,
    av_pix_fmt_desc_get,
)
from libc.stdint cimport int32_t, uint8_t

from mediaio_ext.core.log cimport text
from mediaio_ext.io.bytestream cimport read_dictionary

import struct
from fractions import Fraction

from mediaio_ext.demux.stream_header import NO_CROP, ContentLightLevel, DolbyVision, MasteringDisplay, StreamHeader


cdef extern from "libavutil/avutil.h" nogil:
    enum:
        AV_FOURCC_MAX_STRING_SIZE
    char *av_fourcc_make_string(char *, uint32_t)

cdef extern from "libavutil/channel_layout.h" nogil:
    enum:
        AV_CHANNEL_ORDER_UNSPEC

FFMPEG_KNOWS_CROP = bool(MIO_FFMPEG_KNOWS_CROP)
# By AVFieldOrder.
FIELD_ORDERS = (None, "progressive", "tt", "bb", "tb", "bt")


cdef object known_time(int64_t value):
    return None if value == AV_NOPTS_VALUE else value


cdef object known_ratio(AVRational value):
    return Fraction(value.num, value.den) if value.num > 0 and value.den > 0 else None


cdef object known_name(const char *value):
    name = text(value)
    return None if name in ("unknown", "reserved") else name


cdef object known_layout(const AVChannelLayout *layout):
    cdef char name[1024]
    if <int>layout.order == AV_CHANNEL_ORDER_UNSPEC or av_channel_layout_describe(layout, name, sizeof(name)) < 0:
        return None
    return text(name)


cdef object field_order_name(int order):
    return FIELD_ORDERS[order] if 0 <= order < len(FIELD_ORDERS) else None


cdef str tag_name(uint32_t tag):
    cdef char name[AV_FOURCC_MAX_STRING_SIZE]
    return text(av_fourcc_make_string(name, tag)) if tag else ""


cdef tuple crop_of(const AVStream *stream):
    cdef const uint8_t *data = mio_stream_crop(stream)
    return NO_CROP if data == NULL else struct.unpack("<4I", data[:16])


cdef double number(AVRational value, bint stated) noexcept:
    return <double>value.num / value.den if stated and value.den else 0


cdef object mastering_display_of(const AVStream *stream):
    cdef const AVMasteringDisplayMetadata *display = <const AVMasteringDisplayMetadata *>mio_stream_side_data(
        stream, AV_PKT_DATA_MASTERING_DISPLAY_METADATA, sizeof(AVMasteringDisplayMetadata)
    )
    if display == NULL or not (display.has_primaries or display.has_luminance):
        return None
    fields = {}
    # Matroska stores floats, which libavformat turns into nearby ratios. No codec is finer than these digits.
    for i, axis in enumerate("xy"):
        for k, colour in enumerate(("red", "green", "blue")):
            fields[f"{colour}_{axis}"] = round(number(display.display_primaries[k][i], display.has_primaries), 6)
        fields[f"white_point_{axis}"] = round(number(display.white_point[i], display.has_primaries), 6)
    return MasteringDisplay(
        **fields,
        min_luminance=round(number(display.min_luminance, display.has_luminance), 6),
        max_luminance=round(number(display.max_luminance, display.has_luminance), 6),
    )


cdef object content_light_level_of(const AVStream *stream):
    cdef const AVContentLightMetadata *light = <const AVContentLightMetadata *>mio_stream_side_data(
        stream, AV_PKT_DATA_CONTENT_LIGHT_LEVEL, sizeof(AVContentLightMetadata)
    )
    return None if light == NULL else ContentLightLevel(max_content=light.MaxCLL, max_average=light.MaxFALL)


cdef object dolby_vision_of(const AVStream *stream):
    # AVDOVIDecoderConfigurationRecord starts with these eight bytes in every release.
    cdef const uint8_t *record = mio_stream_side_data(stream, AV_PKT_DATA_DOVI_CONF, 8)
    if record == NULL:
        return None
    return DolbyVision(
        version_major=record[0],
        version_minor=record[1],
        profile=record[2],
        level=record[3],
        rpu_present=record[4] != 0,
        el_present=record[5] != 0,
        bl_present=record[6] != 0,
        bl_signal_compatibility_id=record[7],
    )


cdef object describe(AVFormatContext *context, AVStream *stream):
    cdef AVCodecParameters *codec = stream.codecpar
    cdef const AVCodecDescriptor *descriptor = avcodec_descriptor_get(codec.codec_id)
    cdef const AVPixFmtDescriptor *pixels
    cdef const int32_t *matrix
    details = {}
    if codec.codec_type == AVMEDIA_TYPE_VIDEO:
        pixels = av_pix_fmt_desc_get(<AVPixelFormat>codec.format)
        matrix = mio_stream_display_matrix(stream)
        details = dict(
            width=codec.width,
            height=codec.height,
            pixel_format=None if pixels == NULL else text(pixels.name),
            frame_rate=known_ratio(stream.avg_frame_rate) or known_ratio(av_guess_frame_rate(context, stream, NULL)),
            base_frame_rate=known_ratio(stream.r_frame_rate),
            codec_aspect_ratio=known_ratio(codec.sample_aspect_ratio),
            sample_aspect_ratio=known_ratio(av_guess_sample_aspect_ratio(context, stream, NULL)),
            color_space=known_name(av_color_space_name(codec.color_space)),
            color_range=known_name(av_color_range_name(codec.color_range)),
            color_primaries=known_name(av_color_primaries_name(codec.color_primaries)),
            color_transfer=known_name(av_color_transfer_name(codec.color_trc)),
            display_matrix=None if matrix == NULL else tuple([matrix[i] for i in range(9)]),
            crop=crop_of(stream),
            field_order=field_order_name(codec.field_order),
            mastering_display=mastering_display_of(stream),
            content_light_level=content_light_level_of(stream),
            dolby_vision=dolby_vision_of(stream),
        )
    elif codec.codec_type == AVMEDIA_TYPE_AUDIO:
        details = dict(
            sample_rate=codec.sample_rate,
            channels=codec.ch_layout.nb_channels,
            sample_format=text(av_get_sample_fmt_name(<AVSampleFormat>codec.format)),
            channel_layout=known_layout(&codec.ch_layout),
        )
    return StreamHeader(
        index=stream.index,
        id=stream.id,
        media_type=text(av_get_media_type_string(codec.codec_type)) or "unknown",
        codec="unknown" if descriptor == NULL else text(descriptor.name),
        codec_long_name="" if descriptor == NULL else text(descriptor.long_name) or "",
        codec_tag=tag_name(codec.codec_tag),
        time_base=known_ratio(stream.time_base) or Fraction(1, 90000),  # libavformat's own default
        start_time=known_time(stream.start_time),
        duration=known_time(stream.duration),
        frame_count=stream.nb_frames,
        bit_rate=codec.bit_rate,
        bits_per_sample=codec.bits_per_raw_sample,
        extradata=b"" if codec.extradata == NULL else codec.extradata[:codec.extradata_size],
        attached_picture=bool(stream.disposition & AV_DISPOSITION_ATTACHED_PIC),
        default=bool(stream.disposition & AV_DISPOSITION_DEFAULT),
        best=av_find_best_stream(context, codec.codec_type, -1, -1, NULL, 0) == stream.index,
        metadata=read_dictionary(stream.metadata),
        **details,
    )
