"""The FFmpeg libraries that are slow to load. Import this only when it is needed."""

from libavcodec cimport avcodec_version
from libavformat cimport avformat_version
from libavutil cimport av_version_info, avutil_version

from mediaio_ext.log cimport text


cdef extern from "libavdevice/avdevice.h" nogil:
    unsigned avdevice_version()
    void avdevice_register_all()

cdef extern from "libavfilter/avfilter.h" nogil:
    unsigned avfilter_version()

cdef extern from "libswresample/swresample.h" nogil:
    unsigned swresample_version()

cdef extern from "libswscale/swscale.h" nogil:
    unsigned swscale_version()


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
