"""mediaio.integrations.decord beside the real decord, on ordinary files."""

import functools
import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mediaio.integrations import decord as ours
from tests.integrations.ordinary_files import assert_pixels_close, path_of

pytestmark = pytest.mark.heavy
NAMES = ["h264.mp4", "ntsc.mp4", "late.mp4", "h264.mkv", "vp9.webm", "mpeg4.avi", "two.mov", "turned_90.mp4"]


@pytest.fixture(scope="module")
def real():
    pytest.importorskip("torch")  # which may crash if it is imported after decord
    return pytest.importorskip("decord")


def assert_same(mine, theirs, **tolerance):
    assert (mine.shape, mine.dtype, len(mine), repr(mine.ctx)) == (theirs.shape, theirs.dtype, len(theirs), "cpu(0)")
    assert_pixels_close(mine.asnumpy(), theirs.asnumpy(), **tolerance)


def test_no_method_or_logging_level_is_missing(real):
    for name in ("VideoReader", "AudioReader", "AVReader"):
        assert {key for key in vars(getattr(real, name)) if key[0] != "_"} <= set(dir(getattr(ours, name)))
    levels = {key: value for key, value in vars(real.logging).items() if key.isupper() and key[0] != "_"}
    assert levels and levels.items() <= vars(ours.logging).items()


@pytest.mark.parametrize("kind", ["VideoReader", "AudioReader", "AVReader"])
def test_signatures_are_equal(real, kind):
    def described(function):
        return [(each.name, repr(each.default)) for each in inspect.signature(function).parameters.values()]

    mine, theirs = getattr(ours, kind), getattr(real, kind)
    for name, method in inspect.getmembers(theirs, inspect.isfunction):
        if name == "__init__" or (name[0] != "_" and name != "get_info"):
            assert described(getattr(mine, name)) == described(method)


@pytest.mark.parametrize("name", NAMES)
def test_a_video_is_described_alike(real, name):
    mine, theirs = ours.VideoReader(path_of(name)), real.VideoReader(path_of(name))
    assert (len(mine), mine.get_key_indices()) == (len(theirs), theirs.get_key_indices())
    assert mine.get_avg_fps() == pytest.approx(theirs.get_avg_fps())
    for which in (3, -1, range(len(mine))):
        times, wanted = mine.get_frame_timestamp(which), theirs.get_frame_timestamp(which)
        # Matroska rounds a packet's length down to a millisecond. Our frames end when the next appears.
        np.testing.assert_allclose(
            times, wanted, atol=1.001e-3 if name.endswith(("mkv", "webm")) else 1e-6, strict=True
        )
    assert_same(mine[:], theirs[:])


@pytest.mark.parametrize("name", ["h264.mp4", "vp9.webm"])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_any_calls_give_the_same_frames(real, name, data):
    readers = ours.VideoReader(path_of(name)), real.VideoReader(path_of(name), num_threads=1)
    place, number = st.integers(0, 30), st.integers(-39, -10) | st.integers(0, 30)
    calls = {
        "__getitem__": number | st.builds(slice, st.integers(0, 9), st.integers(10, 30), st.integers(1, 7)),
        "get_batch": st.lists(place | st.floats(0, 30), min_size=1, max_size=4, unique_by=int),
        "seek": st.sampled_from([0, 12, 24]),  # Between keyframes, decord goes to either, by where it has been.
        "seek_accurate": place,
    }
    for method in data.draw(st.lists(st.sampled_from(list(calls)), min_size=1, max_size=3)):
        argument, skipped = data.draw(calls[method]), data.draw(st.integers(0, 3))
        mine, theirs = (getattr(reader, method)(argument) for reader in readers)
        if theirs is not None:
            assert_same(mine, theirs)
        for reader in readers if skipped and theirs is not None else ():  # Right after a seek, decord miscounts.
            reader.skip_frames(skipped)
        assert_same(*(reader.next() for reader in readers))


@pytest.mark.parametrize("size", [{"width": 64, "height": 40}, {"width": 200}, {"height": 32}])
def test_resizing(real, size):
    assert_same(*(library.VideoReader(path_of("h264.mp4"), **size).get_batch([9, 2]) for library in (ours, real)))


def assert_same_sound(mine, theirs):
    np.testing.assert_allclose(mine.asnumpy(), theirs.asnumpy(), atol=2e-3, strict=True)


@pytest.mark.parametrize("name", ["s16.wav", "mono.flac", "lame.mp3", "h264.mkv"])
def test_audio(real, name):
    # decord garbles what it resamples or leaves in stereo, so of those only the shapes are compared.
    for options in ({"mono": False}, {"sample_rate": 8000}, {}):
        mine, theirs = (library.AudioReader(path_of(name), **options) for library in (ours, real))
        assert (mine.shape, len(mine)) == (theirs.shape, len(theirs))
    for which in (slice(None), slice(5, 900, 7), 77, -99):
        assert_same_sound(mine[which], theirs[which])
    assert_same_sound(mine.get_batch([900, 4]), theirs.get_batch([900, 4]))
    assert mine.duration() == pytest.approx(1.6)


def test_audio_with_video(real):
    mine, theirs = (library.AVReader(path_of("h264.mp4")) for library in (ours, real))
    assert len(mine) == len(theirs)
    whole = real.AudioReader(path_of("h264.mp4"))
    (sounds, frames), (their_sounds, their_frames) = mine[3:20], theirs[3:20]
    assert_same(frames, their_frames)
    for number, sound, their_sound in zip(range(3, 20), sounds, their_sounds, strict=True):
        assert_same_sound(sound, whole[1764 * number : 1764 * (number + 1)])
        assert abs(sound.shape[1] - their_sound.shape[1]) <= 1  # decord's times are float32


def test_the_bridge_to_torch(real):
    with ours.bridge.use_torch(), real.bridge.use_torch():
        mine, theirs = (library.VideoReader(path_of("h264.mp4"))[2:4] for library in (ours, real))
    assert type(mine) is type(theirs)
    assert_pixels_close(mine, theirs)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda open: open("missing.mp4"),
        lambda open: open(path_of("h264.mp4"))[40],
        lambda open: open(path_of("h264.mp4")).get_batch([-41]),
        lambda open: [reader := open(path_of("h264.mp4")), reader[39], reader.next()],
    ],
)
def test_mistakes_raise_the_same_types(real, mistake):
    with pytest.raises((RuntimeError, IndexError, StopIteration)) as theirs:
        mistake(functools.partial(real.VideoReader, num_threads=1))
    with pytest.raises(theirs.type):
        mistake(ours.VideoReader)
