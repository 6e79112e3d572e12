"""ColorJitter, Grayscale and the sizes that are left to chance or to a budget."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mediaio
from mediaio import samplers
from mediaio import transforms as T
from mediaio._convert import ArrayFormat, Conversion, Orientation, normalise
from tests import media
from tests.convert.hdr import PQ
from tests.convert.raw_pictures import ORIENTATIONS, convert, distance, noise
from tests.convert.test_against_torchvision import MEAN, STD, afterwards, v1, v2
from tests.helpers import host, open_case

FACTORS = {"brightness": 1.3, "contrast": 0.6, "saturation": 1.7, "hue": -0.2}
FIXED = T.ColorJitter(*((factor, factor) for factor in FACTORS.values()))


def only(module, name, factor):
    return module.ColorJitter(**{name: (factor, factor)})


def picture_with_a_dark_half(pixel_format="yuv420p", **tags):
    picture = noise(pixel_format, 62, 90, **tags)
    picture.data[: 31 * 90] //= 4
    return picture


@pytest.mark.parametrize(
    ("name", "factor"),
    [*itertools.product(list(FACTORS)[:3], [0, 0.4, 1.9]), *(("hue", turn) for turn in (-0.5, -0.1, 0.27, 0.5))],
)
def test_each_adjustment_is_torchvisions(kernel, name, factor):
    picture = picture_with_a_dark_half()
    plain, twin = convert(kernel, picture, dtype="float32"), only(v2, name, factor)
    expected = afterwards(twin, plain)
    assert distance(convert(kernel, picture, twin, dtype="float32"), expected).max() < 1e-5
    assert distance(convert(kernel, picture, twin), expected * 255).max() < 0.51
    assert distance(convert(kernel, picture, twin, format="bgr", dtype="uint16")[..., ::-1], expected * 65535).max() < 1
    with_alpha = convert(kernel, picture, twin, format="rgba", dtype="float32")
    assert distance(with_alpha[..., :3], expected).max() < 1e-5 and (with_alpha[..., 3] == 1).all()
    gray = afterwards(twin, convert(kernel, picture, format="gray", dtype="float32"))
    assert distance(convert(kernel, picture, twin, format="gray", dtype="float32"), gray).max() < 1e-5


@pytest.mark.parametrize("orientation", ORIENTATIONS[::3])
@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.one_in(2)
def test_chains_with_adjustments_keep_their_order(kernel, orientation, module):
    picture, m = picture_with_a_dark_half("yuv420p10le", transfer=PQ), module
    bright, contrast, saturated, hue = (only(m, *item) for item in FACTORS.items())
    options = {"orientation": orientation, "tone_map": True}
    plain = convert(kernel, picture, dtype="float32", **options)
    for steps in [
        [hue, bright, m.RandomHorizontalFlip(1), contrast, m.RandomVerticalFlip(1), saturated, m.Normalize(MEAN, STD)],
        [m.CenterCrop((50, 61)), bright, contrast, m.CenterCrop((9, 7)), hue],
        [contrast, m.Resize((62, 31), v2.InterpolationMode.NEAREST)],
        [hue, m.Grayscale(), contrast, saturated, m.Normalize([0.5], [0.5])],
        [m.Grayscale(), v2.Grayscale(3), bright],
        [m.RandomGrayscale(0), saturated, m.RandomGrayscale(1)],
    ]:
        chain = m.Compose(steps)
        expected = afterwards(chain, plain)
        assert distance(convert(kernel, picture, chain, dtype="float32", **options), expected).max() < 2e-4


@pytest.mark.parametrize("format", ["rgb", "gray"])
@pytest.mark.parametrize("size", [(20, 37), (70, 200), (62, 30)])
def test_adjustments_before_a_resize_are_made_before_it(kernel, size, format):
    picture, resize = picture_with_a_dark_half(), v2.Resize(size)
    bright, contrast, saturated, hue = (only(v2, *item) for item in FACTORS.items())
    plain = convert(kernel, picture, dtype="float32", format=format)
    for steps in ([hue, contrast, v2.CenterCrop(55), bright, resize, saturated], [saturated, bright, resize, contrast]):
        expected = afterwards(v2.Compose(steps), plain)
        assert distance(convert(kernel, picture, steps, dtype="float32", format=format), expected).max() < 1e-4
        assert distance(convert(kernel, picture, steps, format=format), expected * 255).max() < 0.52


@pytest.mark.parametrize("size", [(20, 37), (900, 901)], ids=["kept", "resampled twice"])
def test_contrast_after_a_resize(kernel, size):
    picture, chain = picture_with_a_dark_half(), v2.Compose([v2.Resize(size), only(v2, "contrast", 1.5)])
    expected = afterwards(chain, convert(kernel, picture, dtype="float32"))
    assert distance(convert(kernel, picture, chain, dtype="float32"), expected).max() < 1e-4
    assert distance(convert(kernel, picture, chain), expected * 255).max() < 0.7


def test_a_later_letterbox_keeps_its_fill_out_of_the_mean(kernel):
    picture, contrast = picture_with_a_dark_half(), only(v2, "contrast", 0.3)
    for first in ([], [v2.Resize((40, 58))]):
        twin = v2.Compose([*first, contrast, v2.Resize((31, 45)), v2.Pad([0, 7], 0.2), v2.Resize(20)])
        actual = convert(kernel, picture, [*first, contrast, T.Letterbox(45, 51), T.Resize(20)], dtype="float32")
        assert distance(actual, afterwards(twin, convert(kernel, picture, dtype="float32"))).max() < 1e-4


def test_the_four_come_in_every_order():
    picture = noise("rgb24", 6, 7)
    plain = convert("native", picture, dtype="float32")
    orders = itertools.permutations(only(v2, *item) for item in FACTORS.items())
    theirs = np.array([afterwards(v2.Compose(order), plain) for order in orders])
    ours = np.array([convert("native", picture, FIXED, seed=seed, dtype="float32") for seed in range(150)])
    same = abs(ours[:, None] - theirs).max((2, 3, 4)) < 1e-5
    assert same.any(0).all() and same.any(1).all()


def test_factors_are_uniform_in_their_range():
    picture = noise("rgb24", 2, 2)
    picture.data[:] = 100
    levels = [convert("native", picture, T.ColorJitter(0.5), seed=seed)[0, 0, 0] for seed in range(300)]
    np.testing.assert_allclose(np.quantile(levels, [0, 0.25, 0.5, 0.75, 1]), [50, 75, 100, 125, 150], atol=7)


def test_a_clip_has_one_draw_and_each_frame_its_own_mean(device):
    sampler, chain = samplers.RegularClips(3, stride=9, num_clips=2), [T.Resize(24), T.ColorJitter(contrast=(0.1, 0.9))]
    with open_case("plain", device=device, dtype="float32", transforms=chain) as video:
        plain, jittered = (host(video.sample(sampler, 1, steps).data) for steps in (chain[:1], None))
    means = (plain @ np.float32([0.2989, 0.587, 0.114])).mean((2, 3))[..., None, None, None]
    factors = (jittered - means).std((1, 2, 3, 4), keepdims=True) / (plain - means).std((1, 2, 3, 4), keepdims=True)
    assert distance(jittered, means + factors * (plain - means)).max() < 1e-4 and np.ptp(factors) > 0.01


def test_twins_have_the_same_arguments():
    for name, arguments in [
        ("ColorJitter", []),
        ("ColorJitter", [1.5, 0, (0.5, 2), 0.1]),
        ("Grayscale", []),
        ("Grayscale", [3]),
        ("RandomGrayscale", []),
    ]:
        for module in (v1, v2):
            assert normalise(getattr(module, name)(*arguments)) == (getattr(T, name)(*arguments),)
    assert normalise(v2.RandomResize(4, 9)) == (T.RandomResize(4, 9),)


def test_random_resize_is_a_resize_to_each_of_torchvisions_sizes():
    picture, twin = noise("yuv420p", 30, 47), v2.RandomResize(10, 14)
    theirs = {afterwards(twin, convert("native", picture)).shape for _ in range(100)}
    ours = [convert("native", picture, twin, seed=seed) for seed in range(40)]
    assert {frame.shape for frame in ours} == theirs
    assert all(np.array_equal(frame, convert("native", picture, T.Resize(len(frame)))) for frame in ours)


def test_the_clips_of_a_call_share_a_size_that_is_left_to_chance(device):
    with open_case("plain", device=device, transforms=T.RandomResize(10, 40)) as video:
        clips = video.sample(samplers.RandomClips(2, num_clips=6), 0)
        expected = video.frames(clips.indices, transforms=T.Resize(min(clips.data.shape[2:4])))
    np.testing.assert_array_equal(host(clips.data), host(expected.data))


def resized(size, resize):
    return Conversion(size, Orientation(), (resize,), ArrayFormat()).shape[:2]


@pytest.mark.parametrize(
    ("size", "least", "most", "expected"),
    [
        # As qwen_vl_utils.smart_resize gives them, with a factor of 28.
        ((1080, 1920), 100352, 602112, (560, 1008)),
        ((1920, 1080), 3136, 151200, (504, 280)),
        ((720, 1280), 3136, 12845056, (728, 1288)),
        ((256, 340), 100352, 602112, (280, 392)),
        ((42, 70), 3136, 602112, (56, 56)),
        ((2160, 4096), 3136, 1003520, (700, 1372)),
    ],
)
def test_a_budget_gives_qwens_sizes(size, least, most, expected):
    assert resized(size, T.Resize(min_pixels=least, max_pixels=most, multiple_of=28)) == expected


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(1, 64), st.integers(1, 400), st.floats(0, 1))
def test_a_budget_is_never_exceeded(height, width, unit, patches, share):
    most = patches * unit**2
    high, wide = resized((height, width), T.Resize(max_pixels=most, min_pixels=int(most * share), multiple_of=unit))
    assert high % unit == wide % unit == 0 < high * wide <= most
    assert min(high, wide) == unit or abs(high * width - wide * height) <= unit * (height + width)


def test_a_budget_follows_a_size():
    assert resized((1080, 1920), T.Resize(256, multiple_of=32)) == (256, 448)
    assert resized((1080, 1920), T.Resize(720, max_pixels=90_000)) == (225, 400)
    assert resized((1080, 1920), T.Resize(max_size=500, multiple_of=28)) == (280, 476)
    assert resized((100, 101), T.Resize(max_pixels=90_000)) == (100, 101)


def test_a_resize_that_was_pickled_without_a_budget_has_none():
    old = T.Resize(8)
    for name in ("max_pixels", "min_pixels", "multiple_of"):
        del vars(old)[name]
    old = pickle.loads(pickle.dumps(old))
    assert old == T.Resize(8) and resized((20, 30), old) == (8, 12)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: T.Resize(), "size"),
        (lambda: T.Resize(max_pixels=100, multiple_of=28), "max_pixels must be at least 784"),
        (lambda: T.Resize(max_pixels=100, min_pixels=101), "max_pixels"),
        (lambda: T.Resize((8, 8), multiple_of=2), "multiple_of"),
        (lambda: T.Resize(max_size=8, min_pixels=4), "both"),
        (lambda: T.RandomResize(9, 8), "max_size"),
        (lambda: T.ColorJitter(-0.1), "brightness"),
        (lambda: T.ColorJitter(contrast=(2, 1)), "contrast"),
        (lambda: T.ColorJitter(saturation=math.inf), "saturation"),
        (lambda: T.ColorJitter(hue=0.6), "hue"),
        (lambda: T.Grayscale(2), "1 or 3"),
    ],
)
def test_bad_arguments_are_named(make, words):
    with pytest.raises(mediaio.ArgumentError, match=words):
        make()


@pytest.mark.parametrize(
    ("chain", "format", "words"),
    [
        ([FIXED], "yuv", "needs RGB"),
        ([T.Normalize(0, 1), T.RandomGrayscale(0)], "rgb", "before Normalize"),
        ([T.Letterbox(8), FIXED], "rgb", "before Letterbox"),
        ([FIXED, FIXED], "rgb", "only one"),
        ([T.Grayscale(3)], "gray", "three channels"),
        ([T.Grayscale(), T.Normalize(MEAN, STD)], "rgb", "Grayscale leaves 1 channel"),
    ],
)
def test_what_can_not_be_fused_is_refused_before_any_frame(chain, format, words):
    path, options = media.get("plain").path, {"transforms": chain, "format": format, "dtype": "float32"}
    for make in (
        lambda: mediaio.VideoReader(path, **options),
        lambda: mediaio.ClipLoader([path], samplers.All(), **options),
    ):
        with pytest.raises(mediaio.ArgumentError, match=words):
            make()
