"""Samples to channels, against formulas in float64 and against the ffmpeg command."""

import shutil
import subprocess

import numpy as np
import pytest

from mediaio import transforms as T
from mediaio._convert import ArrayFormat, Conversion, Orientation
from mediaio_ext.convert.picture import layout
from tests.convert.raw_pictures import Picture, convert, distance, make_sink, noise, reference, write

FORMATS = ["rgb", "bgr", "rgba", "gray", "yuv"]
PIXEL_FORMATS = [
    *("yuv420p", "yuvj420p", "yuv422p", "yuv444p", "yuv440p", "yuv411p", "yuv410p", "yuva420p", "nv12", "nv24"),
    *("yuv420p9le", "yuv420p10le", "yuv422p12le", "yuv444p16le", "yuva444p10le", "p010le", "p016le"),
    *("gray", "gray10le", "gray16le", "rgb24", "rgba", "rgb48le", "rgba64le"),
]
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")


@pytest.mark.parametrize("full_range", [None, False, True])
@pytest.mark.parametrize("matrix", [1, 2, 4, 5, 6, 7, 8, 9])
def test_matrices_and_ranges(kernel, matrix, full_range):
    for pixel_format in ("yuv420p", "yuv444p10le", "gray"):
        picture = noise(pixel_format, 33, 71, matrix=matrix, full_range=full_range)
        assert distance(convert(kernel, picture), reference(picture) * 255).max() < 0.501


@pytest.mark.parametrize("pixel_format", PIXEL_FORMATS)
def test_every_output_of_every_pixel_format(kernel, pixel_format):
    picture = noise(pixel_format, 13, 77, matrix=1)
    for format in FORMATS:
        expected = reference(picture, format)
        for dtype, peak, tolerance in [
            ("uint8", 255, 0.501),
            ("uint16", 65535, 0.53),
            ("float32", 1, 5e-7),
            ("float16", 1, 2**-12 + 5e-7),
        ]:
            actual = convert(kernel, picture, format=format, dtype=dtype)
            assert actual.dtype == dtype
            assert distance(actual, expected * peak).max() < tolerance, (format, dtype)


def test_yuv_is_the_samples(kernel):
    for pixel_format, dtype in [("yuv420p", "uint8"), ("yuv444p16le", "uint16")]:
        picture = noise(pixel_format, 20, 50)
        np.testing.assert_array_equal(convert(kernel, picture, format="yuv", dtype=dtype), picture.samples)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("std", [1, 1e-5, 3e3])
def test_short_floats_round_as_numpy_does(kernel, dtype, std):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    picture, chain = noise("gray16le", 64, 200), T.Normalize(0.25, std)
    actual = convert(kernel, picture, chain, format="gray", dtype=dtype)
    with np.errstate(over="ignore"):
        expected = convert(kernel, picture, chain, format="gray", dtype="float32").astype(actual.dtype)
    np.testing.assert_array_equal(actual.view(np.uint16), expected.view(np.uint16))


def test_one_sink_follows_changes_of_format_and_colour(kernel):
    conversion = Conversion((18, 40), Orientation(), (T.Resize(9),), ArrayFormat("rgba"))
    sink = make_sink(kernel, conversion, 18, 40)
    for i, pixel_format in enumerate(["gray", "yuv420p", "rgba64le", "p010le", "pal8", "yuv420p"]):
        picture = noise("rgba64le" if pixel_format == "pal8" else pixel_format, 18, 40, i, matrix=i)
        picture.pixel_format = pixel_format
        expected = convert(kernel, picture, T.Resize(9), format="rgba")
        np.testing.assert_array_equal(write(kernel, conversion, sink, picture.raw()), expected)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "p010le", "rgba"])
def test_negative_strides(kernel, pixel_format):
    picture = noise(pixel_format, 18, 40)
    conversion = Conversion((18, 40), Orientation(), (T.Crop(3, 5, 10, 30),), ArrayFormat("rgba"))
    actual = write(kernel, conversion, make_sink(kernel, conversion, 18, 40), picture.raw(bottom_up=True))
    np.testing.assert_array_equal(actual, convert(kernel, picture, format="rgba")[::-1][3:13, 5:35])


def test_a_sink_refuses_another_size(kernel):
    conversion = Conversion((18, 40), Orientation(), (), ArrayFormat())
    picture = noise("yuv420p", 16, 40)
    with pytest.raises(ValueError, match="another size"):
        write(kernel, conversion, make_sink(kernel, conversion, 18, 40), picture.raw())


def repacked(picture, pixel_format):
    size = f"{picture.width}x{picture.height}"
    command = ["ffmpeg", "-v", "error", "-f", "rawvideo", "-s", size, "-pix_fmt", picture.pixel_format, "-i", "-"]
    command += ["-vf", "scale=flags=neighbor+accurate_rnd+full_chroma_int+full_chroma_inp:in_range=pc:out_range=pc"]
    command += ["-pix_fmt", pixel_format, "-f", "rawvideo", "-"]
    data = subprocess.run(command, input=picture.data.tobytes(), capture_output=True, check=True).stdout
    return Picture(pixel_format, picture.height, picture.width, np.frombuffer(data, np.uint8))


@needs_ffmpeg
@pytest.mark.parametrize(
    ("plain", "packed"),
    [
        *[("yuv420p", "nv21"), ("yuv422p", "yuyv422"), ("yuv422p", "uyvy422"), ("yuv420p10le", "yuv420p10be")],
        *[("rgb24", "gbrp"), ("rgb24", "bgr0"), ("rgba", "abgr"), ("rgb48le", "rgb48be"), ("rgba64le", "rgba64be")],
        *[("gray16le", "gray16be"), ("gray", "ya8")],
    ],
)
@pytest.mark.one_in(2)
def test_another_arrangement_of_the_same_samples(plain, packed):
    picture = noise(plain, 18, 70)
    other = repacked(picture, packed)
    for kernel in ("portable", "native"):
        actual, expected = (
            convert(kernel, each, T.Crop(1, 3, 16, 66), format="rgba", dtype="uint16") for each in (other, picture)
        )
        np.testing.assert_array_equal(actual, expected)


def test_palette_keeps_alpha(kernel):
    rng = np.random.default_rng(0)
    indices, palette = (
        rng.integers(256, size=(10, 20), dtype=np.uint8),
        rng.integers(256, size=(256, 4), dtype=np.uint8),
    )
    picture = Picture("pal8", 10, 20, np.concatenate([indices.ravel(), palette[:, [2, 1, 0, 3]].ravel()]))
    np.testing.assert_array_equal(convert(kernel, picture, format="rgba"), palette[indices])


def test_formats_that_go_through_swscale(kernel):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(10, 24, 1), dtype=np.uint8)
    actual = convert(kernel, Picture("monob", 10, 24, np.packbits(bits)), format="gray")
    np.testing.assert_array_equal(actual, bits * 255)

    r, g, b = (rng.integers(top + 1, size=(10, 24), dtype=np.uint16) for top in (31, 63, 31))
    actual = convert(kernel, Picture("rgb565le", 10, 24, r << 11 | g << 5 | b))
    assert distance(actual, np.dstack([r / 31, g / 63, b / 31]) * 255).max() < 1

    r, g, b = rng.integers(1024, size=(3, 10, 24), dtype=np.uint32)
    actual = convert(kernel, Picture("x2rgb10le", 10, 24, r << 20 | g << 10 | b), dtype="float32")
    assert distance(actual, np.dstack([r, g, b]) / 1023).max() < 1 / 255

    floats = rng.random((3, 10, 24), dtype=np.float32)
    actual = convert(kernel, Picture("grayf32le", 10, 24, floats[0]), format="gray", dtype="float32")
    assert distance(actual[..., 0], floats[0]).max() < 1e-4
    actual = convert(kernel, Picture("gbrpf32le", 10, 24, floats), dtype="float32")
    assert distance(actual, np.dstack(floats[[2, 0, 1]])).max() < 1e-3

    mosaic = np.tile(np.array([[200, 100], [100, 50]], np.uint8), (5, 12))
    assert (convert(kernel, Picture("bayer_rggb8", 10, 24, mosaic)) == (200, 100, 50)).all()


def test_layout():
    assert layout("yuv420p10le") == ("yuv", 10, 1, 1, False)
    assert layout("yuva422p") == ("yuv", 8, 1, 0, True)
    assert layout("ya16be") == ("gray", 16, 0, 0, True)
    assert layout("pal8") == ("rgb", 8, 0, 0, True)
    assert layout("bayer_rggb16le") == ("rgb", 16, 0, 0, False)
    with pytest.raises(ValueError, match="nonsense"):
        layout("nonsense")
