"""Moving pixels must not change them."""

import shutil
import struct
import subprocess

import numpy as np
import pytest

from mediaio import transforms as T
from mediaio._convert import Orientation
from tests.convert.raw_pictures import ORIENTATIONS, convert, displayed, distance, noise


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32"])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_orientations_layouts_and_channel_orders(kernel, orientation, dtype):
    picture = noise("yuv420p", 139, 75)
    plain = displayed(convert(kernel, picture, dtype=dtype), orientation)
    opaque = np.full_like(plain[..., :1], 1 if "float" in dtype else np.iinfo(dtype).max)
    gray = displayed(convert(kernel, picture, format="gray", dtype=dtype), orientation)
    for format, expected in dict(rgb=plain, bgr=plain[..., ::-1], rgba=np.dstack([plain, opaque]), gray=gray).items():
        options = dict(orientation=orientation, format=format, dtype=dtype)
        np.testing.assert_array_equal(convert(kernel, picture, **options), expected)
        np.testing.assert_array_equal(convert(kernel, picture, layout="NCHW", **options), expected.transpose(2, 0, 1))


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv420p10le", "yuv410p", "nv12", "p010le", "gray", "rgb24"])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
@pytest.mark.one_in(2)
def test_crops_and_flips(kernel, orientation, pixel_format):
    picture = noise(pixel_format, 70, 71)
    plain = displayed(convert(kernel, picture), orientation)
    for top, left, height, width in [(0, 0, 70, 70), (1, 1, 64, 64), (2, 3, 33, 67), (69, 69, 1, 1), (5, 6, 3, 31)]:
        crop, window = T.Crop(top, left, height, width), np.s_[top : top + height, left : left + width]
        for chain, expected in [
            ([crop], plain[window]),
            ([crop, T.HorizontalFlip()], plain[window][:, ::-1]),
            ([T.HorizontalFlip(), T.VerticalFlip(), crop], plain[::-1, ::-1][window]),
        ]:
            np.testing.assert_array_equal(convert(kernel, picture, chain, orientation=orientation), expected)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_later_size_is_scaled_to_the_first(kernel, orientation):
    picture, crop = noise("yuv420p", 50, 31), T.Crop(3, 4, 20, 21)
    first = displayed(convert(kernel, picture, T.Resize((30, 44))), orientation)
    actual = convert(kernel, picture, crop, orientation=orientation, first_size=(30, 44))
    assert distance(actual, first[3:23, 4:25]).max() <= 1


def test_letterbox_without_scaling_keeps_the_pixels(kernel):
    picture = noise("yuv420p", 20, 41)
    expected = np.full((41, 41, 4), (114, 0, 255, 255), np.uint8)
    expected[10:30] = convert(kernel, picture, format="rgba")
    np.testing.assert_array_equal(convert(kernel, picture, T.Letterbox(41, (114, 0, 255)), format="rgba"), expected)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_rotation_and_mirrored_describe_the_orientation(orientation):
    frame = np.arange(6).reshape(2, 3)
    turned = np.rot90(frame, orientation.rotation // 90)
    np.testing.assert_array_equal(turned[:, ::-1] if orientation.mirrored else turned, displayed(frame, orientation))


def test_matrices_that_are_not_quarter_turns():
    assert Orientation.from_matrix(None) == Orientation.from_matrix([0] * 9) == Orientation()
    assert Orientation.from_matrix([131072, 0, 0, 0, 65536, 0, 0, 0, 1 << 30]) == Orientation()
    assert Orientation.from_matrix([1144, 65526, 0, -65526, 1144, 0, 0, 0, 1 << 30]).rotation == 270


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
def test_display_matrices_turn_the_picture_as_ffmpeg_does(tmp_path):
    picture, path = noise("rgb24", 6, 10), tmp_path / "turned.mov"
    command = ["ffmpeg", "-v", "error", "-f", "rawvideo", "-s", "10x6", "-pix_fmt", "rgb24", "-i", "-", "-c:v", "png"]
    subprocess.run([*command, path], input=picture.data.tobytes(), check=True)
    movie = bytearray(path.read_bytes())
    seen = set()
    for one, other in [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
        for a, b, c, d in [(one, 0, 0, other), (0, one, other, 0)]:
            matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
            struct.pack_into(">9i", movie, movie.rindex(b"tkhd") + 44, *matrix)
            path.write_bytes(movie)
            shown = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, "-f", "rawvideo", "-"])
            orientation = Orientation.from_matrix(matrix)
            assert convert("native", picture, orientation=orientation).tobytes() == shown, matrix
            seen.add(orientation)
    assert len(seen) == 8
