"""Pictures made from arrays, a way to convert them with each kernel, and what they should become."""

import math
from dataclasses import dataclass

import numpy as np

from mediaio._convert import ArrayFormat, Conversion, Orientation, normalise
from mediaio_ext.convert.picture import RawPicture, layout
from mediaio_ext.convert.sink import CpuSink

GUARD = 0xA5
ORIENTATIONS = [Orientation(bool(i & 4), bool(i & 2), bool(i & 1)) for i in range(8)]
# (Kr, Kb) by H.273 code.
WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
BT601 = (0.299, 0.114)


@dataclass
class Picture:
    """`data` is as FFmpeg's rawvideo has it. `samples` has each component at full size, where they are known."""

    pixel_format: str
    height: int
    width: int
    data: np.ndarray
    samples: np.ndarray | None = None
    matrix: int = 2
    full_range: bool | None = None
    transfer: int = 2
    primaries: int = 2

    def raw(self, address=None, **options):
        return RawPicture(
            self.pixel_format,
            self.height,
            self.width,
            address or self.data.ctypes.data,
            self.data.nbytes,
            matrix=self.matrix,
            full_range=self.full_range,
            transfer=self.transfer,
            primaries=self.primaries,
            **options,
        )


def noise(pixel_format, height, width, seed=0, **tags):
    """Random samples over the whole range, in a planar format, NV12, P010 or packed RGB."""
    family, depth, shift_x, shift_y, alpha = layout(pixel_format)
    rng = np.random.default_rng(seed)
    shifts = [(0, 0)] + [(shift_y, shift_x)] * (0 if family == "gray" else 2) + [(0, 0)] * alpha
    planes = [
        rng.integers(1 << depth, size=(-(-height >> y), -(-width >> x)), dtype=np.uint8 if depth == 8 else np.uint16)
        for y, x in shifts
    ]
    full = [p.repeat(1 << y, 0).repeat(1 << x, 1)[:height, :width] for p, (y, x) in zip(planes, shifts, strict=True)]
    if pixel_format.startswith(("nv", "p0")):
        planes = [plane << (-depth % 8) for plane in (planes[0], np.dstack(planes[1:]))]
    elif family == "rgb":
        planes = [np.dstack(planes)]
    data = np.concatenate([plane.ravel() for plane in planes])
    return Picture(pixel_format, height, width, data, np.dstack(full), **tags)


def reference(picture, format="rgb"):
    """The picture from 0 to 1 in float64, by the formulas of H.273."""
    family, depth, _, _, alpha = layout(picture.pixel_format)
    top, unit = (1 << depth) - 1, 1 << (depth - 8)
    samples = np.moveaxis(picture.samples.astype(np.float64), 2, 0)
    if family == "rgb":
        r, g, b = samples[:3] / top
        y = 0.299 * r + 0.587 * g + 0.114 * b
        yuv = [(16 + 219 * y) / 255, (128 + 224 * (b - y) / 1.772) / 255, (128 + 224 * (r - y) / 1.402) / 255]
    else:
        y, u, v = samples[:3] if family == "yuv" else (samples[0], *np.full((2, *samples[0].shape), 128 * unit))
        yuv = [y / top, u / top, v / top]
        if picture.full_range or "yuvj" in picture.pixel_format or family == "gray":
            y, u, v = y / top, (u - 128 * unit) / top, (v - 128 * unit) / top
        else:
            y, u, v = (y / unit - 16) / 219, (u / unit - 128) / 224, (v / unit - 128) / 224
        if picture.matrix == 8:
            r, g, b = y - u + v, y + u, y - u - v
        else:
            kr, kb = WEIGHTS.get(picture.matrix, BT601)
            r, b = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
            g = (y - kr * r - kb * b) / (1 - kr - kb)
    a = samples[-1] / top if alpha else np.ones_like(y)
    channels = {"rgb": [r, g, b], "bgr": [b, g, r], "rgba": [r, g, b, a], "gray": [y], "yuv": yuv}
    return np.dstack(channels[format]).clip(0, 1)


def displayed(frame, orientation):
    frame = frame.swapaxes(0, 1) if orientation.transpose else frame
    return frame[:: -1 if orientation.flip_y else 1, :: -1 if orientation.flip_x else 1]


def make_sink(kernel, conversion, height, width):
    if kernel == "cuda":
        from mediaio_ext.cuda.driver import Context

        return conversion.sink(height, width, Context(0))
    if kernel == "portable":
        return CpuSink(portable=True).follow(conversion.plan(height, width))
    return conversion.sink(height, width)


def write(kernel, conversion, sink, raw):
    """One frame, written between guard bytes to an address that is aligned only for its dtype."""
    margin = 4096 + conversion.dtype.itemsize
    memory = np.full(conversion.frame_bytes + 2 * margin, GUARD, np.uint8)
    if kernel == "cuda":
        import cupy

        on_device = cupy.asarray(memory)
        cupy.cuda.Device().synchronize()
        sink.convert(raw, on_device.data.ptr + margin)
        memory = on_device.get()
    else:
        sink.convert(raw, memory.ctypes.data + margin)
    assert (memory[:margin] == GUARD).all() and (memory[-margin:] == GUARD).all()
    assert conversion.frame_bytes == math.prod(conversion.shape) * conversion.dtype.itemsize
    return memory[margin:-margin].view(conversion.dtype).reshape(conversion.shape)


def convert(kernel, picture, transforms=(), *, orientation=ORIENTATIONS[0], first_size=None, seed=0, **output):
    size = picture.height, picture.width
    conversion = Conversion(
        first_size or size, orientation, normalise(transforms), ArrayFormat(**output), np.random.default_rng(seed)
    )
    return write(kernel, conversion, make_sink(kernel, conversion, *size), picture.raw())


def distance(actual, expected):
    """The absolute differences, without wrapping or broadcasting."""
    assert actual.shape == expected.shape
    return np.abs(actual.astype(np.float64) - expected.astype(np.float64))
