"""YUV that stays YUV is resized as its repeated chroma would be, though 4:2:0 is resampled at its own size."""

import numpy as np
import pytest
from PIL import Image

from mediaio import transforms as T
from tests.convert.raw_pictures import ORIENTATIONS, convert, displayed, distance, noise, reference


def by_pillow(channels, size):
    resized = [
        Image.fromarray(one).resize(size[::-1], Image.BILINEAR) for one in np.float32(channels).transpose(2, 0, 1)
    ]
    return np.dstack(resized)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "nv12", "yuv420p10le", "p010le", "yuva420p", "yuv422p"])
@pytest.mark.parametrize(("dtype", "peak", "tolerance"), [("uint8", 255, 0.65), ("float32", 1, 1e-5)])
def test_crops_of_any_parity_and_size(kernel, pixel_format, dtype, peak, tolerance):
    picture = noise(pixel_format, 75, 131)
    whole = reference(picture, "yuv")
    windows = [(0, 0, 75, 131), (1, 1, 64, 64), (2, 3, 73, 128), (73, 129, 2, 2), (4, 6, 2, 2), (5, 6, 3, 31)]
    for place, (top, left, height, width) in enumerate(windows):
        for size, turn in zip([(25, 44), (9, 150), (100, 7), (4, 8)], (ORIENTATIONS * 2)[place::3], strict=False):
            if top + height > (shown := displayed(whole, turn)).shape[0] or left + width > shown.shape[1]:
                shown, turn = whole, ORIENTATIONS[0]
            chain = [T.Crop(top, left, height, width), T.Resize(size)]
            found = convert(kernel, picture, chain, orientation=turn, format="yuv", dtype=dtype)
            expected = by_pillow(shown[top : top + height, left : left + width], size)
            assert distance(found, expected * peak).max() <= tolerance


@pytest.mark.parametrize("target", [{}, {"matrix": 1, "full_range": True}, {"matrix": 9, "full_range": False}])
def test_bicubic_and_a_change_of_matrix_or_range_agree_with_444(kernel, target):
    picture, full = noise("yuv420p", 60, 90, matrix=1), noise("yuv444p", 60, 90, matrix=1)
    full.data = picture.samples.transpose(2, 0, 1).ravel()
    for size in [(20, 31), (77, 140)]:
        found, expected = (
            convert(kernel, one, [T.Resize(size, "bicubic")], format="yuv", **target) for one in (picture, full)
        )
        assert distance(found, expected).max() <= 1
        assert distance(found, expected).mean() < 0.05
