"""The kind of picture that a packet's headers announce."""

from libavutil cimport AV_PICTURE_TYPE_NONE, AVPictureType, av_get_picture_type_char

from mediaio_ext.demux.bitstream cimport OrderParser
from mediaio_ext.demux.packets cimport Packets


def picture_types(OrderParser parser not None, Packets batch not None):
    """FFmpeg's letter for each packet's first picture, or "?" where its parser does not say."""
    cdef bytearray letters = bytearray(b"?" * batch.count)
    cdef char *out = letters
    cdef int i
    with nogil:
        for i in range(batch.count if parser.parser != NULL else 0):
            parser.parser.pict_type = AV_PICTURE_TYPE_NONE
            parser.order_of(batch.items[i])
            out[i] = av_get_picture_type_char(<AVPictureType>parser.parser.pict_type)
    return bytes(letters)
