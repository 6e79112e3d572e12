"""Decodes one part of a picture that has to be put together, such as a tile or an alpha plane."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mediaio._arrays.device import HOST
from mediaio._convert import ArrayFormat, Conversion, Orientation
from mediaio._demux.picture_format import default_decoder
from mediaio._demux.picture_packets import packet_from
from mediaio._errors import DecodeError
from mediaio_ext.decode import decoder as native
from mediaio_ext.decode.software import SoftwareDecoder, SoftwareSetup
from mediaio_ext.demux.codec import Codec


def decode_part(
    name: str, codec: Codec, data: bytes, size: tuple[int, int], output: ArrayFormat, colour: tuple[int, int] = (-1, -1)
) -> NDArray[Any]:
    """On this thread, which is the worker that needs the packet. `colour` is the matrix, and 1 for full range."""
    decoder = SoftwareDecoder().open(SoftwareSetup(codec, default_decoder(codec, name)))
    decoder.set_colour(*colour, -1, -1)
    decoder.push(packet_from(data, name), np.zeros(1, np.int64))
    decoder.end()
    while (status := decoder.peek()[1]) == native.PAUSED:
        pass
    coded = decoder.height, decoder.width
    if status != native.FILLED or decoder.take_faults() or coded[0] < size[0] or coded[1] < size[1]:
        raise DecodeError(f"{name}: a part of its picture can't be decoded, because the file is damaged or truncated")
    conversion = Conversion(coded, Orientation(), (), output)
    pixels: NDArray[Any] = HOST.empty(conversion.shape, conversion.dtype, name)
    decoder.show(conversion.sink(*coded), HOST.address(pixels))
    return pixels[: size[0], : size[1]]
