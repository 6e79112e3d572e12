"""What transforms and outputs accept, and how they refuse the rest."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest

from mediaio import ArgumentError, ArgumentTypeError, LimitError
from mediaio import transforms as T
from mediaio._convert import ArrayFormat, Conversion, Orientation, is_random, normalise
from tests.convert.raw_pictures import convert, make_sink, noise, write

FIXED = (T.Resize(8), T.CenterCrop(4), T.Crop(0, 0, 2, 2), T.HorizontalFlip(), T.Letterbox(4), T.Normalize(0, 1))
RANDOM = (T.RandomCrop(4), T.RandomResizedCrop(4), T.RandomHorizontalFlip(), T.RandomVerticalFlip())


def test_transforms_are_values():
    chain = FIXED + RANDOM
    assert pickle.loads(pickle.dumps(chain)) == chain and len(set(chain)) == len(chain)
    assert T.Resize([np.int64(3), 4]) == T.Resize(np.array([3, 4])) == T.Resize((3, 4))
    assert repr(T.CenterCrop(3)) == "CenterCrop(size=(3, 3))"
    with pytest.raises(dataclasses.FrozenInstanceError):
        chain[0].size = 9


def test_normalise_flattens():
    assert normalise(None) == normalise([]) == ()
    assert normalise(FIXED[0]) == FIXED[:1]
    assert normalise([FIXED[0], iter(FIXED[1:])]) == normalise(FIXED) == FIXED
    assert not is_random(FIXED) and all(is_random((*FIXED, transform)) for transform in RANDOM)


@pytest.mark.parametrize(
    ("transforms", "words"),
    [([np.flipud], "flipud"), ("resize", "'resize'"), (T.HorizontalFlip, "instance"), (np.zeros(2), "ndarray")],
)
def test_what_is_no_transform(transforms, words):
    with pytest.raises(ArgumentTypeError, match=words):
        normalise(transforms)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        *[(T.Resize, [size]) for size in (0, (4, -1), 2.5, "4", True, (1, 2, 3), (), None)],
        *[(T.Resize, [4, "lanczos"]), (T.Resize, [4, "bilinear", 4]), (T.Resize, [(4, 4), "bilinear", 9])],
        *[(T.Crop, [-1, 0, 4, 4]), (T.Crop, [0, 0, 0, 4]), (T.Crop, [0, np.zeros(2), 4, 4])],
        *[(T.RandomHorizontalFlip, [1.5]), (T.Letterbox, [4, "black"])],
        *[(T.RandomResizedCrop, [4, (1, 0.5)]), (T.RandomResizedCrop, [4, (0.5, 1), (0, 1)])],
        *[(T.Normalize, [0, (1, 0, 1)]), (T.Normalize, [float("nan"), 1]), (T.Normalize, [(), 1])],
    ],
)
def test_bad_arguments_name_the_transform(kind, arguments):
    with pytest.raises(ArgumentError, match=kind.__name__):
        kind(*arguments)


@pytest.mark.parametrize(
    ("chain", "output", "error", "words"),
    [
        ([T.Crop(1, 0, 20, 30)], {}, ArgumentError, "20 high and 30 wide"),
        ([T.CenterCrop(21)], {}, ArgumentError, "CenterCrop.*does not fit"),
        ([T.Resize(5), T.RandomCrop(6)], {}, ArgumentError, "5 high and 7 wide"),
        ([T.Normalize(0, 1)], {"dtype": "uint16"}, ArgumentError, "float dtype"),
        ([T.Normalize((0, 0, 0), 1)], {"dtype": "float32", "format": "gray"}, ArgumentError, "has 1 channel;"),
        ([T.Letterbox(8, (1, 2))], {}, ArgumentError, "has 3 channels"),
        ([T.Letterbox(8, 256)], {}, ArgumentError, "0 to 255"),
        ([T.Resize(10**30)], {}, LimitError, "limits"),
        ([T.Letterbox(20000), T.Resize(8)], {}, LimitError, "limits"),
    ],
)
def test_chains_that_do_not_suit_the_frame(chain, output, error, words):
    with pytest.raises(error, match=words):
        Conversion((20, 30), Orientation(), normalise(chain), ArrayFormat(**output), np.random.default_rng(0))


@pytest.mark.parametrize("options", [{"format": "RGB"}, {"dtype": "int8"}, {"dtype": None}, {"layout": ["NHWC"]}])
def test_bad_outputs(options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        ArrayFormat(**options)


def test_shape_and_dtype():
    conversion = Conversion((20, 30), Orientation(transpose=True), (), ArrayFormat("rgba", np.float16, "NCHW"), None)
    assert (conversion.shape, conversion.dtype, conversion.frame_bytes) == ((4, 30, 20), np.float16, 4800)


def test_random_choices_are_made_once():
    picture, chain = noise("yuv420p", 40, 60), (T.RandomResizedCrop(16), T.RandomHorizontalFlip())
    conversion = Conversion((40, 60), Orientation(), chain, ArrayFormat(), np.random.default_rng(5))
    for _ in range(2):
        frame = write("native", conversion, make_sink("native", conversion, 40, 60), picture.raw())
        np.testing.assert_array_equal(frame, convert("native", picture, chain, seed=5))
    assert (frame != convert("native", picture, chain, seed=6)).any()


def test_flips_happen_with_their_probability():
    picture = noise("gray", 1, 2)
    plain = convert("native", picture)
    flips = sum((convert("native", picture, T.RandomHorizontalFlip(0.25), seed=i) != plain).any() for i in range(400))
    assert 70 < flips < 130


def test_the_cpu_needs_nothing_but_numpy():
    code = (
        "import sys; from mediaio import transforms as T; from mediaio._convert import *;"
        "Conversion((8, 8), Orientation(), normalise(T.Resize(4)), ArrayFormat()).sink(8, 8);"
        "assert not {'torch', 'cupy', 'ml_dtypes'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
