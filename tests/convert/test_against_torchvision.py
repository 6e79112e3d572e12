"""Each transform, and chains of them, against torchvision applied to our own full-size frame."""

import numpy as np
import pytest

from mediaio import ArgumentError
from mediaio import transforms as T
from mediaio._convert import Orientation, implied_dtype, normalise
from tests.convert.raw_pictures import ORIENTATIONS, convert, distance, noise

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
Mode = v2.InterpolationMode
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def afterwards(transform, frame):
    return transform(torch.from_numpy(frame).permute(2, 0, 1).contiguous()).permute(1, 2, 0).numpy()


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("mode", [Mode.BILINEAR, Mode.BICUBIC])
@pytest.mark.parametrize("size", [(56, 56), 40, (7, 9), (90, 64), (31, 161), (200, 333), (45, 300), (2, 3)])
@pytest.mark.one_in(2)
def test_resize(kernel, size, mode, antialias):
    picture, resize = noise("yuv420p", 90, 161), v2.Resize(size, mode, antialias=antialias)
    for orientation in (Orientation(), Orientation(True, False, True)):
        expected = afterwards(resize, convert(kernel, picture, orientation=orientation))
        difference = distance(convert(kernel, picture, resize, orientation=orientation), expected)
        assert (difference <= 1).mean() >= 0.998 and difference.max() <= 2


@pytest.mark.parametrize("mode", [Mode.NEAREST, Mode.NEAREST_EXACT])
def test_nearest_takes_the_same_pixels(kernel, mode):
    for source in [(90, 161), (14, 26), (1, 720)]:
        picture = noise("yuv420p", *source)
        for size in [(56, 56), (7, 9), (180, 322), (46, 22), (77, 299), (3, 224)]:
            chain = v2.Compose([v2.RandomHorizontalFlip(1), v2.Resize(size, mode)])
            assert distance(convert(kernel, picture, chain), afterwards(chain, convert(kernel, picture))).max() == 0


@pytest.mark.parametrize("size", [(90, 161), (161, 90), (50, 50)])
@pytest.mark.parametrize(("short", "longest"), [(33, None), ([33], 100), (33, 40), (None, 70)])
def test_sizes_from_one_side(size, short, longest):
    picture, resize = noise("yuv420p", *size), v2.Resize(short, max_size=longest)
    assert convert("native", picture, resize).shape == afterwards(resize, convert("native", picture)).shape


@pytest.mark.parametrize("size", [1, 10, 11, (12, 13), (13, 31), (30, 2)])
def test_center_crop(kernel, size):
    picture, crop = noise("yuv420p", 30, 31), v2.CenterCrop(size)
    np.testing.assert_array_equal(convert(kernel, picture, crop), afterwards(crop, convert(kernel, picture)))


@pytest.mark.parametrize("orientation", ORIENTATIONS)
@pytest.mark.parametrize("module", [v1, v2])
def test_chains_keep_their_order(kernel, orientation, module):
    picture, m = noise("yuv420p10le", 91, 120, matrix=9), module
    plain = convert(kernel, picture, orientation=orientation, dtype="float32")
    for steps in [
        [m.Resize(48), m.CenterCrop(41), m.RandomHorizontalFlip(1), m.Normalize(MEAN, STD)],
        [m.RandomHorizontalFlip(1), m.CenterCrop((50, 61)), m.Resize((70, 20)), m.RandomVerticalFlip(1)],
        [m.Normalize(MEAN, STD), m.Resize((20, 200)), m.Resize(33), m.CenterCrop(30), m.Normalize([1], [-2])],
        [m.Resize(30, Mode.NEAREST), m.RandomVerticalFlip(1), m.RandomHorizontalFlip(0), m.Resize((64, 17))],
    ]:
        chain = m.Compose(steps)
        actual = convert(kernel, picture, chain, orientation=orientation, dtype="float32")
        assert distance(actual, afterwards(chain, plain)).max() < 1e-4


def test_letterboxes_are_a_resize_and_padding(kernel):
    picture, pad = noise("yuv420p", 60, 100), v2.functional.pad
    chain = [
        *(T.Letterbox(51, (255, 0, 51)), T.HorizontalFlip(), T.Normalize(MEAN, STD), T.Resize((40, 30))),
        *(T.Letterbox((20, 36), -3), T.Crop(1, 2, 18, 30), T.Resize((25, 25))),
    ]
    twin = v2.Compose(
        [
            *(v2.Resize((31, 51)), lambda x: pad(x, [0, 10, 0, 10], [1.0, 0.0, 0.2]), v2.RandomHorizontalFlip(1)),
            *(v2.Normalize(MEAN, STD), v2.Resize((40, 30)), v2.Resize((20, 15)), lambda x: pad(x, [10, 0, 11, 0], -3)),
            *(lambda x: x[:, 1:19, 2:32], v2.Resize((25, 25))),
        ]
    )
    expected = afterwards(twin, convert(kernel, picture, dtype="float32"))
    assert distance(convert(kernel, picture, chain, dtype="float32"), expected).max() < 1e-4


def boxes(crop, height, width, draws):
    """(top, left, height, width) of our crops, read from a picture whose pixels are their own coordinates."""
    picture = noise("rgb24", height, width)
    picture.data[:] = np.dstack([*np.indices((height, width)), np.zeros((height, width))]).ravel()
    frames = [convert("native", picture, crop, seed=seed).astype(int) for seed in range(draws)]
    return np.array([[*frame[0, 0, :2], *(frame[-1, -1, :2] - frame[0, 0, :2] + 1)] for frame in frames])


@pytest.mark.parametrize(
    ("crop", "size"),
    [
        (v2.RandomCrop((20, 30)), (40, 60)),
        (v2.RandomResizedCrop(64, interpolation=Mode.NEAREST), (40, 60)),
        (v2.RandomResizedCrop(64, (0.9, 1), (0.5, 0.8), interpolation=Mode.NEAREST), (20, 60)),
        (v2.RandomResizedCrop(64, (0.9, 1), (2, 3), interpolation=Mode.NEAREST), (60, 21)),
    ],
)
@pytest.mark.one_in(2)
def test_random_crops_are_distributed_alike(crop, size):
    torch.manual_seed(0)
    draws = [crop.make_params([torch.empty(3, *size)]) for _ in range(600)]
    theirs = np.array([[draw[key] for key in ("top", "left", "height", "width")] for draw in draws])
    ours = boxes(crop, *size, 600)
    np.testing.assert_allclose(ours.mean(axis=0), theirs.mean(axis=0), atol=1e-9, rtol=0.12)
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), atol=1e-9, rtol=0.12)


def test_twins_have_the_same_defaults():
    for name, arguments in dict(
        Resize=[8],
        CenterCrop=[8],
        RandomCrop=[8],
        RandomResizedCrop=[8],
        RandomHorizontalFlip=[],
        Normalize=[MEAN, STD],
    ).items():
        for module in (v1, v2):
            assert normalise(getattr(module, name)(*arguments)) == (getattr(T, name)(*arguments),)


def test_casts_imply_a_dtype():
    recipe = v2.Compose([v2.ToImage(), v2.ToDtype(torch.uint8, True), v2.Resize(8), v2.ToDtype(torch.float16, True)])
    assert implied_dtype(normalise(recipe)) == "float16"
    assert implied_dtype(normalise([v1.ToTensor()])) == "float32"
    assert implied_dtype(normalise(v1.ConvertImageDtype(torch.bfloat16))) == "bfloat16"
    assert implied_dtype(normalise(v2.Resize(8))) is None


class Louder(v2.Resize):
    pass


@pytest.mark.parametrize(
    ("transform", "name"),
    [
        (v2.Compose([v2.GaussianBlur(3)]), "GaussianBlur"),
        (v2.RandomCrop(4, padding=1), "padding"),
        (v1.RandomCrop(4, pad_if_needed=True), "pad_if_needed"),
        (v2.Resize(4, Mode.HAMMING), "hamming"),
        (v2.ToDtype(torch.float32), "scale=True"),
        (v2.ToDtype(torch.float64, scale=True), "float64"),
        (v2.ToDtype({"others": torch.float32}, scale=True), "ToDtype"),
        (Louder(4), "Louder"),
    ],
)
def test_the_rest_is_refused_by_name(transform, name):
    with pytest.raises(ArgumentError, match=name):
        normalise(transform)
