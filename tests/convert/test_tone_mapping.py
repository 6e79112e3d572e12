import numpy as np
import pytest

from mediaio import transforms as T
from tests.convert.hdr import HLG, PQ, pq_signal, tone_mapped
from tests.convert.raw_pictures import ORIENTATIONS, Picture, convert, distance, noise, reference

CURVES = pytest.mark.parametrize("transfer", [PQ, HLG], ids=["pq", "hlg"])


def hdr(transfer, pixel_format="yuv420p10le", primaries=9):
    return noise(pixel_format, 62, 90, matrix=9, transfer=transfer, primaries=primaries)


def assert_same_light(actual, expected):
    """Near black the display's gamma magnifies any rounding, so precision is judged in linear light."""
    assert distance(actual.astype(np.float64) ** 2.4, expected**2.4).max() < 3e-4
    assert distance(actual, expected).mean() < 5e-5


@CURVES
@pytest.mark.parametrize("primaries", [1, 2, 9, 12])
@pytest.mark.parametrize("pixel_format", ["yuv420p10le", "p010le", "yuv444p12le", "rgb48le"])
def test_it_follows_the_formula(kernel, transfer, primaries, pixel_format):
    picture = hdr(transfer, pixel_format, primaries)
    expected = tone_mapped(reference(picture), transfer, 9 if primaries == 2 else primaries)
    assert_same_light(convert(kernel, picture, dtype="float32", tone_map=True), expected)
    assert (distance(convert(kernel, picture, tone_map=True), expected * 255) < 0.6).mean() > 0.999


@pytest.mark.parametrize(("nits", "level"), [(0, 0), (1, 28), (50, 142), (203, 230), (1000, 255), (10000, 255)])
def test_greys_stay_grey_and_only_highlights_are_compressed(kernel, nits, level):
    data = np.full((2, 2, 3), round(pq_signal(nits) * 65535), np.uint16)
    assert (convert(kernel, Picture("rgb48le", 2, 2, data, transfer=PQ), tone_map=True) == level).all()


@CURVES
@pytest.mark.parametrize("format", ["bgr", "rgba", "gray"])
@pytest.mark.parametrize("orientation", ORIENTATIONS[::3])
def test_it_follows_the_resize_in_any_format(kernel, transfer, format, orientation):
    picture, chain = hdr(transfer, "yuva420p10le"), [T.Crop(1, 3, 55, 57), T.Resize((20, 37))]
    plain = convert(kernel, picture, chain, orientation=orientation, format="rgba", dtype="float32")
    rgb = tone_mapped(plain[..., :3].astype(np.float64), transfer)
    luma = rgb @ [[0.2126], [0.7152], [0.0722]]
    expected = {"bgr": rgb[..., ::-1], "rgba": np.dstack([rgb, plain[..., 3]]), "gray": luma}[format]
    options = {"orientation": orientation, "format": format, "tone_map": True}
    assert_same_light(convert(kernel, picture, chain, dtype="float32", **options), expected)
    assert (distance(convert(kernel, picture, chain, **options), expected * 255) < 1).mean() > 0.99


@CURVES
def test_a_letterbox_keeps_its_fill_and_normalize_comes_last(kernel, transfer):
    picture = hdr(transfer)
    chain = [T.Letterbox((90, 90), fill=51), T.Normalize(0.5, 0.25)]
    frame = convert(kernel, picture, chain, dtype="float32", tone_map=True) * 0.25 + 0.5
    assert np.allclose(frame[:14], 0.2) and np.allclose(frame[76:], 0.2)
    assert_same_light(frame[14:76].clip(0), tone_mapped(reference(picture), transfer))


@pytest.mark.parametrize("format", ["rgb", "gray"])
@pytest.mark.parametrize("chain", [[], [T.Resize(30)]])
def test_sdr_is_left_as_it_is(kernel, format, chain):
    picture = noise("yuv420p", 62, 90, matrix=1, transfer=1)
    mapped = convert(kernel, picture, chain, format=format, tone_map=True)
    assert np.array_equal(mapped, convert(kernel, picture, chain, format=format))
