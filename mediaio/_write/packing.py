"""Pictures in arrays to frames, on the device that the arrays are on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mediaio._arrays.cuda_device import device_of, get_gpu
from mediaio._arrays.device import HOST, Array
from mediaio._arrays.foreign_arrays import on_host
from mediaio._convert.cuda_kernels import Kernels
from mediaio._errors import EncodeError
from mediaio._io.ffmpeg_errors import translated
from mediaio._write.colour_tags import LEFT, packing_matrix
from mediaio._write.pixel_formats import layout_of
from mediaio._write.video_plan import VideoPlan
from mediaio_ext.convert.frame import Frame
from mediaio_ext.convert.packer import Packer
from mediaio_ext.core.descriptions import Colour, PixelLayout
from mediaio_ext.encode.encoder import Hardware

CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "gray": 1, "yuv": 3}
_PEAKS = {"uint8": 255, "uint16": 65535, "float32": 1}
# By family and alpha: formats that hold all that an array does, at 8 and at 16 bits.
_WHOLE = {
    ("rgb", False): ("rgb24", "rgb48"),
    ("rgb", True): ("rgba", "rgba64"),
    ("gray", False): ("gray", "gray16"),
    ("yuv", False): ("yuv444p", "yuv444p16"),
}


@dataclass(frozen=True)
class Pictures:
    """What a stream's arrays hold. `dtype` is "uint8", "uint16" or "float32", which stands for every float."""

    size: tuple[int, int]
    format: str
    dtype: str
    colour: Colour

    @property
    def layout(self) -> PixelLayout:
        """Floats have no depth of their own, and ask for no more than 8 bits."""
        family = "rgb" if self.format in ("bgr", "rgba") else self.format
        depth = 16 if self.dtype == "uint16" else 8
        return PixelLayout(
            name="", family=family, depth=depth, alpha=self.format == "rgba", chroma_shift=(0, 0), direct=True
        )


def whole_format(family: str, alpha: bool, deep: bool) -> str:
    """The name of a pixel format without subsampling that the kernel can write."""
    return _WHOLE[family, alpha and family == "rgb"][deep]


class Packing:
    """Converts arrays to the encoder's pixel format.

    Converts on `gpu`, if one is given. The frames then stay there if `resident`, and are otherwise downloaded.
    """

    def __init__(
        self, source: Pictures, target: PixelLayout, colour: Colour, gpu: int | None, resident: bool, name: str
    ) -> None:
        self._source, self._gpu, self.target = source, gpu, target
        self._errors = translated(name, EncodeError)
        self.pool: Hardware | None = None
        """Where resident frames come from."""
        matrix = packing_matrix(source.layout, source.colour, _PEAKS[source.dtype], target, colour)
        # YUV arrays repeat a decoded picture's chroma, and their mean gives that back where it was.
        left_sited = colour.chroma_location == LEFT and source.layout.family != "yuv"
        with self._errors:
            self._packer = Packer(target.name, target.depth, *source.size, matrix, colour, left_sited)
            if gpu is not None:
                self._start_on_gpu(gpu, resident)

    @classmethod
    def for_plan(cls, plan: VideoPlan, source: Pictures, gpu: int | None, name: str) -> Packing:
        """To the encoder's format, or where the kernel can't write that, to one that VideoEncoder converts."""
        layout = plan.layout
        if not layout.direct:
            layout = layout_of(whole_format(layout.family, layout.alpha and source.layout.alpha, layout.depth > 8))
        return cls(source, layout, plan.colour, gpu, plan.gpu is not None, name)

    def _start_on_gpu(self, number: int, resident: bool) -> None:
        from mediaio_ext.cuda.cuda_packer import CudaPacker

        context, gpu = get_gpu(number).context, Kernels.of(number)
        scratch = None if resident else gpu.allocate(self._packer.size)
        self._cuda_packer = CudaPacker(self._packer, context, gpu.function("mio_pack"), scratch)
        self.pool = self._cuda_packer.hardware

    def pack(self, picture: Array) -> Frame:
        """From an array of (height, width, channels) with any strides, which the caller may then reuse."""
        if self._gpu is None:
            picture = np.require(on_host(picture), self._source.dtype, "A")
            with self._errors:
                return self._packer.pack(self._describe(picture, HOST.address(picture)))
        import cupy

        with device_of(self._gpu), self._errors:
            picture = cupy.asarray(picture, self._source.dtype)
            source = self._describe(picture, picture.data.ptr)
            return self._cuda_packer.pack(source, cupy.cuda.get_current_stream().ptr)

    def _describe(self, picture: Array, address: int) -> tuple[int, tuple[int, ...], str, int]:
        channels = CHANNELS[self._source.format]
        if picture.shape != (*self._source.size, channels):
            raise ValueError(f"the kernel would read outside a picture of {picture.shape}")
        rows, pixels, step = picture.strides
        if self._source.format == "bgr":
            address, step = address + 2 * step, -step
        return address, (rows, pixels, step), self._source.dtype, channels
