"""Arbitrary chains on arbitrary pictures, against the same steps taken one at a time in float64."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mediaio import transforms as T
from mediaio._convert import ArrayFormat, Conversion, Orientation
from tests.convert.raw_pictures import ORIENTATIONS, convert, displayed, distance, make_sink, noise, reference, write

sides = st.integers(1, 9) | st.integers(1, 150)
sizes = st.tuples(sides, sides)


def resized(frame, size):
    for count in size:
        scale = len(frame) / count
        offsets = np.arange(len(frame)) + 0.5 - (np.arange(count)[:, None] + 0.5) * scale
        weights = np.maximum(1 - np.abs(offsets) / max(scale, 1), 0)
        frame = np.einsum("oi,ijc->joc", weights / weights.sum(axis=1, keepdims=True), frame)
    return frame


def draw_step(draw, frame):
    """A transform, and what it makes of the frame."""
    height, width, channels = frame.shape
    match draw(st.sampled_from(["crop", "resize", "mirror", "invert", "letterbox"])):
        case "crop":
            top, left = draw(st.integers(0, height - 1)), draw(st.integers(0, width - 1))
            rows, columns = draw(st.integers(1, height - top)), draw(st.integers(1, width - left))
            return T.Crop(top, left, rows, columns), frame[top : top + rows, left : left + columns]
        case "resize":
            size = draw(sizes)
            return T.Resize(size), resized(frame, size)
        case "mirror":
            return T.HorizontalFlip(), frame[:, ::-1]
        case "invert":
            return T.VerticalFlip(), frame[::-1]
    size, fill = draw(sizes), draw(st.tuples(*[st.integers(0, 255)] * channels))
    factor = min(size[0] / height, size[1] / width)
    rows, columns = max(round(height * factor), 1), max(round(width * factor), 1)
    top, left = (size[0] - rows) // 2, (size[1] - columns) // 2
    boxed = np.full((*size, channels), np.array(fill) / 255)
    boxed[top : top + rows, left : left + columns] = resized(frame, (rows, columns))
    return T.Letterbox(size, fill), boxed


@settings(max_examples=250, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_chain(kernel, data):
    draw = data.draw
    pixel_formats = ["yuv420p", "yuv422p10le", "yuv444p", "yuv410p", "yuva420p", "nv12", "p010le", "gray", "rgba"]
    picture = noise(draw(st.sampled_from(pixel_formats)), *draw(sizes), matrix=1, full_range=draw(st.booleans()))
    format, orientation = (
        draw(st.sampled_from(["rgb", "bgr", "rgba", "gray", "yuv"])),
        draw(st.sampled_from(ORIENTATIONS)),
    )
    # uint8 is resized in fixed point, which may add a tenth of a level to the rounding.
    dtype, peak, tolerance = draw(st.sampled_from([("uint8", 255, 0.6), ("uint16", 65535, 0.6), ("float32", 1, 2e-6)]))
    first_size = draw(st.just((picture.height, picture.width)) | sizes)
    expected, chain = displayed(resized(reference(picture, format), first_size), orientation), []
    for _ in range(draw(st.integers(0, 4))):
        transform, expected = draw_step(draw, expected)
        chain.append(transform)
    layout = draw(st.sampled_from(["NHWC", "NCHW"]))
    actual = convert(
        kernel,
        picture,
        chain,
        orientation=orientation,
        first_size=first_size,
        format=format,
        dtype=dtype,
        layout=layout,
    )
    assert distance(actual if layout == "NHWC" else actual.transpose(1, 2, 0), expected * peak).max() < tolerance


def test_frames_of_a_video_s_size(kernel):
    picture = noise("yuv420p", 540, 1283)
    full = convert(kernel, picture, dtype="float32")
    assert distance(full, reference(picture)).max() < 5e-7
    for size in [(67, 360), (10, 11), (600, 700)]:
        expected = resized(full[:, :, :1], size)
        assert distance(convert(kernel, picture, T.Resize(size), dtype="float32")[:, :, :1], expected).max() < 2e-6
        assert distance(convert(kernel, picture, T.Resize(size))[:, :, :1], expected * 255).max() < 0.6


def test_resizing_keeps_every_flat_level(kernel):
    picture = noise("gray", 96, 96)
    for size in (4, 5, 7, 37, 130):
        for interpolation in ("bilinear", "bicubic"):
            conversion = Conversion((96, 96), Orientation(), (T.Resize(size, interpolation),), ArrayFormat("rgba"))
            sink = make_sink(kernel, conversion, 96, 96)
            for level in (0, 1, 77, 128, 254, 255):
                picture.data[:] = level
                assert (write(kernel, conversion, sink, picture.raw()) == (level, level, level, 255)).all()


def test_threads_share_a_conversion_through_many_sizes(kernel):
    conversion = Conversion((30, 40), Orientation(), (T.Resize(20),), ArrayFormat())
    pictures = [noise("yuv420p", 20 + i % 12, 40, i) for i in range(48)]

    def work(picture):
        return write(kernel, conversion, make_sink(kernel, conversion, picture.height, 40), picture.raw())

    with ThreadPoolExecutor(4) as pool:
        for picture, frame in zip(pictures, pool.map(work, pictures), strict=True):
            np.testing.assert_array_equal(frame, convert(kernel, picture, T.Resize(20), first_size=(30, 40)))
