import dataclasses
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mediaio import ArgumentError, ArgumentTypeError, LimitError, OutOfRangeError
from mediaio.samplers import All, Fps, Keyframes, RandomClips, RegularClips, Timeline, Uniform


def timeline(times, end, keyframes=(0,)):
    return Timeline(np.array(times, np.float64), end, lambda: np.array(keyframes, np.int64))


def constant(count, fps=10, start=0.0, keyframes=(0,)):
    return timeline(start + np.arange(count) * (1 / fps), start + count / fps, keyframes)


def pick(sampler, line, seed=0):
    indices = sampler.indices(line, np.random.default_rng(seed))
    assert indices.dtype == np.int64
    return indices.tolist()


UNEVEN = timeline([0, 0.1, 0.2, 0.3, 2, 3], 4)
EVERY_KIND = [All(), Keyframes(), Uniform(3), Fps(2, 5), RandomClips(4, 2, 3), RegularClips(4, fps=5, policy="wrap")]


class TestTimeline:
    def test_at_gives_the_frame_on_screen(self):
        assert UNEVEN.at([-1, 0, 0.15, 1.999, 2, 3.5, 99]).tolist() == [0, 0, 1, 3, 4, 5, 5]

    def test_rounding_does_not_move_a_time_to_another_frame(self):
        line = constant(3000, 30)
        assert line.at(np.arange(3000) / 30).tolist() == list(range(3000))
        assert all(line.between(k / 30, (k + 2) / 30) == range(k, k + 2) for k in range(2998))

    @pytest.mark.parametrize(
        ("start", "stop", "frames"),
        [(None, None, range(6)), (0.1, 2, range(1, 4)), (-5, 99, range(6)), (0.5, 1, range(0)), (3, 1, range(0))],
    )
    def test_between_is_half_open_and_clamps(self, start, stop, frames):
        assert UNEVEN.between(start, stop) == frames

    def test_grid(self):
        assert UNEVEN.grid(None, None, 1).tolist() == [0, 3, 4, 5]
        assert UNEVEN.grid(0.15, 2.15, 1).tolist() == [1, 3]
        assert UNEVEN.grid(-7.5, 99, 1).tolist() == [0, 3, 4, 5]
        assert UNEVEN.grid(4, 9, 1).tolist() == UNEVEN.grid(2, 2, 1).tolist() == []

    def test_bad_requests(self):
        with pytest.raises(LimitError):
            UNEVEN.grid(None, None, 1e308)
        with pytest.raises(ArgumentError, match="fps"):
            UNEVEN.grid(None, None, 0)
        with pytest.raises(ArgumentError, match="start"):
            UNEVEN.between(float("nan"), None)
        with pytest.raises(OutOfRangeError):
            UNEVEN.window(range(2, 2))

    def test_a_window_keeps_times_and_renumbers_frames(self):
        line = constant(30, keyframes=(0, 10, 20))
        window = line.window(range(5, 20))
        assert (len(window), window.timestamps[0], window.end) == (15, 0.5, 2.0)
        assert window.keyframes().tolist() == [5]
        assert line.window(range(25, 30)).end == line.end


def test_all_and_keyframes():
    line = constant(5, keyframes=(0, 3))
    assert pick(All(), line) == [0, 1, 2, 3, 4]
    assert pick(Keyframes(), line) == [0, 3]


@pytest.mark.parametrize("sampler", [sampler for sampler in EVERY_KIND if sampler != Keyframes()], ids=repr)
def test_other_samplers_do_not_look_for_keyframes(sampler):
    pick(sampler, dataclasses.replace(constant(30), keyframes=None).window(range(2, 28)))


@pytest.mark.parametrize(
    ("n", "length", "expected"),
    [(4, 10, [0, 3, 6, 9]), (3, 10, [0, 4, 9]), (1, 11, [5]), (1, 1, [0]), (5, 3, [0, 0, 1, 1, 2])],
)
def test_uniform(n, length, expected):
    assert pick(Uniform(n), constant(length)) == expected


def test_fps():
    assert pick(Fps(2), constant(20, start=7)) == [0, 5, 10, 15]
    assert pick(Fps(20), constant(2)) == [0, 0, 1, 1]
    assert pick(Fps(1), UNEVEN) == [0, 3, 4, 5]
    assert pick(Fps(0.01), timeline([0], 0)) == [0]


def test_fps_at_the_videos_own_rate_gives_every_frame_once():
    assert pick(Fps(Fraction(30000, 1001)), constant(5000, 30000 / 1001)) == list(range(5000))


def test_max_frames_spreads_over_the_whole_video():
    assert pick(Fps(5, max_frames=4), constant(100)) == [0, 25, 50, 75]
    assert pick(Fps(1e300, max_frames=4), UNEVEN) == [0, 3, 4, 5]
    assert pick(Fps(1, max_frames=4), constant(20)) == [0, 10]


def test_regular_clips():
    assert pick(RegularClips(2, stride=3, num_clips=3), constant(10)) == [[0, 3], [3, 6], [6, 9]]
    assert pick(RegularClips(4), constant(10)) == [3, 4, 5, 6]
    assert pick(RegularClips(4, num_clips=1), constant(10)) == [[3, 4, 5, 6]]


def test_clips_with_fps_are_spaced_in_time():
    assert pick(RegularClips(2, num_clips=3, fps=1), UNEVEN) == [[0, 3], [3, 3], [4, 5]]
    assert pick(RegularClips(3, stride=2, num_clips=2, fps=5), constant(20)) == [[0, 4, 8], [11, 15, 19]]


@pytest.mark.parametrize("fps", [None, 10])
def test_random_clips_start_wherever_a_clip_fits(fps):
    clips = pick(RandomClips(3, stride=2, num_clips=200, fps=fps), constant(10))
    assert {tuple(clip) for clip in clips} == {(k, k + 2, k + 4) for k in range(6)}


def test_random_clips_follow_the_seed():
    sampler, line = RandomClips(4, num_clips=5), constant(1000)
    assert pick(sampler, line, 1) == pick(sampler, line, 1) != pick(sampler, line, 2)


@pytest.mark.parametrize("kind", [RandomClips, RegularClips])
@pytest.mark.parametrize("fps", [None, 10])
def test_policies_on_a_video_that_is_too_short(kind, fps):
    line = constant(3, start=0.7)
    assert pick(kind(7, fps=fps), line) == [0, 1, 2, 2, 2, 2, 2]
    assert pick(kind(7, fps=fps, policy="wrap"), line) == [0, 1, 2, 0, 1, 2, 0]
    assert pick(kind(3, fps=fps, policy="error"), line) == [0, 1, 2]
    with pytest.raises(OutOfRangeError, match="repeat_last"):
        pick(kind(4, fps=fps, policy="error"), line)


@given(
    gaps=st.lists(st.floats(0.001, 3), min_size=1, max_size=30),
    kind=st.sampled_from([RandomClips, RegularClips]),
    frames=st.integers(1, 12),
    stride=st.integers(1, 4),
    clips=st.none() | st.integers(1, 4),
    fps=st.none() | st.floats(0.1, 100),
    policy=st.sampled_from(["repeat_last", "wrap"]),
)
def test_clips_always_have_their_shape_and_lie_in_the_video(gaps, kind, frames, stride, clips, fps, policy):
    *times, end = np.cumsum([5, *gaps])
    indices = np.array(pick(kind(frames, stride, clips, fps, policy), timeline(times, end)))
    assert indices.shape == ((frames,) if clips is None else (clips, frames))
    assert 0 <= indices.min() <= indices.max() < len(times)
    assert policy == "wrap" or (np.diff(indices) >= 0).all()


@pytest.mark.parametrize("sampler", EVERY_KIND, ids=repr)
def test_samplers_are_values(sampler):
    assert {pickle.loads(pickle.dumps(sampler))} == {sampler}
    with pytest.raises(dataclasses.FrozenInstanceError):
        sampler.n = 1


@pytest.mark.parametrize(
    ("make", "error", "name"),
    [
        (lambda: Uniform(0), ArgumentError, "n"),
        (lambda: Uniform(2.5), ArgumentTypeError, "n"),
        (lambda: Uniform(True), ArgumentTypeError, "n"),
        (lambda: Fps(float("nan")), ArgumentError, "fps"),
        (lambda: Fps("2"), ArgumentTypeError, "fps"),
        (lambda: Fps(2, max_frames=0), ArgumentError, "max_frames"),
        (lambda: RandomClips(-1), ArgumentError, "num_frames"),
        (lambda: RandomClips(4, stride=0), ArgumentError, "stride"),
        (lambda: RegularClips(4, num_clips=0), ArgumentError, "num_clips"),
        (lambda: RegularClips(4, fps=-1), ArgumentError, "fps"),
        (lambda: RegularClips(4, policy="loop"), ArgumentError, "policy"),
    ],
)
def test_bad_arguments_are_named(make, error, name):
    with pytest.raises(error, match=f": {name} must be"):
        make()


@pytest.mark.parametrize("sampler", [Uniform(10**12), Fps(1e12), RandomClips(10**6, num_clips=10**6)], ids=repr)
def test_absurd_requests_are_refused(sampler):
    with pytest.raises(LimitError):
        pick(sampler, constant(10))
