"""write_image, read back by Pillow."""

import io

import numpy as np
import pytest
from PIL import Image

import mediaio
from mediaio._write import encoders
from tests.pictures.support import by_pillow, encoded, scene
from tests.write.support import need

MODES = {"L": scene()[..., 0], "RGB": scene()[..., :3], "RGBA": scene()}


def need_encoder(name):
    if name.endswith("webp"):
        need("libwebp")


def error_of(data):
    return abs(by_pillow(data).astype(int) - MODES["RGB"]).mean()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "quality"), [("a.png", None), ("a.tiff", None), ("a.bmp", None), ("a.webp", 100)])
def test_lossless_formats_are_exact(name, quality, mode, tmp_path):
    need_encoder(name)
    mediaio.write_image(path := tmp_path / name, MODES[mode], quality=quality)
    read = "RGB" if (name, mode) == ("a.bmp", "RGBA") else mode  # Pillow ignores a BMP's alpha.
    # WebP forgets the colour of the first pixel, which is wholly transparent.
    np.testing.assert_array_equal(by_pillow(path.read_bytes(), read)[1:], MODES[read][1:])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits(name, tmp_path):
    mediaio.write_image(tmp_path / name, samples := np.arange(0, 60000, 1000, np.uint16).reshape(6, 10))
    np.testing.assert_array_equal(Image.open(tmp_path / name), samples)


@pytest.mark.parametrize(("extension", "format"), [("jpg", "JPEG"), ("webp", "WEBP"), ("avif", "AVIF")])
def test_quality_trades_size_for_error(extension, format):
    need_encoder(extension)
    files = []
    for quality in (1, 50, 85, 100):
        mediaio.write_image(file := io.BytesIO(), MODES["RGB"], quality=quality, container=extension)
        files.append(file.getvalue())
        assert Image.open(file).format == format
    assert files == sorted(files, key=len) == sorted(files, key=error_of, reverse=True)
    assert error_of(files[-1]) < 2.5


@pytest.mark.parametrize("quality", [30, 75, 90])
def test_jpegs_quality_is_about_pillows(quality, tmp_path):
    mediaio.write_image(path := tmp_path / "a.jpg", MODES["RGB"], quality=quality)
    assert error_of(path.read_bytes()) == pytest.approx(error_of(encoded("JPEG", quality=quality)), rel=0.25)


def test_avifs_default_is_about_pillows(tmp_path):
    mediaio.write_image(path := tmp_path / "a.avif", MODES["RGB"])
    assert error_of(path.read_bytes()) < 1.25 * error_of(encoded("AVIF"))


@pytest.mark.parametrize("name", ["a.jpg", "a.gif", "a.avif", "a.webp", "50%d.png"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_defaults(name, mode, tmp_path):
    need_encoder(name)
    mediaio.write_image(tmp_path / name, MODES[mode])
    assert abs(by_pillow((tmp_path / name).read_bytes(), mode).astype(int) - MODES[mode]).mean() < 8


@pytest.mark.parametrize(
    ("name", "codec", "cause"),
    [("a.webp", "webp", "libwebp"), ("a.jxl", "jpegxl", "libjxl"), ("a.avif", "av1", "SVT"), ("a.qoi", "qoi", "qoi")],
)
def test_no_other_codec_stands_in_for_one_that_ffmpeg_lacks(name, codec, cause, tmp_path, monkeypatch):
    rest = {key: traits for key, traits in encoders.all_encoders().items() if traits.codec != codec}
    monkeypatch.setattr(encoders, "all_encoders", lambda: rest)
    with pytest.raises(mediaio.NoSuchEncoderError, match=f"FFmpeg.*{cause}"):
        mediaio.write_image(tmp_path / name, MODES["RGB"])
    assert not list(tmp_path.iterdir())


def test_other_arrays(tmp_path):
    mediaio.write_image(path := tmp_path / "a.png", MODES["RGB"].transpose(2, 0, 1) / 255, layout="NCHW")
    np.testing.assert_array_equal(by_pillow(path.read_bytes()), MODES["RGB"])
    mediaio.write_image(path, MODES["RGB"][..., ::-1], format="bgr")
    np.testing.assert_array_equal(by_pillow(path.read_bytes()), MODES["RGB"])


@pytest.mark.parametrize(
    ("name", "array", "options", "message"),
    [
        ("a.png", np.zeros((2, 4, 4, 3), np.uint8), {}, "must have the shape"),
        ("a.png", np.zeros((3, 8, 8), np.uint8), {}, "layout='NCHW'"),
        ("a.png", np.zeros((8, 8), np.int32), {}, "make them uint8"),
        ("a.png", MODES["L"], {"quality": 90}, "no such setting"),
        ("a.jpg", MODES["L"], {"quality": 0}, "from 1"),
        ("a.jpg", np.zeros((8, 8), np.uint16), {}, "JPEG holds 8 bits"),
        ("a.mp4", MODES["L"], {}, "write_video"),
        ("a.png", MODES["L"], {"overwrite": False}, "exists"),
    ],
)
def test_a_mistake_leaves_the_old_file(name, array, options, message, tmp_path):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(mediaio.MediaError, match=message):
        mediaio.write_image(tmp_path / name, array, **options)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
