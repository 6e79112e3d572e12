"""Raw video says nothing of itself, so its pixel format must be one that the container can name."""

import numpy as np
import pytest

import mediaio
from tests.write.support import decoded, error, flat_colours

# The halves differ, because AVI stores RGB from the bottom up.
FRAMES = np.concatenate([flat_colours(2, 8, 18), 255 - flat_colours(2, 8, 18)], axis=1)


def read(path):
    return decoded(path, FRAMES.shape[1:])


@pytest.mark.parametrize("extension", ["avi", "mov", "mkv", "nut"])
def test_rgb_comes_back_exactly(tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    mediaio.write_video(path, FRAMES, 25, codec="rawvideo")
    assert error(read(path), FRAMES) == 0


@pytest.mark.parametrize(
    ("extension", "pixel_format"),
    [("avi", "rgb24"), ("avi", "yuv444p"), ("avi", "yuvj420p"), ("mov", "yuv420p"), ("nut", "p010le")],
)
def test_a_format_that_would_be_read_as_another_is_refused(tmp_path, extension, pixel_format):
    with pytest.raises(mediaio.ArgumentError, match=f"can't write {pixel_format}; it takes .*uyvy422"):
        mediaio.write_video(tmp_path / f"a.{extension}", FRAMES, 25, codec="rawvideo", pixel_format=pixel_format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "pixel_format", "destination", "copied"),
    [
        ("avi", "bgr24", "mov", True),
        ("mov", "uyvy422", "nut", True),
        ("nut", "yuv420p", "avi", True),
        ("nut", "yuv420p", "mov", False),
        ("nut", "gray", "mov", False),
        ("nut", "bgr24", "avi", False),
        ("mov", "rgb24", "avi", False),
        ("mov", "rgb24", "nut", False),
    ],
)
@pytest.mark.one_in(2)
def test_a_copy_is_the_same_or_is_refused(tmp_path, source, pixel_format, destination, copied):
    source, destination = tmp_path / f"a.{source}", tmp_path / f"b.{destination}"
    mediaio.write_video(source, FRAMES, 25, codec="rawvideo", pixel_format=pixel_format)
    if copied:
        mediaio.transcode(source, destination, codec="copy")
        assert error(read(destination), read(source)) == 0
    else:
        with pytest.raises(mediaio.ArgumentError, match="can't hold the rawvideo"):
            mediaio.transcode(source, destination, codec="copy")
