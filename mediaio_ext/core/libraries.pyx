"""The FFmpeg libraries that are slow to load. Import this only when it is needed."""

from libavcodec cimport AVCodec, av_codec_is_decoder, av_codec_iterate, avcodec_version
from libavdevice cimport avdevice_register_all, avdevice_version
from libavfilter cimport avfilter_version
from libavformat cimport (
    AVInputFormat,
    AVOutputFormat,
    av_demuxer_iterate,
    av_muxer_iterate,
    avformat_configuration,
    avformat_version,
    avio_enum_protocols,
)
from libavutil cimport (
    AV_IS_INPUT_DEVICE,
    AV_IS_OUTPUT_DEVICE,
    av_get_media_type_string,
    av_log_get_level,
    av_log_set_level,
    av_version_info,
    avutil_version,
)
from libswresample cimport swresample_version
from libswscale cimport swscale_version

from mediaio_ext.core.log cimport text


def register_devices():
    """Make lavfi, cameras and screens available as demuxers. Calling it again does no harm."""
    avdevice_register_all()


def release():
    """The name of the loaded FFmpeg release, such as "7.1.1"."""
    return text(av_version_info())


def versions():
    """(major, minor, micro) of each loaded library."""
    packed = {
        "libavutil": avutil_version(),
        "libavcodec": avcodec_version(),
        "libavformat": avformat_version(),
        "libavfilter": avfilter_version(),
        "libavdevice": avdevice_version(),
        "libswscale": swscale_version(),
        "libswresample": swresample_version(),
    }
    return {name: (version >> 16, version >> 8 & 0xFF, version & 0xFF) for name, version in packed.items()}


def configuration():
    """The arguments that FFmpeg was configured with."""
    return text(avformat_configuration())


def log_level():
    return av_log_get_level()


def set_log_level(int level):
    av_log_set_level(level)


def demuxers():
    """(name, description, whether it is a device) of each."""
    cdef void *state = NULL
    cdef const AVInputFormat *kind = av_demuxer_iterate(&state)
    found = []
    while kind != NULL:
        device = kind.priv_class != NULL and AV_IS_INPUT_DEVICE(kind.priv_class.category)
        found.append((text(kind.name), text(kind.long_name) or "", device))
        kind = av_demuxer_iterate(&state)
    return found


def muxers():
    """(name, description, whether it is a device) of each."""
    cdef void *state = NULL
    cdef const AVOutputFormat *kind = av_muxer_iterate(&state)
    found = []
    while kind != NULL:
        device = kind.priv_class != NULL and AV_IS_OUTPUT_DEVICE(kind.priv_class.category)
        found.append((text(kind.name), text(kind.long_name) or "", device))
        kind = av_muxer_iterate(&state)
    return found


def codecs(str media_type, bint decoders):
    """The description of each decoder or encoder of a type, by name."""
    cdef void *state = NULL
    cdef const AVCodec *codec = av_codec_iterate(&state)
    found = {}
    while codec != NULL:
        if text(av_get_media_type_string(codec.type)) == media_type and (av_codec_is_decoder(codec) != 0) == decoders:
            found[text(codec.name)] = text(codec.long_name) or ""
        codec = av_codec_iterate(&state)
    return found


def protocols(bint output):
    cdef void *state = NULL
    found = []
    while (name := text(avio_enum_protocols(&state, output))) is not None:
        found.append(name)
    return found
